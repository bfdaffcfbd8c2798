//! Finds the hosts whose BMC Secret holds a given user name and password.

use std::hash::{Hash, Hasher};

use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{
    api::{
        BareMetalHost,
        meta::{Meta, ObjectKey},
    },
    emulator::server::bmc::credentials,
    engine::{Index, View},
};

const SECRETS_BY_LOGIN: Index<Secret, Login> = Index::new("login", |secret| Vec::from_iter(Login::of(secret)));
const HOSTS_BY_SECRET: Index<BareMetalHost, ObjectKey> =
    Index::new("login", |host| vec![host.key().sibling(&host.spec.bmc.credentials_name)]);
const HOSTS_BY_NAME: Index<BareMetalHost, String> = Index::new("system", |host| vec![host.short_name().to_owned()]);

/// The digest of a user name and its password. It compares in constant time, and is never printed.
#[derive(Clone, Copy)]
pub struct Login([u8; 32]);

impl Login {
    pub fn new(user: &[u8], password: &[u8]) -> Self {
        Self(Sha256::new().chain_update(Sha256::digest(user)).chain_update(password).finalize().into())
    }

    fn of(secret: &Secret) -> Option<Self> {
        credentials(secret).map(|(user, password)| Self::new(user, password))
    }

    /// The hosts that this login gives access to. If hosts in different namespaces share a name, only one is kept,
    /// since a Redfish system's URL has no namespace.
    pub fn hosts<'a>(&self, view: &View<'a>) -> Vec<&'a BareMetalHost> {
        // The index is keyed by a 64-bit hash, which can collide, so each Secret's login is compared in full.
        let secrets = view.find(&SECRETS_BY_LOGIN, self).into_iter().filter(|it| Self::of(it) == Some(*self));
        let hosts = secrets.flat_map(|secret| view.find(&HOSTS_BY_SECRET, &secret.key()));
        hosts.unique_by(|host| host.short_name()).collect()
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Hash for Login {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

pub fn is_a_host(view: &View, name: &str) -> bool {
    view.count(&HOSTS_BY_NAME, &name.to_owned()) > 0
}
