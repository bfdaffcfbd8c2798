//! Keeps the APIService of projects for as long as the emulator runs, and no longer.
//!
//! An APIService whose server is gone breaks discovery, and so blocks the deletion of every namespace. A killed or
//! frozen emulator cannot remove the APIService itself. So the APIService is owned by an empty ClusterRole, whose key
//! in etcd is attached to a lease. When the emulator stops renewing the lease, etcd deletes the role, and the garbage
//! collector deletes the APIService. Attaching the APIService's own key to the lease would not work, since each write
//! of its status would detach the key from the lease.

use std::{convert::Infallible, path::Path, time::Duration};

use anyhow::Result;
use k8s_openapi::{
    api::{
        core::v1::{Service, ServiceSpec},
        rbac::v1::ClusterRole,
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIServiceSpec,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    api::meta::{Meta, ObjectKey},
    engine::FIELD_MANAGER,
    model::{
        object::{Object, untyped_api},
        settings::SETTINGS_NAMESPACE,
        shorthand::{api_service, named_in},
    },
    system::etcd::{Etcd, Lease},
};

/// The host name that the API server asks the emulator's egress proxy to connect it to. It is never looked up in DNS.
pub const HOST: &str = "projects.fauxmetal.test";
pub const API_SERVICE: &str = "v1.project.openshift.io";
pub const API_SERVICE_KEY: &str = "/registry/apiregistration.k8s.io/apiservices/v1.project.openshift.io";
/// The prefix of the etcd key of each ClusterRole that owns the APIService.
pub const OWNER_KEYS: &str = "/registry/clusterroles/fauxmetal:projects-";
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
        while self.etcd.has(&key_of(&owner)).await? && self.etcd.has(API_SERVICE_KEY).await? {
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
        let (type_, external_name) = (Some("ExternalName".into()), Some(HOST.into()));
        let spec = Some(ServiceSpec { type_, external_name, ..ServiceSpec::default() });
        self.apply(&Service { metadata: named_in(SETTINGS_NAMESPACE, SERVICE), spec, status: None }).await?;

        let (version, group) = API_SERVICE.split_once('.').unwrap_or_default();
        // Skipping verification is safe, since the connection goes over a socket in the cluster's private folder.
        let rest =
            APIServiceSpec { group_priority_minimum: 9900, insecure_skip_tls_verify: Some(true), ..Default::default() };
        let mut registration = api_service(group, version, ObjectKey::new(SETTINGS_NAMESPACE, SERVICE), rest);
        registration.owner_references_mut().extend(owner.owner_ref(&()));
        self.apply(&registration).await
    }

    async fn apply<K: Object>(&self, object: &K) -> Result<()> {
        let (api, params) =
            (untyped_api::<K>(&self.client, &object.key().namespace), PatchParams::apply(FIELD_MANAGER));
        Ok(api.patch(object.short_name(), &params.force(), &Patch::Apply(json!(object))).await.map(drop)?)
    }
}

fn key_of(role: &ClusterRole) -> String {
    format!("/registry/clusterroles/{}", role.name_any())
}
