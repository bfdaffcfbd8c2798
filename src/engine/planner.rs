//! A decision function, and when the engine calls it.

use std::time::Duration;

use super::{plan::Plan, view::View};
use crate::api::{
    meta::ObjectKey,
    object::{Kind, Object},
    reason::Explain,
};

/// Stands in place of a controller's name for the planners that cannot be disabled.
pub const ENGINE: &str = "fauxmetal";

/// A plan of any planner.
pub(super) type AnyPlan = Plan<Box<dyn Explain>>;
type Decide = dyn Fn(&View, &ObjectKey) -> Option<AnyPlan> + Send + Sync;

/// A pure function from a [`View`] to a [`Plan`]. It does no I/O and reads no clock.
pub struct Planner {
    /// The controller that this is a part of.
    pub controller: &'static str,
    pub(super) reporter: &'static str,
    /// None for a planner of the whole cluster.
    pub(super) subject: Option<Kind>,
    pub(super) debounce: Option<Duration>,
    pub(super) records_refusals: bool,
    decide: Box<Decide>,
}

impl Planner {
    /// Plans each object of a kind, for as long as it exists.
    pub fn for_each<K: Object, W: Explain + 'static>(
        controller: &'static str,
        plan: impl Fn(&View, &K) -> Plan<W> + Send + Sync + 'static,
    ) -> Self {
        let decide = move |view: &View, key: &ObjectKey| Some(erase(plan(view, view.get(key)?)));
        Self::new(controller, Some(Kind::of::<K>()), Box::new(decide))
    }

    /// Plans for the whole cluster, one plan at a time. This is how a shared limit is kept.
    pub fn single<W: Explain + 'static>(
        controller: &'static str,
        plan: impl Fn(&View) -> Plan<W> + Send + Sync + 'static,
    ) -> Self {
        Self::new(controller, None, Box::new(move |view, _| Some(erase(plan(view)))))
    }

    fn new(controller: &'static str, subject: Option<Kind>, decide: Box<Decide>) -> Self {
        Self { controller, reporter: controller, subject, debounce: None, records_refusals: true, decide }
    }

    /// Names the source of its events, in place of the controller's name.
    pub fn reporting_as(self, reporter: &'static str) -> Self {
        Self { reporter, ..self }
    }

    /// For a planner that scans many objects. After each plan it is not run for `pause`, and for longer the more
    /// it read, so that a burst of changes costs one plan.
    pub fn debounced(self, pause: Duration) -> Self {
        Self { debounce: Some(pause), ..self }
    }

    pub(super) fn without_refusal_records(self) -> Self {
        Self { records_refusals: false, ..self }
    }

    /// None once the subject is gone.
    pub(super) fn plan(&self, view: &View, key: &ObjectKey) -> Option<AnyPlan> {
        (self.decide)(view, key)
    }
}

fn erase<W: Explain + 'static>(plan: Plan<W>) -> AnyPlan {
    plan.map_wait(|reason| Box::new(reason) as Box<dyn Explain>)
}
