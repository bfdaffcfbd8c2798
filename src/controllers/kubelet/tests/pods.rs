//! Tests how the simulated kubelet admits, runs and stops pods.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::*;
use crate::{
    api::keys,
    model::{
        pod::{PodExt, PodPhase},
        storage::DRIVER,
    },
};

impl World {
    /// Adds a pod with one container, already scheduled to the test's Node. `patch` is merged into the pod first.
    pub(super) fn add_pod(&mut self, name: &str, patch: Value) {
        let mut pod = json!({
            "metadata": {"name": name, "namespace": "shop"},
            "spec": {"nodeName": NAME, "containers": [{"name": "app", "image": "app:1"}]},
        });
        json_patch::merge(&mut pod, &patch);
        self.add::<Pod>(pod);
    }

    fn add_scripted_pod(&mut self, restart_policy: &str, annotations: Value) {
        self.add_pod("a", json!({"metadata": {"annotations": annotations}, "spec": {"restartPolicy": restart_policy}}));
    }

    fn delete_pod(&mut self, name: &str, grace: u64) {
        let end = whole_seconds(after(self.now, Duration::from_secs(grace)));
        self.patch::<Pod>(name, json!({"metadata": {"deletionTimestamp": end, "deletionGracePeriodSeconds": grace}}));
    }

    /// Summarizes pod `a`: its phase, its readiness, and each container's state and restarts.
    fn summary(&self) -> String {
        let pod = self.pod("a");
        let status = pod.status.clone().unwrap_or_default();
        let containers = status.init_container_statuses.into_iter().chain(status.container_statuses).flatten();
        let mut containers = containers.map(|container| {
            let state = container.state.unwrap();
            let ended = state.terminated.map(|end| format!("exit {}", end.exit_code));
            let state = ended.or(state.waiting.and_then(|waiting| waiting.reason)).unwrap_or("running".into());
            format!("{state}{}", "*".repeat(container.restart_count.try_into().unwrap()))
        });
        format!("{}{}: {}", pod.phase(), if pod.is_ready() { " Ready" } else { "" }, containers.join(", "))
    }

    fn summary_after(&mut self, milliseconds: u64) -> String {
        self.pass(milliseconds);
        self.summary()
    }

    fn status(&self, name: &str) -> Value {
        json!(self.pod(name).status)
    }
}

fn requesting(resource: &str, amount: &str) -> Value {
    json!({"name": "app", "resources": {"requests": {resource: amount}}})
}

#[test]
fn a_pod_costs_two_writes_to_start_and_two_to_remove() {
    let mut world = World::joined();
    world.add_pod("a", json!({}));
    assert_eq!(world.pass(99), ["patch Pod"]);
    assert_eq!(world.summary(), "Pending: ContainerCreating");
    assert_eq!(world.pass(1), ["patch Pod"]);
    assert_eq!(world.summary(), "Running Ready: running");
    assert_eq!(world.pass(3000), NO_WRITES);
    world.delete_pod("a", 30);
    assert_eq!(world.pass(99), NO_WRITES);
    assert_eq!(world.pass(1), ["patch Pod", "delete Pod"]);
    assert_eq!(world.find::<Pod>("a"), None);
}

#[test]
fn init_containers_run_in_order_and_sidecars_until_the_end() {
    let mut world = World::joined();
    let init = json!([{"name": "one"}, {"name": "proxy", "restartPolicy": "Always"}, {"name": "two"}]);
    let spec = json!({"restartPolicy": "Never", "initContainers": init});
    world.add_pod("a", json!({"metadata": {"annotations": {keys::RUN_FOR: "1s"}}, "spec": spec}));
    assert_eq!(world.summary_after(100), "Pending: running, PodInitializing, PodInitializing, PodInitializing");
    assert_eq!(world.summary_after(100), "Pending: exit 0, running, running, PodInitializing");
    let initialized = world.pod("a").condition("Initialized").cloned().unwrap();
    assert_eq!(initialized.message.unwrap(), "containers with incomplete status: [two]");
    assert_eq!(world.summary_after(100), "Running Ready: exit 0, running, exit 0, running");
    assert_eq!(world.summary_after(1000), "Succeeded: exit 0, exit 0, exit 0, exit 0");
}

