//! A decision function, and when the engine calls it.

use std::{any::TypeId, convert::Infallible, time::Duration};

use super::{plan::Plan, view::View};
use crate::{
    api::meta::ObjectKey,
    model::{
        object::{Kind, Object},
        reason::Explain,
    },
};

/// The controller name of the planners that cannot be disabled, such as the engine's own.
pub const ENGINE: &str = "fauxmetal";

/// A plan whose reason to wait is boxed, so that the plans of all planners have one type.
pub(super) type AnyPlan = Plan<Box<dyn Explain>>;
type Decide = dyn Fn(&View, &ObjectKey) -> Option<AnyPlan> + Send + Sync;

/// A pure function from a [`View`] to a [`Plan`]. It does no I/O and reads no clock.
pub struct Planner {
    /// The name of the controller that this is a part of, for logs and for the records of refused requests.
    pub controller: &'static str,
    /// The component that the planner's events name as their source. `None` means the controller's name.
    reporter: Option<&'static str>,
    /// The kind whose objects are planned one by one, or `None` if the planner runs once for the whole cluster.
    pub subject: Option<Kind>,
    /// Whether the planner can ever return a reason to wait, which means that the `W` of its `Plan<W>` is not
    /// `Infallible`. Only such planners are of use to the command `why`.
    pub can_wait: bool,
    pub(super) debounce: Option<Duration>,
    pub(super) records_refusals: bool,
    decide: Box<Decide>,
}

impl Planner {
    /// Plans each object of a kind, for as long as it exists.
    pub fn for_each<K: Object, W: Explain + 'static>(
        plan: impl Fn(&View, &K) -> Plan<W> + Send + Sync + 'static,
    ) -> Self {
        let decide = move |view: &View, key: &ObjectKey| Some(erase(plan(view, view.get(key)?)));
        Self::new::<W>(Some(Kind::of::<K>()), Box::new(decide))
    }

    /// Creates a planner that runs once for the whole cluster, and not for each object. Use it to enforce a limit that
    /// several objects share, since it makes only one plan at a time.
    pub fn single<W: Explain + 'static>(plan: impl Fn(&View) -> Plan<W> + Send + Sync + 'static) -> Self {
        Self::new::<W>(None, Box::new(move |view, _| Some(erase(plan(view)))))
    }

    fn new<W: 'static>(subject: Option<Kind>, decide: Box<Decide>) -> Self {
        let can_wait = TypeId::of::<W>() != TypeId::of::<Infallible>();
        Self { controller: ENGINE, reporter: None, subject, can_wait, debounce: None, records_refusals: true, decide }
    }

    pub fn part_of(self, controller: &'static str) -> Self {
        Self { controller, ..self }
    }

    /// Sets the component that the planner's events name as their source. The default is the controller's name.
    pub fn reporting_as(self, reporter: &'static str) -> Self {
        Self { reporter: Some(reporter), ..self }
    }

    pub(super) fn reporter(&self) -> &'static str {
        self.reporter.unwrap_or(self.controller)
    }

    /// Makes the planner rest after each plan, so that a burst of changes costs only one plan. The rest is `pause` plus
    /// some time for each object that was read. Use it for a planner that scans many objects.
    pub fn debounced(self, pause: Duration) -> Self {
        Self { debounce: Some(pause), ..self }
    }

    pub(super) fn without_refusal_records(self) -> Self {
        Self { records_refusals: false, ..self }
    }

    /// Makes a plan for the object with this key, or returns `None` if that object is gone.
    pub(super) fn plan(&self, view: &View, key: &ObjectKey) -> Option<AnyPlan> {
        (self.decide)(view, key)
    }
}

fn erase<W: Explain + 'static>(plan: Plan<W>) -> AnyPlan {
    plan.map_wait(|reason| Box::new(reason) as Box<dyn Explain>)
}
