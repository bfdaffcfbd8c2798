//! Which objects `install` and `uninstall` may change or delete. No operator runs here; `containers/bundles.rs` has one
//! that does.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Sandbox, TestCluster, scenarios};

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/operator");
const KINDS: &str = "namespaces,crds,configmaps,serviceaccounts,deployments,clusterroles,og,subs,ip,csv";
const ACCOUNT: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: shared}}";

scenarios! {
    a_bundle_touches_only_its_own:
    { let cluster = TestCluster::up("--masters 0 --workers 0 --spare-hosts 0").await; }
    a_refused_install_leaves_no_trace(&cluster);
    an_install_that_fails_halfway_is_undone(&cluster);
    an_object_of_the_user_is_used_or_handed_over_but_never_taken(&cluster);
    a_shared_object_goes_with_its_last_owner(&cluster);
    the_last_owner_of_a_shared_object_may_change_it(&cluster);
    a_clash_with_another_bundle_is_refused(&cluster);
    an_object_survives_a_change_of_its_api_version(&cluster);
    a_bundle_and_applied_manifests_keep_each_others_fields(&cluster);
    up_migrates_an_inventory_without_the_users_objects(&cluster);
}

/// Writes a bundle whose Deployment has no replicas, and gives its quoted path. `change` is merged into its
/// ClusterServiceVersion.
pub fn bundle(sandbox: &Sandbox, package: &str, version: &str, change: &Value, manifests: &[&str]) -> String {
    let mut csv = json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": format!("{package}.v{version}")},
        "spec": {
            "displayName": package,
            "version": version,
            "installModes": [{"type": "AllNamespaces", "supported": true}],
            "install": {"strategy": "deployment", "spec": {"deployments": [deployment(package, package)]}},
            "customresourcedefinitions": {"owned": null},
        },
    });
    json_patch::merge(&mut csv, change);
    let key = "operators.operatorframework.io.bundle";
    let metadata = format!("annotations: {{{key}.package.v1: {package}, {key}.channels.v1: stable}}");
    let (folder, csv) = (sandbox.file(&format!("{package}-{version}")), csv.to_string());
    let objects = [&[csv.as_str()], manifests].concat().join("\n---\n");
    for (part, file, text) in [("metadata", "annotations.yaml", metadata), ("manifests", "all.yaml", objects)] {
        fs::create_dir_all(folder.join(part)).unwrap();
        fs::write(folder.join(part).join(file), text).unwrap();
    }
    format!("'{}'", folder.display())
}

pub fn deployment(package: &str, name: &str) -> Value {
    let pod = json!({"containers": [{"name": "manager", "image": format!("example.test/{package}")}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    json!({"name": name, "spec": {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}})
}

/// Copies the bundle of `examples/operator`, and applies these text replacements to the copy's ClusterServiceVersion.
/// Returns the copy's path, quoted for a shell.
pub fn edited_example(sandbox: &Sandbox, edits: &[(&str, &str)]) -> String {
    let copy = sandbox.file("edited bundle");
    let _ = fs::remove_dir_all(&copy);
    sandbox.run(&format!("cp -r '{EXAMPLE}/bundle' '{}'", copy.display())).success();
    let file = copy.join("manifests/hold-operator.clusterserviceversion.yaml");
    let csv = edits.iter().fold(fs::read_to_string(&file).unwrap(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    });
    fs::write(file, format!("\u{feff}{}", csv.replace('\n', "\r\n"))).unwrap();
    format!("'{}'", copy.display())
}

/// Writes a bundle with these manifests and a Deployment of this name. Gives the command that installs it.
fn install(cluster: &TestCluster, package: &str, name: &str, manifests: &[&str]) -> String {
    let change = json!({"spec": {"install": {"spec": {"deployments": [deployment(package, name)]}}}});
    format!("fauxmetal install {}", bundle(cluster, package, "1.0.0", &change, manifests))
}

fn config_map(name: &str, data: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: openshift-operators}}, data: {{{data}}}}}"
    )
}

fn role(verb: &str) -> String {
    let rules = format!("[{{apiGroups: [''], resources: [pods], verbs: [{verb}]}}]");
    format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: shared}}, rules: {rules}}}"
    )
}

pub fn crd(plural: &str, kind: &str) -> String {
    let version = |name, is_stored| {
        format!("{{name: {name}, served: true, storage: {is_stored}, schema: {{openAPIV3Schema: {{type: object}}}}}}")
    };
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.example.test}}, \
         spec: {{group: example.test, scope: Namespaced, names: {{plural: {plural}, kind: {kind}}}, versions: [{}, {}]}}}}",
        version("v1", true),
        version("v1beta2", false)
    )
}

