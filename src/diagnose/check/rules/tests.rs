//! Tests each rule on a journal that must trigger it, and on similar journals that must not.

use expect_test::expect_file;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Evidence, RuleName::*, *};
use crate::{
    api::{HostState, NAMESPACE, Phase, keys},
    diagnose::{
        check::{
            knowledge::Knowledge,
            pools::PoolState,
            report::{Report, Terms},
        },
        journal::{
            Entry, JournalRecord, Journaled, Observation,
            container::{CRI_O, Container, End, Stage},
            digest::{Attachment, Claim, Fault, Host, Machine, MachineSet, Node, Pod},
            history::History,
        },
    },
    engine::Coverage,
};

/// A journal that a test builds up. An object's UID is its name, and each write has the next resourceVersion.
#[derive(Default)]
struct Story {
    lines: Vec<Entry>,
    version: u64,
    known: Knowledge,
}

/// The time at which a test's journal is judged, in seconds since the epoch. All of its lines have the time 0.
const NOW: i64 = 1_000;

fn second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn key(name: &str) -> Option<String> {
    Some(format!("{NAMESPACE}/{name}"))
}

fn set(replicas: i64) -> MachineSet {
    let selector = LabelSelector { match_labels: Some(machine("").labels), match_expressions: None };
    MachineSet { replicas, selector, ..MachineSet::default() }
}

/// A running Machine. `name` is also the name of its host and its Node, and its instance ID.
fn machine(name: &str) -> Machine {
    Machine {
        phase: Some(Phase::Running),
        owner: Some("set".into()),
        labels: [("set".into(), "set".into())].into(),
        finalizer: true,
        host: key(name),
        instance: Some(name.into()),
        node: Some(name.into()),
        ..Machine::default()
    }
}

fn marked(name: &str) -> Machine {
    Machine { marked: true, ..machine(name) }
}

fn deleting(machine: Machine) -> Machine {
    Machine { deleted_at: Some(Timestamp::UNIX_EPOCH), phase: Some(Phase::Deleting), ..machine }
}

fn drained(name: &str) -> Machine {
    Machine { drained: true, ..deleting(machine(name)) }
}

fn host(name: &str) -> Host {
    Host {
        state: HostState::Provisioned,
        consumer: key(name),
        consumer_uid: Some(name.into()),
        image: true,
        online: true,
        powered: true,
        instance: Some(name.into()),
        ..Host::default()
    }
}

fn withdrawn(name: &str) -> Host {
    Host { image: false, online: false, ..host(name) }
}

fn node(name: &str) -> Node {
    Node { machine: key(name), instance: Some(name.into()), ..Node::default() }
}

fn pod() -> Pod {
    Pod { node: "a".into(), running: true, ..Pod::default() }
}

impl Story {
    /// A set of the Machines `a`, `b` and `c`.
    fn new() -> Self {
        let story = Self::default().put("set", set(3));
        let add = |story: Self, name| story.put(name, machine(name)).put(name, host(name)).put(name, node(name));
        ["a", "b", "c"].into_iter().fold(story, add)
    }

    fn record<D: Journaled>(&mut self, name: &str, state: D) -> JournalRecord<D> {
        self.version += 1;
        JournalRecord {
            namespace: NAMESPACE.into(),
            name: name.into(),
            uid: name.into(),
            resource_version: self.version,
            state,
        }
    }

    fn put<D: Journaled>(mut self, name: &str, state: D) -> Self {
        let record = self.record(name, state);
        self.lines.push(D::entry(Observation::Changed(record)));
        self
    }

    fn remove<D: Journaled>(mut self, name: &str, state: D) -> Self {
        let record = self.record(name, state);
        self.lines.push(D::entry(Observation::Deleted(record)));
        self
    }

    fn relist<D: Journaled, const N: usize>(mut self, objects: [(&str, D); N]) -> Self {
        let records = objects.into_iter().map(|(name, state)| self.record(name, state)).collect();
        self.lines.push(D::entry(Observation::Listed(records)));
        self
    }

    fn lacking_some(self, kind: &'static str) -> Self {
        Self { known: [(kind, Coverage::NotGathered)].into_iter().collect(), ..self }
    }

    /// Returns the rules that have findings. It also asserts that the result stays the same if the lines of any one
    /// kind are moved to the end of the journal, as if that kind's watch had lagged.
    #[track_caller]
    fn fired(&self) -> Vec<RuleName> {
        let kind = std::mem::discriminant::<Entry>;
        let fired = judged(self.lines.iter(), &self.known);
        for late in self.lines.iter().map(kind).unique() {
            assert_eq!(judged(self.lines.iter().sorted_by_key(|line| kind(line) == late), &self.known), fired);
        }
        fired
    }

