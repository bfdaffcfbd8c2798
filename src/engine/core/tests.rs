//! The promises that the engine makes to planners, one test each.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::*;
use crate::engine::{Discovery, Plan, RawObject, RefusedRequest};

fn at(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap()
}

fn raw(name: &str, version: u64, annotations: serde_json::Value) -> RawObject {
    let version = version.to_string();
    let metadata = json!({"name": name, "uid": name, "resourceVersion": version, "annotations": annotations});
    RawObject::new(&json!({"metadata": metadata})).unwrap()
}

fn watched(change: Change) -> Option<Input> {
    Some(Input::Watched(Kind::of::<ConfigMap>(), change))
}

type Decide = fn(&View, &ConfigMap) -> Plan<Infallible>;

/// Returns a core that has just listed the one ConfigMap `a`, and the requests and events that it then wants sent.
fn start(planners: &[Decide]) -> (Core, Vec<Output>) {
    let planners = planners.iter().map(|plan| Planner::for_each(*plan)).collect();
    let mut core = Core::new(&[Watch::of::<ConfigMap>()], planners);
    let outputs = core.step(watched(Change::Listed(vec![raw("a", 1, json!({}))])), at(0));
    (core, outputs)
}

fn only_request(outputs: &[Output]) -> (u64, &Action) {
    match outputs {
        [Output::Request(number, effect)] => (*number, &effect.action),
        other => panic!("expected one request, got {other:?}"),
    }
}

fn answer(core: &mut Core, outputs: &[Output], outcome: Outcome, now: Timestamp) -> Vec<Output> {
    core.step([Input::Answered(only_request(outputs).0, outcome)], now)
}

fn mark(_: &View, map: &ConfigMap) -> Plan<Infallible> {
    Plan::of(Effect::patch(map, |map| map.annotate("marked", "")))
}

#[test]
fn a_planner_sees_its_own_write_before_the_watch_does() {
    let (mut core, outputs) = start(&[mark]);
    assert!(answer(&mut core, &outputs, Outcome::Object(raw("a", 2, json!({"marked": ""}))), at(1)).is_empty());
    assert_eq!(core.next_alarm(), None);
}

#[test]
fn a_core_is_not_at_rest_while_a_debounced_planner_has_a_change_to_look_at() {
    let planner = Planner::for_each(mark).debounced(std::time::Duration::from_secs(1));
    let mut core = Core::new(&[Watch::of::<ConfigMap>()], vec![planner]);
    core.step(watched(Change::Listed(vec![raw("a", 1, json!({"marked": ""}))])), at(0));
    assert!(core.is_at_rest());
    core.step(watched(Change::Applied(raw("a", 2, json!({"marked": "", "other": ""})))), at(1));
    assert!(core.is_idle() && !core.is_at_rest());
    core.step(None, core.next_alarm().unwrap());
    assert!(core.is_at_rest());
}

#[test]
fn an_unknown_outcome_is_read_back_until_that_works() {
    let (mut core, outputs) = start(&[mark]);
    let lost = Outcome::Unknown(Refusal("reset".into()));
    let outputs = answer(&mut core, &outputs, lost.clone(), at(1));
    assert!(matches!(only_request(&outputs).1, Action::Read { .. }));
    assert!(answer(&mut core, &outputs, lost, at(2)).is_empty());
    let outputs = core.step(None, core.next_alarm().unwrap());
    assert!(matches!(only_request(&outputs).1, Action::Read { .. }));
    assert!(answer(&mut core, &outputs, Outcome::Object(raw("a", 2, json!({"marked": ""}))), at(999)).is_empty());
}

#[test]
fn refusals_and_dropped_writes_back_off() {
    for outcome in [Outcome::Refused(Refusal("no".into())), Outcome::Object(raw("a", 1, json!({})))] {
        let (mut core, mut outputs) = start(&[mark]);
        let mut tries = vec![at(0)];
        for _ in 0..3 {
            assert!(answer(&mut core, &outputs, outcome.clone(), tries[tries.len() - 1]).is_empty());
            tries.extend(core.next_alarm());
            outputs = core.step(None, tries[tries.len() - 1]);
        }
        assert_eq!(tries, [0, 25, 75, 175].map(at));
    }
}

#[test]
fn two_planners_take_turns_at_one_object() {
    let (mut core, outputs) = start(&[mark, |_, map| Plan::of(Effect::patch(map, |map| map.annotate("too", "")))]);
    let outputs = answer(&mut core, &outputs, Outcome::Object(raw("a", 2, json!({"marked": ""}))), at(1));
    let patch = json!({"metadata": {"resourceVersion": "2", "annotations": {"too": ""}}});
    assert_eq!(*only_request(&outputs).1, Action::Patch(crate::engine::Part::Main, patch));
}