fn autoscaler(version: &str) -> String {
    format!("{{apiVersion: example.test/{version}, kind: VerticalPodAutoscaler, metadata: {{name: sized}}}}")
}

/// Returns the names of those `objects` that exist in `openshift-operators`.
pub fn existing(cluster: &TestCluster, objects: &str) -> Vec<String> {
    let names = cluster.kubectl(&format!("-n openshift-operators get {objects} --ignore-not-found -o name"));
    names.lines().map(str::to_owned).collect()
}

pub fn field(cluster: &TestCluster, object: &str, path: &str) -> String {
    cluster.kubectl(&format!("-n openshift-operators get {object} -o 'jsonpath={{{path}}}'"))
}

#[track_caller]
pub fn assert_no_trace(cluster: &TestCluster, command: &str, complaint: &str) {
    let everything = || {
        cluster.kubectl(&format!(
            "get {KINDS} -A -o 'jsonpath={{range .items[*]}}{{.metadata.name}} {{.metadata.labels}} {{end}}'"
        ))
    };
    let before = everything();
    cluster.run(command).fails(2, complaint);
    assert_eq!(everything(), before);
}

fn a_refused_install_leaves_no_trace(cluster: &TestCluster) {
    cluster.apply(&config_map("mine", "owner: user"));
    let (theirs, widgets) = (config_map("mine", "owner: bundle"), crd("widgets", "Widget"));
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: openshift-operators}}";
    for (manifest, flags, complaint) in [
        (&*autoscaler("v1"), "", "no kind VerticalPodAutoscaler"),
        (namespace, "", "OLM would refuse this bundle"),
        (ACCOUNT, "--image example.test/one=/bin/sh", "ConfigMap openshift-operators/mine exists, differs"),
        (&config_map("odd", "'no key': a"), "-n fresh", "the API server refuses ConfigMap fresh/odd"),
    ] {
        let command = install(cluster, "one", "one", &[&theirs, &widgets, manifest]);
        assert_no_trace(cluster, &format!("{command} {flags}"), complaint);
        cluster.run("fauxmetal uninstall one").fails(2, "one is not installed");
        assert_eq!(field(cluster, "configmap/mine", ".data.owner"), "user");
    }
}

fn an_install_that_fails_halfway_is_undone(cluster: &TestCluster) {
    let twins = [crd("widgets", "Widget"), crd("gadgets", "Widget")];
    let command = install(cluster, "one", "one", &[&twins[0], &twins[1]]);
    assert_no_trace(cluster, &format!("{command} -n fresh"), "are not accepted");

    cluster.apply(&config_map("given, labels: {operators.coreos.com/one.openshift-operators: ''}", "owner: user"));
    let command = install(cluster, "one", "one", &[&twins[0], &twins[1], &config_map("given", "owner: bundle")]);
    assert_no_trace(cluster, &command, "are not accepted");
}

fn an_object_of_the_user_is_used_or_handed_over_but_never_taken(cluster: &TestCluster) {
    cluster.run(&install(cluster, "one", "one", &[&config_map("mine", "owner: user")])).success();
    cluster.fauxmetal("uninstall one");
    assert_eq!(existing(cluster, "configmap/mine deployment/one"), ["configmap/mine"]);

    let (command, label) = (
        install(cluster, "one", "one", &[&config_map("mine", "owner: bundle")]),
        "operators.coreos.com/one.openshift-operators=",
    );
    cluster.run(&command).fails(2, label);
    cluster.kubectl(&format!("-n openshift-operators label configmap/mine {label}"));
    cluster.run(&command).success();
    assert_eq!(field(cluster, "configmap/mine", ".data.owner"), "bundle");

    // The user replaces the bundle's ConfigMap with one of the same name, which `uninstall` must leave alone.
    cluster.kubectl("-n openshift-operators delete configmap/mine");
    cluster.apply(&config_map("mine", "owner: user"));
    cluster.fauxmetal("uninstall one");
    assert_eq!(existing(cluster, "configmap/mine deployment/one"), ["configmap/mine"]);
}

fn a_shared_object_goes_with_its_last_owner(cluster: &TestCluster) {
    let shared = "serviceaccount/shared clusterrole/shared";
    for (first_to_go, last_to_go) in [("one", "two"), ("two", "one")] {
        for package in ["one", "two"] {
            cluster.run(&install(cluster, package, package, &[ACCOUNT, &role("get")])).success();
        }
        cluster.fauxmetal(&format!("uninstall {first_to_go}"));
        let of =
            |package| format!("serviceaccounts,clusterroles -l operators.coreos.com/{package}.openshift-operators");
        assert_eq!([first_to_go, last_to_go].map(|package| existing(cluster, &of(package)).len()), [0, 2]);
        assert_eq!(
            field(cluster, "clusterrole/shared", r".metadata.labels.olm\.owner"),
            format!("{last_to_go}.v1.0.0")
        );
        cluster.fauxmetal(&format!("uninstall {last_to_go}"));
        assert_eq!(existing(cluster, shared), [""; 0]);
    }
}

