//! Keeps the APIService of projects for as long as the emulator runs, and no longer.
//!
//! An APIService whose server is gone breaks discovery, and so blocks the deletion of every namespace. A killed or
//! frozen emulator cannot remove the APIService itself. So the APIService is owned by an empty ClusterRole, whose key
//! in etcd is attached to a lease. When the emulator stops renewing the lease, etcd deletes the role, and the garbage
//! collector deletes the APIService. Attaching the APIService's own key would not do, since each write of its status
//! would detach the key from the lease.

use std::{convert::Infallible, path::Path, time::Duration};

use anyhow::Result;
use k8s_openapi::{
    api::{core::v1::Service, rbac::v1::ClusterRole},
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    engine::FIELD_MANAGER,
    model::settings::SETTINGS_NAMESPACE,
    system::etcd::{Etcd, Lease},
};

/// The host name that the API server asks the egress socket for. It is never looked up in DNS.
pub const HOST: &str = "projects.fauxmetal.test";
pub const API_SERVICE: &str = "v1.project.openshift.io";
const SERVICE: &str = "projects";
const LEASE_LIFE: Duration = Duration::from_secs(8);
const RENEWAL: Duration = Duration::from_secs(2);

pub struct Registrar {
    client: Client,
    etcd: Etcd,
}

impl Registrar {
    pub fn new(client: Client, folder: &Path, etcd_socket: &str) -> Result<Self> {
        Ok(Self { client, etcd: Etcd::at(folder, etcd_socket)? })
    }

    pub async fn run(self) -> Infallible {
        let mut last_error = None;
        loop {
            if let Err(error) = self.register_while_it_lasts().await
                && last_error.replace(format!("{error:#}")) != last_error
            {
                tracing::warn!("cannot serve projects: {error:#}");
            }
            sleep(RENEWAL).await;
        }
    }

    async fn register_while_it_lasts(&self) -> Result<()> {
        let lease = self.etcd.grant(LEASE_LIFE).await?;
        let owner = self.create_owner(&lease).await?;
        self.register(&owner).await?;
        let registered = format!("/registry/apiregistration.k8s.io/apiservices/{API_SERVICE}");
        while self.etcd.has(&key_of(&owner)).await? && self.etcd.has(&registered).await? {
            self.etcd.renew(&lease).await?;
            sleep(RENEWAL).await;
        }
        Ok(())
    }

    async fn create_owner(&self, lease: &Lease) -> Result<ClusterRole> {
        let roles = Api::<ClusterRole>::all(self.client.clone());
        let metadata = ObjectMeta { generate_name: Some("fauxmetal:projects-".into()), ..ObjectMeta::default() };
        let owner = roles.create(&PostParams::default(), &ClusterRole { metadata, ..ClusterRole::default() }).await?;
        if let Err(error) = self.etcd.attach_to_lease(&key_of(&owner), lease).await {
            roles.delete(&owner.name_any(), &DeleteParams::default()).await?;
            return Err(error);
        }
        Ok(owner)
    }

    async fn register(&self, owner: &ClusterRole) -> Result<()> {
        let apply = PatchParams::apply(FIELD_MANAGER).force();
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": SERVICE}, "spec": {"type": "ExternalName", "externalName": HOST}});
        Api::<Service>::namespaced(self.client.clone(), SETTINGS_NAMESPACE)
            .patch(SERVICE, &apply, &Patch::Apply(service))
            .await?;

        let (version, group) = API_SERVICE.split_once('.').unwrap_or_default();
        let registration = json!({
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": API_SERVICE, "ownerReferences": [owner.owner_ref(&())]},
            "spec": {
                "group": group,
                "version": version,
                "groupPriorityMinimum": 9900,
                "versionPriority": 15,
                "service": {"namespace": SETTINGS_NAMESPACE, "name": SERVICE},
                // Skipping verification is safe, since the connection goes over a socket in the cluster's private
                // folder.
                "insecureSkipTLSVerify": true,
            },
        });
        Api::<APIService>::all(self.client.clone()).patch(API_SERVICE, &apply, &Patch::Apply(registration)).await?;
        Ok(())
    }
}

fn key_of(role: &ClusterRole) -> String {
    format!("/registry/clusterroles/{}", role.name_any())
}