#[test]
fn readiness_waits_for_the_annotation_and_then_for_the_gate() {
    let mut world = World::joined();
    let spec = json!({"readinessGates": [{"conditionType": "example.com/lb"}]});
    world.add_pod("a", json!({"metadata": {"annotations": {keys::READY_AFTER: "2s"}}, "spec": spec}));
    let reason = |world: &World| world.pod("a").condition("Ready").unwrap().reason.clone().unwrap();
    world.pass(2099);
    assert_eq!(reason(&world), "ContainersNotReady");
    world.pass(1);
    assert_eq!(reason(&world), "ReadinessGatesNotReady");

    let mut conditions = world.status("a")["conditions"].take();
    conditions.as_array_mut().unwrap().push(json!({"type": "example.com/lb", "status": "True"}));
    world.patch::<Pod>("a", json!({"status": {"conditions": conditions}}));
    assert_eq!(world.summary_after(0), "Running Ready: running");
}

#[test]
fn the_restart_policy_decides_what_follows_an_exit() {
    for (policy, code, after_exit) in [
        ("Never", "0", "Succeeded: exit 0"),
        ("Never", "3", "Failed: exit 3"),
        ("OnFailure", "0", "Succeeded: exit 0"),
        ("OnFailure", "3", "Running: CrashLoopBackOff"),
        ("Always", "0", "Running: CrashLoopBackOff"),
    ] {
        let mut world = World::joined();
        world.add_scripted_pod(policy, json!({keys::RUN_FOR: "1s", keys::EXIT_CODE: code}));
        assert_eq!(world.summary_after(1099), "Running Ready: running");
        assert_eq!(world.summary_after(1), after_exit, "{policy} {code}");
    }
}

#[test]
fn a_crash_loop_slows_down() {
    let mut world = World::joined();
    world.add_scripted_pod("Always", json!({keys::RUN_FOR: "0s", keys::EXIT_CODE: "1"}));
    assert_eq!(world.summary_after(100 + 500 + 999), "Running: CrashLoopBackOff*");
    assert_eq!(world.summary_after(1), "Running: CrashLoopBackOff**");
    assert_eq!(world.summary_after(2000), "Running: CrashLoopBackOff***");
}

