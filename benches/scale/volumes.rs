//! Measures how the time to start and to drain pods grows with their number, when each has a `PersistentVolumeClaim`.

use std::time::{Duration, Instant};

use k8s_openapi::api::{apps::v1::StatefulSet, storage::v1::VolumeAttachment};
use kube::api::ListParams;
use serde_json::Value;

use crate::{
    harness::TestCluster,
    report::Report,
    round_trip::{scale, until_quiet},
};

const PODS_PER_NODE: usize = 10;

pub async fn measure(report: &mut Report, runs: usize) {
    for pods in [100, 1000].into_iter().flat_map(|pods| [pods].repeat(runs)) {
        let cluster = TestCluster::up(&format!("--storage --workers {} --spare-hosts 0", pods / PODS_PER_NODE)).await;
        let mut set: Value = serde_saphyr::from_str(include_str!("../../examples/database.yaml")).unwrap();
        (set["spec"]["replicas"], set["spec"]["podManagementPolicy"]) = (pods.into(), "Parallel".into());
        until_quiet(&cluster).await;

        let start = Instant::now();
        cluster.apply(&set.to_string());
        let ready =
            async || cluster.api::<StatefulSet>().get("db").await.unwrap().status.unwrap_or_default().ready_replicas;
        while ready().await != pods.try_into().ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let started = start.elapsed();
        until_quiet(&cluster).await;

        let start = Instant::now();
        scale(&cluster, "worker", 0).await;
        while !cluster
            .all::<VolumeAttachment>()
            .list_metadata(&ListParams::default().limit(1))
            .await
            .unwrap()
            .items
            .is_empty()
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let figures = [("start, seconds", started.as_secs_f64()), ("drain, seconds", start.elapsed().as_secs_f64())];
        report.add(&format!("{pods} pods with a claim each"), figures);
        until_quiet(&cluster).await;
        cluster.fauxmetal("check");
    }
}
