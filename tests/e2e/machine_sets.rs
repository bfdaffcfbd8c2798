//! Tests which Machines a MachineSet owns, what its status reports, and how a bad spec, such as too many replicas, is
//! handled.

use fauxmetal::api::{MachineSet, Phase, keys};
use kube::{ResourceExt, api::PostParams};
use serde_json::json;

use crate::harness::{TestCluster, eventually, gone, machine_set, scenarios, until};

scenarios! {
    a_set_keeps_track_of_its_machines:
    { let cluster = TestCluster::up("--spare-hosts 4").await; }
    status_counts_the_members(&cluster).await;
    a_matching_orphan_is_adopted(&cluster).await;
    a_deleted_or_relabelled_machine_is_replaced(&cluster).await;
    a_bad_set_says_why_and_disturbs_no_other(&cluster).await;
    a_users_host_is_claimed_before_the_spares(&cluster).await;
    the_selector_is_immutable_with_the_emulator_down(&cluster).await;
}

async fn status_counts_the_members(cluster: &TestCluster) {
    let counts = |set: &MachineSet| {
        set.status.as_ref().map(|status| {
            [status.replicas, status.fully_labeled_replicas, status.ready_replicas, status.available_replicas]
        })
    };
    let sets = cluster.machine_sets();
    until(&sets, "worker", "is all available", |set| counts(set) == Some([2, 2, 2, 2])).await;
    let table = cluster.kubectl("get machineset worker");
    assert!(table.starts_with("NAME     DESIRED   CURRENT   READY   AVAILABLE   AGE"), "{table}");
    let selector = sets.get_scale("worker").await.unwrap().status.unwrap().selector.unwrap();
    assert!(selector.ends_with(&format!("{}=worker", keys::MACHINE_SET)), "{selector}");

    let change = json!({"spec": {"minReadySeconds": 3600, "template": {"metadata": {"labels": {"new": "label"}}}}});
    cluster.kubectl(&format!("patch machineset worker --type=merge -p '{change}'"));
    let set = until(&sets, "worker", "is ready and not available", |set| counts(set) == Some([2, 0, 2, 0])).await;
    assert_eq!(Some(set.status.unwrap().observed_generation), set.metadata.generation);
    cluster.kubectl(r#"patch bmh worker-1 --type=merge -p '{"spec":{"online":false}}'"#);
    until(&sets, "worker", "has one ready", |set| counts(set) == Some([2, 0, 1, 0])).await;
    cluster.kubectl(r#"patch machineset worker --type=merge -p '{"spec":{"minReadySeconds":1}}'"#);
    cluster.kubectl(r#"patch bmh worker-1 --type=merge -p '{"spec":{"online":true}}'"#);
    until(&sets, "worker", "is available again", |set| counts(set) == Some([2, 0, 2, 2])).await;
}

async fn a_matching_orphan_is_adopted(cluster: &TestCluster) {
    let host = cluster.lone_machine("orphan").await;
    cluster.apply(&machine_set("orphan", 1).to_string());
    let adopted =
        until(&cluster.machines(), "orphan", "has an owner", |machine| !machine.owner_references().is_empty()).await;
    let owner = adopted.owner_references()[0].clone();
    assert_eq!((&*owner.kind, owner.controller, owner.block_owner_deletion), ("MachineSet", Some(true), Some(true)));
    assert_eq!(cluster.members("orphan").await.len(), 1);

    cluster.kubectl("delete machineset orphan");
    cluster.until_removed("orphan", &host).await;
}

async fn a_deleted_or_relabelled_machine_is_replaced(cluster: &TestCluster) {
    let before = cluster.members("worker").await;
    let [deleted, relabelled] = [0, 1].map(|index| before[index].name_any());
    cluster.kubectl(&format!("delete machine {deleted}"));
    cluster.kubectl(&format!("label machine {relabelled} {}-", keys::MACHINE_SET));
    let after = cluster.until_running("worker", 2).await;
    assert!(after.iter().all(|machine| ![&deleted, &relabelled].contains(&&machine.name_any())));

    let kept = cluster.machines().get(&relabelled).await.unwrap();
    assert_eq!((kept.phase(), kept.owner_references().len()), (Some(Phase::Running), 1));
    cluster.kubectl(&format!("delete machine {relabelled}"));
}

async fn a_bad_set_says_why_and_disturbs_no_other(cluster: &TestCluster) {
    let mut all = machine_set("selects-all", 1);
    all["spec"]["selector"] = json!({});
    cluster.apply(&all.to_string());
    assert_eq!(
        cluster.until_event("selects-all", "ReconcileError").await,
        ["empty selector is not valid for MachineSet."]
    );

    cluster.apply(&machine_set("huge", 1_000_000).to_string());
    let huge = until(&cluster.machine_sets(), "huge", "has a status", |set| set.status.is_some()).await.status.unwrap();
    assert_eq!(huge.error_message.unwrap(), "1000000 replicas would pass the limit of 10000 Machines in a cluster");

    let mut misspelt = machine_set("misspelt", 1);
    misspelt["spec"]["template"]["spec"]["providerSpec"]["value"]["image"]["checksumType"] = json!("md5");
    let mut bare = machine_set("bare", 1);
    bare["spec"]["template"]["spec"]["providerSpec"]["value"]["customDeploy"] = json!({});
    cluster.apply(&format!("{misspelt}{bare}"));
    let only_member = async |set: &str| {
        eventually(&format!("set {set} has a Machine with a phase"), async || {
            let member = cluster.members(set).await.pop().filter(|machine| machine.phase().is_some());
            member.ok_or_else(|| anyhow::anyhow!("it has none"))
        })
        .await
    };
    let complaints = cluster.until_event(&only_member("misspelt").await.name_any(), "FailedCreate").await;
    assert!(complaints[0].contains("image.checksumType: unknown field"), "{complaints:?}");
    let status = only_member("bare").await.status.unwrap();
    assert_eq!(
        (status.phase, status.error_reason.as_deref()),
        (Some(Phase::Provisioning), Some("InvalidConfiguration"))
    );
    assert_eq!(status.error_message.unwrap(), "Missing fields from ProviderSpec: [Image.URL Image.Checksum]");

    cluster.scale("worker", 3).await;
    assert!(cluster.members("huge").await.is_empty() && cluster.members("selects-all").await.is_empty());
    let invalid = only_member("bare").await.name_any();
    cluster.kubectl("delete machineset selects-all huge misspelt bare");
    gone(&cluster.machines(), &invalid).await;
}

async fn a_users_host_is_claimed_before_the_spares(cluster: &TestCluster) {
    cluster.fauxmetal("host add --count 2 --label rack=b");
    assert_eq!(cluster.lone_machine("any").await, "worker-6");

    let mut picky = machine_set("picky", 2);
    picky["spec"]["template"]["spec"]["providerSpec"]["value"]["hostSelector"] = json!({"matchLabels": {"rack": "b"}});
    cluster.apply(&picky.to_string());
    until(&cluster.machine_sets(), "picky", "has one ready", |set| {
        set.status.as_ref().is_some_and(|status| status.ready_replicas == 1)
    })
    .await;
    cluster.kubectl("delete machine any");
    let mut hosts: Vec<_> = cluster
        .until_running("picky", 2)
        .await
        .iter()
        .map(|machine| machine.node_ref().unwrap().name.clone())
        .collect();
    hosts.sort();
    assert_eq!(hosts, ["worker-6", "worker-7"]);
}

async fn the_selector_is_immutable_with_the_emulator_down(cluster: &TestCluster) {
    let selector = json!({"matchLabels": {"test-label": ""}});
    let changes = [
        json!({"spec": {"selector": selector}}),
        json!({"spec": {"selector": selector, "template": {"metadata": {"labels": {"test-label": ""}}}}}),
        json!({"spec": {"selector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}}}),
        json!({"spec": {"selector": null}}),
    ];
    let before = cluster.kubectl("get machines -o name");
    for is_down in [false, true] {
        if is_down {
            cluster.kill("emulator").await;
        }
        for change in &changes {
            let patch = cluster.run(&format!("kubectl patch machineset worker --type=merge -p '{change}'"));
            patch.fails(1, "spec.selector: Forbidden: selector is immutable");
        }
    }
    assert_eq!(cluster.kubectl("get machines -o name"), before);

    let mut unchanged = cluster.machine_sets().get("worker").await.unwrap();
    unchanged.spec.selector.match_expressions = Some(Vec::new());
    cluster.machine_sets().replace("worker", &PostParams::default(), &unchanged).await.expect("empty counts as absent");
}
