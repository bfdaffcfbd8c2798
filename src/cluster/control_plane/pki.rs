//! A cluster's certificate authority, and the keys and kubeconfigs that it issues.
//!
//! Paths are relative to the cluster's folder, which is its processes' working directory.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use ring::hmac;
use serde_json::json;

use crate::{
    backends::vms::Credentials,
    cluster::folder::name::ClusterName,
    controllers::service_ca,
    model::{domain::Domain, network::API_ADDRESS},
    system::durable,
};

pub const AUTHORITY: KeyFiles = KeyFiles { cert: "pki/ca.crt", key: "pki/ca.key" };
pub const API_SERVER: KeyFiles = KeyFiles { cert: "pki/apiserver.crt", key: "pki/apiserver.key" };
pub const KUBELET_CLIENT: KeyFiles = KeyFiles { cert: "pki/kubelet-client.crt", key: "pki/kubelet-client.key" };
pub const EMULATOR: KeyFiles = KeyFiles { cert: "pki/emulator.crt", key: "pki/emulator.key" };
/// The authority that signs the certificates of Services. It is separate from the main authority, so that the API
/// server never accepts a Service's certificate as a client certificate.
pub const SERVICE_AUTHORITY: KeyFiles = KeyFiles { cert: "pki/service-ca.crt", key: "pki/service-ca.key" };
/// The authority of the front proxy. Aggregated API servers let any client with a certificate from this authority say
/// which user a request is from.
pub const FRONT_PROXY_AUTHORITY: KeyFiles = KeyFiles { cert: "pki/front-proxy-ca.crt", key: "pki/front-proxy-ca.key" };
pub const FRONT_PROXY: KeyFiles = KeyFiles { cert: "pki/front-proxy.crt", key: "pki/front-proxy.key" };
pub const FRONT_PROXY_USER: &str = "system:openshift-aggregator";
pub const TOKEN_SIGNING_KEY: &str = "pki/service-account.key";
pub const TOKEN_PUBLIC_KEY: &str = "pki/service-account.pub";

/// The user's own kubeconfig, which `oc project` and the like rewrite.
pub const USER_KUBECONFIG: &str = "kubeconfig";
pub const EMULATOR_KUBECONFIG: &str = "pki/emulator.kubeconfig";
pub const CONTROLLER_MANAGER_KUBECONFIG: &str = "pki/controller-manager.kubeconfig";
pub const SCHEDULER_KUBECONFIG: &str = "pki/scheduler.kubeconfig";

/// The files that the cluster's processes cannot start without. Only the first `up` makes them.
pub const IRREPLACEABLE_FILES: [&str; 13] = [
    AUTHORITY.cert,
    AUTHORITY.key,
    API_SERVER.cert,
    API_SERVER.key,
    KUBELET_CLIENT.cert,
    KUBELET_CLIENT.key,
    EMULATOR.cert,
    EMULATOR.key,
    TOKEN_SIGNING_KEY,
    TOKEN_PUBLIC_KEY,
    EMULATOR_KUBECONFIG,
    CONTROLLER_MANAGER_KUBECONFIG,
    SCHEDULER_KUBECONFIG,
];

/// QEMU's name for this machine's loopback address.
pub const HOST_FROM_GUEST: &str = "10.0.2.2";
pub const EMULATOR_USER: &str = "system:fauxmetal";
/// The group whose members the API server neither restricts nor throttles.
pub const ADMINISTRATORS: &str = "system:masters";
pub const COREDNS_USER: &str = "system:coredns";

const LOOPBACK_NAMES: [&str; 2] = ["127.0.0.1", "localhost"];
/// The names by which pods and VMs reach the API server: its Service's DNS names, and this machine's address as seen
/// from a QEMU guest.
const IN_CLUSTER_NAMES: [&str; 5] = [
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    HOST_FROM_GUEST,
];

pub struct KeyFiles {
    pub cert: &'static str,
    pub key: &'static str,
}

