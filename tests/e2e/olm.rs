//! Operators that a Subscription installs from the catalog, and the bundles that OLM refuses.

use std::fs;

use anyhow::ensure;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    bundles::{EXAMPLE, assert_no_trace, bundle, crd, deployment, edited_example, existing, field},
    containers::can_run_containers,
    harness::{TestCluster, eventually, root_cause, scenarios, until_it_prints},
    lifecycle::EMPTY,
};

const GLOBAL: &str = "openshift-operators";
const MANAGER: &str = "deployment/hold-operator-controller-manager";

scenarios! {
    a_gitops_folder:
    {
        if !can_run_containers() {
            return;
        }
        let operator = format!("--image 'controller={EXAMPLE}/manager.py' --catalog '{EXAMPLE}/bundle'");
        let cluster = TestCluster::up(&format!("--masters 0 --workers 1 --spare-hosts 0 {operator}")).await;
    }
    installs_the_example_operator(&cluster).await;
    upgrades_it_by_hand_under_manual(&cluster).await;
    configures_its_deployment(&cluster).await;
    leaves_only_the_crd_with_its_namespace_gone(&cluster).await;
}

scenarios! {
    subscriptions:
    { let cluster = TestCluster::up(EMPTY).await; }
    the_catalog_lists_and_removes_its_bundles(&cluster);
    a_subscription_waits_for_its_package_and_then_follows_its_channel(&cluster).await;
    an_operator_that_is_not_upgradeable_holds_its_upgrade(&cluster).await;
    a_subscription_waits_for_one_operator_group(&cluster).await;
    a_missing_dependency_is_named(&cluster).await;
    a_csv_shows_why_it_is_not_installed(&cluster).await;
    an_operator_can_hold_the_clusters_upgrade(&cluster).await;
}

scenarios! {
    install_does_as_olm:
    { let cluster = TestCluster::up(EMPTY).await; }
    what_olm_refuses_is_refused_with_its_reason(&cluster);
    it_makes_olms_objects_and_no_account_without_a_permission(&cluster);
    a_crd_that_a_stored_object_would_break_is_refused(&cluster).await;
}

fn subscription(namespace: &str, package: &str, more: &str) -> String {
    format!(
        "{{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, \
         metadata: {{name: {package}, namespace: {namespace}}}, \
         spec: {{name: {package}, source: redhat-operators, sourceNamespace: openshift-marketplace, {more}}}}}"
    )
}

fn group(namespace: &str, name: &str) -> String {
    let metadata = format!("{{name: {name}, namespace: {namespace}}}");
    format!("{{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {metadata}}}")
}

/// Adds a bundle to the catalog. `spec` is merged into that of its CSV.
fn offer(cluster: &TestCluster, package: &str, version: &str, spec: &Value, manifests: &[&str]) {
    let bundle = bundle(cluster, package, version, &json!({"spec": spec}), manifests);
    cluster.fauxmetal(&format!("catalog add {bundle}"));
}

/// Waits until a JSONPath template prints exactly this.
async fn until_field(cluster: &TestCluster, namespace: &str, object: &str, template: &str, expected: &str) {
    eventually(&format!("{object} has {template} = {expected}"), async || {
        let run = cluster.run(&format!("kubectl -n {namespace} get {object} -o 'jsonpath={template}'"));
        ensure!(run.code == Some(0) && run.stdout == expected, "{run:?}");
        Ok(())
    })
    .await;
}

/// Waits until the package's only CSV is of this version, and has succeeded.
async fn until_installed(cluster: &TestCluster, namespace: &str, package: &str, version: &str) {
    let csvs = format!("csv -l operators.coreos.com/{package}.{namespace}");
    let template = "{.items[*].spec.version} {.items[*].status.phase}";
    until_field(cluster, namespace, &csvs, template, &format!("{version} Succeeded")).await;
    let (template, expected) =
        ("{.status.state} {.status.installedCSV}", format!("AtLatestKnown {package}.v{version}"));
    until_field(cluster, namespace, &format!("sub/{package}"), template, &expected).await;
}