fn the_last_owner_of_a_shared_object_may_change_it(cluster: &TestCluster) {
    for package in ["one", "two"] {
        cluster.run(&install(cluster, package, package, &[&config_map("shared", "old: bundle")])).success();
    }
    let upgrade = install(cluster, "two", "two", &[&config_map("shared", "new: bundle")]);
    assert_no_trace(cluster, &upgrade, "ConfigMap openshift-operators/shared belongs to one");
    cluster.fauxmetal("uninstall one");
    cluster.run(&upgrade).success();
    assert_eq!(field(cluster, "configmap/shared", ".data"), r#"{"new":"bundle"}"#);
    cluster.fauxmetal("uninstall two");
}

fn a_clash_with_another_bundle_is_refused(cluster: &TestCluster) {
    cluster.run(&install(cluster, "one", "manager", &[&role("get")])).success();
    assert_no_trace(
        cluster,
        &install(cluster, "two", "manager", &[]),
        "Deployment openshift-operators/manager runs one",
    );
    assert_no_trace(cluster, &install(cluster, "two", "two", &[&role("delete")]), "ClusterRole shared belongs to one");
    assert_eq!(field(cluster, "deployment/manager", "..image"), "example.test/one");
    assert_eq!(field(cluster, "clusterrole/shared", ".rules[0].verbs[0]"), "get");
    cluster.fauxmetal("uninstall one");
}

fn an_object_survives_a_change_of_its_api_version(cluster: &TestCluster) {
    let definition = crd("verticalpodautoscalers", "VerticalPodAutoscaler");
    let uids = ["v1beta2", "v1"].map(|version| {
        cluster.run(&install(cluster, "one", "one", &[&definition, &autoscaler(version)])).success();
        field(cluster, "verticalpodautoscalers.example.test/sized", ".metadata.uid")
    });
    assert_eq!(uids[0], uids[1]);
    cluster.fauxmetal("uninstall one");
    assert_eq!(existing(cluster, "verticalpodautoscalers.example.test"), [""; 0]);
}

fn a_bundle_and_applied_manifests_keep_each_others_fields(cluster: &TestCluster) {
    cluster.run(&install(cluster, "one", "one", &[&config_map("tuning", "old: bundle")])).success();
    let file = cluster.file("tuning.yaml");
    fs::write(&file, config_map("tuning", "extra: user")).unwrap();
    cluster.fauxmetal(&format!("up --apply '{}'", file.display()));
    assert_eq!(field(cluster, "configmap/tuning", ".data"), r#"{"extra":"user","old":"bundle"}"#);

    cluster.run(&install(cluster, "one", "one", &[&config_map("tuning", "new: bundle")])).success();
    assert_eq!(field(cluster, "configmap/tuning", ".data"), r#"{"extra":"user","new":"bundle"}"#);
    cluster.fauxmetal("uninstall one");
}

fn up_migrates_an_inventory_without_the_users_objects(cluster: &TestCluster) {
    let entry =
        |name| format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","namespace":"openshift-operators","name":"{name}"}}"#);
    let objects = ["made", "mine"].map(entry).join(",");
    let inventory = format!(
        r#"{{"version":1,"package":"old","namespace":"openshift-operators","converted":[],"objects":[{objects}]}}"#
    );
    cluster.kubectl(&format!("-n fauxmetal create configmap bundle-old '--from-literal=inventory={inventory}'"));
    cluster.kubectl("-n fauxmetal label configmap bundle-old fauxmetal.test/bundle=");
    let made = config_map("made, labels: {olm.owner: old.v0}", "old: bundle");
    cluster.pipe(&made, "kubectl apply --server-side --field-manager=fauxmetal-up -f -").success();
    cluster.restart();
    assert_eq!(existing(cluster, "csv"), ["clusterserviceversion.operators.coreos.com/old.v0"]);

    cluster.run(&install(cluster, "old", "old", &[&config_map("made", "new: bundle")])).success();
    assert_eq!(field(cluster, "configmap/made", ".data"), r#"{"new":"bundle"}"#);
    cluster.fauxmetal("uninstall old");
    assert_eq!(existing(cluster, "configmap/made configmap/mine"), ["configmap/mine"]);
}
