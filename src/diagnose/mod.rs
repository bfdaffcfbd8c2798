//! What is wrong with a cluster, and what has happened in it: `why`, `check`, the timeline, and the dumps that they
//! read.
//!
//! `why` asks the controllers' own planners. The journal, the rules and the timeline import no controller, since a
//! judge that shared their code would share their mistakes.

pub mod check;
pub mod dump;
pub mod journal;
pub mod timeline;
pub mod why;
