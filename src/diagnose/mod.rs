//! The tools that diagnose a cluster: `why`, `check` and the timeline, and the journal and the dumps that they read.
//!
//! `why` asks the controllers' own planners. The journal, the rules and the timeline import no controller, since they
//! could not detect a controller's bug if they shared its code.

pub mod check;
pub mod dump;
pub mod explore;
pub mod journal;
pub mod requests;
pub mod timeline;
pub mod why;
