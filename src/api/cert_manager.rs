//! The fields that fauxmetal reads and writes of the kinds in `cert-manager.io/v1`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Conditions,
    partial::{Partial, resource},
};

pub const CERT_MANAGER_GROUP: &str = "cert-manager.io";
/// The namespace in which a ClusterIssuer's Secret is looked for.
pub const CERT_MANAGER_NAMESPACE: &str = "cert-manager";
/// The type of the only condition that a Certificate, an Issuer or a ClusterIssuer has.
pub const READY: &str = "Ready";

pub type Issuer = Partial<IssuerSpec, IssuerStatus>;
pub type ClusterIssuer = Partial<ClusterIssuerSpec, IssuerStatus>;
pub type Certificate = Partial<CertificateSpec, CertificateStatus>;
resource!(Issuer, "cert-manager.io" / "v1", "Issuer", "issuers", NamespaceResourceScope);
resource!(ClusterIssuer, "cert-manager.io" / "v1", "ClusterIssuer", "clusterissuers", ClusterResourceScope);
resource!(Certificate, "cert-manager.io" / "v1", "Certificate", "certificates", NamespaceResourceScope);

/// How an issuer signs certificates. The other types, such as `acme`, are left out, since they need services outside
/// the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IssuerSpec {
    pub self_signed: Option<SelfSigned>,
    pub ca: Option<CaIssuer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterIssuerSpec(pub IssuerSpec);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SelfSigned {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CaIssuer {
    pub secret_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IssuerStatus {
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateSpec {
    pub secret_name: String,
    pub secret_template: SecretTemplate,
    pub issuer_ref: IssuerReference,
    pub common_name: String,
    pub subject: Subject,
    pub dns_names: Vec<String>,
    pub ip_addresses: Vec<String>,
    pub uris: Vec<String>,
    pub email_addresses: Vec<String>,
    #[serde(rename = "isCA")]
    pub is_ca: bool,
    pub usages: Vec<String>,
    pub duration: Option<String>,
    pub renew_before: Option<String>,
    pub renew_before_percentage: Option<u8>,
    pub private_key: PrivateKey,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretTemplate {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IssuerReference {
    pub name: String,
    /// An empty kind means `Issuer`, and an empty group means cert-manager's own.
    pub kind: String,
    pub group: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    pub organizations: Vec<String>,
    pub organizational_units: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PrivateKey {
    pub algorithm: KeyAlgorithm,
    pub size: Option<usize>,
    pub encoding: KeyEncoding,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum KeyAlgorithm {
    #[default]
    #[serde(rename = "RSA")]
    Rsa,
    #[serde(rename = "ECDSA")]
    Ecdsa,
    Ed25519,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum KeyEncoding {
    #[default]
    Pkcs1,
    Pkcs8,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateStatus {
    pub conditions: Conditions,
    pub not_before: Option<Timestamp>,
    pub not_after: Option<Timestamp>,
    pub renewal_time: Option<Timestamp>,
    /// How many certificates have been issued.
    pub revision: Option<u32>,
}