    #[track_caller]
    fn assert(&self, rule: RuleName, fires: bool) {
        assert_eq!(self.fired().contains(&rule), fires, "{rule}; fired: {:?}", self.fired());
    }
}

fn judged<'a>(lines: impl Iterator<Item = &'a Entry>, known: &Knowledge) -> Vec<RuleName> {
    with_evidence(lines, known, |evidence| judge(evidence).iter().map(|finding| finding.rule).collect())
}

fn with_evidence<'a, T>(
    lines: impl Iterator<Item = &'a Entry>,
    known: &Knowledge,
    read: impl FnOnce(&Evidence) -> T,
) -> T {
    let (mut history, mut present) = (History::since(Timestamp::UNIX_EPOCH), History::default());
    lines.for_each(|line| history.apply(Timestamp::UNIX_EPOCH, line.clone()));
    history.carried().into_iter().for_each(|entry| present.apply(Timestamp::UNIX_EPOCH, entry));
    let evidence = Evidence {
        history: &history,
        present: &present,
        pools: &PoolState { at: second(NOW), ..PoolState::default() },
        ignored: &Default::default(),
        bindings: &Default::default(),
        vms: Some(&[]),
        known,
    };
    read(&evidence)
}

/// Adds the steps of Machine `a`'s deletion that follow its drain. `last` is the Machine's final state.
fn torn_down(story: Story, last: Machine) -> Story {
    let story = story.put("a", last.clone()).put("a", withdrawn("a")).put("a", Host::default());
    story.remove("a", node("a")).remove("a", last)
}

#[test]
fn an_orderly_scale_down_breaks_no_rule() {
    let story = Story::new().put("pod", pod()).put("a", marked("a")).put("set", set(2));
    let story = story.put("a", deleting(marked("a"))).put("a", Node { cordoned: true, ..node("a") });
    let story = story.put("pod", Pod { terminating: true, ..pod() }).remove("pod", pod());
    assert_eq!(torn_down(story, Machine { marked: true, ..drained("a") }).fired(), []);
}

#[test]
fn only_a_machine_that_is_still_there_is_stuck() {
    let held = || {
        Story::new().put("set", set(2)).put("a", Machine { blocked: Some("a hook".into()), ..deleting(machine("a")) })
    };
    assert_eq!(held().fired(), [StuckDeleting]);
    assert_eq!(torn_down(held(), drained("a")).fired(), []);
}

#[test]
fn a_forced_deletion_is_remembered_and_one_that_was_only_blocked_is_not() {
    let note = Some("a hook".to_owned());
    let shrunk = || Story::new().put("set", set(2));
    assert_eq!(torn_down(shrunk(), Machine { forced: note.clone(), ..drained("a") }).fired(), [ForcedDeletion]);
    assert_eq!(torn_down(shrunk(), Machine { blocked: note, ..drained("a") }).fired(), []);
}

#[test]
fn a_node_ref_is_lost_even_if_it_is_put_back() {
    for node in [None, Some("other".to_owned())] {
        assert_eq!(
            Story::new().put("a", Machine { node, ..machine("a") }).put("a", machine("a")).fired(),
            [NodeRefLost]
        );
    }
    assert_eq!(Story::new().remove("a", node("a")).fired(), []);
    assert_eq!(
        Story::new().put("set", set(4)).put("d", Machine { node: None, ..machine("d") }).put("d", machine("d")).fired(),
        []
    );
}

#[test]
fn a_teardown_under_a_pod_that_a_drain_would_evict_is_undrained() {
    let with = |pod| Story::new().put("pod", pod).put("a", deleting(machine("a")));
    torn_down(with(pod()), drained("a")).assert(UndrainedTeardown, true);
    torn_down(with(pod()), deleting(machine("a"))).assert(UndrainedTeardown, true);

    for pod in [Pod { pinned: true, ..pod() }, Pod { terminating: true, ..pod() }, Pod { finished: true, ..pod() }] {
        torn_down(with(pod), drained("a")).assert(UndrainedTeardown, false);
    }
    for machine in [
        Machine { drain_excluded: true, ..drained("a") },
        Machine { forced: Some("a budget".into()), ..drained("a") },
        Machine { finalizer: false, ..drained("a") },
    ] {
        torn_down(with(pod()), machine).assert(UndrainedTeardown, false);
    }
    with(pod()).put("a", Host { deleting: true, ..withdrawn("a") }).assert(UndrainedTeardown, false);
    with(pod()).put("a", Host { online: false, ..host("a") }).assert(UndrainedTeardown, false);
    with(pod()).remove("a", drained("a")).put("a", withdrawn("a")).assert(UndrainedTeardown, false);
    Story::new().put("a", drained("a")).put("pod", pod()).put("a", withdrawn("a")).assert(UndrainedTeardown, false);
    // There is no finding, because the pod may have been evicted in time while the pods' watch was broken.
    torn_down(with(pod()), drained("a")).relist::<Pod, 0>([]).assert(UndrainedTeardown, false);
}

