//! `why` explains workloads and terminating namespaces, live and in a dump, and the fixes that it suggests work.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Run, TestCluster, root_cause, scenarios, until_it_prints};

scenarios! {
    a_workload_is_explained_and_cured:
    { let cluster = TestCluster::up("--workers 2 --spare-hosts 0").await; }
    a_deployment_whose_pods_an_scc_refuses_gets_the_refusal_and_its_cure(&cluster).await;
    a_quota_and_a_missing_account_are_named_together(&cluster).await;
    a_refusal_that_no_object_explains_is_quoted(&cluster).await;
    a_webhook_leads_to_the_pod_that_should_serve_it(&cluster).await;
    a_terminating_namespace_names_the_finalizer_and_the_api(&cluster).await;
}

/// Creates a namespace, and in it a workload `app` whose pods have this change to their spec.
fn create(cluster: &TestCluster, namespace: &str, kind: &str, change: Value) {
    let (labels, mut pod) = (json!({"app": "app"}), json!({"containers": [{"name": "main", "image": "app"}]}));
    json_patch::merge(&mut pod, &change);
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let items = json!([
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "app", "namespace": namespace}, "spec": spec},
    ]);
    cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

#[track_caller]
fn run_in_shell(cluster: &TestCluster, command: &Value) {
    Run::of(cluster.command("sh -c").arg(command.as_str().unwrap())).success();
}

async fn a_deployment_whose_pods_an_scc_refuses_gets_the_refusal_and_its_cure(cluster: &TestCluster) {
    create(cluster, "shop", "Deployment", json!({"securityContext": {"runAsUser": 1000}}));
    cluster.kubectl("-n shop wait deployment app --for=condition=ReplicaFailure --timeout=90s");
    let answer = cluster.until_caused_by("deployment/app", "NoScc").await;
    let refusal = root_cause(&answer)["message"].as_str().unwrap();
    assert!(refusal.contains("restricted-v2: .containers[0].runAsUser: Invalid value: 1000"), "{refusal}");
    assert_eq!(answer["cures"], json!(["oc -n shop adm policy add-scc-to-user nonroot-v2 -z default"]));
    for subject in ["deploy/app -n shop", "deployments.apps/shop/app"] {
        assert_eq!(cluster.why(subject)["steps"], answer["steps"]);
    }
    cluster.run("fauxmetal why deploy/app -n default").fails(2, "there is no Deployment default/app");
    assert!(cluster.fauxmetal("why").contains(&format!("Cause: {refusal}\n  holds    Deployment shop/app\n")));
    assert!(cluster.fauxmetal("status").contains(&format!("Deployment shop/app: its pods are refused: {refusal}")));

    let from = |name: &str, kinds: &str| {
        fs::write(cluster.file(name), cluster.kubectl(&format!("get {kinds} -A -o json"))).unwrap();
        cluster.why(&format!("deploy/app --from '{}'", cluster.file(name).display()))
    };
    let alone = from("alone.json", "deployments");
    let said = root_cause(&alone)["message"].as_str().unwrap();
    assert!(said.contains("were not gathered") && said.contains("unable to validate against any"), "{alone:#}");

    if cluster.has_oc_for("granting an SCC") {
        // The namespace needs at least one RoleBinding, since an empty list in a dump does not say which kind it lists.
        cluster.kubectl("-n shop create rolebinding viewer --clusterrole view --user viewer");
        let dump = cluster.inspect("shop", &["ns/shop", "scc,clusterroles,clusterrolebindings"]);
        let bindings = "-n shop get rolebindings.rbac.authorization.k8s.io -o yaml";
        assert!(cluster.fauxmetal(&format!("why deploy/app --from '{}'", dump.display())).contains(bindings));
        fs::write(dump.join("bindings.yaml"), cluster.kubectl(bindings)).unwrap();
        let saved = cluster.why(&format!("deploy/app --from '{}'", dump.display()));
        assert_eq!((root_cause(&saved), &saved["cures"]), (root_cause(&answer), &answer["cures"]));

        run_in_shell(cluster, &answer["cures"][0]);
        cluster.kubectl("-n shop wait deployment app --for=condition=Available --timeout=90s");
        assert_eq!(cluster.fauxmetal("why deploy/app"), "Deployment app in namespace shop has 1 of 1 pods ready.\n");
    }
}