/// Applies a folder in the layout of GitOps repositories. `spec` is YAML that is added to its Subscription.
fn apply_folder(cluster: &TestCluster, spec: &str) {
    let folder = cluster.file("gitops");
    fs::create_dir_all(&folder).unwrap();
    for (file, text) in [
        ("kustomization", "resources: [namespace.yaml, operator-group.yaml, subscription.yaml]".to_owned()),
        ("namespace", "{apiVersion: v1, kind: Namespace, metadata: {name: holds}}".to_owned()),
        ("operator-group", group("holds", "holds")),
        ("subscription", subscription("holds", "hold-operator", &format!("channel: stable, {spec}"))),
    ] {
        // kustomize would read a file that begins with a brace as JSON.
        fs::write(folder.join(format!("{file}.yaml")), format!("# {file}\n{text}")).unwrap();
    }
    cluster.oc(&format!("apply -k '{}'", folder.display()));
}

async fn until_its_webhook_answers(cluster: &TestCluster) {
    let hold = "{apiVersion: example.com/v1, kind: MachineHold, metadata: {name: a}, spec: {machine: a, reason: ''}}";
    fs::write(cluster.file("hold.yaml"), hold).unwrap();
    let create = format!("kubectl apply --dry-run=server -f '{}'", cluster.file("hold.yaml").display());
    until_it_prints(cluster, &create, "a hold must give its reason").await;
}

async fn installs_the_example_operator(cluster: &TestCluster) {
    apply_folder(cluster, "installPlanApproval: Automatic");
    until_installed(cluster, "holds", "hold-operator", "0.1.0").await;
    until_field(cluster, "holds", "installplans", "{.items[*].status.phase}", "Complete").await;
    let table = cluster.oc("-n holds get csv").split_whitespace().join(" ");
    assert_eq!(table, "NAME DISPLAY VERSION REPLACES PHASE hold-operator.v0.1.0 Hold Operator 0.1.0 Succeeded");
    until_its_webhook_answers(cluster).await;
}

