//! The journal, which records what the watches reported as JSON lines, and reads them back as a history.
//!
//! Wherever changes may have been missed, the journal marks a gap, so that no rule infers anything across it.

pub mod container;
pub mod digest;
mod file;
mod format;
pub mod history;
mod read;
pub mod subject;
#[cfg(test)]
mod tests;
mod write;

#[cfg(test)]
pub use self::format::Journaled;
pub use self::{
    file::is_interrupted,
    format::{Entry, JournalRecord, Observation, files},
    read::{is_readable, read, read_copy},
    write::Journal,
};
