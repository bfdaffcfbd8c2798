//! Tests that the dashboard's tables, and the card that it shows for each waiting object, agree with `fauxmetal why`.

use anyhow::ensure;
use fauxmetal::api::keys;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;

use super::reading::filter_by;
use crate::harness::{Browser, TestCluster, eventually, root_cause, until_it_prints};

/// Gives the text of the card with this title, once that has all of these parts.
async fn until_card(browser: &Browser, title: &str, parts: &[&str]) -> String {
    eventually(&format!("the card of {title} shows {parts:?}"), async || {
        let cards = browser.texts("#waits article").await;
        let card = cards.iter().find(|card| card.starts_with(title) && parts.iter().all(|part| card.contains(part)));
        card.cloned().ok_or_else(|| anyhow::anyhow!("the cards are {cards:#?}"))
    })
    .await
}

pub async fn a_claim_on_a_dead_node_has_the_cause_that_why_gives(cluster: &TestCluster, browser: &Browser) {
    cluster.kubectl(&format!("apply -f '{}/examples/database.yaml'", env!("CARGO_MANIFEST_DIR")));
    cluster.kubectl("rollout status statefulset db --timeout=90s");
    browser.until_shown("table[aria-label=Attachments] .state.fine", &["attached"]).await;
    let node = cluster.kubectl("get pod db-0 -o jsonpath={.spec.nodeName}");
    let fault = cluster.fauxmetal(&format!("fault add power-loss node/{node}"));
    let claim = "pvc/openshift-machine-api/data-db-0";
    until_it_prints(cluster, &format!("fauxmetal why {claim}"), fault.trim_end()).await;
    let why = cluster.why(claim);
    let cause = root_cause(&why)["message"].as_str().unwrap();

    let machine = format!("Machine {}", cluster.machine_on(&node).await);
    for title in ["Claim openshift-machine-api/data-db-0", "Pod openshift-machine-api/db-0", &machine] {
        until_card(browser, title, &[cause]).await;
    }
    for table in ["Claims", "Attachments"] {
        browser.until_shown(&format!("table[aria-label={table}] tr:has(.held)"), &["waiting", "is not Ready"]).await;
    }
}

pub async fn every_state_and_reason_can_be_read_on_a_laptop(browser: &Browser) {
    browser.until_shown("table[aria-label=Hosts] .note", &["power-loss"]).await;
    browser.resize(1280).await;
    let script = "return [...document.querySelectorAll('#tables .panel, #tables td')]
        .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.innerText)";
    assert_eq!(browser.run::<Vec<String>>(script, &[]).await, [""; 0]);
}

pub async fn a_filter_finds_what_belongs_to_a_node(cluster: &TestCluster, browser: &Browser) {
    let node = cluster.kubectl("get pod db-0 -o jsonpath={.spec.nodeName}");
    let machine = cluster.machine_on(&node).await;
    for filter in [&format!("node/{node}"), "NotReady"] {
        browser.fill("#filter", filter).await;
        assert_eq!(browser.texts(".lane .label").await, ["Sets and faults", &machine], "{filter}");
    }
    filter_by(browser, &machine).await;
    browser.until_shown("#faults article", &["power-loss", &format!("node/{node}")]).await;
    filter_by(browser, "").await;
    cluster.fauxmetal("fault clear --all");
    browser.until_shown("#waits", &["Nothing is waiting."]).await;
}

pub async fn a_failing_attachment_is_told_by_its_claim_and_pod(cluster: &TestCluster, browser: &Browser) {
    // A fault can be added only to a claim that exists. So the test creates the claim of the StatefulSet's second pod
    // itself, before it scales up.
    cluster.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-1},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    let fault = cluster.fauxmetal("fault add attach-error pvc/openshift-machine-api/data-db-1");
    cluster.kubectl("scale statefulset db --replicas=2");
    let parts = [fault.trim_end(), "pod openshift-machine-api/db-1"];
    until_card(browser, "Claim openshift-machine-api/data-db-1", &parts).await;
    browser.until_shown("table[aria-label=Attachments] tr", &["attaching, error", "data-db-1"]).await;
    assert!(browser.texts("#waits h3").await.iter().all(|title| !title.contains("csi-")));
    let attached_to = browser.texts("table[aria-label=Claims] tr:has(.held) td:nth-child(4)").await;
    assert_eq!(attached_to, [""]);

    cluster.fauxmetal("fault clear --all");
    cluster.kubectl("delete statefulset db --cascade=foreground");
    cluster.kubectl("delete pvc --all");
}

pub async fn a_card_says_each_sentence_once(cluster: &TestCluster, browser: &Browser) {
    let machine = format!("Machine {}", cluster.machine_on("worker-1").await);
    let card =
        until_card(browser, &machine, &["Node not Ready", "(kubelet-down) is in force", "Node worker-1: "]).await;
    assert_eq!(card.matches("(kubelet-down) is in force").count(), 1, "{card}");
}

/// The pool starts its update, and the host is provisioned, a while before they are paused. The age beside "paused"
/// must count from the pause, and not from those earlier changes.
pub async fn an_age_is_that_of_the_words_beside_it(cluster: &TestCluster, browser: Browser) {
    let metadata = json!({"name": "99-worker", "labels": {keys::CONFIG_ROLE: "worker"}});
    let spec = json!({"kernelArguments": ["nosmt"]});
    let version = "machineconfiguration.openshift.io/v1";
    cluster.apply(
        &json!({"apiVersion": version, "kind": "MachineConfig", "metadata": metadata, "spec": spec}).to_string(),
    );
    cluster.kubectl("wait mcp worker --for=condition=Updating --timeout=90s");
    let behind = Timestamp::now().as_second();
    eventually("the pool has been behind for a second", async || {
        ensure!(Timestamp::now().as_second() > behind);
        Ok(())
    })
    .await;
    cluster.kubectl(r#"patch mcp worker --type merge -p '{"spec": {"paused": true}}'"#);
    cluster.kubectl(&format!("annotate bmh worker-1 {}=", keys::PAUSED));

    filter_by(&browser, "paused").await;
    until_card(&browser, "Pool worker", &["the pool is paused · "]).await;
    browser.until_shown("#waits article", &["stops all work on it"]).await;
    let script = "return [...document.querySelectorAll('#waits h3, #waits dd')]
        .filter((it) => it.innerText.includes('paused')).flatMap((it) => [...it.querySelectorAll('time')])
        .map((it) => it.dateTime)";
    let times: Vec<Timestamp> = browser.run(script, &[]).await;
    assert_eq!(times.iter().map(|time| time.as_second() > behind).dedup().collect_vec(), [true], "{times:?}");
    browser.quit().await;
}
