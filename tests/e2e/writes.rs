//! Counts writes, since the API server is the bottleneck. The count comes from the API server itself, so it includes
//! refused writes, and those that the stock controllers make because of the emulator.

use anyhow::{bail, ensure};

use crate::harness::{TestCluster, eventually, until};

const MACHINES: usize = 20;
const WRITES_PER_MACHINE: usize = 25;

#[tokio::test(flavor = "multi_thread")]
async fn a_round_trip_is_frugal_and_an_idle_cluster_writes_only_leases() {
    let cluster = TestCluster::up(&format!("--workers 0 --spare-hosts {MACHINES}")).await;
    let before = cluster.writes();
    cluster.scale("worker", MACHINES).await;
    cluster.scale("worker", 0).await;
    let mut round_trip = cluster.writes_since(&before);
    round_trip.retain(|resource, _| resource != "events" && resource != "leases");
    let total: usize = round_trip.values().sum();
    eprintln!("{} writes per Machine: {round_trip:?}", total as f64 / MACHINES as f64);
    assert!((19 * MACHINES..=WRITES_PER_MACHINE * MACHINES).contains(&total), "{total} writes: {round_trip:?}");

    cluster.scale("worker", 1).await;
    until(&cluster.machine_sets(), "worker", "is available", |set| {
        set.status.as_ref().unwrap().available_replicas == 1
    })
    .await;
    cluster.oc(r#"-n fauxmetal patch configmap settings -p '{"data":{"leasePeriod":"1s","typo":"x"}}'"#);
    // A setting that stays invalid must cause one event, and no more writes after that.
    cluster.until_event("settings", "InvalidSetting").await;

    // Updates of the pools' counts, and the stock controllers' events, are written some time after the last Machine is
    // Running. So wait for a period in which only Leases are written.
    let mut last_other_write = cluster.writes();
    eventually("ten renewals of a lease pass with no other write", async || {
        let writes = cluster.writes_since(&last_other_write);
        if writes.keys().any(|resource| resource != "leases") {
            last_other_write = cluster.writes();
            bail!("it still writes {writes:?}");
        }
        ensure!(writes.get("leases").is_some_and(|leases| *leases >= 10), "{writes:?}");
        Ok(())
    })
    .await;
}
