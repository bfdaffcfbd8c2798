//! A hook, budget, finalizer or fault blocks a deletion and is named as the reason. The deletion goes on once that
//! blocker is removed, or at the deadline.

use fauxmetal::api::{HostState, Phase, keys};
use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::harness::{
    HOLDS, Held, Hold, TestCluster, condition, eventually, gone, patch, root_cause, scenarios, until,
};

scenarios! {
    a_requested_hold_ends_with_its_release_or_at_the_deadline:
    {
        let cluster = TestCluster::up("--masters 3 --workers 0 --spare-hosts 21 --deletion-deadline 1h").await;
        let all = hold_all(&cluster, "released").await;
    }
    a_dump_gives_the_same_cause_for_each_hold(&cluster, &all).await;
    a_part_of_a_dump_invents_nothing(&cluster, &all).await;
    each_hold_ends_with_its_release_and_no_other_does(&cluster, &all).await;
    each_hold_is_forced_at_the_deadline(&cluster).await;
    a_cordoned_master_holds_the_others(&cluster).await;
    a_machine_that_is_merely_late_is_not_forced(&cluster).await;
}

/// Blocks one Machine's deletion in each of the ways in `HOLDS`, all at the same time, which also shows that no blocked
/// drain delays another.
async fn hold_all(cluster: &TestCluster, prefix: &str) -> Vec<Held> {
    let mut all = Vec::new();
    for (number, hold) in HOLDS.into_iter().enumerate() {
        all.push(Held::new(cluster, hold, format!("{prefix}-{number}")).await);
    }
    all
}

async fn a_dump_gives_the_same_cause_for_each_hold(cluster: &TestCluster, all: &[Held]) {
    if !cluster.has_oc_for("dumps") {
        return;
    }
    for held in all {
        cluster.until_blocked(&held.name, held.reason).await;
        // The Event is sent after the condition is set, and would be lost if the emulator were killed before sending
        // it.
        cluster.until_event(&held.name, "DeletionBlocked").await;
    }
    // The emulator is killed, so that the live cluster stays the same as the dump that it is compared with.
    cluster.kill("emulator").await;
    let dump = cluster.inspect("dump", &["co/machine-api ns/fauxmetal", "nodes,faults"]);
    for Held { hold, name, .. } in all {
        let [live, dumped] = [name.clone(), format!("{name} --from '{}'", dump.display())].map(|it| cluster.why(&it));
        let [live_cause, dumped_cause] =
            [&live, &dumped].map(|it| [&root_cause(it)["code"], &root_cause(it)["objects"]]);
        assert!(live_cause[0].is_string(), "{hold:?}: {live:#}");
        assert_eq!((dumped_cause, &dumped["release"]), (live_cause, &live["release"]), "{hold:?}");
    }
    cluster.restart();
}

async fn a_part_of_a_dump_invents_nothing(cluster: &TestCluster, all: &[Held]) {
    for held in all {
        cluster.until_blocked(&held.name, held.reason).await;
    }
    cluster.assert_parts_of_a_dump_agree(&Vec::from_iter(all.iter().map(|held| held.name.as_str())));
}

async fn each_hold_ends_with_its_release_and_no_other_does(cluster: &TestCluster, all: &[Held]) {
    for (place, held) in all.iter().enumerate() {
        let release = held.release(cluster).await;
        let before = wanted_of_others(cluster, held).await;
        cluster.run(&release).success();
        cluster.until_removed(&held.name, &held.host).await;
        cluster.until_free(&held.host).await;
        assert_eq!(wanted_of_others(cluster, held).await, before, "{release}");
        assert_eq!(cluster.machines().list(&<_>::default()).await.unwrap().items.len(), 3 + all.len() - place - 1);
    }
}

/// Returns the names, finalizers and specs of all budgets, and of all Machines and hosts except those of `held`.
async fn wanted_of_others(cluster: &TestCluster, held: &Held) -> Vec<Value> {
    let every = <_>::default();
    let lists = [
        json!(cluster.machines().list(&every).await.unwrap().items),
        json!(cluster.hosts().list(&every).await.unwrap().items),
        json!(cluster.api::<PodDisruptionBudget>().list(&every).await.unwrap().items),
    ];
    let is_own = |it: &Value| match it["kind"].as_str() {
        Some("Machine") => it["metadata"]["name"] == held.name,
        _ => it["metadata"]["name"] == held.host,
    };
    let others = lists.iter().flat_map(|list| list.as_array().unwrap()).filter(|it| !is_own(it));
    others.map(|it| json!([it["metadata"]["name"], it["metadata"]["finalizers"], it["spec"]])).collect()
}

