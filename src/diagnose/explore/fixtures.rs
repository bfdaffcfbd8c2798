//! Recorded requests for the tests of this folder.

use std::time::Duration;

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

use super::{End, UndisturbedRun};
use crate::{
    api::meta::ObjectKey,
    model::{
        api_request::{ApiRequest, Change, Resource, Role, Target, Verb},
        disturbance::Trace,
    },
};

const POD: &str = "system/manager-x7k2p";

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(64) }
}

pub fn at(millisecond: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_millis(millisecond)
}

pub fn request(millisecond: u64, verb: Verb, plural: &str, name: &str, change: Option<Change>) -> ApiRequest {
    let group = if plural == "leases" { "coordination.k8s.io" } else { "" };
    let kind = format!("{}{}", plural[..1].to_uppercase(), &plural[1..plural.len() - 1]);
    let (resource, name) = (Resource::new(group, plural), Some(name.to_owned()));
    ApiRequest {
        at: at(millisecond),
        pod: ObjectKey::parse(POD),
        account: "manager".into(),
        verb,
        target: Target { resource, kind: Some(kind), name, ..Target::default() },
        status: Some(200),
        change,
        is_disturbed: false,
    }
}

pub fn updated(fields: &[&str]) -> Option<Change> {
    Some(Change::Updated(fields.iter().map(ToString::to_string).collect()))
}

pub fn patch(millisecond: u64, plural: &str, name: &str, fields: &[&str]) -> ApiRequest {
    request(millisecond, Verb::Patch, plural, name, updated(fields))
}

pub fn create(millisecond: u64, plural: &str, name: &str) -> ApiRequest {
    request(millisecond, Verb::Create, plural, name, Some(Change::Created))
}

pub fn list(millisecond: u64, plural: &str) -> ApiRequest {
    request(millisecond, Verb::List, plural, "", None)
}

/// A run in which the pod has made these requests, and has watched these kinds.
pub fn run(requests: impl IntoIterator<Item = ApiRequest>, watched: &[&str]) -> UndisturbedRun {
    let watched = watched.iter().map(|plural| (Role::of(&ObjectKey::parse(POD)), Resource::new("", plural))).collect();
    let trace = Trace { requests: requests.into_iter().collect(), watched, ..Trace::default() };
    UndisturbedRun { trace, end: End::default(), test_time: Duration::ZERO, symptoms: Vec::new(), habits: Vec::new() }
}
