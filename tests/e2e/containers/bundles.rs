//! Tests `fauxmetal install` and `fauxmetal uninstall` with the OLM bundle of the operator in `examples/operator`.

use super::{can_run_containers, source_file, until_it_prints};
use crate::{
    bundles::edited_example as edited,
    harness::{TestCluster, scenarios},
};

const OPERATOR: &str = "kubectl -n hold-operator-system";

scenarios! {
    a_bundle_becomes_what_olm_makes_of_it:
    {
        if !can_run_containers() {
            return;
        }
        let example = source_file("examples/operator");
        let flags = format!("--masters 0 --image 'controller={example}/manager.py' --install '{example}/bundle'");
        let cluster = TestCluster::up(&flags).await;
    }
    its_webhooks_answer_when_up_returns(&cluster).await;
    it_runs_as_a_user_of_the_namespaces_range(&cluster).await;
    installing_again_upgrades_and_removes_what_was_dropped(&cluster);
    a_deployment_that_waits_says_for_what(&cluster);
    what_is_no_bundle_is_refused(&cluster);
    uninstall_leaves_only_the_kinds_and_their_objects(&cluster);
    an_image_that_is_not_bound_is_named(&cluster);
}

async fn its_webhooks_answer_when_up_returns(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-0").await;
    let hold = |reason| {
        let spec = format!("{{machineName: {machine}, reason: '{reason}'}}");
        format!("{{apiVersion: example.com/v1alpha1, kind: MachineHold, metadata: {{name: backup}}, spec: {spec}}}")
    };
    cluster.try_apply(&hold("")).fails(1, "a hold must give its reason");
    cluster.apply(&hold("a backup"));
    assert_eq!(cluster.kubectl("get machineholds.v1.example.com backup -o jsonpath={.spec.machine}"), machine);
    until_it_prints(cluster, &format!("kubectl get machine {machine} -o jsonpath={{..preDrain}}"), "MachineHold").await;
}

async fn it_runs_as_a_user_of_the_namespaces_range(cluster: &TestCluster) {
    let range = cluster.kubectl(r"get ns hold-operator-system -o 'jsonpath={..openshift\.io/sa\.scc\.uid-range}'");
    let (user, pod) = (range.split('/').next().unwrap(), "deployment/hold-operator-controller-manager");
    until_it_prints(cluster, &format!("{OPERATOR} logs {pod}"), &format!("starting as user {user}\n")).await;
    cluster
        .run(&format!("{OPERATOR} exec {pod} -- test -s /apiserver.local.config/certificates/apiserver.key"))
        .success();
}

fn installing_again_upgrades_and_removes_what_was_dropped(cluster: &TestCluster) {
    let next = edited(cluster, &[("0.1.0", "0.2.0"), ("vmachinehold.", "renamed."), ("replicas: 1", "replicas: 2")]);
    cluster
        .run(&format!("fauxmetal install {next} -n elsewhere"))
        .fails(2, "first run `fauxmetal uninstall hold-operator`");
    cluster.fauxmetal(&format!("install {next}"));
    let webhooks = cluster.kubectl("get validatingwebhookconfigurations -l olm.owner -o jsonpath={..metadata.name}");
    assert_eq!(webhooks, "renamed.example.com");
    assert_eq!(cluster.run(&format!("{OPERATOR} get deployments -o jsonpath={{..availableReplicas}}")).success(), "2");
    assert_eq!(cluster.run(&format!("{OPERATOR} get csv -o jsonpath={{..spec.version}}")).success(), "0.2.0");
    cluster.kubectl("get machinehold backup");
}

fn a_deployment_that_waits_says_for_what(cluster: &TestCluster) {
    let as_root = edited(cluster, &[("{runAsNonRoot: true}", "{runAsUser: 0}")]);
    cluster
        .run(&format!("fauxmetal install {as_root} --timeout 5s"))
        .fails(2, "hold-operator-controller-manager is not available after 5s")
        .fails(2, "runAsUser: Invalid value: 0: must be in the ranges");
}

fn what_is_no_bundle_is_refused(cluster: &TestCluster) {
    let refused = |bundle: &str, message| _ = cluster.run(&format!("fauxmetal install {bundle}")).fails(2, message);
    refused(&format!("'{}'", source_file("examples/operator/config")), "lacks metadata/annotations.yaml");
    refused("bundel", "there is no folder or file bundel");
    refused(&edited(cluster, &[("replicas: 1", "replicas: one")]), "install.spec.deployments[0].spec.replicas");
    let needy = "    required: [{name: widgets.example.com, kind: Widget, version: v1}]\n    owned:";
    refused(&edited(cluster, &[("    owned:", needy)]), "needs the CRDs widgets.example.com");
}

fn uninstall_leaves_only_the_kinds_and_their_objects(cluster: &TestCluster) {
    cluster.run("fauxmetal uninstall other").fails(2, "other is not installed; these are: hold-operator");
    cluster.fauxmetal("uninstall Hold-Operator");
    let kinds = "deploy,svc,secret,sa,role,rolebinding,clusterrole,clusterrolebinding,validatingwebhookconfiguration";
    assert_eq!(cluster.kubectl(&format!("get {kinds} -A -l olm.owner -o name")), "");
    assert_eq!(cluster.kubectl("get subs,csv,operatorconditions -A -o name"), "");
    cluster.kubectl("delete machineholds.v1alpha1.example.com backup");
}

fn an_image_that_is_not_bound_is_named(cluster: &TestCluster) {
    let bundle = edited(cluster, &[("controller:latest", "example.com/other:1")]);
    cluster.run(&format!("fauxmetal install {bundle} -n shop")).fails(0, "the image example.com/other:1 is not bound");
    cluster.kubectl("-n shop get deployment hold-operator-controller-manager");
    cluster.fauxmetal(&format!("uninstall {bundle}"));
}
