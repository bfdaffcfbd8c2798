//! Finds the objects that the controllers ignore: those that cannot be decoded, and Machines outside the Machine API's
//! namespace. The journal does not store these objects, so they are listed separately here.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::{
    api::{
        BareMetalHost, Fault, KubeletConfig, Machine, MachineConfig, MachineConfigPool, MachineHealthCheck, MachineSet,
        Metal3Remediation, NAMESPACE, PerformanceProfile, keys, meta::Meta,
    },
    engine::{Malformed, Snapshot, Source, Watch},
};

#[derive(Default)]
pub struct IgnoredObjects {
    pub at: Timestamp,
    pub unreadable: Vec<Malformed>,
    /// The deleting Machines outside the Machine API's namespace that still have the Machine controller's finalizer.
    pub deleting_elsewhere: Vec<Machine>,
}

impl IgnoredObjects {
    pub async fn read(source: &Source) -> kube::Result<Self> {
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
        let (snapshot, at) = (Snapshot::take(source, &watches).await?, source.now());
        let unreadable = snapshot.view(at).unreadable().cloned().collect();

        let machines = source.list(&Watch::of::<Machine>()).await?.items;
        let elsewhere = machines
            .iter()
            .filter(|raw| raw.key().namespace != NAMESPACE)
            .filter_map(|raw| raw.decode::<Machine>().ok());
        let deleting =
            elsewhere.filter(|machine| machine.is_deleting() && machine.has_finalizer(keys::MACHINE_FINALIZER));
        Ok(Self { at, unreadable, deleting_elsewhere: deleting.collect() })
    }
}