async fn each_hold_is_forced_at_the_deadline(cluster: &TestCluster) {
    let all = hold_all(cluster, "forced").await;
    for held in &all {
        cluster.until_blocked(&held.name, held.reason).await;
        patch(&cluster.machines(), &held.name, json!({"metadata": {"annotations": {keys::DELETION_DEADLINE: "1s"}}}))
            .await;
    }
    for Held { hold, name, host, message_part, .. } in &all {
        cluster.until_removed(name, host).await;
        let forced = cluster.until_event(name, "DeletionForced").await;
        assert!(forced[0].contains(message_part), "{hold:?}: {forced:?}");

        let host = cluster.hosts().get(host).await.unwrap();
        // A host that only ignored power-off is not checked for quarantine: once its power is cut by force, it can
        // still be cleaned.
        if !matches!(hold, Hold::Fault("power-off-ignored")) {
            let is_uncleaned = matches!(hold, Hold::PausedHost | Hold::DetachedHost | Hold::Fault(_));
            assert_eq!(host.annotations().contains_key(keys::QUARANTINED), is_uncleaned, "{hold:?}");
        }
        assert!(host.spec.consumer_ref.is_none() && !host.status.unwrap().powered_on, "{hold:?}");
    }

    // A host that a forced deletion left uncleaned is annotated as quarantined, so that no Machine claims it. Once the
    // faults and annotations that block its cleaning are removed, it must be cleaned and leave quarantine.
    cluster.fauxmetal("fault clear --all");
    cluster.kubectl(&format!("annotate bmh --all {}- {}-", keys::PAUSED, keys::DETACHED));
    for held in &all {
        let is_clean = |host: &fauxmetal::api::BareMetalHost| {
            host.state() == HostState::Available && !host.annotations().contains_key(keys::QUARANTINED)
        };
        until(&cluster.hosts(), &held.host, "is out of quarantine", is_clean).await;
    }
}

async fn a_cordoned_master_holds_the_others(cluster: &TestCluster) {
    cluster.oc("adm cordon master-0");
    cluster.kubectl("delete machine master-1 --wait=false");
    cluster.remove_etcds_hook("master-1").await;
    assert!(cluster.until_blocked("master-1", "ControlPlaneGate").await.contains("Node master-0 is cordoned"));
    assert_eq!(
        cluster.until_event("master-1", "DrainRequeued").await,
        ["Node drain requeued: drain not permitted: requeue in: 20s"]
    );
    assert_eq!(cluster.kubectl("get node master-1 -o jsonpath={.spec.unschedulable}"), "");
    assert!(cluster.fauxmetal("why master-1").ends_with("To release it: kubectl uncordon master-0\n"));
    cluster.oc("adm uncordon master-0");
    cluster.until_removed("master-1", "master-1").await;

    // With a deadline of zero, the deletion overrides two blockers in turn: etcd's preDrain hook, and then the rule
    // that a master is not drained while another one is cordoned.
    cluster.oc("adm cordon master-0");
    cluster.kubectl(&format!("annotate machine master-2 {}=0s", keys::DELETION_DEADLINE));
    cluster.kubectl("delete machine master-2 --wait=false");
    cluster.until_removed("master-2", "master-2").await;
    eventually("an event names each blocker that was overridden", async || {
        let forced = cluster.event_messages("master-2", "DeletionForced").await;
        anyhow::ensure!(
            forced.len() == 2 && forced[0].contains("EtcdQuorumOperator") && forced[1].contains("master-0"),
            "{forced:?}"
        );
        Ok(())
    })
    .await;
}

async fn a_machine_that_is_merely_late_is_not_forced(cluster: &TestCluster) {
    let host = cluster.lone_machine("late").await;
    cluster.ready_pod("late", &host, json!({})).await;
    let recorder = crate::harness::Recorder::start(cluster.machines()).await;
    cluster.kubectl(&format!("annotate machine late {}=0s", keys::DELETION_DEADLINE));
    cluster.kill("emulator").await;
    cluster.kubectl("delete machine late --wait=false");
    cluster.fauxmetal("up --pace fast");
    let last = recorder.until_deleted("late").await;
    assert_eq!(last.phase(), Some(Phase::Deleting));
    assert!(condition(&last, "Drained").is_true() && last.condition("DeletionForced").is_none());
    gone(&cluster.api::<Pod>(), "late").await;
}
