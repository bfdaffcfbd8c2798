//! Denies each kind of write that the emulator makes, in turn. Each kind is one row of a table (see `table.rs`).
//!
//! Earlier denials stay in force, so each row also shows that they block no other object. The test then waits only once
//! for the retries of all rows to reach their longest interval, and lifts all denials together.

mod fixtures;
mod lifecycle;
mod manifests;
mod own_cluster;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use anyhow::ensure;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use self::{
    fixtures::{Fixture, Objects},
    manifests::SERVICE,
    table::{ALL_THAT_WAITS, OF_MACHINES, OF_POOLS, Row, Trigger},
};
use crate::harness::{Denials, TestCluster, eventually, scenarios};

const EXPLAINED_WITHIN: Duration = Duration::from_secs(5);
const RETRY_PERIOD: Duration = Duration::from_secs(5);
const HEALED_WITHIN: Duration = Duration::from_secs(10);
/// Once a refusal is this old, its back-off has reached the longest interval between retries.
const AT_REST: Duration = Duration::from_secs(4);

scenarios! {
    in_turn:
    {
        let cluster = TestCluster::up(&format!("--workers 0 --spare-hosts {}", OF_MACHINES.len() + 1)).await;
        let denials = Denials::install(&cluster);
    }
    each_write_for_machines_can_be_denied(&cluster, &denials).await;
    each_write_for_pools_can_be_denied(&cluster, &denials).await;
}

scenarios! {
    in_our_own_cluster:
    {
        let cluster = TestCluster::up(&format!("--storage --masters 3 --workers 0 --spare-hosts 1 {}", lifecycle::FLAGS)).await;
        let denials = Denials::install(&cluster);
    }
    each_write_of_the_first_table_can_be_denied(&cluster, &denials).await;
    each_write_of_the_second_table_can_be_denied(&cluster, &denials).await;
}

async fn each_write_of_the_first_table_can_be_denied(cluster: &TestCluster, denials: &Denials<'_>) {
    let rows = [own_cluster::FIRST, lifecycle::ROWS].concat();
    deny_in_turn(cluster, denials, "first", &rows, Fixture::Applied(SERVICE)).await;
}

async fn each_write_of_the_second_table_can_be_denied(cluster: &TestCluster, denials: &Denials<'_>) {
    deny_in_turn(cluster, denials, "second", own_cluster::SECOND, Fixture::Applied(SERVICE)).await;
}

async fn each_write_for_machines_can_be_denied(cluster: &TestCluster, denials: &Denials<'_>) {
    deny_in_turn(cluster, denials, "row", OF_MACHINES, Fixture::Pod).await;
}

async fn each_write_for_pools_can_be_denied(cluster: &TestCluster, denials: &Denials<'_>) {
    deny_in_turn(cluster, denials, "pool", OF_POOLS, Fixture::Profile).await;
}

/// Returns the writes that the controllers declare for a kind of cluster in `golden/controllers.yaml`, each as a verb
/// and a resource.
fn declared_writes(cluster: &str) -> BTreeSet<(String, String)> {
    let summary: Value = serde_saphyr::from_str(include_str!("../../golden/controllers.yaml")).unwrap();
    let by_controller: BTreeMap<String, Vec<String>> =
        serde_json::from_value(summary[cluster]["writes"].clone()).unwrap();
    // The engine's own writes (`fauxmetal`) are left out. They are the ones that publish refusals, so if they are
    // refused themselves, that can only be logged.
    let writes =
        by_controller.into_iter().filter(|(controller, _)| controller != "fauxmetal").flat_map(|(_, writes)| writes);
    writes.map(|write| write.split(' ').map(str::to_owned).collect_tuple().unwrap()).collect()
}

fn denied_writes(tables: &[&[Row]]) -> BTreeSet<(String, String)> {
    tables.iter().copied().flatten().map(|row| (row.write.0.to_owned(), row.write.1.to_owned())).collect()
}

#[test]
fn the_tables_have_each_write_that_a_controller_declares() {
    let anywhere = declared_writes("in any cluster");
    assert_eq!(denied_writes(&[OF_MACHINES, OF_POOLS]), anywhere);

    let further = &declared_writes("with callbacks also") | &declared_writes("from up also");
    let denied = denied_writes(&[own_cluster::FIRST, own_cluster::SECOND, lifecycle::ROWS]);
    assert_eq!(&further - &denied, BTreeSet::new(), "these writes have no row");
    assert_eq!(&denied - &(&further | &anywhere), BTreeSet::new(), "no controller declares these writes");
}

