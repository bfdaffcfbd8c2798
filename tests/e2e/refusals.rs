//! Tests writes that the API server keeps refusing. fauxmetal must report each with the server's message, for example
//! in `why`, and must carry on with all other work.

use anyhow::ensure;
use fauxmetal::api::{HostState, keys};
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::harness::{Denials, TestCluster, eventually, gone, http_client, machine_set, scenarios, until};

scenarios! {
    a_lasting_refusal:
    {
        let cluster = TestCluster::up("--workers 0 --spare-hosts 12").await;
        let denials = Denials::install(&cluster);
    }
    refused_hosts_are_passed_over_and_named(&cluster, &denials).await;
    machines_that_cannot_be_deleted_keep_no_others(&cluster, &denials).await;
    a_deletion_names_its_refused_host_and_is_not_forced(&cluster, &denials).await;
    a_quota_is_named(&cluster, &denials).await;
}

async fn refused_hosts_are_passed_over_and_named(cluster: &TestCluster, denials: &Denials<'_>) {
    let refused = ["worker-0", "worker-1", "worker-2", "worker-3"];
    denials.deny(("patch", "baremetalhosts"), &refused).await;
    cluster.scale("worker", 4).await;
    cluster.apply(&machine_set("second", 1).to_string());
    cluster.until_running("second", 1).await;

    for host in refused {
        let why = denials.until_explained(&format!("host/{host}"), host).await;
        let step = &why["steps"][0];
        assert_eq!((&step["code"], &step["objects"][0]["name"]), (&json!("WriteRefused"), &json!(host)));
        cluster.until_event(host, "WriteRefused").await;
    }
    let status = cluster.status();
    let waiting = status["waiting"].as_array().unwrap().iter().filter(|wait| wait["code"] == "WriteRefused");
    assert_eq!(waiting.map(|wait| wait["name"].as_str().unwrap()).sorted().collect_vec(), refused);

    let url = format!("{}dashboard/overview.json", status["urls"]["dashboard"].as_str().unwrap());
    let overview: Value = http_client().get(url).send().await.unwrap().json().await.unwrap();
    let cards = overview["waits"]["shown"].to_string();
    assert!(refused.iter().all(|host| cards.contains(&format!("{}{host}", Denials::MESSAGE))), "{cards}");

    denials.lift_all().await;
    denials.until_none_is_published().await;
    cluster.kubectl("delete machineset second --cascade=foreground");
}

async fn machines_that_cannot_be_deleted_keep_no_others(cluster: &TestCluster, denials: &Denials<'_>) {
    let kept = cluster.scale("worker", 12).await.iter().take(8).map(ResourceExt::name_any).collect_vec();
    cluster.kubectl(&format!("annotate machine {} {}=yes", kept.join(" "), keys::DELETE_MACHINE[0]));
    denials.deny(("delete", "machines"), &kept).await;
    cluster.kubectl("scale machineset worker --replicas=0");

    assert_eq!(cluster.until_running("worker", 8).await.iter().map(ResourceExt::name_any).collect_vec(), kept);
    let why = denials.until_explained("machineset/worker", &kept[7]).await;
    assert_eq!(why["summary"], "MachineSet worker has 8 Machines, and should have 0.");
    denials.until_explained(&kept[0], &kept[0]).await;

    denials.lift_all().await;
    cluster.until_running("worker", 0).await;
}

async fn a_deletion_names_its_refused_host_and_is_not_forced(cluster: &TestCluster, denials: &Denials<'_>) {
    let machine = cluster.scale("worker", 1).await.remove(0);
    let (name, host) = (machine.name_any(), machine.node_ref().unwrap().name.clone());
    cluster.kubectl(&format!("annotate machine {name} {}=0s", keys::DELETION_DEADLINE));
    denials.deny(("patch", "baremetalhosts"), &[&host]).await;
    cluster.kubectl("scale machineset worker --replicas=0");

    let why = denials.until_explained(&name, &host).await;
    assert!(why["reason"] == "WriteRefused" && !why.to_string().contains("is deprovisioning"), "{why:#}");
    assert!(cluster.until_blocked(&name, "WriteRefused").await.contains(Denials::MESSAGE));
    until(&cluster.hosts(), &host, "is provisioned", |host| host.state() == HostState::Provisioned).await;

    // After the deadline, a deletion that waits for a slow host is forced after a grace of eight seconds. The refusal
    // is kept up for longer, to show that a refused write is not forced in that way.
    let since: jiff::Timestamp = why["steps"][2]["since"].as_str().unwrap().parse().unwrap();
    eventually("the refusal has lasted for nine seconds", async || {
        ensure!(since.duration_until(jiff::Timestamp::now()).as_secs() >= 9, "not yet");
        Ok(())
    })
    .await;
    denials.lift_all().await;
    gone(&cluster.machines(), &name).await;
    cluster.fauxmetal("check");
}

async fn a_quota_is_named(cluster: &TestCluster, denials: &Denials<'_>) {
    cluster.oc("create quota two --hard=count/machines.machine.openshift.io=2");
    cluster.kubectl("wait quota two --for=jsonpath={.status.used} --timeout=90s");
    cluster.kubectl("scale machineset worker --replicas=3");
    cluster.until_running("worker", 1).await;
    eventually("why and status name the quota", async || {
        for answer in [cluster.fauxmetal("why machineset/worker"), cluster.fauxmetal("status")] {
            ensure!(answer.contains("exceeded quota: two"), "{answer}");
        }
        Ok(())
    })
    .await;

    cluster.kubectl("delete quota two");
    cluster.until_running("worker", 3).await;
    denials.until_none_is_published().await;
}
