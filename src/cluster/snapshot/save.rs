//! `snapshot save`: copies etcd's keys at one revision, and the containers' data. The containers are frozen meanwhile.

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::Job,
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};
use kube::{
    Client,
    api::{ListParams, VersionMatch},
};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;
use uuid::Uuid;

use super::{
    clock,
    difference::Baseline,
    identity::Identity,
    name::SnapshotName,
    objects::ObjectsWriter,
    registry, settle,
    shelf::{DATA_FOLDER, FORMAT_VERSION, Manifest},
};
use crate::{
    api::meta::Meta,
    backends::containers::Folder,
    cluster::{
        bindings, control_plane::process::Program, folder::shape::Backend, lifecycle::launch, local::Cluster,
        objects::ipmi_ports::IpmiPorts,
    },
    emulator::control::Remote,
    model::{
        container_id,
        object::{Object, untyped_api},
        pod::PodExt,
    },
    system::etcd::KeyValue,
};

impl Cluster {
    /// Waits up to `settle` for the cluster's work in progress to end, and saves the cluster. This replaces a snapshot
    /// of the same name.
    pub async fn save_snapshot(&self, name: &SnapshotName, settle: Duration) -> Result<()> {
        self.ensure_exists()?;
        let _lock = self.lock().await?;
        self.ensure_has_no_vms()?;
        self.ensure_no_restore_is_unfinished()?;
        Program::VARIANTS.iter().try_for_each(|program| self.ensure_running(*program))?;
        let client = self.client().await?;
        // A controller manager that is still starting writes nothing, and would make the cluster look idle too early.
        launch::until_controller_manager_works(&client).await?;
        let mut emulator = self.connect_to_emulator().await?;
        settle::until_settled(&client, &self.etcd()?, &mut emulator, settle).await?;
        let saved =
            self.add_snapshot(async |contents, id| self.capture(&client, emulator, name, contents, id).await).await;
        saved.with_context(|| format!("cannot save snapshot {name}"))
    }

    pub(super) fn ensure_has_no_vms(&self) -> Result<()> {
        ensure!(
            self.record()?.shape.backend != Backend::Libvirt && self.vms()?.is_empty(),
            "cluster {} has VMs, and a snapshot cannot hold their memory and disks; use a cluster of stubs",
            self.name
        );
        Ok(())
    }

    pub(super) async fn connect_to_emulator(&self) -> Result<Remote> {
        Remote::connect(&self.folder).await.with_context(|| {
            let (stop, up) = (self.command_line("stop"), self.command_line("up"));
            format!("cannot reach the emulator (if an earlier release has started it, run `{stop}` and then `{up}`)")
        })
    }

    async fn capture(
        &self,
        client: &Client,
        mut emulator: Remote,
        name: &SnapshotName,
        contents: &Path,
        id: Uuid,
    ) -> Result<Manifest> {
        let etcd = self.etcd()?;
        let memory = emulator.hold().await?;
        let (revision, saved_at) = (etcd.revision().await?, Timestamp::now());
        Folder::of_cluster(&self.folder)?.save_data(&contents.join(DATA_FOLDER))?;
        drop(emulator);

        let mut replacements = replacements(client, revision).await?;
        // To save time, a restore skips most keys that nobody has written since the save. But the objects in
        // `replacements` are saved with a value that differs from etcd's from the start. So `replaced` collects their
        // keys, and the first restore compares those too.
        let (mut writer, mut replaced) = (ObjectsWriter::create(contents)?, Vec::new());
        let add = |mut entry: KeyValue| {
            if !registry::is_saved(&entry.key) {
                return Ok(());
            }
            if let Some(object) = Identity::of(&entry.value).and_then(|it| replacements.remove(&it.uid)) {
                entry.value = serde_json::to_vec(&object)?;
                replaced.push(entry.key.clone());
            }
            writer.add(entry)
        };
        etcd.read_all(registry::everything(), revision, add).await?;
        Baseline { snapshot: id, revision, differing: replaced }.store(&etcd, name).await?;
        Ok(Manifest {
            version: FORMAT_VERSION,
            name: name.clone(),
            id,
            saved_at,
            objects: writer.finish()?,
            cluster: self.record()?,
            memory,
            bindings: bindings::read(client).await?.bindings,
            ipmi_ports: IpmiPorts::used_in(client).await?.into_iter().collect(),
        })
    }
}