#[test]
fn reading_an_absent_object_or_a_coming_time_sets_a_wake_up() {
    let (mut core, outputs) = start(&[|view, map| {
        let is_due = map.short_name() == "a" && view.named::<ConfigMap>("b").is_some() && view.has_reached(at(50));
        if is_due { mark(view, map) } else { Plan::idle() }
    }]);
    assert!(outputs.is_empty() && core.next_alarm().is_none());
    assert!(core.step(watched(Change::Applied(raw("b", 2, json!({})))), at(1)).is_empty());
    assert_eq!(core.next_alarm(), Some(at(50)));
    assert!(matches!(only_request(&core.step(None, at(50))).1, Action::Patch(..)));
}

#[test]
fn a_confirmation_holds_for_its_own_occasion_only() {
    let (mut core, outputs) =
        start(&[|view, map| Plan::of(view.confirm::<ConfigMap>(&map.key(), map.annotation("n")))]);
    let changed = Outcome::Object(raw("a", 2, json!({"n": "2"})));
    let outputs = answer(&mut core, &outputs, changed.clone(), at(1));
    assert!(answer(&mut core, &outputs, changed, at(2)).is_empty());
}

#[test]
fn a_kind_is_watched_once_it_is_discovered_and_holds_up_nobody_meanwhile() {
    fn mark_once_listed(view: &View, map: &ConfigMap) -> Plan<Infallible> {
        match view.discover("example.com/v1", "Cactus", Some("desert")) {
            _ if map.short_name() == "b" => mark(view, map),
            Discovery::Due(request) => Plan::of(*request),
            Discovery::Pending => Plan::idle(),
            Discovery::Done(_) => mark(view, map),
        }
    }
    let (mut core, outputs) = start(&[mark_once_listed]);
    assert!(answer(&mut core, &outputs, Outcome::Refused(Refusal("no such kind".into())), at(0)).is_empty());
    let outputs = core.step(None, at(25));
    let cacti = Kind { name: "Cactus".into(), api_version: "example.com/v1".into(), plural: "cacti".into() };
    let outputs = answer(&mut core, &outputs, Outcome::Discovered(cacti.clone()), at(26));
    assert!(matches!(&outputs[..], [Output::Watch(watch)] if watch.kind == cacti));

    let other = core.step(watched(Change::Applied(raw("b", 2, json!({})))), at(27));
    assert!(matches!(only_request(&other).1, Action::Patch(..)));
    let outputs = core.step([Input::Watched(cacti, Change::Listed(vec![]))], at(28));
    assert!(matches!(only_request(&outputs).1, Action::Patch(..)));
}

#[test]
fn a_lasting_state_is_reported_once() {
    let (mut core, outputs) = start(&[|_, map| Plan::idle().reporting(Event::warning(map, "Odd", "odd"))]);
    assert!(matches!(outputs[..], [Output::Event(_)]));
    assert!(core.step(watched(Change::Applied(raw("a", 2, json!({})))), at(1)).is_empty());
}

/// A core with a stand-in for the API server, which denies the requests for some names and carries out the others.
struct Bench {
    core: Core,
    now: Timestamp,
    denied: Vec<&'static str>,
    /// The writes to names that begin with `hanging`, which get no answer until the test gives one.
    hanging: Vec<(u64, Effect)>,
    /// The time, target and action of each request, except the engine's own writes of the ConfigMaps that report
    /// refused requests.
    requests: Vec<(Timestamp, String, Action)>,
    events: Vec<Event>,
    version: u64,
}

