//! Tests `why` on clusters that run upstream's controllers. Most of them are stuck in a way that a public bug report
//! describes.

use base64::prelude::*;
use expect_test::expect;
use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Cluster, Omissions, parts::assert_parts_agree};
use crate::{
    api::{NAMESPACE, keys},
    diagnose::why::{Addressing, Answer, survey, waiting_in, why_in},
};

const CREATED: &str = "2024-01-01T00:00:00Z";
const LATER: &str = "2024-01-01T03:00:00Z";
const NOW: &str = "2024-01-01T04:00:00Z";
const CONFIG_NAMESPACE: &str = "openshift-machine-config-operator";

/// The objects of a cluster, which starts healthy with three masters and the worker `worker-0`.
struct Objects(Vec<Value>);

impl Objects {
    fn new() -> Self {
        let mut objects = Self(Vec::new());
        for (name, role) in
            [("master-0", "master"), ("master-1", "master"), ("master-2", "master"), ("worker-0", "worker")]
        {
            objects.server(name, role);
        }
        objects.pool("master").pool("worker");
        objects
    }

    fn add(&mut self, api_version: &str, kind: &str, key: &str, fields: Value) -> &mut Self {
        let (namespace, name) = key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace), name));
        let metadata =
            json!({"namespace": namespace, "name": name, "uid": format!("{kind}/{key}"), "creationTimestamp": CREATED});
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        json_patch::merge(&mut object, &fields);
        self.0.push(object);
        self
    }

    fn patch(&mut self, kind: &str, name: &str, patch: Value) -> &mut Self {
        let object = self.0.iter_mut().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        json_patch::merge(object.unwrap(), &patch);
        self
    }

    fn remove(&mut self, kind: &str, name: &str) -> &mut Self {
        self.0.retain(|it| it["kind"] != kind || it["metadata"]["name"] != name);
        self
    }

    /// Adds a Running Machine, its host and its Node, all of one name.
    fn server(&mut self, name: &str, role: &str) -> &mut Self {
        let (key, config) = (format!("{NAMESPACE}/{name}"), format!("rendered-{role}-1"));
        let id = format!("baremetalhost:///{key}");
        let addresses = json!([
            {"type": "InternalIP", "address": format!("192.0.2.{}", self.0.len())},
            {"type": "InternalDNS", "address": name},
        ]);
        let hook = json!({"name": "EtcdQuorumOperator", "owner": "clusteroperator/etcd"});
        let machine = json!({
            "metadata": {
                "labels": {keys::CLUSTER: "lab", keys::MACHINE_ROLE: role},
                "annotations": {keys::HOST: key},
                "finalizers": [keys::MACHINE_FINALIZER],
            },
            "spec": {
                "providerSpec": {"value": {}},
                "providerID": id,
                "lifecycleHooks": {"preDrain": Vec::from_iter((role == "master").then_some(hook))},
            },
            "status": {"phase": "Running", "nodeRef": {"kind": "Node", "name": name}, "addresses": addresses},
        });
        let consumer = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "namespace": NAMESPACE, "name": name});
        let host = json!({
            "spec": {"online": true, "consumerRef": consumer},
            "status": {
                "operationalStatus": "OK", "errorMessage": "", "poweredOn": true,
                "provisioning": {"ID": "", "state": "provisioned"},
            },
        });
        let node = json!({
            "metadata": {
                "labels": {format!("node-role.kubernetes.io/{role}"): ""},
                "annotations": {
                    keys::NODE_MACHINE: key, keys::CURRENT_CONFIG: config, keys::DESIRED_CONFIG: config,
                    keys::CONFIG_STATE: "Done",
                },
            },
            "spec": {"providerID": id},
            "status": {"conditions": [{"type": "Ready", "status": "True"}], "addresses": addresses},
        });
        self.add("machine.openshift.io/v1beta1", "Machine", &key, machine)
            .add("metal3.io/v1alpha1", "BareMetalHost", &key, host)
            .add("v1", "Node", name, node)
    }

    fn pool(&mut self, role: &str) -> &mut Self {
        let pool = json!({
            "spec": {
                "nodeSelector": {"matchLabels": {format!("node-role.kubernetes.io/{role}"): ""}},
                "configuration": {"name": format!("rendered-{role}-1")},
            },
            "status": {"conditions": [{"type": "Updated", "status": "True", "lastTransitionTime": CREATED}]},
        });
        self.add("machineconfiguration.openshift.io/v1", "MachineConfigPool", role, pool)
    }

    fn crashing_pod(&mut self, key: &str, container: &str) -> &mut Self {
        let status = json!({
            "name": container, "image": "", "imageID": "", "ready": false, "restartCount": 12,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
        });
        let spec = json!({"nodeName": "worker-0", "containers": [{"name": container}]});
        self.add("v1", "Pod", key, json!({"spec": spec, "status": {"phase": "Running", "containerStatuses": [status]}}))
    }

    /// Adds a ready pod in the namespace `shop`, with a PodDisruptionBudget that allows no eviction.
    fn guarded_pod(&mut self, name: &str, node: &str) -> &mut Self {
        let pod = json!({
            "metadata": {"labels": {"app": "db"}},
            "spec": {"nodeName": node, "containers": []},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let budget = json!({
            "spec": {"selector": {"matchLabels": {"app": "db"}}, "maxUnavailable": 0},
            "status": {"currentHealthy": 1, "desiredHealthy": 1, "disruptionsAllowed": 0, "expectedPods": 1},
        });
        self.remove("PodDisruptionBudget", "db").add("policy/v1", "PodDisruptionBudget", "shop/db", budget);
        self.add("v1", "Pod", &format!("shop/{name}"), pod)
    }

    fn delete(&mut self, machine: &str) -> &mut Self {
        self.patch(
            "Machine",
            machine,
            json!({"metadata": {"deletionTimestamp": LATER}, "status": {"phase": "Deleting"}}),
        )
    }

    /// Takes `worker-0` back to before its Node was linked.
    fn unlink(&mut self) -> &mut Self {
        self.patch("Machine", "worker-0", json!({"status": {"phase": "Provisioned", "nodeRef": null}})).patch(
            "Node",
            "worker-0",
            json!({"metadata": {"annotations": {keys::NODE_MACHINE: null}}, "spec": {"providerID": null}}),
        )
    }

    /// Gives the pool of workers a new target config, which no Node has been told of yet.
    fn retarget(&mut self) -> &mut Self {
        let updating = json!({"type": "Updated", "status": "False", "lastTransitionTime": LATER});
        let pool =
            json!({"spec": {"configuration": {"name": "rendered-worker-2"}}, "status": {"conditions": [updating]}});
        self.patch("MachineConfigPool", "worker", pool)
    }

    fn drain_for_update(&mut self) -> &mut Self {
        let annotations = json!({
            keys::DESIRED_CONFIG: "rendered-worker-2", keys::CONFIG_STATE: "Working",
            keys::DESIRED_DRAIN: "drain-rendered-worker-2", keys::LAST_APPLIED_DRAIN: "uncordon-rendered-worker-1",
        });
        let node = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}});
        self.retarget().patch("Node", "worker-0", node)
    }

    fn cluster(&self) -> Cluster {
        Cluster::new(&self.0, NOW.parse().unwrap())
    }

    /// Returns what `why` prints for each of the subjects. It first checks that random partial dumps of this cluster
    /// lead to no false statement.
    fn why(&self, subjects: &str) -> String {
        assert_parts_agree(&self.cluster(), &mut Rng::with_seed(1), 12);
        self.why_without(&Omissions::default(), subjects)
    }

    fn why_without(&self, omitted: &Omissions, subjects: &str) -> String {
        let cluster = self.cluster();
        let (dump, addressing) = (cluster.dump(omitted), Addressing::default());
        let view = dump.view(cluster.at);
        let answer = |subject: &str| match subject {
            "all" => survey(&view, &addressing).to_string(),
            _ => Answer::new(&why_in(&view, &subject.parse().unwrap()).unwrap(), &addressing).to_string(),
        };
        subjects.split(' ').map(answer).join("")
    }
}