#[test]
fn the_grace_period_caps_the_stop_and_a_finalizer_stays() {
    for (policy, stop_after, wait, end) in [
        ("Always", "2s", 2000, "Succeeded: exit 0"),
        ("Never", "2s", 2000, "Failed: exit 143"),
        ("Always", "1h", 5000, "Failed: exit 137"),
        ("Always", "never", 5000, "Failed: exit 137"),
    ] {
        let mut world = World::joined();
        world.add_scripted_pod(policy, json!({keys::STOP_AFTER: stop_after}));
        world.patch::<Pod>("a", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
        world.pass(100);
        world.delete_pod("a", 5);
        assert_eq!(world.summary_after(wait - 1), "Running Ready: running");
        assert_eq!(world.pass(1000), ["patch Pod", "delete Pod"]);
        assert_eq!(world.summary(), end);
        assert!(world.pod("a").has_finalizer("example.com/hold"));
    }
}

#[test]
fn a_pod_deleted_before_it_started_goes_at_once() {
    let mut world = World::joined();
    world.add_scripted_pod("Always", json!({keys::STOP_AFTER: "never"}));
    world.delete_pod("a", 30);
    assert_eq!(world.pass(0), ["patch Pod", "delete Pod"]);
}

#[test]
fn an_unreadable_annotation_is_named_once_and_the_default_applies() {
    let mut world = World::joined();
    world.add_scripted_pod("Never", json!({keys::RUN_FOR: " 1s\r\n", keys::EXIT_CODE: "256", keys::READY_AFTER: "5"}));
    assert_eq!(world.summary_after(100), "Running Ready: running");
    assert_eq!(world.summary_after(1000), "Succeeded: exit 0");
    let expected = [
        r#"ready-after is ignored: "5" is not a duration such as 500ms, 90s or 1h30m"#,
        r#"exit-code is ignored: "256" is not a number from 0 to 255"#,
    ];
    assert_eq!(world.events, expected.map(|end| format!("InvalidAnnotation: The annotation fauxmetal.test/{end}")));
}

#[test]
fn a_deadline_a_new_image_and_an_ephemeral_container_take_effect() {
    let mut world = World::joined();
    world.add_pod("a", json!({"spec": {"activeDeadlineSeconds": 3}}));
    world.pass(100);
    let spec = json!({"containers": [{"name": "app", "image": "app:2"}], "ephemeralContainers": [{"name": "debug"}]});
    world.patch::<Pod>("a", json!({"spec": spec}));
    assert_eq!(world.summary_after(2899), "Running Ready: running*");
    assert!(world.status("a")["ephemeralContainerStatuses"][0]["state"]["running"].is_object());
    assert_eq!(world.summary_after(1), "Failed: exit 137*");
    assert_eq!(world.status("a")["reason"], "DeadlineExceeded");
}

#[test]
fn pods_that_come_together_are_not_given_the_same_room() {
    let mut world = World::joined();
    for name in ["a", "b", "c"] {
        world.add_pod(name, json!({"spec": {"containers": [requesting("cpu", "1500m")]}}));
    }
    world.pass(100);
    assert_eq!(["a", "b", "c"].map(|name| world.pod(name).is_ready()), [true, true, false]);
    assert_eq!(
        world.status("c"),
        json!({
            "phase": "Failed",
            "reason": "OutOfcpu",
            "message": "Pod was rejected: Node didn't have enough resource: cpu, requested: 1500, used: 3000, capacity: 3500",
        })
    );
}

#[test]
fn admission_judges_as_a_kubelet_does() {
    let affinity = |term: Value| {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        json!({"affinity": {"nodeAffinity": required}})
    };
    let label = |operator, value| {
        affinity(json!({"matchExpressions": [{"key": "rack", "operator": operator, "values": [value]}]}))
    };
    let port = |protocol| json!({"containers": [{"name": "app", "ports": [{"containerPort": 1, "hostPort": 80, "protocol": protocol}]}]});
    let mut sidecar = requesting("cpu", "2");
    sidecar["restartPolicy"] = json!("Always");
    for (spec, rejection) in [
        (json!({"containers": [requesting("memory", "7068Mi")]}), None),
        (json!({"containers": [requesting("memory", "7069Mi")]}), Some("OutOfmemory")),
        (json!({"containers": [requesting("hugepages-2Mi", "2Mi")]}), Some("OutOfhugepages-2Mi")),
        (json!({"containers": [requesting("example.com/licence", "1")]}), None),
        (json!({"initContainers": [requesting("cpu", "2")], "containers": [requesting("cpu", "2")]}), None),
        (json!({"initContainers": [sidecar], "containers": [requesting("cpu", "2")]}), Some("OutOfcpu")),
        (json!({"overhead": {"cpu": "4"}}), Some("OutOfcpu")),
        (json!({"nodeSelector": {"rack": "8"}}), Some("NodeAffinity")),
        (label("Gt", "6"), None),
        (label("NotIn", "7"), Some("NodeAffinity")),
        (affinity(json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [NAME]}]})), None),
        (affinity(json!({})), Some("NodeAffinity")),
        (port("TCP"), Some("NodePorts")),
        (port("UDP"), None),
        (json!({"tolerations": [{"key": "gpu", "value": "no"}]}), Some("TaintToleration")),
        (json!({"os": {"name": "windows"}}), Some("PodOSNotSupported")),
    ] {
        let mut world = World::joined();
        world.add_pod("web", json!({"spec": port("TCP")}));
        world.pass(0);
        let taints = json!([{"key": "gpu", "effect": "NoExecute"}, {"key": "other", "effect": "NoSchedule"}]);
        world.patch::<Node>(NAME, json!({"metadata": {"labels": {"rack": "7"}}, "spec": {"taints": taints}}));
        world.add_pod("a", json!({"spec": {"tolerations": [{"key": "gpu", "operator": "Exists"}]}}));
        world.patch::<Pod>("a", json!({"spec": spec}));
        world.pass(200);
        let outcome = (world.status("a")["reason"].take(), world.pod("a").is_ready());
        assert_eq!(outcome, (json!(rejection), rejection.is_none()), "{spec}");
    }
}

#[test]
fn a_full_node_turns_the_next_pod_down_until_one_has_finished() {
    let mut world = World::joined();
    world.patch::<Node>(NAME, json!({"status": {"allocatable": {"pods": "1"}}}));
    world.add_scripted_pod("Never", json!({keys::RUN_FOR: "1s"}));
    world.add_pod("b", json!({}));
    world.pass(2000);
    world.add_pod("c", json!({}));
    world.pass(100);
    assert_eq!(world.status("b")["reason"], "OutOfpods");
    assert_eq!(world.pod("c").phase(), PodPhase::Running);
}

