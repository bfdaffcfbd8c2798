//! The dashboard's timeline has a row, called a lane, for each Machine. A lane shows how long each step took, and the
//! cause that blocked the step for longest.

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::harness::{Browser, TestCluster, eventually, http_client};

/// A CSS selector for the timeline's row (lane) of a Machine that still exists.
async fn lane_of(cluster: &TestCluster, machine: &str) -> String {
    format!("#of-{}", cluster.machines().get(machine).await.unwrap().uid().unwrap())
}

/// The seconds that a row of the timeline shows for a step such as `draining`, or zero if the row has no such step.
async fn seconds(browser: &Browser, lane: &str, step: &str) -> f64 {
    let steps = browser.texts(&format!("{lane} .step .state")).await;
    let length = steps.iter().find_map(|text| text.strip_prefix(step)?.split_whitespace().next());
    length.map_or(0.0, |length| length.parse::<SignedDuration>().unwrap().as_secs_f64())
}

pub async fn one_event_is_not_plural(browser: &Browser) {
    browser.until_shown("#lane-cluster", &["Sets and faults"]).await;
    assert_eq!(browser.texts("#lane-cluster .aside").await, ["1 event"]);
}

/// Deletes the Machine on `worker-0`, whose drain a disruption budget blocks. Returns a CSS selector for its row in the
/// timeline.
pub async fn a_held_drain(cluster: &TestCluster) -> String {
    cluster.fauxmetal("up --delay provision=3s --delay pod-stop=300ms");
    let machine = cluster.machine_on("worker-0").await;
    cluster.ready_pod("web", "worker-0", json!({})).await;
    cluster.budget("web", "web").await;
    cluster.kubectl(&format!("delete machine {machine} --wait=false"));
    cluster.until_blocked(&machine, "DisruptionBudget").await;
    lane_of(cluster, &machine).await
}

pub async fn a_stop_is_marked_and_left_out_of_its_step(cluster: &TestCluster, browser: &Browser, lane: &str) {
    cluster.fauxmetal("stop");
    cluster.restart();
    let url = cluster.status()["urls"]["dashboard"].as_str().unwrap().to_owned();
    browser.open(&url).await;
    browser.until_shown(&format!("{lane} .step.held"), &["draining", "not counted: ", "s stopped"]).await;
    assert_eq!(browser.texts(&format!("{lane} .stretch.held .pause")).await.len(), 1);

    let chart: Value =
        http_client().get(format!("{url}dashboard/timeline.json")).send().await.unwrap().json().await.unwrap();
    let held = chart["lanes"].as_array().unwrap().iter().find(|it| it["state"] == "Deleting").unwrap();
    // `episodes` lists the periods that the Machine's row shows, and its deletion is the last. An outage comes before
    // it if an earlier scenario has cut this Node's power.
    let deletion = held["episodes"].as_array().unwrap().last().unwrap();
    let step = deletion["steps"].as_array().unwrap().last().unwrap();
    let stopped = step["pauses"][0]["length"]["milliseconds"].as_f64().unwrap() / 1000.0;
    let shown = seconds(browser, lane, "draining").await;
    let passed = Timestamp::now().duration_since(step["from"].as_str().unwrap().parse().unwrap()).as_secs_f64();
    // The page rounds to a tenth of a second.
    assert!(stopped > 0.5 && shown <= passed - stopped + 0.1, "{shown}s of {passed}s are shown for {step:#}");
}

pub async fn a_step_names_the_cause_that_lasted_longest(cluster: &TestCluster, browser: &Browser, lane: &str) {
    eventually("the budget has held the drain for much longer than a pod takes to stop", async || {
        ensure!(seconds(browser, lane, "draining").await >= 6.0);
        Ok(())
    })
    .await;
    cluster.kubectl("delete pdb web");
    browser.fill("#filter", "budget").await;
    browser.until_shown(&format!("{lane}[data-state=gone] .step.held"), &["draining", "PodDisruptionBudget"]).await;
    assert!(!browser.texts(&format!("{lane} .steps")).await.concat().contains("has not stopped"));
    browser.click(&format!("{lane} summary")).await;
    browser.until_shown(&format!("{lane} .remarks"), &["has not stopped"]).await;
    browser.click(&format!("{lane} summary")).await;
    browser.fill("#filter", "").await;
}

pub async fn a_successor_is_not_given_the_last_tenants_steps(cluster: &TestCluster, browser: &Browser) {
    cluster.until_running("worker", 2).await;
    let lane = lane_of(cluster, &cluster.machine_on("worker-0").await).await;
    browser.until_shown(&lane, &["Running", "finding a host", "booting and joining"]).await;
    assert!(seconds(browser, &lane, "provisioning").await >= 2.0, "{:?}", browser.texts(&lane).await);
}

pub async fn a_sets_fault_is_the_cause_of_an_outage(cluster: &TestCluster, browser: &Browser) {
    let lane = lane_of(cluster, &cluster.machine_on("worker-0").await).await;
    cluster.fauxmetal("fault add kubelet-down machineset/worker");
    let parts = ["Node not Ready", "kubelet-down on machineset/worker"];
    browser.until_shown(&format!("{lane} [data-title=Outage]"), &parts).await;
}

pub async fn deleting_the_node_does_not_end_its_outage(cluster: &TestCluster, browser: &Browser) {
    let lane = lane_of(cluster, &cluster.machine_on("worker-0").await).await;
    cluster.kubectl("delete node worker-0");
    browser.until_shown(&format!("{lane} [data-title=Outage] .step:last-child"), &["Node gone", "so far"]).await;
    browser.until_shown(&format!("{lane} summary .failed"), &["Running"]).await;
}