/// Returns, by UID, the JSON that a snapshot saves in place of the protobuf of some built-in objects. These objects
/// need editing, and JSON can be edited without a schema. The API server reads either format from etcd. The objects
/// are:
///
/// - Pods, Nodes and Jobs whose timestamps a restore will move forward.
/// - Leases held by pods that run real programs. Their holder is cleared here, so that a program that starts anew after
///   a restore does not wait for its own old Lease to expire.
async fn replacements(client: &Client, revision: u64) -> Result<HashMap<String, Value>> {
    let (pods, nodes, jobs, leases) = tokio::try_join!(
        list::<Pod>(client, revision),
        list::<Node>(client, revision),
        list::<Job>(client, revision),
        list::<Lease>(client, revision),
    )?;
    let is_bound = |pod: &Pod| pod.container_statuses().any(|it| container_id::of_process(it).is_some());
    let bound = pods.iter().flat_map(Pod::deserialize).filter(is_bound).collect_vec();
    let released = leases.into_iter().filter_map(|lease| released(lease, &bound));
    let waiting = [pods, nodes, jobs].into_iter().flatten().filter(clock::is_waiting);
    Ok(waiting.chain(released).filter_map(|it| Some((it["metadata"]["uid"].as_str()?.to_owned(), it))).collect())
}

/// Lists objects as they were at a revision, each in the form in which the API server would store it.
async fn list<K: Object>(client: &Client, revision: u64) -> Result<Vec<Value>> {
    let params = ListParams::default().at(&revision.to_string()).matching(VersionMatch::Exact);
    let objects = untyped_api::<K>(client, "").list(&params).await?.into_iter().map(|mut object| {
        object.metadata.resource_version = None;
        let mut object = json!(object);
        json_patch::merge(&mut object, &json!({"apiVersion": K::api_version(&()), "kind": K::kind(&())}));
        object
    });
    Ok(objects.collect())
}

/// If one of the `bound` pods, whose containers really run, holds the Lease, returns the Lease without a holder. The
/// pod's program starts anew after a restore, and would otherwise wait for its own old Lease to expire. A pod holds the
/// Lease if `holderIdentity` is the pod's name, with or without a suffix.
fn released(mut lease: Value, bound: &[Pod]) -> Option<Value> {
    let holder = lease["spec"]["holderIdentity"].as_str()?;
    let is_holder = |pod: &Pod| {
        holder.strip_prefix(pod.short_name()).is_some_and(|suffix| !suffix.starts_with(char::is_alphanumeric))
    };
    // Both fields are reset, since Go's client looks at `holderIdentity` to see whether a Lease is free, while other
    // clients look only at `renewTime`.
    let free = json!({"spec": {"holderIdentity": "", "renewTime": "1970-01-01T00:00:01.000000Z"}});
    bound.iter().any(is_holder).then(|| {
        json_patch::merge(&mut lease, &free);
        lease
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bound_pods_lease_is_released() {
        let bound = [serde_json::from_value(json!({"metadata": {"name": "manager-1"}})).unwrap()];
        let lease = |holder: &str| json!({"spec": {"holderIdentity": holder, "leaseTransitions": 2}});
        for holder in ["manager-1", "manager-1_5f0c"] {
            let spec = &released(lease(holder), &bound).unwrap()["spec"];
            assert_eq!([&spec["holderIdentity"], &spec["leaseTransitions"]], [&json!(""), &json!(2)]);
        }
        for holder in ["manager-10", "worker-0", ""] {
            assert_eq!(released(lease(holder), &bound), None);
        }
    }
}
