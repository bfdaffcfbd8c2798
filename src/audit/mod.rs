//! The journal of what was seen on the API server, the rules that judge it, and its timeline.
//!
//! Nothing here imports a controller: a judge that shared their code would share their mistakes.
//!
//! A watch's report becomes a [`digest`], and a changed digest a line of the [`journal`]. Read back, the
//! lines make a [`history`], which knows what it does not know. [`check`] puts that before the [`rules`].

pub mod check;
mod digest;
mod history;
pub mod journal;
mod pools;
mod present;
mod report;
mod rules;
mod settling;
mod subject;
pub mod timeline;
mod unattended;

pub use history::History;
pub use report::Report;
pub use rules::RuleName;
