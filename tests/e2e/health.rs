//! Health checks, and each way of remediating a Machine.

use anyhow::ensure;
use fauxmetal::api::{BareMetalHost, Machine, MachineHealthCheck, Metal3Remediation, Phase, RemediationPhase, keys};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::harness::{Recorder, TestCluster, eventually, gone, scenarios, until};

scenarios! {
    remediation_heals_the_set_or_holds_back:
    {
        let cluster = TestCluster::up("--spare-hosts 3").await;
        cluster.fauxmetal("snapshot save clean");
    }
    the_termination_handler_is_installed(&cluster);
    the_health_check_example_passes(&cluster);
    {
        cluster.check_and_restore("clean");
        cluster.scale("worker", 3).await;
    }
    an_unfenced_node_stays_and_counts_against_the_limit(&cluster).await;
    a_deletion_ends_a_remediation_by_annotation(&cluster).await;
    a_deletion_ends_a_remediation_by_metal3_template(&cluster).await;
    a_paused_check_does_nothing(&cluster).await;
    { cluster.check_and_restore("clean"); }
    a_node_that_a_user_deleted_is_found_by_its_node_ref(&cluster).await;
    {
        cluster.check_and_restore("clean");
        cluster.fauxmetal("up --pace fast");
    }
    a_dead_kubelets_machine_is_replaced(&cluster).await;
    a_power_cycle_by_annotation_fences_first(&cluster).await;
    a_power_cycle_by_metal3_template_fences_first(&cluster).await;
    a_template_of_an_unknown_kind_works_once_its_crd_exists(&cluster).await;
    a_machine_that_no_power_cycle_heals_is_replaced(&cluster).await;
    check_finds_nothing_afterwards(&cluster);
}

async fn a_power_cycle_by_annotation_fences_first(cluster: &TestCluster) {
    a_power_cycle_fences_first_and_restores_the_node(cluster, by_annotation()).await;
}

pub async fn a_power_cycle_by_metal3_template_fences_first(cluster: &TestCluster) {
    a_power_cycle_fences_first_and_restores_the_node(cluster, by_metal3_template(cluster, "10m")).await;
}

fn the_termination_handler_is_installed(cluster: &TestCluster) {
    let handler = cluster.kubectl("get mhc machine-api-termination-handler --no-headers");
    assert_eq!(Vec::from_iter(handler.split_whitespace().skip(1)), ["100%", "0", "0"]);
}

fn the_health_check_example_passes(cluster: &TestCluster) {
    cluster.example("health-check.sh");
}

async fn a_deletion_ends_a_remediation_by_annotation(cluster: &TestCluster) {
    a_machine_deleted_in_mid_remediation_goes_and_frees_its_host(cluster, by_annotation()).await;
}

async fn a_deletion_ends_a_remediation_by_metal3_template(cluster: &TestCluster) {
    a_machine_deleted_in_mid_remediation_goes_and_frees_its_host(cluster, by_metal3_template(cluster, "10m")).await;
}

fn check_finds_nothing_afterwards(cluster: &TestCluster) {
    let verdict = cluster.fauxmetal("check -o json");
    assert_eq!(serde_json::from_str::<Value>(&verdict).unwrap()["findings"], json!([]), "{verdict}");
}

/// Creates the `MachineHealthCheck` `workers`, with `change` merged into it.
async fn check_workers(cluster: &TestCluster, change: Value) {
    let mut check = json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "MachineHealthCheck",
        "metadata": {"name": "workers"},
        "spec": {
            "selector": {"matchLabels": {keys::MACHINE_SET: "worker"}},
            "unhealthyConditions": [{"type": "Ready", "status": "Unknown", "timeout": "2s"}],
        },
    });
    json_patch::merge(&mut check, &change);
    cluster.kubectl("delete mhc workers --ignore-not-found");
    cluster.apply(&check.to_string());
    until_healthy(cluster).await;
}

fn by_annotation() -> Value {
    json!({"metadata": {"annotations": {keys::REMEDIATION_STRATEGY: "external-baremetal"}}})
}

fn by_metal3_template(cluster: &TestCluster, timeout: &str) -> Value {
    let (api_version, kind) = ("infrastructure.cluster.x-k8s.io/v1beta1", "Metal3RemediationTemplate");
    let spec = json!({"template": {"spec": {"strategy": {"type": "Reboot", "retryLimit": 1, "timeout": timeout}}}});
    cluster.apply(
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "reboot"}, "spec": spec}).to_string(),
    );
    json!({"spec": {"remediationTemplate": {"apiVersion": api_version, "kind": kind, "name": "reboot"}}})
}

