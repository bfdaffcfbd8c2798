//! Says whether an Issuer or a ClusterIssuer can sign, and with which key.

use k8s_openapi::api::core::v1::Secret;

use crate::{
    api::{
        Condition, Conditions,
        cert_manager::{CERT_MANAGER_NAMESPACE, ClusterIssuer, Issuer, IssuerSpec, READY},
        meta::{Meta, ObjectKey},
    },
    engine::{Effect, ObjectId, Plan, View},
    model::{
        certificate::{CertificateFacts, KeyPair},
        reason::{Code, Explain, Reason, Remedy},
    },
};

/// Why an issuer cannot sign.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unready {
    #[error("Error getting keypair for CA issuer: secrets {:?} not found", .0.name)]
    NoSecret(ObjectKey),
    #[error("Error getting keypair for CA issuer: certificate is not a CA")]
    NoAuthority(ObjectKey),
    #[error("fauxmetal's cert-manager has only selfSigned and ca issuers")]
    Unsupported,
}

impl Explain for Unready {
    fn explain(&self, issuer: &ObjectId) -> Reason {
        let reason = Reason::new(Code::IssuerNotReady, self);
        match self {
            Self::NoSecret(key) | Self::NoAuthority(key) => reason.naming([ObjectId::keyed::<Secret>(key)]),
            Self::Unsupported => reason.with_remedy(Remedy::Edit(issuer.clone())),
        }
    }
}

/// The key and the certificates with which a CA issuer signs.
pub struct Signing {
    pub pair: KeyPair,
    /// The certificate at the top of the authority's chain, which clients must trust.
    pub root: String,
    pub is_root: bool,
}

pub fn text_in(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok().filter(|text| !text.is_empty())
}

/// Returns the CA key and certificates that an issuer signs with, or `None` for a self-signed issuer. `namespace` is
/// empty for a ClusterIssuer.
pub fn signing(view: &View, spec: &IssuerSpec, namespace: &str) -> Result<Option<Signing>, Unready> {
    let Some(authority) = &spec.ca else { return spec.self_signed.as_ref().map(|_| None).ok_or(Unready::Unsupported) };
    let key =
        ObjectKey::new(if namespace.is_empty() { CERT_MANAGER_NAMESPACE } else { namespace }, &authority.secret_name);
    let secret = view.get::<Secret>(&key).ok_or_else(|| Unready::NoSecret(key.clone()))?;
    let read = || {
        let pair = KeyPair { certificate: text_in(secret, "tls.crt")?, key: text_in(secret, "tls.key")? };
        let facts = CertificateFacts::read(pair.certificate.as_bytes()).filter(|facts| facts.is_authority)?;
        let above = text_in(secret, "ca.crt").filter(|_| !facts.is_self_signed);
        Some(Signing { root: above.unwrap_or_else(|| pair.certificate.clone()), is_root: facts.is_self_signed, pair })
    };
    read().map(Some).ok_or(Unready::NoAuthority(key))
}

pub fn plan_issuer(view: &View, issuer: &Issuer) -> Plan<Unready> {
    let (conditions, waiting) = judge(view, issuer, &issuer.spec, &issuer.status.conditions);
    Plan { waiting, ..Plan::of(Effect::patch_status(issuer, |issuer| issuer.status.conditions = conditions)) }
}

pub fn plan_cluster_issuer(view: &View, issuer: &ClusterIssuer) -> Plan<Unready> {
    let (conditions, waiting) = judge(view, issuer, &issuer.spec.0, &issuer.status.conditions);
    Plan { waiting, ..Plan::of(Effect::patch_status(issuer, |issuer| issuer.status.conditions = conditions)) }
}

/// Returns the issuer's new conditions, and what it waits for.
fn judge(view: &View, issuer: &impl Meta, spec: &IssuerSpec, old: &Conditions) -> (Conditions, Option<Unready>) {
    let signing = signing(view, spec, &issuer.key().namespace);
    let ready = Condition::new(READY, signing.is_ok());
    let ready = match &signing {
        Ok(None) => ready.with_reason("IsReady"),
        Ok(Some(_)) => ready.with_reason("KeyPairVerified").with_message("Signing CA verified"),
        Err(unready @ Unready::NoSecret(_)) => ready.with_reason("ErrGetKeyPair").with_message(unready),
        Err(unready @ Unready::NoAuthority(_)) => ready.with_reason("ErrInvalidKeyPair").with_message(unready),
        Err(unready @ Unready::Unsupported) => ready.with_reason("ErrInitIssuer").with_message(unready),
    };
    let mut conditions = old.clone();
    conditions.set_observed(ready, issuer.meta().generation, view.now());
    // No wait is reported while the status says `Ready`. `why` also runs this planner on a cluster's saved artifacts,
    // whose Secrets have no values, so every CA issuer would look broken there.
    (conditions, signing.err().filter(|_| !old.is_true(READY)))
}