impl Bench {
    fn new(planner: Planner, names: &[String], denied: &[&'static str]) -> Self {
        Self::of_all(vec![planner], names, denied)
    }

    fn of_all(planners: Vec<Planner>, names: &[String], denied: &[&'static str]) -> Self {
        let core = Core::new(&[Watch::of::<ConfigMap>()], planners);
        let mut bench = Self {
            core,
            now: at(0),
            denied: denied.to_vec(),
            hanging: Vec::new(),
            requests: Vec::new(),
            events: Vec::new(),
            version: 1,
        };
        bench.step(watched(Change::Listed(names.iter().map(|name| raw(name, 1, json!({}))).collect())));
        bench
    }

    fn step(&mut self, input: Option<Input>) {
        let mut outputs = VecDeque::from(self.core.step(input, self.now));
        while let Some(output) = outputs.pop_front() {
            match output {
                Output::Request(number, effect)
                    if effect.is_write() && effect.target.key.name.starts_with("hanging") =>
                {
                    self.hanging.push((number, effect));
                }
                Output::Request(number, effect) => {
                    let outcome = self.serve(effect);
                    let following = self.core.step([Input::Answered(number, outcome)], self.now);
                    outputs = following.into_iter().chain(outputs).collect();
                }
                Output::Event(outgoing) => self.events.push(outgoing.event),
                Output::Watch(_) => unreachable!(),
            }
        }
    }

    fn serve(&mut self, Effect { target, action, .. }: Effect) -> Outcome {
        self.version += 1;
        let name = target.key.name;
        if !name.starts_with("refusal-") {
            self.requests.push((self.now, name.clone(), action.clone()));
        }
        match action {
            _ if self.denied.iter().any(|denied| name.starts_with(denied)) => {
                Outcome::Refused(Refusal(format!("not {name}")))
            }
            Action::Create(mut object) => {
                json_patch::merge(
                    &mut object,
                    &json!({"metadata": {"uid": name, "resourceVersion": self.version.to_string()}}),
                );
                Outcome::Object(RawObject::new(&object).unwrap())
            }
            Action::Delete { .. } => Outcome::Accepted,
            Action::Read { .. } => Outcome::Object(raw(&name, 1, json!({}))),
            _ => Outcome::Object(raw(&name, self.version, json!({"marked": ""}))),
        }
    }

    fn run_until(&mut self, milliseconds: i64) {
        while let Some(alarm) = self.core.next_alarm().filter(|alarm| *alarm <= at(milliseconds)) {
            self.now = alarm;
            self.step(None);
        }
    }

    fn answer_hanging(&mut self, outcome: impl Fn(&mut Self, Effect) -> Outcome) {
        for (number, effect) in std::mem::take(&mut self.hanging) {
            let outcome = outcome(self, effect);
            self.step(Some(Input::Answered(number, outcome)));
        }
    }

    fn add(&mut self, name: &str) {
        self.version += 1;
        self.step(watched(Change::Applied(raw(name, self.version, json!({})))));
    }

    /// Returns the refusals that are published as ConfigMaps, which is where the command `why` finds them.
    fn published(&self) -> Vec<RefusedRequest> {
        let maps = self.core.view(self.now).all::<ConfigMap>();
        maps.into_iter().filter_map(RefusalRecord::from_config_map).map(|record| record.spec).collect()
    }

    fn marked(&self) -> usize {
        self.core.view(self.now).all::<ConfigMap>().iter().filter(|map| map.annotation("marked").is_some()).count()
    }
}

/// Returns the ConfigMaps that a test made and that lack the annotation `marked`. The ConfigMaps in which the engine
/// reports refused requests have a namespace, and are left out.
fn unmarked<'a>(view: &View<'a>) -> impl Iterator<Item = &'a ConfigMap> + use<'a> {
    view.all::<ConfigMap>()
        .into_iter()
        .filter(|map| map.metadata.namespace.is_none() && map.annotation("marked").is_none())
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}")).collect()
}

#[test]
fn a_lasting_refusal_is_published_once_retried_seldom_and_withdrawn_when_it_ends() {
    let planner =
        Planner::single(|view| unmarked(view).flat_map(|map| mark(view, map).effects).collect::<Plan<Infallible>>());
    let mut bench = Bench::new(planner, &names("a", 1), &["a"]);
    bench.run_until(200);
    assert_eq!(bench.published(), []);

    bench.run_until(60_000);
    let [refused] = &bench.published()[..] else { panic!("expected one refusal") };
    assert_eq!((refused.to_string().as_str(), refused.since), ("cannot patch ConfigMap a0: not a0", at(0)));
    assert_eq!(bench.events.iter().map(|event| event.reason).collect::<Vec<_>>(), ["WriteRefused"]);
    let at_rest: Vec<_> = bench.requests.iter().map(|(time, ..)| *time).filter(|time| *time > at(5_000)).collect();
    assert!(at_rest.len() > 5 && at_rest.windows(2).all(|pair| pair[0].duration_until(pair[1]).as_millis() == 5_000));

    bench.denied.clear();
    bench.run_until(65_000);
    assert_eq!((bench.marked(), bench.published(), bench.core.next_alarm()), (1, vec![], None));
}