fn without_kind(plural: &str) -> Omissions {
    Omissions { kinds: [plural.to_owned()].into(), ..Omissions::default() }
}

#[test]
fn that_nothing_waits_is_said_only_of_what_was_read() {
    let healthy = Objects::new();
    assert_eq!(healthy.why("all"), "Nothing is waiting.\n");
    expect![[r#"
        Nothing that was read is waiting, but the nodes were not gathered.
        To learn more: oc adm inspect nodes
        MachineConfigPool worker cannot be judged in full.
          waiting  the nodes were not gathered
        To learn more: oc adm inspect nodes
    "#]]
    .assert_eq(&healthy.why_without(&without_kind("nodes"), "all pool/worker"));
}

#[test]
fn a_custom_pool_that_selects_a_master_says_so() {
    let label = json!({"metadata": {"labels": {"node-role.kubernetes.io/infra": ""}}});
    expect![[r#"
        MachineConfigPool infra has 0 of 0 Nodes ready on rendered-infra-1.
          waiting  pool infra selects Node master-0, and never updates it: a master stays in pool master
    "#]]
    .assert_eq(&Objects::new().pool("infra").patch("Node", "master-0", label).why("pool/infra"));
}

#[test]
fn a_node_in_no_pool_says_so() {
    let mut objects = Objects::new();
    let labels = |labels| json!({"metadata": {"labels": labels}});
    objects.patch("Node", "worker-0", labels(json!({keys::ROLE_WORKER: null})));
    expect![[r#"
        Node worker-0 is Ready.
          waiting  it is in no pool, so its config is never updated: no pool's nodeSelector matches its labels
    "#]]
    .assert_eq(&objects.why("node/worker-0"));
    let both = labels(json!({"node-role.kubernetes.io/a": "", "node-role.kubernetes.io/b": ""}));
    expect![[r#"
        Node worker-0 is Ready.
          waiting  it is in no pool, so its config is never updated: more than one custom pool selects it (a, b)
        MachineConfigPool a has 0 of 0 Nodes ready on rendered-a-1.
          waiting  pool a selects Node worker-0, and never updates it: more than one custom pool selects it (a, b)
    "#]]
    .assert_eq(&objects.pool("a").pool("b").patch("Node", "worker-0", both).why("node/worker-0 pool/a"));
}

#[test]
fn a_node_that_nearly_matches_is_named_with_the_reason_why_it_is_not_linked() {
    let mut objects = Objects::new();
    let ipv6 = json!({"status": {"addresses": [{"type": "InternalIP", "address": "2001:db8::17"}]}});
    expect![[r#"
        Machine worker-0 is Provisioned, 4h after its creation.
          waiting  Node worker-0 is not linked to it: the Node has no providerID, and the Node's first InternalIP, 2001:db8::17, is not among the Machine's: 192.0.2.9
    "#]].assert_eq(&objects.unlink().patch("Node", "worker-0", ipv6).why("worker-0"));
    expect![[r#"
        Machine worker-0 is Provisioned, 4h after its creation.
          waiting  it has no nodeRef (the nodes were not gathered)
        To learn more: oc adm inspect nodes
    "#]]
    .assert_eq(&objects.why_without(&without_kind("nodes"), "worker-0"));
    expect![[r#"
        Machine worker-0 is Provisioned, 4h after its creation.
          waiting  Node localhost may be its own, but is not linked to it: the Node has no providerID, and the Node's first InternalIP, 2001:db8::17, is not among the Machine's: 192.0.2.9
    "#]].assert_eq(&objects.patch("Node", "worker-0", json!({"metadata": {"name": "localhost"}})).why("worker-0"));
}

#[test]
fn a_pending_certificate_request_is_the_cause_of_a_missing_node() {
    let mut subject = rcgen::CertificateParams::default();
    subject.distinguished_name.push(rcgen::DnType::CommonName, "system:node:worker-0");
    let pem = subject.serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let spec = json!({
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "username": "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper",
        "request": BASE64_STANDARD.encode(pem),
    });
    let (kind, request) =
        ("CertificateSigningRequest", json!({"metadata": {"creationTimestamp": LATER}, "spec": spec}));
    let mut objects = Objects::new();
    objects.unlink().remove("Node", "worker-0").add("certificates.k8s.io/v1", kind, "csr-x7k2p", request);
    expect![[r#"
        Machine worker-0 is Provisioned, 4h after its creation.
          waiting  its Node has not registered
          because  the certificate request csr-x7k2p of Node worker-0 is pending; the machine approver passes it over, since it came more than 2 hours after the Machine
        To release it: kubectl certificate approve csr-x7k2p
    "#]].assert_eq(&objects.why("worker-0"));
    expect![[r#"
        Machine worker-0 is Provisioned, 4h after its creation.
          waiting  its Node has not registered (the certificatesigningrequests were not gathered)
        To learn more: oc adm inspect certificatesigningrequests.certificates.k8s.io
    "#]]
    .assert_eq(&objects.why_without(&without_kind("certificatesigningrequests"), "worker-0"));

    objects.patch(kind, "csr-x7k2p", json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}}));
    expect![[r#"
        Machine worker-0 is Provisioned, 4h after its creation.
          waiting  its Node has not registered
    "#]]
    .assert_eq(&objects.why("worker-0"));
}

#[test]
fn a_crashing_metal3_is_why_no_host_is_available() {
    let shortage = json!({
        "phase": "Provisioning", "nodeRef": null,
        "errorReason": "InsufficientResources", "errorMessage": "No available BareMetalHost found",
    });
    let mut objects = Objects::new();
    objects.remove("Node", "worker-0").patch("Machine", "worker-0", json!({"status": shortage}));
    objects.patch("BareMetalHost", "worker-0", json!({"spec": {"consumerRef": null}, "status": null}));
    objects.crashing_pod("openshift-machine-api/metal3-image-cache-x7k2p", "not-the-controller");
    objects.crashing_pod("openshift-machine-api/metal3-6d8f7b9c5-x7k2p", "metal3-ironic");
    expect![[r#"
        Machine worker-0 is Provisioning, 4h after its creation.
          waiting  No available BareMetalHost found
          because  metal3 is not running: pod openshift-machine-api/metal3-6d8f7b9c5-x7k2p is Running and not ready, on Node worker-0
          because  container metal3-ironic has been restarted 12 times, and last ended with exit code 1 (Error)
        To learn more: kubectl -n openshift-machine-api logs metal3-6d8f7b9c5-x7k2p -c metal3-ironic
        BareMetalHost worker-0 has no status, and is unclaimed.
          waiting  the host controller has yet to register it
          because  metal3 is not running: pod openshift-machine-api/metal3-6d8f7b9c5-x7k2p is Running and not ready, on Node worker-0
          because  container metal3-ironic has been restarted 12 times, and last ended with exit code 1 (Error)
        To learn more: kubectl -n openshift-machine-api logs metal3-6d8f7b9c5-x7k2p -c metal3-ironic
        Cause: pod openshift-machine-api/metal3-6d8f7b9c5-x7k2p: container metal3-ironic has been restarted 12 times, and last ended with exit code 1 (Error)
          holds    Machine worker-0
          holds    host worker-0
          holds    pod openshift-machine-api/metal3-6d8f7b9c5-x7k2p
        To learn more: kubectl -n openshift-machine-api logs metal3-6d8f7b9c5-x7k2p -c metal3-ironic

        Cause: pod openshift-machine-api/metal3-image-cache-x7k2p: container not-the-controller has been restarted 12 times, and last ended with exit code 1 (Error)
          holds    pod openshift-machine-api/metal3-image-cache-x7k2p
        To learn more: kubectl -n openshift-machine-api logs metal3-image-cache-x7k2p -c not-the-controller
    "#]].assert_eq(&objects.why("worker-0 host/worker-0 all"));
}

#[test]
fn each_controller_that_is_not_running_is_named_by_what_waits_for_it() {
    type Stall = fn(&mut Objects) -> &mut Objects;
    let cases: [(&str, &str, &str, Stall); 8] = [
        (NAMESPACE, "machine-api-controllers-5f", "worker-0", |it| it.delete("worker-0")),
        (NAMESPACE, "machine-api-controllers-5f", "worker-0", |it| it.unlink()),
        (NAMESPACE, "metal3-baremetal-operator-5f", "host/worker-0", |it| {
            it.patch("BareMetalHost", "worker-0", json!({"status": {"poweredOn": false}}))
        }),
        (CONFIG_NAMESPACE, "machine-config-server", "worker-0", |it| it.unlink().remove("Node", "worker-0")),
        (CONFIG_NAMESPACE, "machine-config-controller-5f", "pool/worker", |it| it.retarget()),
        (CONFIG_NAMESPACE, "machine-config-controller-5f", "pool/worker", |it| it.drain_for_update()),
        (CONFIG_NAMESPACE, "machine-config-daemon", "pool/worker", |it| {
            let told = json!({"metadata": {"annotations": {keys::DESIRED_CONFIG: "rendered-worker-2"}}});
            it.retarget().patch("Node", "worker-0", told)
        }),
        ("openshift-etcd-operator", "etcd-operator-5f", "master-0", |it| {
            it.server("master-3", "master").delete("master-0")
        }),
    ];
    for (namespace, workload, subject, stall) in cases {
        let mut objects = Objects::new();
        assert!(!stall(&mut objects).why(subject).contains("is not running"));
        let answer = objects.crashing_pod(&format!("{namespace}/{workload}-x7k2p"), "main").why(subject);
        assert!(answer.contains(&format!("is not running: pod {namespace}/{workload}-x7k2p")), "{answer}");
        assert!(answer.contains("because  container main has been restarted 12 times"), "{answer}");
    }
}

#[test]
fn a_controller_that_was_scaled_to_nothing_is_scaled_up() {
    let deployment = json!({"spec": {"replicas": 0, "selector": {}, "template": {}}});
    let mut objects = Objects::new();
    objects.patch("Machine", "worker-0", json!({"status": null}));
    objects.add("apps/v1", "Deployment", "openshift-machine-api/machine-api-controllers", deployment);
    expect![[r#"
        Machine worker-0 is new, 4h after its creation.
          waiting  the Machine controller has yet to give it a phase
          because  machine-api-controllers is not running: Deployment openshift-machine-api/machine-api-controllers is scaled to 0
        To release it: kubectl -n openshift-machine-api scale deployments.apps machine-api-controllers --replicas 1
    "#]].assert_eq(&objects.why("worker-0"));
}

#[test]
fn a_node_whose_drain_is_requested_is_being_drained() {
    let mut objects = Objects::new();
    objects.server("worker-1", "worker").drain_for_update().guarded_pod("db-0", "worker-0");
    expect![[r#"
        MachineConfigPool worker has 0 of 2 Nodes ready on rendered-worker-2.
          waiting  maxUnavailable is 1, and is used up by Node worker-0
          waiting  Node worker-0: its update is draining it: pod shop/db-0 cannot be evicted: PodDisruptionBudget shop/db allows 0 disruptions (1 healthy, 1 required)
          because  all pods of PodDisruptionBudget shop/db are healthy, and it needs them all
        Override, which risks an outage of the workload, or the loss of its data:
          kubectl -n shop delete pods db-0 --wait=false
    "#]].assert_eq(&objects.why("pool/worker"));
    let must_gather = Omissions { namespaces: ["shop".to_owned()].into(), ..Omissions::default() };
    expect![[r#"
        Node worker-0 is Ready and cordoned.
          waiting  its update is draining it (the pods of some namespaces were not gathered)
        To learn more: oc adm inspect namespaces
    "#]]
    .assert_eq(&objects.why_without(&must_gather, "node/worker-0"));
}

#[test]
fn a_node_that_is_not_ready_leads_to_its_host() {
    let silent = json!({"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status."});
    let off = json!({"metadata": {"annotations": {keys::PAUSED: ""}}, "status": {"poweredOn": false}});
    let mut objects = Objects::new();
    objects.patch("Node", "worker-0", json!({"status": {"conditions": [silent]}})).patch(
        "BareMetalHost",
        "worker-0",
        off,
    );
    let answer = objects.remove("Machine", "worker-0").why("node/worker-0");
    expect![[r#"
        Node worker-0 is not Ready.
          waiting  Ready is Unknown: Kubelet stopped posting node status
          because  its host is powered off
          because  host worker-0: it is paused
        To release it: kubectl -n openshift-machine-api annotate baremetalhosts.metal3.io worker-0 baremetalhost.metal3.io/paused-
    "#]].assert_eq(&answer);
}

#[test]
fn a_healthy_master_of_three_waits_for_a_fourth() {
    let mut objects = Objects::new();
    expect![[r#"
        Machine master-0 has been Deleting for 1h; nothing will force it.
          waiting  preDrain hook EtcdQuorumOperator (owner clusteroperator/etcd) holds the drain
          because  etcd keeps its size, so this member leaves once a new master has joined
          next     cordon Node master-0, drain Node master-0, deprovision host master-0, delete the Node
        Override, which risks etcd's quorum:
          kubectl -n openshift-machine-api patch machines.machine.openshift.io master-0 --type json -p '[{"op":"test","path":"/spec/lifecycleHooks/preDrain/0","value":{"name":"EtcdQuorumOperator","owner":"clusteroperator/etcd"}},{"op":"remove","path":"/spec/lifecycleHooks/preDrain/0"}]'
    "#]].assert_eq(&objects.delete("master-0").why("master-0"));

    objects.patch("Node", "master-1", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    assert!(objects.why("master-0").contains("while another is unhealthy, and Node master-1 is not Ready"));
}

#[test]
fn a_command_that_risks_the_quorum_or_data_is_no_cure() {
    let failed = json!({"status": {"phase": "Failed", "errorMessage": "can't find created instance"}});
    let mut objects = Objects::new();
    objects.remove("Machine", "master-2").remove("Node", "master-1");
    objects.patch("Machine", "master-0", failed.clone()).patch("Machine", "worker-0", failed);
    expect![[r#"
        Machine master-0 is Failed, 4h after its creation.
          waiting  it has failed: can't find created instance
        Override, which risks etcd's quorum:
          kubectl -n openshift-machine-api delete machines.machine.openshift.io master-0
        Machine master-1 is Running, 4h after its creation.
          waiting  Node master-1 is gone, and returns with the next boot
        Override, which risks etcd's quorum:
          kubectl -n openshift-machine-api annotate baremetalhosts.metal3.io master-1 'reboot.metal3.io='
        Machine worker-0 is Failed, 4h after its creation.
          waiting  it has failed: can't find created instance
        Override, which risks the data on its host's disks:
          kubectl -n openshift-machine-api delete machines.machine.openshift.io worker-0
    "#]]
    .assert_eq(&objects.why("master-0 master-1 worker-0"));
}

#[test]
fn the_work_grows_linearly_when_one_budget_holds_every_machine() {
    let objects_read = |machines: usize| {
        let mut objects = Objects(Vec::new());
        objects.pool("worker");
        for name in (0..machines).map(|number| format!("worker-{number}")) {
            objects.server(&name, "worker").delete(&name).guarded_pod(&name, &name);
        }
        let cluster = objects.cluster();
        let dump = cluster.dump(&Omissions::default());
        let view = dump.view(cluster.at);
        assert_eq!(waiting_in(&view).len(), machines);
        assert!(
            survey(&view, &Addressing::default()).to_string().contains(&format!("holds    {} more", machines - 10))
        );
        view.objects_read()
    };
    let (few, many) = (objects_read(20), objects_read(200));
    assert!(many <= 10 * few, "{few} objects were read for 20 Machines, and {many} for 200");
}
