//! What the watches reported, as JSON lines.

mod file;
mod format;
mod read;
#[cfg(test)]
mod tests;
mod write;

#[cfg(test)]
pub use self::format::Journaled;
pub use self::{
    file::is_interrupted,
    format::{Entry, Observation, Record, files},
    read::{is_readable, read},
    write::Journal,
};