#[test]
fn refused_effects_take_no_place_in_a_batch() {
    fn all(view: &View) -> Vec<Effect> {
        unmarked(view).flat_map(|map| mark(view, map).effects).collect()
    }
    let planners: [fn(&View) -> Plan<Infallible>; 2] =
        [|view| Plan::from_iter(all(view)), |view| Plan::from_iter(view.batch_of(2, all(view)))];
    for plan in planners {
        let bench = Bench::new(Planner::single(plan), &[names("a", 50), names("b", 20)].concat(), &["a"]);
        assert_eq!((bench.marked(), bench.requests.len()), (20, 70));
    }
}

#[test]
fn a_denied_candidate_that_is_passed_over_stays_reported_until_a_dry_run_passes() {
    fn mark_one(view: &View) -> Plan<Infallible> {
        let denied = view.denied::<ConfigMap>();
        let choice = unmarked(view).min_by_key(|map| denied.contains(&map.key()));
        choice.filter(|_| unmarked(view).count() == 2).map_or_else(Plan::idle, |map| mark(view, map))
    }
    let mut bench = Bench::new(Planner::single(mark_one), &["a".into(), "b".into()], &["a"]);
    bench.run_until(20_000);
    assert_eq!((bench.marked(), bench.published().len()), (1, 1));

    bench.denied.clear();
    bench.run_until(25_000);
    assert!(matches!(bench.requests.last(), Some((_, _, Action::DryRun(_)))));
    assert_eq!((bench.marked(), bench.published(), bench.core.next_alarm()), (1, vec![], None));
}

#[test]
fn the_reply_to_a_dry_run_is_not_taken_for_what_is_stored() {
    let (mut core, outputs) =
        start(&[|view, map| if view.denied::<ConfigMap>().is_empty() { mark(view, map) } else { Plan::idle() }]);
    assert!(core.stored_target_of(only_request(&outputs).0).is_some());
    answer(&mut core, &outputs, Outcome::Refused(Refusal("no".into())), at(1));
    let outputs = core.step(None, core.next_alarm().unwrap());
    let (number, action) = only_request(&outputs);
    assert!(matches!(action, Action::DryRun(_)), "{action:?}");
    assert_eq!(core.stored_target_of(number), None);
}

#[test]
fn creates_with_generated_names_share_one_retry_and_one_report() {
    fn create_many(view: &View) -> Plan<Infallible> {
        let new = |number| {
            let metadata = json!({"generateName": "a-", "name": format!("a-{}-{number}", view.now().as_millisecond())});
            Effect::create::<ConfigMap>(&serde_json::from_value(json!({"metadata": metadata})).unwrap())
        };
        Plan::from_iter(view.batch((0..1000).map(new)))
    }
    let mut bench = Bench::new(Planner::single(create_many), &[], &["a"]);
    bench.run_until(20_000);
    let (report, tries) = (bench.published(), bench.requests.len());
    bench.run_until(40_000);
    assert_eq!((report.len(), bench.requests.len() - tries), (1, 4));
    assert_eq!(bench.published(), report);
}

#[test]
fn a_delay_begins_anew_after_a_suspension() {
    let (mut core, _) = start(&[|view, map| {
        if view.has_elapsed(view.first_seen(()), Duration::from_secs(8)) { mark(view, map) } else { Plan::idle() }
    }]);
    core.restart_delays();
    assert!(core.step(None, at(15_000)).is_empty());
    assert_eq!(core.next_alarm(), Some(at(23_000)));
}

fn mark_in_batches(view: &View) -> Plan<Infallible> {
    Plan::from_iter(view.batch(unmarked(view).flat_map(|map| mark(view, map).effects)))
}

#[test]
fn hanging_requests_hold_neither_their_own_task_nor_others_and_are_not_sent_twice() {
    for planner in [Planner::single(mark_in_batches), Planner::for_each(mark)] {
        let mut bench = Bench::new(planner, &[names("hanging", 20), names("plain", 20)].concat(), &[]);
        bench.run_until(3_000);
        assert_eq!((bench.marked(), bench.hanging.len(), bench.core.next_alarm()), (20, 20, None));

        bench.answer_hanging(Bench::serve);
        assert_eq!((bench.marked(), bench.hanging.len(), bench.published()), (40, 0, vec![]));
    }
}

#[test]
fn writes_that_wait_behind_another_planners_hanging_ones_take_no_place_in_a_batch() {
    let only_hanging = |view: &View, map: &ConfigMap| match map.short_name().starts_with("hanging") {
        true => mark(view, map),
        false => Plan::idle(),
    };
    fn mark_later(view: &View) -> Plan<Infallible> {
        if view.has_reached(at(1)) { mark_in_batches(view) } else { Plan::idle() }
    }
    let planners = vec![Planner::for_each(only_hanging), Planner::single(mark_later)];
    let mut bench = Bench::of_all(planners, &[names("hanging", 10), names("plain", 1)].concat(), &[]);
    bench.run_until(1_000);
    assert_eq!((bench.marked(), bench.hanging.len()), (1, 10));
}