async fn until_healthy(cluster: &TestCluster) {
    let replicas = cluster.machine_sets().get("worker").await.unwrap().spec.replicas;
    cluster.until_running("worker", replicas as usize).await;
    until(&cluster.api(), "workers", "finds all healthy", |check: &MachineHealthCheck| {
        check.status.as_ref().is_some_and(|status| [status.expected_machines, status.current_healthy] == [replicas; 2])
    })
    .await;
}

/// The names of a worker's Machine and of its Node, which is that of its host too.
async fn worker(cluster: &TestCluster, place: usize) -> (String, String) {
    let machine = &cluster.members("worker").await[place];
    (machine.name_any(), machine.node_ref().unwrap().name.clone())
}

fn is_held_off(host: &BareMetalHost) -> bool {
    host.annotations().keys().any(|key| key.starts_with(keys::REBOOT))
}

fn is_being_remediated(machine: &Machine) -> bool {
    machine.annotations().keys().any(|key| key.contains("remediation"))
}

/// Returns the resourceVersion as a number. All kinds share one etcd here, so it orders writes even across kinds.
fn version(object: &impl Resource) -> u64 {
    object.resource_version().unwrap().parse().unwrap()
}

async fn a_dead_kubelets_machine_is_replaced(cluster: &TestCluster) {
    check_workers(cluster, json!({})).await;
    let (machine, node) = worker(cluster, 0).await;
    cluster.fauxmetal(&format!("fault add kubelet-down machine/{machine}"));
    gone(&cluster.machines(), &machine).await;
    until_healthy(cluster).await;
    let id = format!("openshift-machine-api/workers/{machine}/{node}");
    assert_eq!(
        cluster.until_event(&machine, "MachineDeleted").await,
        [format!("Machine {id} has been remediated by requesting to delete Machine object")]
    );
    cluster.fauxmetal("fault clear --all");
}

async fn a_power_cycle_fences_first_and_restores_the_node(cluster: &TestCluster, remediation: Value) {
    check_workers(cluster, remediation).await;
    let (machine, name) = worker(cluster, 0).await;
    cluster.kubectl(&format!("label node {name} --overwrite example.com/rack=7"));
    cluster.kubectl(&format!("annotate node {name} --overwrite 'example.com/note=say \"hi\"'"));
    let old = cluster.nodes().get(&name).await.unwrap();
    let machines = Recorder::start(cluster.machines()).await;
    let (hosts, nodes) = (Recorder::start(cluster.hosts()).await, Recorder::start(cluster.nodes()).await);

    cluster.fauxmetal(&format!("fault add kubelet-down node/{name}"));
    let deleted = nodes.until_deleted(&name).await;
    let off = hosts.until(&name, "is off", |seen| !seen.object.status.as_ref().unwrap().powered_on).await;
    let released =
        hosts.until(&name, "may power on", |seen| version(&seen.object) > version(&off) && !is_held_off(&seen.object));
    assert!([version(&off), version(&deleted), version(&released.await)].is_sorted());

    let new = until(&cluster.nodes(), &name, "is back as it was", |node| {
        (node.labels(), node.annotations()) == (old.labels(), old.annotations())
    })
    .await;
    assert_ne!(new.uid(), old.uid());
    until(&cluster.machines(), &machine, "is cured", |machine| {
        !is_being_remediated(machine) && Some(&machine.node_ref().unwrap().uid) == new.metadata.uid.as_ref()
    })
    .await;
    gone(&cluster.api::<Metal3Remediation>(), &machine).await;
    until_healthy(cluster).await;
    let standing = |machine: &Machine| (machine.phase(), machine.node_ref().map(|link| link.name.clone()));
    assert_eq!(machines.history(&machine, standing), [(Some(Phase::Running), Some(name))]);
}

