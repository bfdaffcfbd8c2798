//! The options that an emulator is started with. They never change while it runs.

use std::{net::SocketAddr, sync::Arc};

use jiff::Timestamp;

use super::name::Disabled;
use crate::model::certificate::{CertificateRequest, KeyPair, Signer};

#[derive(Clone)]
pub struct Options {
    pub abilities: Abilities,
    pub disabled: Disabled,
    /// Whether stub Nodes are tainted, which keeps real workloads off them.
    pub taint_nodes: bool,
    /// The address at which `logs` and `exec` on a stub's pod are answered.
    pub kubelet_endpoint: Option<SocketAddr>,
    pub container_runtime: Option<ContainerRuntime>,
    pub service_authority: Arc<dyn Authority>,
}

impl Options {
    /// Returns options with every controller enabled, and no kubelet listener, container runtime or signing key.
    pub fn new(abilities: Abilities) -> Self {
        Self {
            abilities,
            disabled: Disabled::default(),
            taint_nodes: false,
            kubelet_endpoint: None,
            container_runtime: None,
            service_authority: Arc::new(NoAuthority),
        }
    }
}

/// What a controller needs of the cluster. It does not run in a cluster that lacks this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// The controller runs in any cluster that has the CRDs of `crds/` and grants the rights of `deploy/rbac.yaml`.
    AnyCluster,
    /// The API server must be able to call the emulator.
    Callbacks,
    /// The cluster must come from `up`, which installs more CRDs and grants every right.
    OwnCluster,
    /// The cluster must come from `up --cert-manager`.
    CertManager,
}

/// What the emulator can do in a cluster, as declared by the code that starts the emulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// Whether the cluster comes from `up`.
    pub is_own_cluster: bool,
    /// Whether the API server can call the emulator's HTTPS listener.
    pub has_callbacks: bool,
    /// Whether the emulator may update an object by replacing it whole, which costs the API server less than a patch.
    pub may_replace_objects: bool,
    /// Whether the cluster has the CRDs of our cert-manager.
    pub has_cert_manager: bool,
}

impl Abilities {
    pub const ANY_CLUSTER: Self =
        Self { is_own_cluster: false, has_callbacks: false, may_replace_objects: false, has_cert_manager: false };
    #[cfg(test)]
    pub const WITH_CALLBACKS: Self = Self { has_callbacks: true, ..Self::ANY_CLUSTER };
    pub const OWN_CLUSTER: Self =
        Self { is_own_cluster: true, has_callbacks: true, may_replace_objects: true, has_cert_manager: false };
    /// Describes a cluster that supports everything, so that every controller can run in it.
    pub const ALL: Self = Self { has_cert_manager: true, ..Self::OWN_CLUSTER };

    pub fn meet(self, needs: Needs) -> bool {
        match needs {
            Needs::AnyCluster => true,
            Needs::Callbacks => self.has_callbacks,
            Needs::OwnCluster => self.is_own_cluster,
            Needs::CertManager => self.has_cert_manager,
        }
    }
}

/// The runtime that really runs a container whose image the user has bound to a program. Without a runtime, all image
/// bindings are ignored.
#[derive(Clone, Copy, Debug)]
pub struct ContainerRuntime {
    /// When the runtime started. Its containers end when it does, so no running container is older than this.
    pub started: Timestamp,
}

/// A certificate authority, which makes keys and certificates for planners. Planners are otherwise pure functions, but
/// a new private key is random. That is harmless, since a key is simply dropped if its plan is not carried out.
pub trait Authority: Send + Sync {
    /// Returns the certificate of the CA that signs the Services' serving certificates, in PEM.
    fn certificate(&self) -> &str;

    /// Issues a certificate with a new key. An RSA key is slow to generate and a planner must not block, so this
    /// returns `None` until the key is ready. The key is kept for `owner`, which is the UID of the object that asks,
    /// until [`Self::forget_key`]. So retrying a refused write needs no new key.
    fn issue(&self, owner: &str, request: &CertificateRequest, signer: Signer) -> anyhow::Result<Option<KeyPair>>;

    /// Drops the key of this owner, now that it is stored in a Secret.
    fn forget_key(&self, _owner: &str) {}

    /// Returns a certificate signing request in PEM, for a key that is thrown away.
    fn signing_request(&self, _request: &CertificateRequest) -> anyhow::Result<String> {
        Ok(String::new())
    }
}

/// The default authority, which never issues a certificate. It is used where no certificate is needed, as in `why`,
/// which only asks the planners what they wait for.
struct NoAuthority;

impl Authority for NoAuthority {
    fn certificate(&self) -> &str {
        ""
    }

    fn issue(&self, _: &str, _: &CertificateRequest, _: Signer) -> anyhow::Result<Option<KeyPair>> {
        Ok(None)
    }
}

/// A fake authority with fixed output, since real keys are random. Each certificate is just the list of its DNS names.
#[cfg(test)]
pub struct FakeAuthority;

#[cfg(test)]
impl FakeAuthority {
    pub const CERTIFICATE: &str = "authority";
}

#[cfg(test)]
impl Authority for FakeAuthority {
    fn certificate(&self) -> &str {
        Self::CERTIFICATE
    }

    fn issue(&self, _: &str, request: &CertificateRequest, _: Signer) -> anyhow::Result<Option<KeyPair>> {
        Ok(Some(KeyPair { certificate: format!("{}\n", request.dns_names.join(" ")), key: "key".to_owned() }))
    }
}
