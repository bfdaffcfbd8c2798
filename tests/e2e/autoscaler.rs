//! Tests that the cluster provides what the cluster-autoscaler needs. Also tests the annotation
//! `metal3.io/autoscale-to-hosts`, which scales a MachineSet to the number of matching hosts.

use std::collections::BTreeSet;

use fauxmetal::api::{MachineSet, keys};
use itertools::Itertools;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;

use crate::harness::{TestCluster, eventually, machine_set, rounds, scenarios, until, until_it_prints};

scenarios! {
    an_autoscaler_finds_what_it_needs:
    { let cluster = TestCluster::up("").await; }
    the_autoscaler_example_passes(&cluster);
    the_marked_machine_goes_every_time(&cluster).await;
    a_set_grows_from_zero_to_the_capacity_that_it_stated(&cluster).await;
    a_set_follows_the_number_of_its_hosts(&cluster).await;
    bad_autoscalers_are_refused(&cluster);
    a_machine_autoscaler_keeps_its_limits_on_its_set(&cluster).await;
    a_cluster_autoscaler_becomes_a_deployment(&cluster).await;
    deleting_the_autoscalers_undoes_both(&cluster).await;
}

fn the_autoscaler_example_passes(cluster: &TestCluster) {
    cluster.example("autoscaler.sh");
    cluster.kubectl("-n default delete pod big");
}

async fn resize(cluster: &TestCluster, set: &str, replicas: usize) {
    let change = Patch::Merge(json!({"spec": {"replicas": replicas}}));
    cluster.machine_sets().patch_scale(set, &PatchParams::default(), &change).await.unwrap();
}

async fn the_marked_machine_goes_every_time(cluster: &TestCluster) {
    for round in 0..rounds(100) {
        resize(cluster, "worker", 3).await;
        let members = cluster.until_running("worker", 3).await;
        let endings = members.iter().map(|machine| machine.spec.provider_id.as_ref().unwrap().rsplit('/').next());
        assert!(endings.into_iter().all_unique());

        // The first Machine is never the one to be marked, since the delete policy would pick it even without the
        // annotation.
        let marked = members[1 + round % 2].name_any();
        let mut machine = cluster.machines().get(&marked).await.unwrap();
        machine.annotations_mut().insert(keys::DELETE_MACHINE[0].into(), jiff::Timestamp::now().to_string());
        cluster.machines().replace(&marked, &PostParams::default(), &machine).await.unwrap();
        resize(cluster, "worker", 2).await;

        let left: BTreeSet<_> = cluster.until_running("worker", 2).await.iter().map(ResourceExt::name_any).collect();
        let spared = members.iter().map(ResourceExt::name_any).filter(|name| *name != marked);
        assert_eq!(left, spared.collect(), "in round {round}");
    }
    let report = cluster.run("fauxmetal check -o json").json::<serde_json::Value>();
    assert_eq!(report["findings"], json!([]));
}

async fn a_set_grows_from_zero_to_the_capacity_that_it_stated(cluster: &TestCluster) {
    let mut set = machine_set("small", 0);
    set["spec"]["template"]["spec"]["providerSpec"]["value"]["hostSelector"] =
        json!({"matchLabels": {"size": "small"}});
    cluster.apply(&set.to_string());
    cluster.fauxmetal("host add --count 2 --label size=small --cpus 4 --memory 8Gi");
    let stated = |set: &MachineSet| {
        let all = [keys::CAPACITY_CPU, keys::CAPACITY_MEMORY].concat();
        all.iter().map(|key| set.annotations().get(*key).map_or("-", String::as_str)).join(" ")
    };
    until(&cluster.machine_sets(), "small", "states its capacity", |set| stated(set) == "4 4 8192Mi 8192").await;

    resize(cluster, "small", 1).await;
    let machine = cluster.until_running("small", 1).await.remove(0);
    let node = &machine.node_ref().unwrap().name;
    assert_eq!(
        cluster.kubectl(&format!("get node {node} -o 'jsonpath={{.status.capacity.cpu}} {{.status.capacity.memory}}'")),
        "4 8Gi"
    );

    cluster.kubectl(&format!("annotate machineset small --overwrite {}=2", keys::CAPACITY_CPU[1]));
    until(&cluster.machine_sets(), "small", "leaves the CPUs to the user", |set| stated(set) == "- 2 8192Mi 8192")
        .await;
}