#[test]
fn a_victim_is_wrong_only_if_an_annotation_came_before_the_decrease() {
    let annotated = || Story::new().put("a", marked("a"));
    let take = |story: Story, name| story.put(name, deleting(machine(name)));
    take(annotated().put("set", set(2)), "b").assert(WrongVictim, true);

    take(Story::new().put("set", set(2)).put("a", marked("a")), "b").assert(WrongVictim, false);
    take(annotated().put("set", set(2)).put("a", machine("a")), "b").assert(WrongVictim, false);
    // There is no finding, because two Machines must be deleted, and the unannotated one may be deleted first.
    take(annotated().put("set", set(1)), "b").assert(WrongVictim, false);
    // There is no finding, because the first scale-down already had to delete `b`, before `a` and `c` were annotated.
    let twice = Story::new().put("set", set(2)).put("a", marked("a")).put("c", marked("c")).put("set", set(1));
    take(twice, "b").assert(WrongVictim, false);
}

#[test]
fn a_machine_that_a_user_deleted_or_that_went_in_a_gap_is_no_victim() {
    let annotated = || Story::new().put("a", marked("a")).put("c", marked("c"));
    annotated().put("b", deleting(machine("b"))).put("set", set(2)).assert(WrongVictim, false);
    let settled = annotated().put("set", set(2)).put("c", deleting(marked("c")));
    settled.put("b", deleting(machine("b"))).assert(WrongVictim, false);
    let relisted = [("a", marked("a")), ("b", deleting(machine("b"))), ("c", marked("c"))];
    annotated().put("set", set(2)).relist(relisted).assert(WrongVictim, false);
    annotated().relist([("set", set(2))]).put("b", deleting(machine("b"))).assert(WrongVictim, false);
}

#[test]
fn only_an_autoscaled_set_must_annotate_its_victims() {
    let scaled = |autoscaled, replicas| Story::new().put("set", MachineSet { autoscaled, ..set(replicas) });
    scaled(true, 2).put("a", deleting(machine("a"))).assert(UnmarkedVictim, true);
    scaled(true, 2).put("a", marked("a")).put("a", deleting(marked("a"))).assert(UnmarkedVictim, false);
    scaled(true, 3).put("a", deleting(machine("a"))).assert(UnmarkedVictim, false);
    scaled(false, 2).put("a", deleting(machine("a"))).assert(UnmarkedVictim, false);
}

#[test]
fn a_host_is_shared_by_two_live_claims_and_not_by_a_former_tenant() {
    let on_a = || Machine { host: key("a"), ..machine("b") };
    let handed_over = || Host { consumer: key("b"), consumer_uid: None, ..host("a") };
    Story::new().put("b", on_a()).assert(SharedHost, true);
    Story::new().put("a", handed_over()).put("a", host("a")).assert(SharedHost, true);
    for former in [drained("a"), Machine { phase: Some(Phase::Failed), ..machine("a") }] {
        Story::new().put("a", former).put("a", handed_over()).put("b", on_a()).assert(SharedHost, false);
    }
}

#[test]
fn a_claim_leaks_unless_it_is_quarantined_or_waits_for_its_machine() {
    let gone = || Story::new().remove("a", machine("a"));
    gone().assert(LeakedHost, true);
    gone().put("a", Host { consumer_uid: None, ..host("a") }).assert(LeakedHost, true);
    Story::new().put("a", Host { consumer_uid: Some("namesake".into()), ..host("a") }).assert(LeakedHost, true);
    gone().put("a", Host { quarantined: true, ..host("a") }).assert(LeakedHost, false);
    Story::new().put("d", Host { consumer_uid: None, ..host("d") }).assert(LeakedHost, false);
}

#[test]
fn a_node_leaks_unless_it_never_had_a_machine_or_someone_holds_it() {
    let gone = || Story::new().remove("a", machine("a"));
    let held_by = |finalizer: &str| Node { deleting: true, finalizers: vec![finalizer.into()], ..node("a") };
    gone().assert(LeakedNode, true);
    gone().put("a", Host::default()).put("a", Node { machine: None, ..node("a") }).assert(LeakedNode, true);
    gone().put("a", held_by(keys::LEGACY_NODE_FINALIZER)).assert(LeakedNode, true);
    gone().put("a", held_by("example.com/hold")).assert(LeakedNode, false);
    Story::new().put("d", Node { machine: None, ..node("d") }).assert(LeakedNode, false);
}

