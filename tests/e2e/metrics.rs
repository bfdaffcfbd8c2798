//! Tests the emulator's `/metrics` endpoint.

use anyhow::ensure;
use fauxmetal::api::{NAMESPACE, keys};
use kube::ResourceExt;
use serde_json::json;

use crate::harness::{Running, TestCluster, eventually, has_tools, http_client, machine_set, scenarios};

struct Scraper {
    http: reqwest::Client,
    url: String,
}

impl Scraper {
    fn of(cluster: &TestCluster) -> Self {
        let url = cluster.status()["urls"]["metrics"].as_str().unwrap().to_owned();
        Self { http: http_client(), url }
    }

    /// Waits until one scrape has all these lines, and gives it.
    async fn until(&self, lines: &[&str]) -> String {
        eventually("the metrics have every line", async || {
            let text = self.http.get(&self.url).send().await?.error_for_status()?.text().await?;
            let missing: Vec<_> = lines.iter().filter(|line| !text.lines().any(|it| it == **line)).collect();
            ensure!(missing.is_empty(), "{missing:#?} are not in\n{text}");
            Ok(text)
        })
        .await
    }
}

fn sample(metric: &str, name: &str, more: &str, value: impl std::fmt::Display) -> String {
    format!(r#"{metric}{{name="{name}",namespace="{NAMESPACE}"{more}}} {value}"#)
}

scenarios! {
    metrics_have_upstreams_names_and_true_values:
    {
        let cluster = TestCluster::up("--masters 0 --spare-hosts 0").await;
        let metrics = Scraper::of(&cluster);
    }
    machines_and_sets_are_described(&cluster, &metrics).await;
    a_shortage_of_hosts_is_a_failed_creation(&cluster, &metrics).await;
    blocked_and_forced_deletions_are_counted(&cluster, &metrics).await;
    health_checks_are_described(&cluster, &metrics).await;
    prometheus_parses_the_metrics(&cluster, &metrics).await;
}

async fn machines_and_sets_are_described(cluster: &TestCluster, metrics: &Scraper) {
    let machine = cluster.machines().get(&cluster.machine_on("worker-0").await).await.unwrap();
    let set = cluster.machine_sets().get("worker").await.unwrap();
    let [machine_made, set_made] =
        [machine.creation_timestamp(), set.creation_timestamp()].map(|it| it.unwrap().0.as_second());
    let version = r#",api_version="machine.openshift.io/v1beta1""#;
    let id = machine.spec.provider_id.as_ref().unwrap();
    let details = format!(r#",spec_provider_id="{id}",node="worker-0"{version},phase="Running""#);
    let lines: [&str; _] = [
        "mapi_machine_items 2",
        "mapi_machineset_items 1",
        r#"mapi_mao_collector_up{kind="mapi_machine_items"} 1"#,
        &sample("mapi_machine_created_timestamp_seconds", &machine.name_any(), &details, machine_made),
        &sample("mapi_machineset_created_timestamp_seconds", "worker", version, set_made),
        &sample("mapi_machine_set_status_replicas", "worker", "", 2),
        &sample("mapi_machine_set_status_replicas_ready", "worker", "", 2),
        &sample("mapi_machine_set_status_replicas_available", "worker", "", 2),
        r#"mapi_machine_phase_transition_seconds_count{phase="Provisioning"} 2"#,
        r#"mapi_machine_phase_transition_seconds_count{phase="Running"} 2"#,
        "fauxmetal_machine_deletions_forced_total 0",
    ];
    metrics.until(&lines).await;
}

async fn a_shortage_of_hosts_is_a_failed_creation(cluster: &TestCluster, metrics: &Scraper) {
    cluster.apply(&machine_set("extra", 1).to_string());
    let waiting = eventually("the set has a Machine", async || {
        cluster.members("extra").await.pop().ok_or(anyhow::anyhow!("it has none"))
    });
    let name = waiting.await.name_any();
    metrics.until(&[&sample("mapi_instance_create_failed", &name, r#",reason="InsufficientResources""#, 1)]).await;
    cluster.kubectl("delete machineset extra");
    let text = metrics.until(&["mapi_machine_items 2"]).await;
    assert!(!text.contains(&format!(r#"created_timestamp_seconds{{name="{name}""#)), "{text}");
}

async fn blocked_and_forced_deletions_are_counted(cluster: &TestCluster, metrics: &Scraper) {
    let machine = cluster.machine_on("worker-1").await;
    cluster.fauxmetal("fault add deprovision-hang host/worker-1");
    cluster.kubectl(&format!("delete machine {machine} --wait=false"));
    let reason = r#",reason="HostFault""#;
    let lines: [&str; _] = [
        &sample("fauxmetal_machine_deletion_blocked", &machine, reason, 1),
        &sample("mapi_instance_delete_failed", &machine, reason, 1),
        r#"fauxmetal_machine_deletions_blocked_total{reason="HostFault"} 1"#,
    ];
    metrics.until(&lines).await;

    cluster.kubectl(&format!("annotate machine {machine} {}=1s", keys::DELETION_DEADLINE));
    cluster.until_removed(&machine, "worker-1").await;
    let text = metrics.until(&["fauxmetal_machine_deletions_forced_total 1"]).await;
    assert!(!text.contains("fauxmetal_machine_deletion_blocked{"), "{text}");
    cluster.fauxmetal("fault clear --all");
    cluster.until_running("worker", 2).await;
}

async fn health_checks_are_described(cluster: &TestCluster, metrics: &Scraper) {
    let check = |most: u32| {
        let spec = json!({"maxUnhealthy": most, "unhealthyConditions": [{"type": "Ready", "status": "Unknown", "timeout": "1s"}]});
        json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineHealthCheck", "metadata": {"name": "all"}, "spec": spec})
    };
    let of_check = |metric: &str, value| sample(&format!("mapi_machinehealthcheck_{metric}"), "all", "", value);
    cluster.apply(&check(0).to_string());
    cluster.fauxmetal("fault add kubelet-down host/worker-0");
    metrics.until(&[&of_check("nodes_covered", 2), &of_check("short_circuit", 1)]).await;
    cluster.apply(&check(2).to_string());
    metrics.until(&[&of_check("remediation_success_total", 1), &of_check("short_circuit", 0)]).await;
}

async fn prometheus_parses_the_metrics(cluster: &TestCluster, metrics: &Scraper) {
    if !has_tools("Prometheus's parser", &[], &["prometheus_client"]) {
        return;
    }
    let awkward = "a\"b\\c\nd";
    let mut machine = machine_set("awkward", 1)["spec"]["template"].take();
    let head =
        json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": {"name": "awkward"}});
    json_patch::merge(&mut machine, &head);
    machine["spec"]["providerID"] = json!(awkward);
    cluster.apply(&machine.to_string());
    cluster
        .kubectl(r#"patch machine awkward --subresource=status --type=merge -p '{"status":{"phase":"Provisioned"}}'"#);
    let failure = sample("mapi_instance_update_failed", "awkward", r#",reason="ErrorCheckingProvider""#, 1);
    metrics.until(&[&failure]).await;
    let text = eventually("the Machine is listed", async || {
        let text = metrics.until(&[]).await;
        ensure!(text.contains(r#"created_timestamp_seconds{name="awkward""#), "{text}");
        Ok(text)
    })
    .await;

    let script = "import json, sys\n\
        from prometheus_client.parser import text_string_to_metric_families as parse\n\
        json.dump([[s.name, s.labels] for family in parse(sys.stdin.read()) for s in family.samples], sys.stdout)";
    let parsed: Vec<(String, serde_json::Value)> =
        Running::with_input(cluster.command("/usr/bin/python3 -c").arg(script), &text).finish().json();
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let names: Vec<_> = samples.map(|line| line.split(['{', ' ']).next().unwrap()).collect();
    assert_eq!(Vec::from_iter(parsed.iter().map(|(name, _)| name)), names);
    assert!(parsed.iter().any(|(_, labels)| labels["spec_provider_id"] == awkward), "{text}");
}
