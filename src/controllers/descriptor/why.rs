//! When `why` may ask a controller's planners what they wait for.
//!
//! A planner assumes that an object which is missing from its view has been deleted. So `why` must not ask a planner
//! unless it has listed every kind that the planner reads.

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

    /// Has `why` ask the planners only about an emulated cluster, and only if `has_enough` accepts the view.
    pub const fn given(has_enough: fn(&View) -> bool) -> Self {
        Self { if_emulated: has_enough, if_real: |_| false, reads: None }
    }

    /// Has `why` ask the planners about real clusters too. Use it if they wait for the same things as upstream does.
    pub const fn and_for_upstream(self) -> Self {
        Self { if_real: |_| true, ..self }
    }

    pub const fn reading_only(self, reads: fn() -> Vec<Watch>) -> Self {
        Self { reads: Some(reads), ..self }
    }
}