async fn a_quota_and_a_missing_account_are_named_together(cluster: &TestCluster) {
    cluster.kubectl("create namespace tight");
    cluster.kubectl("-n tight create quota small --hard pods=0");
    create(cluster, "tight", "DaemonSet", json!({"serviceAccountName": "agent"}));
    until_it_prints(cluster, "fauxmetal why ds/app", "ResourceQuota tight/small has no room (pods: 0 of 0 used").await;
    let answer = cluster.until_caused_by("ds/app", "AccountMissing").await;
    answer["cures"].as_array().unwrap().iter().for_each(|cure| run_in_shell(cluster, cure));
    cluster.kubectl("-n tight wait daemonset app --for=jsonpath={.status.numberReady}=2 --timeout=90s");
}

async fn a_refusal_that_no_object_explains_is_quoted(cluster: &TestCluster) {
    create(cluster, "vip", "StatefulSet", json!({"priorityClassName": "urgent"}));
    until_it_prints(cluster, "fauxmetal why sts/app", "no PriorityClass with name urgent was found").await;
}

async fn a_webhook_leads_to_the_pod_that_should_serve_it(cluster: &TestCluster) {
    create(cluster, "court", "Deployment", json!({"nodeSelector": {"no": "where"}}));
    cluster.kubectl("-n court expose deployment app --port 443");
    cluster.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: judge},
          webhooks: [{name: judge.example.com, sideEffects: None, admissionReviewVersions: [v1],
            clientConfig: {service: {namespace: court, name: app}},
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: judged}},
            rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]}]}]}",
    );
    cluster.kubectl("create namespace judged");
    until_it_prints(cluster, "kubectl -n judged run probe --image app --dry-run=server", "failed calling webhook")
        .await;
    cluster.kubectl("-n judged create job once --image app");
    let answer = cluster.until_caused_by("job/once", "Unschedulable").await;
    let refusal =
        "its pods are refused: webhook judge.example.com cannot be reached: Service court/app has no ready pod";
    assert_eq!(answer["steps"][0]["message"], refusal);
    cluster.run("fauxmetal why deploy/app").fails(2, "in each of the namespaces court, shop; choose one with -n");
    run_in_shell(cluster, &answer["overrides"][0]["command"]);
    until_it_prints(cluster, "kubectl -n judged get pods -o name", "pod/once-").await;
}

async fn a_terminating_namespace_names_the_finalizer_and_the_api(cluster: &TestCluster) {
    cluster.kubectl("create namespace old");
    cluster.apply(
        "{apiVersion: v1, kind: List, items: [
          {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: old, finalizers: [example.com/tidy]}},
          {apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: old, finalizers: [example.com/tidy]}},
          {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example.com},
           spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
                  insecureSkipTLSVerify: true, service: {namespace: old, name: metrics}}}]}",
    );
    cluster.kubectl("wait apiservice v1.metrics.example.com --for=condition=Available=False --timeout=90s");
    cluster.kubectl("delete namespace old --wait=false");
    until_it_prints(
        cluster,
        "fauxmetal why ns/old",
        "the configmaps in namespace old are held by finalizer example.com/tidy",
    )
    .await;
    let answer = cluster.until_caused_by("namespace/old", "ApiUnavailable").await;
    assert_eq!(root_cause(&answer)["objects"][0]["name"], "v1.metrics.example.com");
    assert_eq!(answer["cures"], json!([]));
    answer["overrides"].as_array().unwrap().iter().for_each(|it| run_in_shell(cluster, &it["command"]));
    cluster.kubectl("wait namespace old --for=delete --timeout=90s");
}
