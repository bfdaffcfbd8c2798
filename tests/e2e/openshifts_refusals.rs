//! What OpenShift refuses or delays, although plain Kubernetes allows it.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::{
    admission_plugins::*,
    harness::{Run, TestCluster, eventually, machine_set, scenarios, until, until_it_prints, upstream_crds},
    host::{host, secret},
    schemas,
    stored_kinds::*,
};

scenarios! {
    what_openshift_refuses:
    {
        let cluster = TestCluster::up("--masters 0").await;
        cluster.oc("new-project shop --skip-config-write");
        cluster.kubectl("-n shop create serviceaccount app");
        cluster.kubectl("-n shop create rolebinding app --clusterrole edit --serviceaccount shop:app");
        until_it_prints(&cluster, &format!("kubectl {AS_APP} auth can-i create configmaps"), "yes").await;
    }
    a_misspelt_field_is_refused(&cluster);
    blocking_an_owners_deletion_takes_the_right_to_its_finalizers(&cluster).await;
    a_pod_gets_a_user_of_its_namespaces_range(&cluster);
    a_privileged_pod_is_refused_until_its_account_may_use_the_scc(&cluster).await;
    a_pod_that_runs_nothing_waits_for_its_secret(&cluster).await;
    a_host_is_refused_as_upstreams_schema_refuses_it(&cluster);
    every_field_of_upstreams_specs_is_accepted(&cluster);
    a_stored_kind_takes_what_upstream_takes_and_nothing_else(&cluster);
    a_service_gets_an_rsa_key_and_both_get_their_annotations(&cluster).await;
    injection_replaces_data_and_heeds_the_alpha_annotation_only_on_some_kinds(&cluster).await;
    an_scc_allows_volumes_and_sysctls_as_upstream_defaults_it(&cluster).await;
    a_pod_beyond_ones_sccs_cannot_be_entered_or_changed(&cluster).await;
    an_ephemeral_container_must_fit_an_scc(&cluster).await;
    a_namespace_gives_its_pods_selectors_tolerations_and_policies(&cluster).await;
    an_image_volume_is_kept_and_an_inline_csi_volume_refused(&cluster);
    external_addresses_take_a_policy_or_an_administrator(&cluster).await;
    endpoints_written_by_hand_may_not_lead_into_the_cluster(&cluster).await;
    a_route_gets_a_host_and_choosing_one_takes_a_right(&cluster).await;
    the_clusters_configuration_cannot_be_deleted_or_doubled(&cluster);
    a_stopped_emulator_lets_nothing_through_but_finalizers(&cluster).await;
    a_pod_has_the_service_ca_beside_its_token_and_never_hangs_on_it(&cluster).await;
    a_kubelet_does_not_start_with_cpus_that_its_host_lacks(&cluster).await;
}

fn create_pod(cluster: &TestCluster, name: &str, container: Value) -> Run {
    let mut main = json!({"name": "main", "image": "app"});
    json_patch::merge(&mut main, &container);
    let spec = json!({"serviceAccountName": "app", "containers": [main]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    cluster.pipe(&pod.to_string(), &format!("kubectl {AS_APP} create -o json -f -"))
}

fn privileged() -> Value {
    json!({"securityContext": {"privileged": true}})
}

fn create_dependent(cluster: &TestCluster) -> Run {
    let uid = cluster.kubectl("-n shop get serviceaccount app -o jsonpath={.metadata.uid}");
    let owner =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "app", "uid": uid, "blockOwnerDeletion": true});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "owned-", "ownerReferences": [owner]}});
    cluster.pipe(&map.to_string(), &format!("kubectl {AS_APP} create -f -"))
}

fn create_host_with_hints(cluster: &TestCluster, hints: &str) -> Run {
    let yaml = secret("hinted") + &host("hinted", "hinted") + &format!("  rootDeviceHints: {hints}\n");
    cluster.pipe(&yaml, "kubectl create --dry-run=server -f -")
}

async fn until_admitted(create: impl Fn() -> Run) -> String {
    eventually("it is admitted", async || {
        let run = create();
        anyhow::ensure!(run.code == Some(0), run.stderr);
        Ok(run.stdout)
    })
    .await
}