impl KeyFiles {
    fn save(&self, folder: &Path, pair: &Pem) -> Result<()> {
        durable::write(&folder.join(self.key), &pair.key)?;
        durable::write(&folder.join(self.cert), &pair.cert)
    }

    fn exist(&self, folder: &Path) -> bool {
        [self.cert, self.key].iter().all(|file| folder.join(file).metadata().is_ok_and(|it| it.len() > 0))
    }
}

/// Writes a new cluster's certificate authority, certificates, keys and kubeconfigs into its folder.
pub fn create(folder: &Path, name: &ClusterName, api_url: &str) -> Result<()> {
    let write = |file: &str, text: &str| durable::write(&folder.join(file), text);
    let save = |files: KeyFiles, pair: Pem| files.save(folder, &pair);

    let authority = Authority::new("fauxmetal-ca", name)?;
    save(AUTHORITY, authority.pem())?;
    let service_address = API_ADDRESS.to_string();
    let api_names = [LOOPBACK_NAMES.as_slice(), &IN_CLUSTER_NAMES, &[&service_address]].concat();
    save(API_SERVER, authority.server("kube-apiserver", &api_names)?)?;
    save(EMULATOR, authority.server("fauxmetal", &[LOOPBACK_NAMES.as_slice(), &[HOST_FROM_GUEST]].concat())?)?;
    save(KUBELET_CLIENT, authority.administrator("system:kube-apiserver")?)?;

    let token_key = new_key()?;
    write(TOKEN_SIGNING_KEY, &token_key.serialize_pem())?;
    write(TOKEN_PUBLIC_KEY, &token_key.public_key_pem())?;

    for (file, user) in [
        (USER_KUBECONFIG, "system:admin"),
        (EMULATOR_KUBECONFIG, EMULATOR_USER),
        (CONTROLLER_MANAGER_KUBECONFIG, "system:kube-controller-manager"),
        (SCHEDULER_KUBECONFIG, "system:kube-scheduler"),
    ] {
        write(file, &authority.kubeconfig(name, api_url, user)?)?;
    }
    Ok(())
}

/// Creates the certificate authorities for Services and for the front proxy, unless the cluster already has them.
pub fn create_missing_authorities(folder: &Path, name: &ClusterName) -> Result<()> {
    if !SERVICE_AUTHORITY.exist(folder) {
        SERVICE_AUTHORITY.save(folder, &Authority::new(service_ca::SIGNER, name)?.pem())?;
    }
    if !FRONT_PROXY_AUTHORITY.exist(folder) || !FRONT_PROXY.exist(folder) {
        let authority = Authority::new("aggregator-signer", name)?;
        FRONT_PROXY.save(folder, &authority.client(FRONT_PROXY_USER, None)?)?;
        FRONT_PROXY_AUTHORITY.save(folder, &authority.pem())?;
    }
    Ok(())
}

/// The token that the API server sends to the emulator's webhooks.
pub fn webhook_token(folder: &Path) -> Result<String> {
    derive_token(folder, "admission webhooks")
}

/// The token that the emulator sends to the API server.
pub fn emulator_token(folder: &Path) -> Result<String> {
    derive_token(folder, "emulator")
}

/// Derives a token from the `KUBELET_CLIENT` private key. Every cluster has that key, so the token needs no file of its
/// own that could be lost.
fn derive_token(folder: &Path, purpose: &str) -> Result<String> {
    let key =
        fs::read(folder.join(KUBELET_CLIENT.key)).with_context(|| format!("cannot read {}", KUBELET_CLIENT.key))?;
    Ok(hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), purpose.as_bytes())))
}

/// Issues the user a new kubeconfig if theirs is gone.
pub fn restore_user_kubeconfig(folder: &Path, name: &ClusterName, api_url: &str) -> Result<()> {
    let path = folder.join(USER_KUBECONFIG);
    if path.exists() {
        return Ok(());
    }
    let authority = Authority::load(folder, &AUTHORITY).context("cannot load the certificate authority")?;
    durable::write(&path, authority.kubeconfig(name, api_url, "system:admin")?)
}

