//! The admission webhooks.

use anyhow::ensure;
use fauxmetal::api::{BareMetalHost, HostState, MachineSet, keys};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::{ResourceExt, api::PostParams};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    harness::{Run, TestCluster, eventually, machine_set, scenarios, until},
    host::{add_available, in_state},
};

const SET_WEBHOOK: &str = "validation.machineset.machine.openshift.io";
const HOST_WEBHOOK: &str = "baremetalhost.metal3.io";

scenarios! {
    webhooks_answer_as_upstreams_do:
    { let cluster = TestCluster::up("--masters 0 --workers 1 --spare-hosts 3").await; }
    the_configurations_are_upstreams(&cluster);
    a_set_must_select_its_template(&cluster).await;
    a_machine_gets_the_cluster_label(&cluster).await;
    a_deleting_machine_gains_no_hook(&cluster).await;
    bad_hosts_are_refused(&cluster);
    a_refused_url_is_quoted_without_its_password(&cluster);
    some_fields_of_a_host_are_fixed(&cluster).await;
    a_remediation_needs_a_valid_strategy(&cluster);
    only_the_controllers_skip_the_webhooks(&cluster).await;
    the_configurations_are_restored(&cluster).await;
    a_frozen_or_stopped_emulator_refuses_nothing(&cluster).await;
    the_selector_is_immutable_without_the_crds_rule(&cluster).await;
}

#[track_caller]
fn assert_denied(run: Run, webhook: &str, message: &str) {
    run.fails(1, &format!("admission webhook \"{webhook}\" denied the request: {message}"));
}

fn patch(cluster: &TestCluster, object: &str, change: Value) -> Run {
    cluster.run(&format!("kubectl patch {object} --type=merge -p '{change}'"))
}