fn a_misspelt_field_is_refused(cluster: &TestCluster) {
    let mut set = machine_set("misspelt", 0);
    set["spec"]["replicsa"] = json!(3);
    cluster.try_apply(&set.to_string()).fails(1, r#"unknown field "spec.replicsa""#);
}

async fn blocking_an_owners_deletion_takes_the_right_to_its_finalizers(cluster: &TestCluster) {
    create_dependent(cluster)
        .fails(1, "cannot set blockOwnerDeletion if an ownerReference refers to a resource you can't");
    cluster.kubectl("-n shop create role finalize --verb update --resource serviceaccounts/finalizers");
    cluster.kubectl("-n shop create rolebinding finalize --role finalize --serviceaccount shop:app");
    until_admitted(|| create_dependent(cluster)).await;
}

fn a_pod_gets_a_user_of_its_namespaces_range(cluster: &TestCluster) {
    let namespace = cluster.run("kubectl get namespace shop -o json").json::<Value>()["metadata"].take();
    let first = namespace["annotations"]["openshift.io/sa.scc.uid-range"].as_str().unwrap().split('/').next().unwrap();
    assert_eq!(namespace["labels"]["pod-security.kubernetes.io/warn"], "restricted");

    let pod: Value = create_pod(cluster, "plain", json!({})).json();
    assert_eq!(pod["metadata"]["annotations"]["openshift.io/scc"], "restricted-v2");
    let context = &pod["spec"]["containers"][0]["securityContext"];
    assert_eq!(
        (context["runAsUser"].to_string().as_str(), &context["capabilities"]),
        (first, &json!({"drop": ["ALL"]}))
    );
    create_pod(cluster, "fixed", json!({"securityContext": {"runAsUser": 1000}}))
        .fails(1, &format!(".containers[0].runAsUser: Invalid value: 1000: must be in the ranges: [{first}, "));
}

async fn a_privileged_pod_is_refused_until_its_account_may_use_the_scc(cluster: &TestCluster) {
    create_pod(cluster, "mighty", privileged())
        .fails(1, ".containers[0].privileged: Invalid value: true: Privileged containers are not allowed")
        .fails(1, r#"provider "privileged": Forbidden: not usable by user or serviceaccount"#);
    cluster.oc("-n shop adm policy add-scc-to-user privileged -z app");
    let pod = until_admitted(|| create_pod(cluster, "mighty", privileged())).await;
    assert!(pod.contains(r#""openshift.io/scc": "privileged""#), "{pod}");
    until_it_prints(cluster, "kubectl get namespace shop --show-labels", "pod-security.kubernetes.io/warn=privileged")
        .await;
    cluster.oc("-n shop adm policy remove-scc-from-user privileged -z app");
}

async fn a_pod_that_runs_nothing_waits_for_its_secret(cluster: &TestCluster) {
    let env = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "late", "key": "key"}}}]);
    create_pod(cluster, "needy", json!({"env": env})).success();
    until_it_prints(cluster, "fauxmetal why pod/shop/needy", r#"secret "late" not found"#).await;
    cluster.kubectl("-n shop create secret generic late --from-literal key=value");
    let pods = kube::Api::<Pod>::namespaced(cluster.client.clone(), "shop");
    until(&pods, "needy", "runs", |pod| json!(pod.status)["phase"] == "Running").await;
    cluster.kubectl("-n shop delete pods --all");
}

fn a_host_is_refused_as_upstreams_schema_refuses_it(cluster: &TestCluster) {
    create_host_with_hints(cluster, "{minSizeGigabites: 1}")
        .fails(1, r#"unknown field "spec.rootDeviceHints.minSizeGigabites""#);
    create_host_with_hints(cluster, "{rotational: banana}").fails(1, "rotational in body must be of type boolean");
    create_host_with_hints(cluster, "{minSizeGigabytes: 1, rotational: true}").success();
    assert!(cluster.oc("explain bmh.spec.rootDeviceHints").contains("minSizeGigabytes"));
}

fn every_field_of_upstreams_specs_is_accepted(cluster: &TestCluster) {
    let Some(folder) = upstream_crds() else { return };
    // `Infrastructure` is skipped, since only an installer writes it.
    for (ours, theirs) in
        schemas::pairs(&folder).into_iter().filter(|(ours, _)| ours.spec.names.kind != "Infrastructure")
    {
        let stored = cluster.run(&format!("kubectl get crd {} -o json", ours.metadata.name.unwrap())).json();
        let [ours, theirs] = [stored, theirs].map(|crd| schemas::spec_schema(&crd));
        assert_eq!(differences(&ours, &theirs, "spec"), [""; 0]);
    }
}

/// Returns the fields that only one of two schemas has, or that differ in type. Where our schema accepts any field
/// (`x-kubernetes-preserve-unknown-fields`), nothing is compared.
fn differences(ours: &Value, theirs: &Value, path: &str) -> Vec<String> {
    if ours["x-kubernetes-preserve-unknown-fields"] == true && !ours["properties"].is_object() {
        return Vec::new();
    } else if ours.is_null() != theirs.is_null() || ours["type"] != theirs["type"] {
        return vec![format!("{path}: {} for {}", ours["type"], theirs["type"])];
    } else if ours["items"].is_object() {
        return differences(&ours["items"], &theirs["items"], path);
    }
    let names = [ours, theirs].into_iter().filter_map(|it| it["properties"].as_object()).flat_map(|it| it.keys());
    let names: std::collections::BTreeSet<_> = names.collect();
    let of_field =
        |name| differences(&ours["properties"][name], &theirs["properties"][name], &format!("{path}.{name}"));
    names.into_iter().flat_map(of_field).collect()
}

async fn a_kubelet_does_not_start_with_cpus_that_its_host_lacks(cluster: &TestCluster) {
    cluster.apply(
        "{apiVersion: performance.openshift.io/v2, kind: PerformanceProfile, metadata: {name: big},
          spec: {cpu: {reserved: '0-1,40-41', isolated: 2-15}, nodeSelector: {node-role.kubernetes.io/worker: ''}}}",
    );
    until_it_prints(
        cluster,
        "fauxmetal why pool/worker",
        "reserved-cpus 0-1,40-41 is not a subset of the host's 16 CPUs",
    )
    .await;
    until_it_prints(cluster, "kubectl get nodes", "NotReady").await;
    assert_eq!(cluster.kubectl("get nodes").matches(" Ready ").count(), 1, "the rollout stops there");
}