#[test]
fn a_plan_that_contradicts_an_overdue_write_waits_for_its_answer() {
    fn mark_only_the_first(view: &View) -> Plan<Infallible> {
        let is_due = unmarked(view).count() == view.total::<ConfigMap>();
        unmarked(view).next().filter(|_| is_due).map_or_else(Plan::idle, |map| mark(view, map))
    }
    let mut bench = Bench::new(Planner::single(mark_only_the_first), &names("hanging", 1), &[]);
    bench.run_until(2_000);
    bench.add("earlier");
    assert_eq!(bench.marked(), 0);

    bench.answer_hanging(Bench::serve);
    assert_eq!((bench.marked(), bench.requests.len()), (1, 1));
}

#[test]
fn an_overdue_write_whose_target_has_changed_holds_no_plan() {
    let mut bench = Bench::new(Planner::single(mark_in_batches), &names("hanging", 1), &[]);
    bench.run_until(2_000);
    bench.add("hanging0");
    bench.add("plain");
    assert_eq!((bench.marked(), bench.hanging.len()), (1, 1));
}

#[test]
fn a_slow_create_with_a_generated_name_is_not_made_up_for() {
    fn create_one(view: &View) -> Plan<Infallible> {
        let metadata = json!({"generateName": "hanging-", "name": format!("hanging-{}", view.now().as_millisecond())});
        let new: ConfigMap = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        Plan::of((view.total::<ConfigMap>() == 0).then(|| Effect::create(&new)))
    }
    let mut bench = Bench::new(Planner::single(create_one), &[], &[]);
    bench.run_until(30_000);
    bench.answer_hanging(Bench::serve);
    assert_eq!((bench.requests.len(), bench.hanging.len()), (1, 0));
}

#[test]
fn requests_that_hung_are_retried_without_being_waited_for_and_leave_room() {
    let mark_all_but_refusals = |view: &View, map: &ConfigMap| match map.metadata.namespace {
        None => mark(view, map),
        Some(_) => Plan::idle(),
    };
    let mut bench = Bench::new(Planner::for_each(mark_all_but_refusals), &names("hanging", 200), &[]);
    bench.run_until(20_000);
    bench.answer_hanging(|_, _| Outcome::Unknown(Refusal("the webhook timed out".into())));
    bench.run_until(20_500);
    assert_eq!((bench.hanging.len(), bench.published().len()), (MAX_UNANSWERED_FOR_RETRIES, 200));
    bench.add("plain");
    assert_eq!(bench.marked(), 1);

    bench.answer_hanging(Bench::serve);
    bench.run_until(22_000);
    bench.answer_hanging(Bench::serve);
    assert_eq!((bench.marked(), bench.published()), (201, vec![]));
}

#[test]
fn a_server_that_answers_nothing_is_not_flooded() {
    let mut bench = Bench::new(Planner::for_each(mark), &names("hanging", 1000), &[]);
    bench.run_until(600_000);
    assert_eq!(bench.hanging.len(), MAX_UNANSWERED);
}

#[test]
fn a_rewound_core_forgets_its_back_offs_and_takes_over_the_delays_that_it_is_given() {
    fn mark_after_a_second(view: &View, map: &ConfigMap) -> Plan<Infallible> {
        if view.has_elapsed(view.first_seen("wait"), Duration::from_secs(1)) { mark(view, map) } else { Plan::idle() }
    }
    let (mut core, _) = start(&[mark_after_a_second]);
    let mut delays = core.delays();
    let outputs = core.step(None, at(1000));
    assert!(answer(&mut core, &outputs, Outcome::Refused(Refusal("no".into())), at(1001)).is_empty());

    core.forget();
    let key = ObjectKey::cluster("a");
    let write = StoreWrite { group: String::new(), kind: "ConfigMap".into(), key, version: 2, is_deletion: false };
    assert!(!core.has_seen(&write) && core.has_seen(&StoreWrite { kind: "Secret".into(), ..write.clone() }));
    assert!(core.step(watched(Change::Applied(raw("a", 2, json!({})))), at(1002)).is_empty());
    assert!(core.has_seen(&write));

    delays[0].since = at(10);
    core.begin_again(vec![Planner::for_each(mark_after_a_second)], delays, at(1003));
    assert!(core.step(None, at(1003)).is_empty());
    assert_eq!(core.next_alarm(), Some(at(1010)));
    only_request(&core.step(None, at(1010)));
}