async fn deny_in_turn(cluster: &TestCluster, denials: &Denials<'_>, prefix: &str, rows: &[Row], bystander: Fixture) {
    let objects = |number| Objects { cluster, name: format!("{prefix}{number}"), host: format!("worker-{number}") };
    for (number, row) in rows.iter().enumerate() {
        deny_and_ask_why(row, &objects(number), denials).await;
    }
    objects(rows.len()).set_up(bystander).await;

    let refusals = denials.published().await;
    for refusal in &refusals {
        // `published` is rounded down to whole seconds, so a second is added to get an upper bound.
        let delay = time(&refusal["since"]).duration_until(time(&refusal["published"])).as_secs_f64() + 1.0;
        assert!(delay <= EXPLAINED_WITHIN.as_secs_f64(), "it took {delay} s to publish {refusal:#}");
    }
    each_is_retried_and_no_more_than_once_a_period(cluster, &refusals).await;

    denials.lift_all().await;
    let lifted = Instant::now();
    denials.until_none_is_published().await;
    let delay = lifted.elapsed();
    assert!(delay <= HEALED_WITHIN, "it took {delay:?} until every write was made");
    // The scheduler may retry a pod before its cache shows the change to the pod's claim. That attempt fails, and the
    // next comes only after five minutes. A new label on a Node makes the scheduler retry at once.
    cluster.kubectl(&format!("label nodes --all healed={prefix} --overwrite"));
    for (number, row) in rows.iter().enumerate() {
        objects(number).wait(row.healed);
    }
    eprintln!("every write was made after {delay:.1?}, and every outcome seen after {:.1?}", lifted.elapsed());
}

async fn deny_and_ask_why(row: &Row, objects: &Objects<'_>, denials: &Denials<'_>) {
    eprintln!("{}: {} {}", objects.name, row.write.0, row.write.1);
    objects.set_up(row.given).await;
    let target = objects.fill_in(row.target);
    denials.deny(row.write, &[&target]).await;
    match row.trigger {
        Trigger::Create(fixture) => objects.create(fixture).await,
        Trigger::Kubectl(arguments) => _ = objects.cluster.kubectl(&objects.fill_in(arguments)),
    }
    denials.until_published(row.write, &target).await;
    match row.waiter {
        ALL_THAT_WAITS => denials.assert_listed(&target),
        waiter => _ = denials.until_explained(&objects.fill_in(waiter), &target).await,
    }
}

async fn each_is_retried_and_no_more_than_once_a_period(cluster: &TestCluster, refusals: &[Value]) {
    let newest = refusals.iter().map(|refusal| time(&refusal["since"])).max().unwrap();
    eventually("the newest refusal is at rest", async || {
        ensure!(Timestamp::now() > newest + AT_REST, "not yet");
        Ok(())
    })
    .await;

    let standing = refusals.iter().map(|refusal| refusal["target"]["resource"].as_str().unwrap()).counts();
    // On a busy computer, the last of the early, quick retries may still be to come. So one round of retries passes
    // before the counting starts.
    until_each_is_retried(cluster, &standing).await;
    let started = Instant::now();
    let tries = until_each_is_retried(cluster, &standing).await;
    let periods = started.elapsed().div_duration_f64(RETRY_PERIOD).ceil() as usize;
    for (resource, tries) in tries {
        let most = standing.get(resource.as_str()).unwrap_or(&0) * periods;
        assert!(tries <= most, "{tries} writes to {resource} were denied in {:?}", started.elapsed());
    }
}

/// Waits until the emulator has retried its refused writes. `standing` counts those writes by resource, and the wait
/// ends once each resource has had that many further denials. Returns how many writes to each resource were denied
/// meanwhile.
async fn until_each_is_retried(cluster: &TestCluster, standing: &HashMap<&str, usize>) -> BTreeMap<String, usize> {
    let before = cluster.denied_writes();
    eventually("each refused request has been retried", async || {
        let mut tries = cluster.denied_writes();
        tries.iter_mut().for_each(|(resource, count)| *count -= before.get(resource).unwrap_or(&0));
        ensure!(standing.iter().all(|(resource, count)| tries[*resource] >= *count), "{tries:?} of {standing:?}");
        Ok(tries)
    })
    .await
}

fn time(json: &Value) -> Timestamp {
    json.as_str().unwrap().parse().unwrap()
}
