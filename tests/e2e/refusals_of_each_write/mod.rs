//! Denies each kind of write that the emulator makes, in turn.
//!
//! The denials pile up, so each row also shows that the earlier ones hold up no other object. They then share the wait
//! for the back-off to reach its longest, and are lifted together.

mod fixtures;
mod manifests;
mod own_cluster;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::ensure;
use itertools::{Itertools, iproduct};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use self::{
    fixtures::{Fixture, Objects},
    manifests::SERVICE,
    table::{ALL_THAT_WAITS, AT_START, OF_MACHINES, OF_POOLS, Row, Trigger, WITHOUT_A_WAITER},
};
use crate::harness::{Denials, TestCluster, eventually, scenarios};

const EXPLAINED_WITHIN: Duration = Duration::from_secs(5);
const RETRY_PERIOD: Duration = Duration::from_secs(5);
const HEALED_WITHIN: Duration = Duration::from_secs(10);
/// By this age a refusal is retried at the longest period.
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
        let cluster = TestCluster::up("--storage --masters 3 --workers 0 --spare-hosts 1").await;
        let denials = Denials::install(&cluster);
    }
    each_write_of_the_first_table_can_be_denied(&cluster, &denials).await;
    each_write_of_the_second_table_can_be_denied(&cluster, &denials).await;
}

async fn each_write_of_the_first_table_can_be_denied(cluster: &TestCluster, denials: &Denials<'_>) {
    deny_in_turn(cluster, denials, "first", own_cluster::FIRST, Fixture::Applied(SERVICE)).await;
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

#[test]
fn the_table_has_each_write_that_the_emulator_is_granted() {
    let roles: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../../deploy/rbac.yaml")).unwrap();
    let rules = roles.iter().filter_map(|role| role["rules"].as_array()).flatten();
    let granted = rules.flat_map(|rule| {
        let PolicyRule { verbs, resources, .. } = serde_json::from_value(rule.clone()).unwrap();
        iproduct!(verbs, resources.unwrap())
    });
    let is_denied_here = |(verb, resource): &(String, String)| {
        let (kind, part) = resource.split_once('/').unwrap_or((resource, ""));
        (verb == "patch" || part != "status" && ["create", "delete"].contains(&verb.as_str()))
            && !WITHOUT_A_WAITER.contains(&kind)
            && !AT_START.iter().any(|write| *write == (verb, resource))
    };
    let rows = OF_MACHINES.iter().chain(OF_POOLS).map(|row| (row.write.0.to_owned(), row.write.1.to_owned()));
    assert_eq!(rows.collect::<BTreeSet<_>>(), granted.filter(is_denied_here).collect());
}

async fn deny_in_turn(cluster: &TestCluster, denials: &Denials<'_>, prefix: &str, rows: &[Row], bystander: Fixture) {
    let objects = |number| Objects { cluster, name: format!("{prefix}{number}"), host: format!("worker-{number}") };
    for (number, row) in rows.iter().enumerate() {
        deny_and_ask_why(row, &objects(number), denials).await;
    }
    objects(rows.len()).set_up(bystander).await;

    let refusals = denials.published().await;
    for refusal in &refusals {
        // The second time has whole seconds, so one more is counted.
        let delay = time(&refusal["since"]).duration_until(time(&refusal["published"])).as_secs_f64() + 1.0;
        assert!(delay <= EXPLAINED_WITHIN.as_secs_f64(), "it took {delay} s to publish {refusal:#}");
    }
    each_is_retried_and_no_more_than_once_a_period(cluster, &refusals).await;

    denials.lift_all().await;
    let lifted = Instant::now();
    denials.until_none_is_published().await;
    let delay = lifted.elapsed();
    assert!(delay <= HEALED_WITHIN, "it took {delay:?} until every write was made");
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
    match row.waiter {
        ALL_THAT_WAITS => denials.until_listed(row.write, &target).await,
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
    let (started, before) = (Instant::now(), cluster.denied_writes());
    let tries = eventually("each refused request has been retried", async || {
        let since = |(resource, count): (String, usize)| (count - before.get(&resource).unwrap_or(&0), resource);
        let tries: BTreeMap<_, _> =
            cluster.denied_writes().into_iter().map(since).map(|(count, resource)| (resource, count)).collect();
        ensure!(standing.iter().all(|(resource, count)| tries[*resource] >= *count), "{tries:?} of {standing:?}");
        Ok(tries)
    })
    .await;
    let periods = started.elapsed().div_duration_f64(RETRY_PERIOD).ceil() as usize;
    for (resource, tries) in tries {
        let most = standing.get(resource.as_str()).unwrap_or(&0) * periods;
        assert!(tries <= most, "{tries} writes to {resource} were denied in {:?}", started.elapsed());
    }
}

fn time(json: &Value) -> Timestamp {
    json.as_str().unwrap().parse().unwrap()
}