/// The test itself acts as the remediation operator for the kind `Cactus`. The plural of that kind is irregular, so the
/// emulator cannot guess it and has to use discovery.
async fn a_template_of_an_unknown_kind_works_once_its_crd_exists(cluster: &TestCluster) {
    let reference = json!({"apiVersion": "example.com/v1", "kind": "CactusTemplate", "name": "spiky"});
    check_workers(cluster, json!({"spec": {"remediationTemplate": reference}})).await;
    let complains_of = async |text: &str| {
        until(&cluster.api(), "workers", &format!("says {text:?}"), |check: &MachineHealthCheck| {
            let condition = check.status.as_ref().unwrap().conditions.get("ExternalRemediationTemplateAvailable");
            condition.map_or(text.is_empty(), |condition| {
                !text.is_empty() && condition.message.as_ref().unwrap().contains(text)
            })
        })
        .await;
    };
    complains_of("CactusTemplate of example.com/v1 cannot be used").await;
    // The missing kind must not block any other work.
    cluster.scale("worker", 3).await;

    for (kind, plural) in [("CactusTemplate", "cactus-moulds"), ("Cactus", "cacti")] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.example.com")},
            "spec": {
                "group": "example.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        cluster.apply(&crd.to_string());
    }
    complains_of("CactusTemplate openshift-machine-api/spiky does not exist").await;
    cluster.apply(
        "apiVersion: example.com/v1\nkind: CactusTemplate\nmetadata: {name: spiky}\nspec: {template: {spec: {spines: 3}}}",
    );
    complains_of("").await;

    let (machine, node) = worker(cluster, 0).await;
    cluster.fauxmetal(&format!("fault add kubelet-down node/{node}"));
    let request: Value = eventually("there is a request", async || {
        Ok(serde_json::from_str(&cluster.run(&format!("kubectl get cacti {machine} -o json")).stdout)?)
    })
    .await;
    assert_eq!(request["spec"], json!({"spines": 3}));
    assert_eq!(
        request["metadata"]["annotations"],
        json!({keys::CLONED_FROM_NAME: "spiky", keys::CLONED_FROM_GROUP_KIND: "CactusTemplate.example.com"})
    );
    let owner = &request["metadata"]["ownerReferences"][0];
    assert_eq!(json!([owner["kind"], owner["name"], owner["controller"]]), json!(["Machine", machine, null]));

    cluster.kubectl(&format!("annotate bmh {node} {}=", keys::REBOOT));
    cluster.kubectl(&format!("wait cacti {machine} --for=delete --timeout=90s"));
    until_healthy(cluster).await;
    assert_eq!(worker(cluster, 0).await, (machine, node));
}

async fn a_machine_that_no_power_cycle_heals_is_replaced(cluster: &TestCluster) {
    // The webhook would refuse a remediation timeout below 100 s, and this test uses 2 s.
    cluster.fauxmetal("up --disable webhooks");
    cluster.kubectl("wait validatingwebhookconfiguration machine-api-metal3-remediation --for=delete --timeout=90s");
    check_workers(cluster, by_metal3_template(cluster, "2s")).await;
    let remediations = Recorder::start(cluster.api::<Metal3Remediation>()).await;
    let (machine, host) = worker(cluster, 0).await;
    cluster.fauxmetal(&format!("fault add kubelet-down machine/{machine} --persistent"));
    remediations.until_deleted(&machine).await;
    use RemediationPhase::*;
    let phases = [Running, Waiting, Running, Waiting, DeletingMachine].map(Some);
    assert_eq!(remediations.history(&machine, Metal3Remediation::phase)[1..], phases);
    assert_eq!(cluster.hosts().get(&host).await.unwrap().annotations()[keys::UNHEALTHY_HOST], "capm3/UnhealthyNode");
    until_healthy(cluster).await;
    cluster.fauxmetal("fault clear --all");
}

/// A Node whose host does not power off must not be deleted, and its Machine must still count against `maxUnhealthy`.
/// This is OpenShift's Bugzilla 1975296.
async fn an_unfenced_node_stays_and_counts_against_the_limit(cluster: &TestCluster) {
    let mut remediation = by_annotation();
    remediation["spec"] = json!({"maxUnhealthy": 1});
    check_workers(cluster, remediation).await;
    let [(first, host), (second, _)] = [worker(cluster, 0).await, worker(cluster, 1).await];
    let node = cluster.nodes().get(&host).await.unwrap();
    let stubborn = cluster.fauxmetal(&format!("fault add power-off-ignored host/{host}"));
    let dead = cluster.fauxmetal(&format!("fault add kubelet-down host/{host}"));
    until(&cluster.hosts(), &host, "is asked to power off", is_held_off).await;

    // Once its Node is Ready again, the first Machine counts as unhealthy only because of its remediation annotation.
    cluster.fauxmetal(&format!("fault clear {dead}"));
    cluster.kubectl(&format!("wait node {host} --for=condition=Ready --timeout=90s"));
    cluster.fauxmetal(&format!("fault add kubelet-down machine/{second}"));
    assert_eq!(
        cluster.until_event("workers", "RemediationRestricted").await,
        [
            "Remediation restricted due to exceeded number of unhealthy machines (total: 3, unhealthy: 2, maxUnhealthy: 1)"
        ]
    );
    // Without its Node, the second Machine is due for remediation at once, but the limit must prevent that. The third
    // Machine fails afterwards, so once the health check counts none as healthy, it has also seen the Node's deletion.
    let (third, _) = worker(cluster, 2).await;
    let second_node = worker(cluster, 1).await.1;
    cluster.kubectl(&format!("delete node {second_node}"));
    let also_dead = cluster.fauxmetal(&format!("fault add kubelet-down machine/{third}"));
    let counts = |check: &MachineHealthCheck| check.status.as_ref().unwrap().current_healthy;
    let check = until(&cluster.api(), "workers", "finds none healthy", |check| counts(check) == 0).await;
    let allowed = check.status.unwrap().conditions.get("RemediationAllowed").cloned().unwrap();
    assert_eq!((allowed.is_true(), allowed.reason.as_deref()), (false, Some("TooManyUnhealthy")));
    assert!(!is_being_remediated(&cluster.machines().get(&second).await.unwrap()));
    assert_eq!(cluster.nodes().get(&host).await.unwrap().uid(), node.uid());
    let why = cluster.fauxmetal(&format!("why {first}"));
    assert!(why.contains(&format!("waits for host {host} to read off")), "{why}");

    cluster.fauxmetal(&format!("fault clear {also_dead}"));
    cluster.fauxmetal(&format!("fault clear {stubborn}"));
    cluster.until_event(&second, "ExternalAnnotationAdded").await;
    until_healthy(cluster).await;
    assert_ne!(cluster.nodes().get(&host).await.unwrap().uid(), node.uid());
}

