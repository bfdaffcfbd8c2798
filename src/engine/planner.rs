//! Defines [`Planner`]: a function that decides what to do, together with the settings for when the engine calls it.

use std::{any::TypeId, convert::Infallible, time::Duration};

use super::{plan::Plan, view::View};
use crate::{
    api::meta::ObjectKey,
    model::{
        object::{Kind, Object},
        reason::Explain,
    },
};

/// The delay between two plans of a debounced planner grows by this much for each object that its last plan has read.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(20);
/// A [counting](Planner::counting) planner, such as the one for a MachineSet's status, waits between two plans for a
/// multiple of its `Debounce::pause`. The multiple starts at 1 and grows by 1 for every this many objects that its last
/// plan has read, up to [`MOST_PAUSES`].
const OBJECTS_PER_PAUSE: u32 = 64;
const MOST_PAUSES: u32 = 4;

/// The controller name of the planners that cannot be disabled, such as the engine's own.
pub const ENGINE: &str = "fauxmetal";

/// A plan whose reason to wait is boxed, so that the plans of all planners have one type.
pub(super) type AnyPlan = Plan<Box<dyn Explain>>;
type Decide = dyn Fn(&View, &ObjectKey) -> Option<AnyPlan> + Send + Sync;

/// A pure function from a [`View`] to a [`Plan`]. It does no I/O and reads no clock.
pub struct Planner {
    /// The name of the controller that this planner belongs to, for logs and for the records of refused requests.
    pub controller: &'static str,
    /// The component that the planner's events name as their source. `None` means the controller's name.
    reporter: Option<&'static str>,
    /// The kind whose objects are planned one by one, or `None` if the planner runs once for the whole cluster.
    pub subject: Option<Kind>,
    /// Whether the planner can ever return a reason to wait, which means that the `W` of its `Plan<W>` is not
    /// `Infallible`. Only such planners are of use to the command `why`.
    pub can_wait: bool,
    pub(super) debounce: Option<Debounce>,
    pub(super) records_refusals: bool,
    decide: Box<Decide>,
}

/// The minimum delay between two plans of a planner, so that a burst of changes costs only one plan.
#[derive(Clone, Copy)]
pub(super) struct Debounce {
    pause: Duration,
    most_pauses: u32,
}

impl Debounce {
    /// Returns the delay that follows a plan which has read this many objects.
    pub fn rest_after(self, objects: u32) -> Duration {
        self.pause * (1 + objects / OBJECTS_PER_PAUSE).min(self.most_pauses) + PAUSE_PER_OBJECT * objects
    }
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

    /// Delays the planner's next run after each plan, so that a burst of changes costs only one plan. The delay is
    /// `pause` plus some time for each object that was read. Use it for a planner that scans many objects.
    pub fn debounced(self, pause: Duration) -> Self {
        Self { debounce: Some(Debounce { pause, most_pauses: 1 }), ..self }
    }

    /// Works like [`Self::debounced`], for a planner that writes counts of many objects, such as a MachineSet's status.
    /// While those objects keep changing, a merely debounced planner would write after every `pause`. To save writes,
    /// this one waits for several times `pause` if it has read many objects.
    pub fn counting(self, pause: Duration) -> Self {
        Self { debounce: Some(Debounce { pause, most_pauses: MOST_PAUSES }), ..self }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_planner_that_counts_takes_several_pauses() {
        let rests = |most_pauses| {
            let debounce = Debounce { pause: Duration::from_millis(100), most_pauses };
            [0, 100, 1000].map(|objects| debounce.rest_after(objects).as_millis())
        };
        assert_eq!(rests(1), [100, 102, 120]);
        assert_eq!(rests(MOST_PAUSES), [100, 202, 420]);
    }
}
