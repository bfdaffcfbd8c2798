//! Runs planners against an API server. Nothing here is specific to Machines.
//!
//! A [`Planner`] is a pure function from a [`View`] to a [`Plan`]. The synchronous core decides when to call it and
//! what to send; the [`Driver`] does the I/O, or a simulation does in its place.
//!
//! # What a planner can rely on
//!
//! - It runs again when anything that it read changes, or a time that it asked about comes.
//! - It sees the result of each of its requests. If the result is unknown, as after a timeout, the engine reads the
//!   object from the API server before the planner runs again.
//! - It runs only once its requests have been answered or are *overdue*, which means unanswered for a second.
//! - An overdue write may still take effect. So a plan that is made meanwhile is carried out only if it still asks for
//!   that write, and the write is not sent a second time.
//! - An object never goes back to an older version, and a deleted one never returns.
//! - Its writes take effect only on the version that it saw.
//! - It may plan any number of effects. They are sent in batches, and refused effects do not count towards a batch's
//!   size.
//! - A refused request is tried again with back-off, for as long as the planner asks for it. If the refusal lasts it
//!   becomes a [`RefusedRequest`], which users see on the request's target and on the object that the planner was
//!   working on.
//!
//! # What a planner cannot rely on
//!
//! - Other writers' changes arrive late, and in no order across kinds. [`View::confirm`] asks for a live read.
//! - Any effect of a plan may be put off or fail while the others succeed.

mod backoff;
mod cache;
mod core;
mod dependency;
mod driver;
mod dynamic;
mod effect;
mod event;
mod external;
mod known;
mod memory;
mod overdue;
mod plan;
mod planner;
mod publish;
mod queue;
mod raw;
mod refused;
mod repair;
mod request;
mod rewrite;
mod snapshot;
mod source;
mod table;
mod task;
mod view;
mod watch;

pub use self::core::{Core, Delay, StoreWrite};
pub use cache::{Index, Malformed};
pub use driver::{Driver, Handle, Queries};
pub use dynamic::{Discovery, DynamicKind};
pub use effect::{Action, Effect, Verb, difference};
pub use event::Event;
pub use external::ExternalStore;
pub use known::{Coverage, Gap, Lookup, Unknown};
pub use plan::Plan;
pub use planner::{ENGINE, Planner};
pub use raw::RawObject;
pub use refused::RefusedRequest;
pub use request::{FIELD_MANAGER, Outcome, Refusal};
pub use rewrite::ManagedFields;
pub use snapshot::Snapshot;
#[cfg(test)]
pub use snapshot::patched;
pub use source::{Dump, Listing, Source, for_report};
pub use table::{Checked, Row, Table};
pub use view::View;
pub use watch::{Change, Watch};

/// These are exported for the simulation, which runs the core in tests without a `Driver`.
#[cfg(test)]
pub use self::{
    core::{Input, Output},
    effect::Part,
    event::OutgoingEvent,
};
pub use crate::model::object::{Kind, Object, ObjectId};