async fn a_set_follows_the_number_of_its_hosts(cluster: &TestCluster) {
    cluster.kubectl(&format!("annotate machineset small {}=yes", keys::AUTOSCALE_TO_HOSTS));
    cluster.until_running("small", 2).await;
    cluster.fauxmetal("host add --label size=large");
    cluster.fauxmetal("host add --label size=small");
    cluster.until_running("small", 3).await;
    resize(cluster, "small", 9).await;
    eventually("the scaling is undone", async || {
        anyhow::ensure!(cluster.machine_sets().get("small").await?.spec.replicas == 3);
        Ok(())
    })
    .await;
    cluster.until_running("small", 3).await;
}

fn machine_autoscaler(name: &str, min: u32, max: u32) -> String {
    let target = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": "worker"});
    let spec = json!({"minReplicas": min, "maxReplicas": max, "scaleTargetRef": target});
    json!({"apiVersion": "autoscaling.openshift.io/v1beta1", "kind": "MachineAutoscaler", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn cluster_autoscaler(name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: autoscaling.openshift.io/v1, kind: ClusterAutoscaler, metadata: {{name: {name}}}, spec: {spec}}}"
    )
}

fn limits(set: &MachineSet) -> String {
    let key = |end| format!("machine.openshift.io/cluster-api-autoscaler-node-group-{end}-size");
    ["min", "max"].iter().map(|end| set.annotations().get(&key(end)).map_or("-", String::as_str)).join(" ")
}

fn bad_autoscalers_are_refused(cluster: &TestCluster) {
    cluster.try_apply(&machine_autoscaler("bad", 3, 2)).fails(1, "max replicas must be greater than or equal to min");
    cluster
        .try_apply(&cluster_autoscaler("other", "{}"))
        .fails(1, r#"Name "other" is invalid, only "default" is allowed"#);
    cluster
        .try_apply(&cluster_autoscaler("default", "{resourceLimits: {cores: {min: 4, max: 2}}}"))
        .fails(1, "ResourceLimits.Cores: Max must be greater than or equal to Min");
}

async fn a_machine_autoscaler_keeps_its_limits_on_its_set(cluster: &TestCluster) {
    cluster.apply(&machine_autoscaler("first", 1, 4));
    until(&cluster.machine_sets(), "worker", "has the limits", |set| limits(set) == "1 4").await;
    cluster.kubectl("annotate machineset worker machine.openshift.io/cluster-api-autoscaler-node-group-max-size-");
    until(&cluster.machine_sets(), "worker", "has them again", |set| limits(set) == "1 4").await;
    cluster.until_event("first", "SuccessfulUpdate").await;
    assert!(cluster.fauxmetal("why machineset/worker").contains("until there is a ClusterAutoscaler named default"));

    cluster.apply(&machine_autoscaler("second", 0, 9));
    let refusal = "Error setting target owner: already owned by another MachineAutoscaler";
    assert_eq!(cluster.until_event("second", "FailedSetOwner").await[0], refusal);
    cluster.kubectl("delete machineautoscaler second");
    assert_eq!(limits(&cluster.machine_sets().get("worker").await.unwrap()), "1 4");
}

async fn a_cluster_autoscaler_becomes_a_deployment(cluster: &TestCluster) {
    let arguments = "kubectl get deployment cluster-autoscaler-default -o jsonpath={..args}";
    cluster.apply(&cluster_autoscaler("default", "{scaleDown: {enabled: true, unneededTime: 5s}}"));
    let printed = until_it_prints(cluster, arguments, "--scale-down-unneeded-time=5s").await;
    assert!(printed.contains("--cloud-provider=clusterapi"), "{printed}");
    cluster.apply(&cluster_autoscaler("default", "{resourceLimits: {maxNodesTotal: 7}}"));
    assert!(!until_it_prints(cluster, arguments, "--max-nodes-total=7").await.contains("unneeded"));
    cluster.kubectl("rollout status deployment cluster-autoscaler-default");

    assert!(cluster.fauxmetal("why machineset/worker").contains("image bind fauxmetal.test/cluster-autoscaler"));
    assert!(cluster.fauxmetal("status").contains("fauxmetal.test/cluster-autoscaler is bound"));
    cluster.kubectl("auth can-i update machinesets --subresource scale --as system:serviceaccount:openshift-machine-api:cluster-autoscaler");
}

async fn deleting_the_autoscalers_undoes_both(cluster: &TestCluster) {
    cluster.kubectl("delete machineautoscaler/first clusterautoscaler/default");
    assert_eq!(limits(&cluster.machine_sets().get("worker").await.unwrap()), "- -");
    until_it_prints(cluster, "kubectl get deployment cluster-autoscaler-default", "NotFound").await;
}