#[test]
fn addresses_are_unique_but_on_the_host_network() {
    let mut world = World::joined();
    world.add_pod("a", json!({}));
    world.add_pod("b", json!({}));
    world.add_pod("host", json!({"spec": {"hostNetwork": true}}));
    world.pass(100);
    assert_eq!(world.status("host")["podIP"], "10.64.0.7");

    let taken = world.status("a")["podIP"].take();
    world.patch::<Pod>("b", json!({"status": {"podIP": taken}}));
    assert_eq!(world.pass(0), ["patch Pod"]);
    assert_eq!(world.status("a")["podIP"], taken);
    assert_ne!(world.status("b")["podIP"], taken);
}

#[test]
fn a_reboot_restarts_containers_or_fails_a_pod_that_may_not_restart() {
    for (policy, booted, later) in [
        ("Always", "Running: running*, PodInitializing", "Running Ready: exit 0*, running*"),
        ("Never", "Failed: exit 0, exit 137", "Failed: exit 0, exit 137"),
    ] {
        let mut world = World::joined();
        world.add_pod("a", json!({"spec": {"restartPolicy": policy, "initContainers": [{"name": "init"}]}}));
        world.pass(200);
        world.power_off();
        assert_eq!(world.summary_after(999), "Running Ready: exit 0, running");
        assert_eq!(world.summary_after(1), "Running: exit 0, running");
        world.boot();
        assert_eq!(world.summary_after(300), booted);
        assert_eq!(world.summary_after(100), later);
    }
}

#[test]
fn a_kubelet_in_trouble_neither_starts_nor_stops_pods_and_then_catches_up() {
    for fault in [FaultType::KubeletDown, FaultType::KubeletUnhealthy] {
        let mut world = World::joined();
        world.add_pod("a", json!({}));
        world.add_pod("old", json!({}));
        world.pass(100);
        world.inject(fault);
        world.delete_pod("old", 1);
        world.add_pod("new", json!({}));
        world.pass(5000);
        assert_eq!((world.pod("old").phase(), world.pod("new").status), (PodPhase::Running, None));
        world.remove::<Fault>("it");
        assert_eq!(world.summary_after(100), "Running Ready: running");
        assert!(world.find::<Pod>("old").is_none() && world.pod("new").is_ready());
    }
}

#[test]
fn the_next_tenant_runs_no_pod_of_the_last() {
    let mut world = World::joined();
    world.power_off();
    world.add_pod("unstarted", json!({}));
    world.pass(1000);
    world.remove::<Node>(NAME);
    world.install(2);
    world.pass(400);
    assert_eq!(world.find::<Pod>("unstarted"), None);

    // The host is provisioned again in the same second in which pod `a` starts. The new kubelet must recognise `a` as a
    // pod of the previous installation, although timestamps, which have whole seconds, cannot show that.
    world.add_pod("a", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    assert_eq!(world.summary_after(100), "Running Ready: running");
    world.remove::<Node>(NAME);
    world.install(3);
    world.add_pod("early", json!({}));
    assert_eq!(world.summary_after(400), "Failed: exit 137");
    assert!(world.pod("a").is_deleting() && world.pod("early").is_ready());
}

#[test]
fn a_pod_that_is_deleted_before_it_starts_stays_while_its_volume_may_be_attaching() {
    for is_attached_in_time in [true, false] {
        let mut world = World::joined();
        let csi = json!({"driver": DRIVER, "volumeHandle": "disk"});
        world.add::<PersistentVolume>(json!({"metadata": {"name": "disk"}, "spec": {"csi": csi}}));
        world.add::<PersistentVolumeClaim>(json!({
            "metadata": {"name": "data", "namespace": "shop"},
            "spec": {"volumeName": "disk"},
            "status": {"phase": "Bound"},
        }));
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        world.add_pod("a", json!({"spec": {"volumes": [volume]}}));
        world.pass(1000);
        world.delete_pod("a", 30);
        world.pass(1000);
        assert_eq!(world.waits::<Pod>(), ["its volumes are being unmounted"]);

        if is_attached_in_time {
            let attached = json!({"name": format!("kubernetes.io/csi/{DRIVER}^disk"), "devicePath": ""});
            world.patch::<Node>(NAME, json!({"status": {"volumesAttached": [attached]}}));
        }
        world.pass(if is_attached_in_time { 0 } else { 1000 });
        assert_eq!(world.find::<Pod>("a"), None);
    }
}