async fn a_machine_deleted_in_mid_remediation_goes_and_frees_its_host(cluster: &TestCluster, remediation: Value) {
    check_workers(cluster, remediation).await;
    let (machine, host) = worker(cluster, 0).await;
    let stubborn = cluster.fauxmetal(&format!("fault add power-off-ignored host/{host}"));
    cluster.fauxmetal(&format!("fault add kubelet-down machine/{machine}"));
    until(&cluster.hosts(), &host, "is asked to power off", is_held_off).await;
    cluster.kubectl(&format!("delete machine {machine} --wait=false"));
    cluster.fauxmetal(&format!("fault clear {stubborn}"));
    gone(&cluster.machines(), &machine).await;
    gone(&cluster.api::<Metal3Remediation>(), &machine).await;
    cluster.until_free(&host).await;
    assert!(!is_held_off(&cluster.hosts().get(&host).await.unwrap()));
    until_healthy(cluster).await;
    cluster.fauxmetal("fault clear --all");
}

async fn a_paused_check_does_nothing(cluster: &TestCluster) {
    check_workers(cluster, json!({})).await;
    cluster.kubectl(&format!("annotate mhc workers {}=", keys::HEALTH_CHECK_PAUSED));
    eventually("status names the pause", async || {
        ensure!(cluster.fauxmetal("status").contains("it is paused"));
        Ok(())
    })
    .await;
    let (machine, node) = worker(cluster, 0).await;
    cluster.kubectl(&format!("delete node {node}"));
    cluster.scale("worker", 4).await;
    let check = cluster.api::<MachineHealthCheck>().get("workers").await.unwrap();
    assert_eq!(check.status.unwrap().current_healthy, 3);
    assert_eq!(cluster.machines().get(&machine).await.unwrap().phase(), Some(Phase::Running));

    cluster.kubectl(&format!("annotate mhc workers {}-", keys::HEALTH_CHECK_PAUSED));
    gone(&cluster.machines(), &machine).await;
    until_healthy(cluster).await;
}

/// Remediation must finish even if a user has already deleted the Node (OpenShift's Bugzilla 1866719). The Node's
/// labels and annotations can be saved and restored only if the Node is still terminating. The loop's last iteration
/// tests that case, by holding the Node with another controller's finalizer.
pub async fn a_node_that_a_user_deleted_is_found_by_its_node_ref(cluster: &TestCluster) {
    const FOREIGN: &str = "example.com/hold";
    let (machine, name) = worker(cluster, 0).await;
    for finalizers in [&[][..], &[keys::LEGACY_NODE_FINALIZER], &[FOREIGN]] {
        let mark = json!({"example.com/rack": "7"});
        let change = json!({"metadata": {"finalizers": finalizers, "labels": mark, "annotations": mark}});
        cluster.kubectl(&format!("patch node {name} --type=merge -p '{change}'"));
        let old = cluster.nodes().get(&name).await.unwrap();
        cluster.kubectl(&format!("delete node {name} --wait=false"));
        cluster.kubectl(&format!("annotate machine {machine} {}=", keys::EXTERNAL_REMEDIATION));
        if finalizers == [FOREIGN] {
            let has_backup = |machine: &Machine| machine.annotations().contains_key(keys::NODE_LABELS_BACKUP);
            until(&cluster.machines(), &machine, "has saved the labels", has_backup).await;
            assert!(is_held_off(&cluster.hosts().get(&name).await.unwrap()));
            cluster.kubectl(&format!(r#"patch node {name} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"#));
        }
        until(&cluster.machines(), &machine, "has a new Node", |machine| {
            !is_being_remediated(machine) && Some(&machine.node_ref().unwrap().uid) != old.metadata.uid.as_ref()
        })
        .await;
    }
    let node = cluster.nodes().get(&name).await.unwrap();
    assert_eq!([&node.labels()["example.com/rack"], &node.annotations()["example.com/rack"]], ["7", "7"]);
}