/// Returns the certificates and kubeconfigs with which a VM joins the cluster. Each has only the rights that its
/// program needs.
pub fn node_files(folder: &Path, api_port: u16, domain: &Domain) -> Result<Credentials> {
    let authority = Authority::load(folder, &AUTHORITY).context("cannot load the certificate authority")?;
    let (node, api_url) = (&domain.spec.node, format!("https://{HOST_FROM_GUEST}:{api_port}"));
    let kubeconfig = |user: &str, group| authority.kubeconfig_of("cluster", &api_url, authority.client(user, group)?);
    let addresses = [domain.address(), *domain.kubelet_endpoint().ip()].map(|address| address.to_string());
    let user = format!("system:node:{node}");
    let serving = authority.server(&user, &[node, &addresses[0], &addresses[1]])?;
    Ok(vec![
        ("ca.crt", authority.cert.clone()),
        ("kubelet.crt", serving.cert),
        ("kubelet.key", serving.key),
        ("kubelet.kubeconfig", kubeconfig(&user, Some("system:nodes"))?),
        ("kube-proxy.kubeconfig", kubeconfig("system:kube-proxy", None)?),
        ("coredns.kubeconfig", kubeconfig(COREDNS_USER, None)?),
    ])
}

/// Makes a P-256 key. The API server verifies the client's certificate at every request, and with rcgen's default
/// curve, P-384, that verification is a sixth of the server's work.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

struct Pem {
    cert: String,
    key: String,
}

pub(super) struct Authority {
    pub cert: String,
    pub issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    fn new(name: &str, cluster: &ClusterName) -> Result<Self> {
        let mut params = subject(name, &[])?;
        params.distinguished_name.push(DnType::OrganizationalUnitName, cluster.as_str());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = new_key()?;
        Ok(Self { cert: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key) })
    }

    pub fn load(folder: &Path, files: &KeyFiles) -> Result<Self> {
        let cert = fs::read_to_string(folder.join(files.cert))?;
        let key = KeyPair::from_pem(&fs::read_to_string(folder.join(files.key))?)?;
        Ok(Self { issuer: Issuer::from_ca_cert_pem(&cert, key)?, cert })
    }

    fn pem(&self) -> Pem {
        Pem { cert: self.cert.clone(), key: self.issuer.key().serialize_pem() }
    }

    fn server(&self, name: &str, addresses: &[&str]) -> Result<Pem> {
        self.issue(subject(name, addresses)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    fn administrator(&self, user: &str) -> Result<Pem> {
        self.client(user, Some(ADMINISTRATORS))
    }

    fn client(&self, user: &str, group: Option<&str>) -> Result<Pem> {
        let mut params = subject(user, &[])?;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> Result<Pem> {
        let key = new_key()?;
        params.extended_key_usages.push(usage);
        // Python's default TLS settings refuse a certificate without the Authority Key Identifier extension.
        params.use_authority_key_identifier_extension = true;
        Ok(Pem { cert: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }

    /// A kubeconfig that refers to no other file, so that it can be copied or merged.
    fn kubeconfig(&self, cluster: &ClusterName, api_url: &str, user: &str) -> Result<String> {
        self.kubeconfig_of(cluster.as_str(), api_url, self.administrator(user)?)
    }

    fn kubeconfig_of(&self, name: &str, api_url: &str, client: Pem) -> Result<String> {
        Ok(serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {
                "server": api_url,
                "certificate-authority-data": BASE64_STANDARD.encode(&self.cert),
            }}],
            "users": [{"name": name, "user": {
                "client-certificate-data": BASE64_STANDARD.encode(client.cert),
                "client-key-data": BASE64_STANDARD.encode(client.key),
            }}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }))?)
    }
}

fn subject(common_name: &str, addresses: &[&str]) -> Result<CertificateParams> {
    let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(addresses)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    Ok(params)
}
