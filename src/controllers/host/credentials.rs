//! Checks a host's BMC Secret, and keeps the Secret for as long as a host uses it.

use std::{collections::HashSet, convert::Infallible};

use k8s_openapi::api::core::v1::{Secret, SecretReference};
use kube::{Resource, ResourceExt};

use super::admission;
use crate::{
    api::{
        BareMetalHost, CredentialsStatus, HostErrorType, keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Effect, Index, Lookup, Plan, View},
};

const BY_SECRET: Index<BareMetalHost, ObjectKey> =
    Index::new("BMC secret", |host| secret_key(host).filter(|_| admission::is_admitted(host)).into_iter().collect());

/// Why a host has no usable credentials, in upstream's words.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("No BMC CredentialsName defined The BMC secret reference is empty")]
    Unnamed,
    #[error("BMC CredentialsName secret doesn't exist The BMC secret {0} does not exist")]
    Missing(ObjectKey),
    #[error("Validation error with BMC credentials: Missing BMC connection detail '{0}' in credentials")]
    Lacks(&'static str),
}

/// Returns the name and resourceVersion of the host's BMC Secret, or why the Secret cannot be used.
pub fn current(view: &View, host: &BareMetalHost) -> Result<CredentialsStatus, Problem> {
    let key = secret_key(host).ok_or(Problem::Unnamed)?;
    let secret = match view.lookup::<Secret>(&key) {
        Lookup::Known(secret) => secret,
        Lookup::Absent => return Err(Problem::Missing(key)),
        // `why` is reading a dump that left the Secret out, as dumps often do, so the host's `status.goodCredentials`
        // is returned instead. If the host has a registration error, the Secret may be the cause, so `rest_on` tells
        // `why` that the result depends on an object that it could not read.
        Lookup::Unknown(gap) => {
            let status = host.status.clone().unwrap_or_default();
            if status.error_type == Some(HostErrorType::Registration) {
                view.rest_on(gap);
            }
            return Ok(status.good_credentials);
        }
    };
    for field in ["username", "password"] {
        let value = secret.data.as_ref().and_then(|data| data.get(field));
        value.filter(|value| !value.0.trim_ascii().is_empty()).ok_or(Problem::Lacks(field))?;
    }
    Ok(CredentialsStatus {
        credentials: Some(SecretReference { name: Some(key.name), namespace: Some(key.namespace) }),
        credentials_version: secret.metadata.resource_version.clone(),
    })
}

/// Gives a Secret a finalizer and owner references to the hosts that use it, and removes the finalizer when no host
/// does. No host waits for these writes.
pub fn plan(view: &View, secret: &Secret) -> Plan<Infallible> {
    let hosts = view.find(&BY_SECRET, &secret.key());
    if hosts.is_empty() {
        return Plan::of(Effect::patch(secret, |secret| secret.remove_finalizer(keys::SECRET_FINALIZER)));
    }
    if secret.is_deleting() {
        return Plan::idle();
    }
    let owners: HashSet<_> = secret.owner_references().iter().map(|owner| owner.uid.as_str()).collect();
    let newcomers = hosts.iter().filter(|host| !host.is_deleting() && !owners.contains(host.id()));
    let write = Effect::patch(secret, |secret| {
        secret.labels_mut().insert(keys::SECRET_ENVIRONMENT.to_owned(), "baremetal".to_owned());
        secret.add_finalizer(keys::SECRET_FINALIZER);
        for owner in newcomers.filter_map(|host| host.owner_ref(&())) {
            secret.owner_references_mut().push(owner);
        }
    });
    Plan::of(write.map(|write| write.on_behalf_of(hosts[0])))
}

fn secret_key(host: &BareMetalHost) -> Option<ObjectKey> {
    let name = &host.spec.bmc.credentials_name;
    (!name.is_empty()).then(|| host.key().sibling(name))
}