#[test]
fn a_machine_is_orphaned_only_while_its_set_owns_it() {
    let unlabelled = || Machine { labels: [].into(), ..machine("a") };
    assert_eq!(Story::new().put("a", unlabelled()).fired(), [OrphanedMachine]);
    assert_eq!(Story::new().put("set", set(2)).put("a", Machine { owner: None, ..unlabelled() }).fired(), []);
}

#[test]
fn a_node_deletion_is_unfenced_only_while_its_host_runs_pods() {
    let busy = || Story::new().put("pod", pod());
    let off = || Host { powered: false, ..host("a") };
    assert_eq!(busy().remove("a", node("a")).put("a", off()).fired(), [UnfencedNodeDeletion]);
    assert_eq!(busy().put("a", off()).remove("a", node("a")).fired(), []);
    assert_eq!(busy().remove("pod", pod()).remove("a", node("a")).fired(), []);
    busy().remove("a", node("a")).relist([("a", off())]).assert(UnfencedNodeDeletion, false);
}

#[test]
fn a_volume_has_two_writers_only_if_nothing_has_stopped_the_first() {
    let attachment = |attached| Attachment { volume: "v".into(), node: "b".into(), attached, ..Attachment::default() };
    let (writer, ready) =
        (Pod { claims: vec!["data".into()], ..pod() }, |status: &str| Node { ready: Some(status.into()), ..node("a") });
    let moved = |single_writer, status, meanwhile: fn(Story) -> Story| {
        let claim = Claim { volume: Some("v".into()), single_writer, ..Claim::default() };
        let story = Story::new()
            .put("data", claim)
            .put("db", writer.clone())
            .put("a", ready(status))
            .remove("db", writer.clone());
        meanwhile(story).put("on-b", attachment(false)).put("on-b", attachment(true))
    };
    moved(true, "Unknown", |story| story).assert(DoubleWriter, true);
    moved(false, "Unknown", |story| story).assert(DoubleWriter, false);
    moved(true, "True", |story| story).assert(DoubleWriter, false);
    moved(true, "Unknown", |story| story.put("a", Host { powered: false, ..host("a") })).assert(DoubleWriter, false);
    moved(true, "Unknown", |story| story.put("a", Host { boot: Some("next".into()), ..host("a") }))
        .assert(DoubleWriter, false);
    moved(true, "Unknown", |story| story.put("a", Node { ready: Some("True".into()), ..node("a") }))
        .assert(DoubleWriter, false);
}

#[test]
fn a_foreign_node_that_names_a_lost_machine_is_no_leak() {
    Story::new().put("other", Node { instance: None, ..node("gone") }).assert(LeakedNode, false);
    Story::new().put("other", node("gone")).assert(LeakedNode, true);
}

#[test]
fn a_machine_that_has_not_joined_is_unsettled_whatever_holds_it_up() {
    let newcomer = |phase, error: Option<&str>| {
        let machine = Machine { phase: Some(phase), node: None, error: error.map(String::from), ..machine("d") };
        Story::new().put("set", set(4)).put("d", machine).fired()
    };
    assert_eq!(newcomer(Phase::Provisioned, None), [Unsettled]);
    assert_eq!(newcomer(Phase::Provisioning, Some("no host")), [Unsettled]);
    assert_eq!(newcomer(Phase::Failed, Some("a bad spec")), [Unsettled]);
    assert_eq!(Story::new().put("a", Machine { phase: Some(Phase::Failed), ..machine("a") }).fired(), []);
}

#[test]
fn what_is_known_is_judged_and_nothing_follows_from_what_is_only_absent() {
    let stuck = Story::new().put("a", deleting(machine("a"))).remove("b", machine("b"));
    assert_eq!(stuck.lacking_some(MACHINE).fired(), [StuckDeleting]);
    assert_eq!(Story::new().put("set", set(1)).lacking_some(MACHINE).fired(), [Unsettled]);
    let shared = Story::new().put("b", Machine { host: key("a"), ..machine("b") }).remove("a", host("a"));
    assert_eq!(shared.lacking_some(HOST).fired(), [SharedHost]);
    Story::new().remove("a", machine("a")).lacking_some(HOST).assert(LeakedHost, true);

    let attached = |node: &str| {
        let claim = Claim { volume: Some("v".into()), ..Claim::default() };
        Story::new()
            .put("data", claim)
            .put("it", Attachment { volume: "v".into(), node: node.into(), ..<_>::default() })
    };
    attached("a").assert(LeakedAttachment, true);
    attached("a").lacking_some(POD).assert(LeakedAttachment, false);
    attached("gone").lacking_some(POD).assert(LeakedAttachment, true);
}