async fn upgrades_it_by_hand_under_manual(cluster: &TestCluster) {
    apply_folder(cluster, "installPlanApproval: Manual");
    let replacing = "replaces: hold-operator.v0.1.0\n  displayName:";
    let next = edited_example(cluster, &[("0.1.0", "0.2.0"), ("displayName:", replacing)]);
    cluster.fauxmetal(&format!("catalog add {next}"));
    cluster.until_caused_by("subscription/holds/hold-operator", "ApprovalRequired").await;
    let template = "{.status.state} {.status.installedCSV} {.status.currentCSV}";
    let pending = "UpgradePending hold-operator.v0.1.0 hold-operator.v0.2.0";
    until_field(cluster, "holds", "sub/hold-operator", template, pending).await;
    let plan = cluster.kubectl("-n holds get sub hold-operator -o jsonpath={.status.installPlanRef.name}");
    until_field(cluster, "holds", &format!("installplan/{plan}"), "{.status.phase}", "RequiresApproval").await;
    assert_eq!(cluster.kubectl("-n holds get csv -o jsonpath={..spec.version}"), "0.1.0");

    cluster.oc(&format!(r#"-n holds patch installplan {plan} --type merge -p '{{"spec": {{"approved": true}}}}'"#));
    until_installed(cluster, "holds", "hold-operator", "0.2.0").await;
    let variable = cluster.kubectl(&format!("-n holds exec {MANAGER} -- printenv OPERATOR_CONDITION_NAME"));
    assert_eq!(variable, "hold-operator.v0.2.0\n");
    until_its_webhook_answers(cluster).await;
}

async fn configures_its_deployment(cluster: &TestCluster) {
    let config = "env: [{name: LEVEL, value: debug}], nodeSelector: {kubernetes.io/os: linux}, \
                  tolerations: [{key: infra, operator: Exists}], resources: {requests: {cpu: 10m}}";
    apply_folder(cluster, &format!("installPlanApproval: Manual, config: {{{config}}}"));
    let template = "{..env[*].name} {..nodeSelector.*} {..tolerations[*].key} {..requests.cpu}";
    until_field(cluster, "holds", MANAGER, template, "POD_NAME LEVEL OPERATOR_CONDITION_NAME linux infra 10m").await;
    until_it_prints(cluster, &format!("kubectl -n holds exec {MANAGER} -- printenv LEVEL"), "debug").await;

    apply_folder(cluster, "installPlanApproval: Manual");
    until_field(cluster, "holds", MANAGER, "{..env[*].name}", "POD_NAME OPERATOR_CONDITION_NAME").await;
    until_installed(cluster, "holds", "hold-operator", "0.2.0").await;
}

async fn leaves_only_the_crd_with_its_namespace_gone(cluster: &TestCluster) {
    cluster.oc(&format!("delete -k '{}' --wait=false", cluster.file("gitops").display()));
    let kinds = "crds,csv,clusterroles,clusterrolebindings,validatingwebhookconfigurations";
    let of_operator = format!("{kinds} -l operators.coreos.com/hold-operator.holds");
    until_field(cluster, "holds", &of_operator, "{.items[*].metadata.name}", "machineholds.example.com").await;
    assert_eq!(cluster.kubectl("get machineholds.v1alpha1.example.com -o name"), "");
}

fn the_catalog_lists_and_removes_its_bundles(cluster: &TestCluster) {
    let listed = || {
        let table = cluster.fauxmetal("catalog list");
        table.split_whitespace().filter(|word| word.contains(".v")).join(" ")
    };
    assert_eq!(listed(), "");
    let bundles = [("one", "1.0.0"), ("one", "1.1.0"), ("two", "1.0.0"), ("one", "1.0.0")];
    let bundles = bundles.map(|(package, version)| bundle(cluster, package, version, &json!({}), &[]));
    cluster.fauxmetal(&format!("catalog add {}", bundles.join(" ")));
    assert_eq!(listed(), "one.v1.0.0 one.v1.1.0 two.v1.0.0");
    cluster.fauxmetal("catalog remove one.v1.1.0");
    assert_eq!(listed(), "one.v1.0.0 two.v1.0.0");
    cluster.run("fauxmetal catalog remove three").fails(2, "three");
    for package in ["one", "two"] {
        cluster.fauxmetal(&format!("catalog remove {package}"));
    }
    assert_eq!(listed(), "");
}

/// Waits until a Subscription's condition `ResolutionFailed` has this text, and `why` gives that as the cause.
async fn until_unresolved(cluster: &TestCluster, package: &str, text: &str) {
    let message = r#"jsonpath={.status.conditions[?(@.type=="ResolutionFailed")].message}"#;
    until_it_prints(cluster, &format!("kubectl -n {GLOBAL} get sub {package} -o '{message}'"), text).await;
    let answer = cluster.until_caused_by(&format!("subscription/{GLOBAL}/{package}"), "ResolutionFailed").await;
    assert!(root_cause(&answer)["message"].as_str().unwrap().contains(text), "{answer:#}");
}

async fn a_subscription_waits_for_its_package_and_then_follows_its_channel(cluster: &TestCluster) {
    cluster.apply(&subscription(GLOBAL, "one", ""));
    until_unresolved(cluster, "one", "no operators found in package one").await;
    let dropped = "{apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}";
    offer(cluster, "one", "1.0.0", &json!({}), &[dropped]);
    until_installed(cluster, GLOBAL, "one", "1.0.0").await;
    assert_eq!(existing(cluster, "configmap/dropped"), ["configmap/dropped"]);

    // 1.3.0 is added to the catalog before 1.1.0, so that both are there when the Subscription starts to upgrade.
    let ranged = json!({"metadata": {"annotations": {"olm.skipRange": ">=1.1.0 <1.3.0"}}});
    cluster.fauxmetal(&format!("catalog add {}", bundle(cluster, "one", "1.3.0", &ranged, &[])));
    offer(cluster, "one", "1.1.0", &json!({"skips": ["one.v1.0.0"]}), &[]);
    until_installed(cluster, GLOBAL, "one", "1.3.0").await;
    assert_eq!(field(cluster, "csv/one.v1.3.0", ".spec.replaces"), "one.v1.1.0");
    assert_eq!(existing(cluster, "configmap/dropped"), [""; 0]);
}

async fn an_operator_that_is_not_upgradeable_holds_its_upgrade(cluster: &TestCluster) {
    let state = |status: &str| {
        let condition = json!({
            "type": "Upgradeable", "status": status, "reason": "Migration", "message": "it moves data",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let (account, patch) =
            (format!("system:serviceaccount:{GLOBAL}:default"), json!({"spec": {"conditions": [condition]}}));
        cluster.kubectl(&format!("-n {GLOBAL} --as {account} patch condition one.v1.3.0 --type merge -p '{patch}'"));
    };
    state("False");
    offer(cluster, "one", "2.0.0", &json!({"replaces": "one.v1.3.0"}), &[]);
    let held = "Pending operator is not upgradeable: the operator is not upgradeable: it moves data";
    until_field(cluster, GLOBAL, "csv/one.v2.0.0", "{.status.phase} {.status.message}", held).await;
    cluster.until_caused_by(&format!("subscription/{GLOBAL}/one"), "OperatorNotUpgradeable").await;
    assert_eq!(field(cluster, "deployment/one", "..env[*].value"), "one.v1.3.0");
    state("True");
    until_installed(cluster, GLOBAL, "one", "2.0.0").await;
}

async fn a_subscription_waits_for_one_operator_group(cluster: &TestCluster) {
    cluster.kubectl("create namespace shop");
    cluster.apply(&subscription("shop", "one", "startingCSV: one.v2.0.0"));
    cluster.until_caused_by("subscription/shop/one", "OperatorGroupUnusable").await;
    assert_eq!(cluster.kubectl("-n shop get installplans,csv -o name"), "");
    cluster.apply(&group("shop", "first"));
    until_installed(cluster, "shop", "one", "2.0.0").await;

    cluster.apply(&group("shop", "second"));
    until_field(cluster, "shop", "csv/one.v2.0.0", "{.status.reason}", "TooManyOperatorGroups").await;
    cluster.kubectl("-n shop delete operatorgroup second");
    until_installed(cluster, "shop", "one", "2.0.0").await;
}

fn widgets(relation: &str) -> Value {
    let widgets = json!({"name": "widgets.example.test", "kind": "Widget", "version": "v1"});
    json!({"customresourcedefinitions": {relation: [widgets]}})
}

async fn a_missing_dependency_is_named(cluster: &TestCluster) {
    offer(cluster, "needy", "1.0.0", &widgets("required"), &[]);
    offer(cluster, "widgets", "1.0.0", &widgets("owned"), &[&crd("widgets", "Widget")]);
    cluster.apply(&subscription(GLOBAL, "needy", ""));
    let need = "needy.v1.0.0 requires an operator providing an API with group: example.test, version: v1, kind: Widget";
    until_unresolved(cluster, "needy", need).await;
    cluster.apply(&subscription(GLOBAL, "widgets", ""));
    until_installed(cluster, GLOBAL, "needy", "1.0.0").await;
}

/// The CSVs that OLM does not install. Each entry has the package, the fields to merge into the CSV's spec, the phase
/// and reason that OLM reports, and OLM's message.
fn objectionable() -> [(&'static str, Value, &'static str, &'static str); 4] {
    let modes = |types: &[&str]| types.iter().map(|it| json!({"type": it, "supported": true})).collect_vec();
    let hook = |type_: &str, package: &str, groups: &[&str]| {
        json!([{
            "type": type_, "generateName": "hook.example.test", "deploymentName": package, "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "rules": [{"apiGroups": groups, "resources": ["pods"]}],
        }])
    };
    let (both, converting) = (modes(&["AllNamespaces", "OwnNamespace"]), hook("ConversionWebhook", "converting", &[]));
    [
        (
            "early",
            json!({"minKubeVersion": "1.99.0"}),
            "Pending RequirementsNotMet",
            "minKubeVersion (1.99.0) > server version (1.34.",
        ),
        (
            "greedy",
            json!({"webhookdefinitions": hook("ValidatingAdmissionWebhook", "greedy", &["*"])}),
            "Failed InvalidWebhookDescription",
            "webhook rules cannot include all groups",
        ),
        (
            "converting",
            json!({"installModes": both, "webhookdefinitions": converting}),
            "Failed InstallComponentFailed",
            "CSVs with conversion webhooks must support only AllNamespaces",
        ),
        (
            "local",
            json!({"installModes": modes(&["OwnNamespace"])}),
            "Failed UnsupportedOperatorGroup",
            "AllNamespaces InstallModeType not supported",
        ),
    ]
}

async fn a_csv_shows_why_it_is_not_installed(cluster: &TestCluster) {
    for (package, spec, state, message) in objectionable() {
        offer(cluster, package, "1.0.0", &spec, &[]);
        cluster.apply(&subscription(GLOBAL, package, ""));
        let status = "jsonpath={.status.phase} {.status.reason}: {.status.message}";
        let get = format!("kubectl -n {GLOBAL} get csv {package}.v1.0.0 -o '{status}'");
        let printed = until_it_prints(cluster, &get, message).await;
        assert!(printed.starts_with(state), "{printed}");
        assert_eq!(existing(cluster, &format!("deployment/{package}")), [""; 0]);
    }
}

async fn an_operator_can_hold_the_clusters_upgrade(cluster: &TestCluster) {
    let properties = r#"[{"type": "olm.maxOpenShiftVersion", "value": "4.21"}]"#;
    let change = json!({"metadata": {"annotations": {"olm.properties": properties}}});
    cluster.fauxmetal(&format!("install {}", bundle(cluster, "dated", "1.0.0", &change, &[])));
    let (operator, status) =
        ("co/operator-lifecycle-manager", r#"{.status.conditions[?(@.type=="Upgradeable")].status}"#);
    until_field(cluster, GLOBAL, operator, status, "False").await;
    cluster.fauxmetal("uninstall dated");
    until_field(cluster, GLOBAL, operator, status, "True").await;
}

fn what_olm_refuses_is_refused_with_its_reason(cluster: &TestCluster) {
    let refused = |package: &str, spec: Value, manifests: &[&str], message: &str| {
        let bundle = bundle(cluster, package, "1.0.0", &json!({"spec": spec}), manifests);
        assert_no_trace(cluster, &format!("fauxmetal install {bundle} -n {GLOBAL}"), message);
    };
    for (package, spec, _, message) in objectionable() {
        refused(package, spec, &[], message);
    }
    for (version, kind) in [("batch/v1", "Job"), ("apps/v1", "DaemonSet")] {
        let manifest = format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: extra}}}}");
        refused("one", json!({}), &[&manifest], "UnsupportedResource");
    }
    refused("My_Operator", json!({}), &[], r#"names the package "My_Operator"; a package's name has"#);
}

fn it_makes_olms_objects_and_no_account_without_a_permission(cluster: &TestCluster) {
    let mut manager = deployment("one", "one");
    manager["spec"]["template"]["spec"]["serviceAccountName"] = json!("unlisted");
    let strategy = json!({"deployments": [manager], "permissions": [{"serviceAccountName": "listed", "rules": []}]});
    let bundle = bundle(cluster, "one", "1.0.0", &json!({"spec": {"install": {"spec": strategy}}}), &[]);
    cluster.fauxmetal(&format!("install {bundle}"));
    assert_eq!(field(cluster, "csv/one.v1.0.0", ".status.phase"), "Succeeded");
    assert_eq!(field(cluster, "sub/one", ".status.currentCSV"), "one.v1.0.0");
    assert_eq!(existing(cluster, "serviceaccounts listed unlisted"), ["serviceaccount/listed"]);
    assert_eq!(
        field(cluster, "deployment/one", "..env[*].name} {..env[*].value"),
        "OPERATOR_CONDITION_NAME one.v1.0.0"
    );
    assert!(!cluster.fauxmetal("catalog list").contains("one.v1.0.0"), "it is offered to other Subscriptions");
    cluster.fauxmetal("uninstall one");
    assert_eq!(existing(cluster, "subs,csv,deployments"), [""; 0]);
}

async fn a_crd_that_a_stored_object_would_break_is_refused(cluster: &TestCluster) {
    let (lax, mut spec) = (crd("widgets", "Widget"), widgets("owned"));
    let strict = lax.replace("{type: object}", "{type: object, required: [size], properties: {size: {type: string}}}");
    offer(cluster, "widgets", "1.0.0", &spec, &[&lax]);
    cluster.apply(&subscription(GLOBAL, "widgets", ""));
    until_installed(cluster, GLOBAL, "widgets", "1.0.0").await;
    cluster.apply("{apiVersion: example.test/v1, kind: Widget, metadata: {name: small}}");

    spec["replaces"] = json!("widgets.v1.0.0");
    let next = bundle(cluster, "widgets", "2.0.0", &json!({"spec": spec}), &[&strict]);
    let cause = "updated validation is too restrictive: size: Required value";
    assert_no_trace(cluster, &format!("fauxmetal install {next}"), cause);

    cluster.fauxmetal(&format!("catalog add {next}"));
    let answer = cluster.until_caused_by(&format!("subscription/{GLOBAL}/widgets"), "InstallPlanFailed").await;
    assert!(root_cause(&answer)["message"].as_str().unwrap().contains(cause), "{answer:#}");
    assert_eq!(field(cluster, "crd/widgets.example.test", "..required"), "");

    // To recover, a user removes the cause, and then the failed InstallPlan.
    cluster.kubectl("delete widget small");
    let plan = field(cluster, "sub/widgets", ".status.installPlanRef.name");
    cluster.kubectl(&format!("-n {GLOBAL} delete installplan {plan}"));
    until_installed(cluster, GLOBAL, "widgets", "2.0.0").await;
}
