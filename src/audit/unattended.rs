//! Objects that the controllers do nothing for. The digests of the other rules miss them.

use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Client, api::ListParams};

use crate::{
    api::{
        BareMetalHost, Fault, KubeletConfig, Machine, MachineConfig, MachineConfigPool, MachineHealthCheck, MachineSet,
        Metal3Remediation, NAMESPACE, PerformanceProfile, keys, meta::Meta,
    },
    engine::{Kind, Malformed, RawObject, Snapshot, Watch},
};

#[derive(Default)]
pub struct Unattended {
    pub at: Timestamp,
    pub unreadable: Vec<Malformed>,
    /// The Machines outside the Machine API's namespace that wait for its finalizer.
    pub deleting_elsewhere: Vec<Machine>,
}

impl Unattended {
    pub async fn read(client: &Client) -> kube::Result<Self> {
        let watches = [
            Watch::of::<Machine>().within(NAMESPACE),
            Watch::of::<MachineSet>().within(NAMESPACE),
            Watch::of::<MachineHealthCheck>().within(NAMESPACE),
            Watch::of::<Metal3Remediation>().within(NAMESPACE),
            Watch::of::<BareMetalHost>(),
            Watch::of::<Fault>(),
            Watch::of::<Node>(),
            Watch::of::<Pod>(),
            Watch::of::<MachineConfigPool>(),
            Watch::of::<MachineConfig>(),
            Watch::of::<KubeletConfig>(),
            Watch::of::<PerformanceProfile>(),
        ];
        let all = ListParams::default();
        let lists = try_join_all(watches.iter().map(|watch| list(client, watch, &all))).await?;
        let at = Timestamp::now();
        let unreadable = Snapshot::of(&watches, lists).view(at).unreadable().cloned().collect();

        let elsewhere = ListParams::default().fields(&format!("metadata.namespace!={NAMESPACE}"));
        let (_, machines) = list(client, &Watch::of::<Machine>(), &elsewhere).await?;
        let deleting_elsewhere = machines
            .iter()
            .filter_map(|raw| raw.decode::<Machine>().ok())
            .filter(|machine| machine.is_deleting() && machine.has_finalizer(keys::MACHINE_FINALIZER));
        Ok(Self { at, unreadable, deleting_elsewhere: deleting_elsewhere.collect() })
    }
}

/// A kind that is not served, or that the user may not read, has nothing to report.
async fn list(client: &Client, watch: &Watch, which: &ListParams) -> kube::Result<(Kind, Vec<RawObject>)> {
    match watch.api(client.clone()).list(which).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok((watch.kind.clone(), Vec::new())),
        list => Ok((watch.kind.clone(), list?.items)),
    }
}