/// A pod whose container failed in its run number `run`, which lasted ten seconds. The container has been running again
/// for `age` seconds, or is waiting to be restarted if `age` is `None`.
fn crashed(run: u32, reason: &str, age: Option<i64>) -> Pod {
    let finished = NOW - age.unwrap_or_default();
    let end =
        End { run, exit_code: 1, reason: reason.into(), started: second(finished - 10), finished: second(finished) };
    let stage = age.map_or(Stage::Waiting, |_| Stage::RunningSince(second(finished)));
    let container = Container { runtime: "containerd".into(), stage, last_end: Some(end), ..Container::default() };
    Pod { containers: vec![container], ..pod() }
}

fn on_a_ready_node() -> Story {
    Story::new().put("a", Node { ready: Some("True".into()), ..node("a") })
}

#[test]
fn a_crash_loop_is_found_in_each_phase_until_the_container_has_recovered() {
    for (run, age, fires) in [
        (1, None, true),
        (3, None, true),
        (3, Some(0), true),
        (3, Some(24), true),
        (3, Some(25), false),
        (2, Some(0), false),
    ] {
        on_a_ready_node().put("pod", crashed(run, "Error", age)).assert(CrashingContainer, fires);
    }
    let looping = || crashed(3, "Error", None);
    on_a_ready_node().put("pod", looping()).remove("pod", looping()).assert(CrashingContainer, false);
    let mut simulated = looping();
    simulated.containers[0].runtime = CRI_O.into();
    on_a_ready_node().put("pod", simulated).assert(CrashingContainer, false);
}

#[test]
fn only_the_crashes_since_an_injected_end_count() {
    let lost = || on_a_ready_node().put("pod", crashed(3, "ContainerStatusUnknown", None));
    lost().assert(CrashingContainer, false);
    lost().put("pod", crashed(4, "Error", Some(0))).assert(CrashingContainer, false);
    lost().put("pod", crashed(6, "Error", Some(0))).assert(CrashingContainer, true);

    for (effect, target, fires) in [
        ("network-partition", "node/a", false),
        ("network-partition", "machineset/set", false),
        ("network-partition", "node/b", true),
        ("deprovision-hang", "node/a", true),
        ("api-outage", "pod/all", false),
        ("api-errors", "pod/shop/other", true),
        ("stale-watch", "pod/all", true),
    ] {
        let fault = Fault { effect: effect.into(), target: target.into(), in_force: true };
        on_a_ready_node().put("fault", fault).put("pod", crashed(3, "Error", None)).assert(CrashingContainer, fires);
    }
}

#[test]
fn a_kill_for_memory_is_remembered() {
    let killed = || crashed(1, "OOMKilled", Some(900));
    assert_eq!(on_a_ready_node().put("pod", killed()).remove("pod", pod()).fired(), [CrashingContainer]);
}

/// Compares the report on a made-up journal (`story`), as text, JUnit XML and JSON, with the golden files called
/// `name`.
fn assert_report(name: &str, story: &Story, terms: Terms) {
    let report = with_evidence(story.lines.iter(), &story.known, |evidence| {
        Report::new(judge(evidence), terms, evidence, true, Vec::new())
    });
    let json = serde_json::to_string_pretty(&report).unwrap() + "\n";
    for (ending, output) in [("txt", report.to_string()), ("xml", report.junit().unwrap()), ("json", json)] {
        expect_file![format!("../../../../tests/golden/check/{name}.{ending}")].assert_eq(&output);
    }
}

#[test]
fn a_report_tells_failures_warnings_and_allowed_findings_apart() {
    let held = Machine { blocked: Some("a hook of <a & b>".into()), ..deleting(machine("b")) };
    let story = Story::new().put("pod", pod()).remove("a", node("a")).put("set", set(2)).put("b", held);
    let story = story.put("c", Machine { labels: [].into(), ..machine("c") }).lacking_some(HOST);
    assert_report("failed", &story, Terms { allowed: &[OrphanedMachine], is_strict: false });
}

#[test]
fn a_report_on_only_some_machines_has_no_verdict() {
    assert_report("no-verdict", &Story::new().lacking_some(MACHINE), Terms { allowed: &[], is_strict: false });
}