fn merged(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

fn mismatched_set(name: &str) -> Value {
    merged(machine_set(name, 0), json!({"spec": {"selector": {"matchLabels": {"test-label": ""}}}}))
}

fn the_configurations_are_upstreams(cluster: &TestCluster) {
    let base = cluster.status()["urls"]["redfish"].as_str().unwrap().replace("/redfish/v1", "");
    for (kind, prefix, verb, operations) in [
        ("mutating", "default", "mutate", json!(["CREATE"])),
        ("validating", "validation", "validate", json!(["CREATE", "UPDATE"])),
    ] {
        let stored: Value = cluster.run(&format!("kubectl get {kind}webhookconfiguration machine-api -o json")).json();
        assert_eq!(stored["webhooks"].as_array().unwrap().len(), 2);
        for (place, resource) in ["machine", "machineset"].into_iter().enumerate() {
            let entry = &stored["webhooks"][place];
            assert_eq!(entry["name"], format!("{prefix}.{resource}.machine.openshift.io"));
            assert_eq!(entry["clientConfig"]["url"], format!("{base}/{verb}-machine-openshift-io-v1beta1-{resource}"));
            assert_eq!(entry["rules"][0]["resources"], json!([format!("{resource}s")]));
            assert_eq!(entry["rules"][0]["operations"], operations);
            assert_eq!([&entry["failurePolicy"], &entry["sideEffects"]], ["Ignore", "None"]);
        }
    }
}

async fn a_set_must_select_its_template(cluster: &TestCluster) {
    let labels = json!({keys::CLUSTER: "fauxmetal", keys::MACHINE_SET: "odd"});
    let mismatch =
        format!("spec.template.metadata.labels: Invalid value: {labels}: `selector` does not match template `labels`");
    let set: MachineSet = serde_json::from_value(mismatched_set("odd")).unwrap();
    let Err(kube::Error::Api(status)) = cluster.machine_sets().create(&PostParams::default(), &set).await else {
        panic!("the set was admitted");
    };
    assert_eq!((status.code, status.reason.as_str()), (403, "Forbidden"));
    assert_eq!(status.message, format!("admission webhook \"{SET_WEBHOOK}\" denied the request: {mismatch}"));

    let relabel = json!({"spec": {"template": {"metadata": {"labels": {keys::MACHINE_SET: "other"}}}}});
    assert_denied(patch(cluster, "machineset worker", relabel), SET_WEBHOOK, "spec.template.metadata.labels: Invalid");

    let selector = json!({"matchExpressions": [{"key": "a", "operator": "Near"}]});
    let mut unreadable = machine_set("odd", 0);
    unreadable["spec"]["selector"] = selector.clone();
    let message = format!(
        "spec.selector: Invalid value: {selector}: could not convert label selector to selector: \
         \"Near\" is not a valid label selector operator"
    );
    assert_denied(cluster.try_apply(&unreadable.to_string()), SET_WEBHOOK, &message);
}

async fn a_machine_gets_the_cluster_label(cluster: &TestCluster) {
    for (name, metadata, expected) in [
        ("bare", json!({}), "fauxmetal"),
        ("labelled", json!({"labels": {"a": "b"}}), "fauxmetal"),
        ("foreign", json!({"labels": {keys::CLUSTER: "other"}}), "other"),
    ] {
        // The Machine has no providerSpec. The webhook requires one only on cloud platforms.
        let metadata = merged(metadata, json!({"name": name}));
        let machine =
            json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": {}});
        cluster.apply(&machine.to_string());
        assert_eq!(cluster.machines().get(name).await.unwrap().labels()[keys::CLUSTER], expected);
    }

    let unlabelled = json!({keys::CLUSTER: null});
    let change = json!({"selector": {"matchLabels": unlabelled}, "template": {"metadata": {"labels": unlabelled}}});
    cluster.apply(&merged(machine_set("plain", 1), json!({"spec": change})).to_string());
    assert_eq!(cluster.until_running("plain", 1).await[0].labels()[keys::CLUSTER], "fauxmetal");
    let set = cluster.machine_sets().get("plain").await.unwrap();
    assert!(!set.spec.template.metadata.labels.contains_key(keys::CLUSTER));
}

async fn a_deleting_machine_gains_no_hook(cluster: &TestCluster) {
    let node = cluster.lone_machine("hooked").await;
    let set_hooks = |hooks| patch(cluster, "machine hooked", json!({"spec": {"lifecycleHooks": hooks}}));
    let hook = |name: &str, owner: &str| json!({"name": name, "owner": owner});
    let [one, two] = ["one", "two"].map(|name| hook(name, "tester"));
    set_hooks(json!({"preDrain": [one, two], "preTerminate": [one]})).success();
    cluster.kubectl("delete machine hooked --wait=false");

    let complaint = |field, stage, hook| {
        format!(
            "spec.lifecycleHooks.{field}: Forbidden: {stage} hooks are immutable when machine is marked for deletion: \
             the following hooks are new or changed: [{hook}]"
        )
    };
    let altered = complaint("preDrain", "pre-drain", "{Name:one Owner:thief}");
    let added = complaint("preTerminate", "pre-terminate", "{Name:two Owner:tester}");
    for (hooks, message) in [
        (json!({"preDrain": [hook("one", "thief"), two]}), altered.clone()),
        (json!({"preTerminate": [one, two]}), added.clone()),
        (json!({"preDrain": [hook("one", "thief")], "preTerminate": [two]}), format!("[{altered}, {added}]")),
    ] {
        assert_denied(set_hooks(hooks), "validation.machine.machine.openshift.io", &message);
    }
    set_hooks(json!({"preDrain": [two, one]})).success();
    set_hooks(Value::Null).success();
    cluster.until_removed("hooked", &node).await;
}

fn bad_hosts_are_refused(cluster: &TestCluster) {
    let good = json!({
        "apiVersion": "metal3.io/v1alpha1",
        "kind": "BareMetalHost",
        "metadata": {"name": "h"},
        "spec": {"online": false, "bmc": {"address": "redfish://127.0.0.1/redfish/v1", "credentialsName": "h"}},
    });
    let spec = |spec: Value| json!({"spec": spec});
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let uninspected =
        |change| merged(spec(json!({"inspectionMode": "disabled", "bootMACAddress": "02:00:00:00:00:01"})), change);
    let raid = |change| spec(json!({"raid": merged(json!({"hardwareRAIDVolumes": [{"level": "1"}]}), change)}));
    let volume = |change| raid(json!({"hardwareRAIDVolumes": [merged(json!({"level": "1"}), change)]}));
    let by_ipmi = |change| merged(spec(json!({"bmc": {"address": "ipmi://127.0.0.1"}})), change);
    let device = |name: &str| spec(json!({"rootDeviceHints": {"deviceName": name}}));
    let foreign = |field: &str| {
        let message =
            format!("baremetalhosts.metal3.io \"h\" is forbidden: {field}: cross-namespace Secret references");
        (spec(json!({field: {"name": "a", "namespace": "default"}})), message)
    };
    let cases = [
        (spec(json!({"bmc": {"address": "idrac://127.0.0.1"}})), "Unknown BMC type 'idrac'"),
        (spec(json!({"inspectionMode": "disabled"})), "BMC driver redfish requires a BootMACAddress value"),
        (
            raid(json!({"softwareRAIDVolumes": [{"level": "1"}]})),
            "hardwareRAIDVolumes and softwareRAIDVolumes can not be",
        ),
        (
            volume(json!({"physicalDisks": ["a"]})),
            "'physicalDisks' specified without 'controller' in hardware RAID volume 0",
        ),
        (
            volume(json!({"controller": "c", "physicalDisks": ["a"], "numberOfPhysicalDisks": 2})),
            "the 'numberOfPhysicalDisks'[2] and number of 'physicalDisks'[1] is not same for volume 0",
        ),
        (by_ipmi(raid(json!({}))), "BMC driver ipmi does not support configuring RAID"),
        (by_ipmi(spec(json!({"bootMode": "UEFISecureBoot"}))), "BMC driver ipmi does not support secure boot"),
        (spec(json!({"firmware": {"sriovEnabled": true}})), "firmware settings for redfish are not supported"),
        (device("sda"), r#"device name of root device hint must be a /dev/ path, not "sda""#),
        (device("/dev/disk/by-id/a"), "device name of root device hint must be path in /dev/ or /dev/disk/by-path/"),
        (spec(json!({"disablePowerOff": true})), "node can't simultaneously have online set to false"),
        (spec(json!({"image": {"url": "no url", "checksum": "a"}})), "image URL no url is invalid"),
        (
            json!({"metadata": {"name": "3f2b8c1e-0d4a-4b6f-9a57-1c2d3e4f5a6b"}}),
            "BareMetalHost resource name cannot be a UUID",
        ),
        (annotated(keys::HARDWARE_DETAILS, "{}"), "when hardware details are provided, the inspect.metal3.io"),
        (uninspected(annotated(keys::HARDWARE_DETAILS, r#"{"ram":1}"#)), "error decoding the inspect.metal3.io/hardw"),
        (annotated(keys::HOST_STATUS, "{"), "error decoding status annotation"),
        (annotated(keys::INSPECT, "yes"), "invalid value for the inspect.metal3.io annotation"),
        (annotated(keys::REBOOT, "now"), "failed to unmarshal the data from the reboot.metal3.io annotation"),
        (annotated("reboot.metal3.io/a", r#"{"mode":"firm"}"#), "invalid mode in the reboot.metal3.io annotation"),
    ];
    let cases = cases.map(|(change, message)| (change, message.to_owned()));
    for (change, message) in cases.into_iter().chain(["userData", "networkData", "metaData"].map(foreign)) {
        assert_denied(cluster.try_apply(&merged(good.clone(), change).to_string()), HOST_WEBHOOK, &message);
    }
    let equipped = merged(merged(good.clone(), raid(json!({}))), device("/dev/disk/by-path/pci-0000:00:1f.2-ata-1"));
    cluster.pipe(&equipped.to_string(), "kubectl create --dry-run=server -f -").success();
    cluster.apply(&merged(good, uninspected(annotated(keys::HARDWARE_DETAILS, "{}"))).to_string());
}

fn a_refused_url_is_quoted_without_its_password(cluster: &TestCluster) {
    let bmc = |address: &str| json!({"online": false, "bmc": {"address": address, "credentialsName": "h"}});
    let image = json!({"online": false, "image": {"url": "http://me:hunter2@127.0.0.1:port/a", "checksum": "a"}});
    for (spec, message) in [
        (bmc("idrac://root:hunter2@127.0.0.1"), "Unknown BMC type 'idrac' for address idrac://xxxxx@127.0.0.1"),
        (bmc("root:hunter2/#@127.0.0.1"), "failed to parse BMC address xxxxx@127.0.0.1"),
        (image, "image URL http://xxxxx@127.0.0.1:port/a is invalid"),
    ] {
        let host = json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "leaky"}, "spec": spec});
        let refused = cluster.try_apply(&host.to_string());
        assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
        assert_denied(refused, HOST_WEBHOOK, message);
    }
    let logs = ["kube-apiserver", "emulator"].map(|process| cluster.fauxmetal(&format!("logs {process}"))).concat();
    assert!(logs.contains("idrac://xxxxx@127.0.0.1") && !logs.contains("hunter2"), "{logs}");
}

async fn some_fields_of_a_host_are_fixed(cluster: &TestCluster) {
    let set = |host: &str, spec: Value| patch(cluster, &format!("bmh {host}"), json!({"spec": spec}));
    let moved = json!({"bmc": {"address": "ipmi://127.0.0.2"}});
    let external = json!({"externallyProvisioned": true});
    for (spec, message) in [
        (moved.clone(), "BMC address can not be changed if the BMH is not in the Registering state"),
        (json!({"bootMACAddress": "02:00:00:00:ff:ff"}), "bootMACAddress can not be changed once it is set"),
        (json!({"bootMACAddress": null}), "bootMACAddress can not be changed once it is set"),
        (external.clone(), "externallyProvisioned can not be changed"),
    ] {
        assert_denied(set("worker-0", spec), HOST_WEBHOOK, message);
    }

    // The host has no Secret, so it stays in `Registering`, a state in which its BMC address may still be changed.
    in_state(cluster, "h", HostState::Registering).await;
    set("h", moved.clone()).success();
    add_available(cluster, "free").await;
    set("free", external).success();
    cluster.kubectl(&format!("annotate bmh free {}=", keys::DETACHED));
    let is_detached = |host: &BareMetalHost| json!(host.status)["operationalStatus"] == "detached";
    until(&cluster.hosts(), "free", "is detached", is_detached).await;
    set("free", moved).success();
}

fn a_remediation_needs_a_valid_strategy(cluster: &TestCluster) {
    let apply = |kind: &str, strategy: Value| {
        let spec = json!({"strategy": strategy});
        let spec = if kind.ends_with("Template") { json!({"template": {"spec": spec}}) } else { spec };
        let version = "infrastructure.cluster.x-k8s.io/v1beta1";
        cluster.try_apply(
            &json!({"apiVersion": version, "kind": kind, "metadata": {"name": "r"}, "spec": spec}).to_string(),
        )
    };
    let (request, template) = ("Metal3Remediation", "Metal3RemediationTemplate");
    for (kind, strategy, complaint) in [
        (request, json!({"timeout": "99s"}), r#"spec.strategy.timeout: Invalid value: "99s": min duration is 100s"#),
        (request, json!({"type": "Wipe"}), r#"spec.strategy.type: Invalid value: "Wipe""#),
        (request, json!({"retryLimit": 0}), "spec.strategy.retryLimit: Invalid value: 0"),
        (template, json!({"timeout": "soon"}), r#"spec.template.spec.strategy.timeout: Invalid value: "soon""#),
        (template, json!({"type": "Wipe"}), r#"spec.template.spec.strategy.type: Invalid value: "Wipe""#),
    ] {
        let webhook = format!("validation.{}.infrastructure.cluster.x-k8s.io", kind.to_lowercase());
        let message = format!(r#"{kind}.infrastructure.cluster.x-k8s.io "r" is invalid: {complaint}"#);
        assert_denied(apply(kind, strategy), &webhook, &message);
    }
    apply(request, json!({"timeout": "100s"})).success();
    apply(template, json!({"type": "", "retryLimit": 0})).success();
    let stored: Value = cluster.run("kubectl get m3rt r -o jsonpath={.spec.template.spec.strategy}").json();
    assert_eq!(stored, json!({"type": "Reboot", "retryLimit": 1, "timeout": "10m0s"}));
}

async fn only_the_controllers_skip_the_webhooks(cluster: &TestCluster) {
    let calls = || -> Vec<String> {
        let metrics = cluster.kubectl("get --raw /metrics");
        metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_admission_webhook_request_total"))
            .map(Into::into)
            .collect()
    };
    let before = calls();
    cluster.scale("worker", 2).await;
    cluster.scale("worker", 1).await;
    assert!(!before.is_empty());
    assert_eq!(calls(), before);

    let file = cluster.file("odd.json");
    std::fs::write(&file, merged(mismatched_set("odd"), json!({"metadata": {"namespace": "default"}})).to_string())
        .unwrap();
    cluster.run(&format!("fauxmetal up --apply '{}'", file.display())).fails(2, SET_WEBHOOK);
}

async fn the_configurations_are_restored(cluster: &TestCluster) {
    let (mutating, validating) =
        (cluster.all::<MutatingWebhookConfiguration>(), cluster.all::<ValidatingWebhookConfiguration>());
    let (deleted, edited) = (mutating.get("machine-api").await.unwrap(), validating.get("machine-api").await.unwrap());
    cluster.kubectl("delete mutatingwebhookconfiguration machine-api --wait=false");
    cluster.oc(
        r#"patch validatingwebhookconfiguration machine-api --type=json -p '[{"op":"remove","path":"/webhooks/0"}]'"#,
    );
    until(&mutating, "machine-api", "is back", |it| it.webhooks == deleted.webhooks && it.uid() != deleted.uid()).await;
    until(&validating, "machine-api", "is whole", |it| it.webhooks == edited.webhooks).await;
}

async fn a_frozen_or_stopped_emulator_refuses_nothing(cluster: &TestCluster) {
    kill_process(cluster.pid("emulator").unwrap(), Signal::STOP).unwrap();
    cluster.apply(&mismatched_set("frozen").to_string());
    cluster.kill("emulator").await;
    cluster.apply(&mismatched_set("stopped").to_string());

    cluster.restart();
    assert_denied(cluster.try_apply(&mismatched_set("back").to_string()), SET_WEBHOOK, "spec.template");
    let complaints = cluster.until_event("stopped", "ReconcileError").await;
    assert_eq!(complaints, ["`selector` does not match template `labels`"]);
    cluster.kubectl("delete machineset frozen stopped --cascade=foreground");
}

/// Our CRD has a validation rule that makes the selector immutable. Upstream's CRD lacks it, so with that CRD the
/// webhook alone must refuse the change.
async fn the_selector_is_immutable_without_the_crds_rule(cluster: &TestCluster) {
    let rule = json!([{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-validations"}]);
    cluster.kubectl(&format!("patch crd machinesets.machine.openshift.io --type=json -p '{rule}'"));
    let label = json!({"test-label": ""});
    let selector = json!({"spec": {"selector": {"matchLabels": label}}});
    let both = merged(selector.clone(), json!({"spec": {"template": {"metadata": {"labels": label}}}}));
    let immutable = "spec.selector: Forbidden: selector is immutable";
    let refusal = eventually("the rule is gone", async || {
        let run = patch(cluster, "machineset worker", both.clone());
        ensure!(run.stderr.contains("webhook"), "{}", run.stderr);
        Ok(run)
    });
    assert_denied(refusal.await, SET_WEBHOOK, &format!("{immutable}\n"));
    let joined = format!("[{immutable}, spec.template.metadata.labels: Invalid value: ");
    assert_denied(patch(cluster, "machineset worker", selector), SET_WEBHOOK, &joined);
    assert_eq!(cluster.members("worker").await.len(), 1);
}
