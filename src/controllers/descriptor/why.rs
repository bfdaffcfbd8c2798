//! Defines when the command `why` may ask a controller's planners what they wait for.
//!
//! A planner assumes that an object which is missing from its view has been deleted. But `why` also runs on dumps, such
//! as a must-gather, which may simply have left the object out. Planners need not check for that case: the view records
//! each read that may have missed an object, and `why` does not state a reason that depends on such a read.

use crate::engine::{View, Watch};

/// How `why` treats one controller. The controller's refused requests are shown regardless, since `why` reads them from
/// records that the engine publishes.
pub struct Why {
    /// Whether `why` asks the controller's planners when the emulator runs the cluster.
    pub if_emulated: fn(&View) -> bool,
    /// Whether `why` asks the controller's planners when OpenShift's real controllers run the cluster.
    pub if_real: fn(&View) -> bool,
    /// The kinds that `why` lists for the controller, or `None` to list every kind that the controller watches.
    pub reads: Option<fn() -> Vec<Watch>>,
}

impl Why {
    /// For a controller whose planners never wait. `why` lists no objects for it.
    pub const NEVER_WAITS: Self = Self::given(|_| false).reading_only(Vec::new);

    /// Lets `why` ask the planners only about an emulated cluster.
    pub const IF_EMULATED: Self = Self::given(|_| true);

    /// Like [`Self::IF_EMULATED`], for a controller that runs in only some emulated clusters. `is_running` tells which.
    pub const fn given(is_running: fn(&View) -> bool) -> Self {
        Self { if_emulated: is_running, if_real: |_| false, reads: None }
    }

    /// Has `why` ask the planners about real clusters too. Use it if they wait for the same things as upstream does.
    pub const fn and_for_upstream(self) -> Self {
        Self { if_real: |_| true, ..self }
    }

    pub const fn reading_only(self, reads: fn() -> Vec<Watch>) -> Self {
        Self { reads: Some(reads), ..self }
    }
}
