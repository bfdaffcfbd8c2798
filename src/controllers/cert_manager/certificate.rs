//! Keeps a Certificate's Secret filled with a certificate that matches its spec and is not due for renewal.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use anyhow::{Context, bail};
use itertools::{Itertools, chain};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;

use super::issuers::{self, Signing};
use crate::{
    api::{
        Condition,
        cert_manager::{
            CERT_MANAGER_GROUP, Certificate, CertificateSpec, ClusterIssuer, Issuer, IssuerReference, KeyAlgorithm,
            KeyEncoding, PrivateKey, READY,
        },
        duration,
        identity::Digest,
        meta::{Meta, whole_seconds},
    },
    controllers::{certificates, descriptor::Authority},
    engine::{Effect, Event, ObjectId, Plan, View},
    model::{
        certificate::{CertificateFacts, CertificateRequest, KeyPair, KeyType, Signer, Usage},
        reason::{Code, Explain, Reason, Remedy},
        shorthand::{named_in, string_map},
    },
};

/// The annotation of a Secret that names its Certificate.
pub const CERTIFICATE_NAME: &str = "cert-manager.io/certificate-name";
/// The annotation of a Secret that holds a hash of the spec for which its certificate was issued.
const ISSUED_FOR: &str = "fauxmetal.test/issued-for";
const DEFAULT_LIFETIME: Duration = Duration::from_hours(90 * 24);
const FAILED: &str = "Failed";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("its {} {} does not exist", .0.kind.name, .0.key.name)]
    NoIssuer(ObjectId),
    #[error("its {} {} is not ready", .0.kind.name, .0.key.name)]
    IssuerNotReady(ObjectId),
    #[error("its issuer is of the group {0}, which no controller of fauxmetal serves")]
    ForeignIssuer(String),
    #[error(
        "Secret was issued for {0:?}. If this message is not transient, you might have two conflicting Certificates \
         pointing to the same secret."
    )]
    SharedSecret(String),
    #[error("{0}")]
    Failed(String),
}

impl Explain for Wait {
    fn explain(&self, certificate: &ObjectId) -> Reason {
        let edit = Remedy::Edit(certificate.clone());
        match self {
            Self::IssuerNotReady(issuer) => Reason::new(Code::InProgress, self).naming([issuer.clone()]),
            Self::NoIssuer(_) | Self::ForeignIssuer(_) => Reason::new(Code::IssuerNotReady, self).with_remedy(edit),
            Self::SharedSecret(_) | Self::Failed(_) => Reason::new(Code::InvalidSpec, self).with_remedy(edit),
        }
    }
}

pub fn plan(view: &View, certificate: &Certificate, authority: &dyn Authority) -> Plan<Wait> {
    let (spec, key) = (&certificate.spec, certificate.key());
    let secret = view.get::<Secret>(&key.sibling(&spec.secret_name));
    let not_ready = |reason, message: &dyn ToString| {
        let condition = Condition::new(READY, false).with_reason(reason).with_message(message.to_string());
        Effect::patch_status(certificate, |it| {
            it.status.conditions.set_observed(condition, it.metadata.generation, view.now())
        })
    };
    let rival = secret.and_then(|it| view.get::<Certificate>(&key.sibling(it.annotation(CERTIFICATE_NAME)?)));
    if let Some(rival) = rival.filter(|it| it.id() != certificate.id() && it.spec.secret_name == spec.secret_name) {
        let shared = Wait::SharedSecret(rival.name_any());
        return Plan::wait(shared.clone()).and(not_ready("IncorrectCertificate", &shared));
    }
    let validity = secret.and_then(|secret| validity_of_match(certificate, secret));
    if let Some((secret, validity)) =
        secret.zip(validity.clone()).filter(|(_, it)| !view.has_reached(renewal(spec, it)))
    {
        authority.forget_key(certificate.id());
        let template = Effect::patch(secret, |secret| describe(certificate, secret));
        return Plan::of(template).and(report_ready(view, certificate, &validity));
    }

    let plan = issue(view, certificate, secret, authority);
    let status = match (&plan.waiting, secret) {
        (Some(Wait::Failed(message)), _) => not_ready(FAILED, message),
        // A certificate that is due for renewal stays ready until it expires.
        _ if validity.is_some_and(|validity| !view.has_reached(validity.end)) => None,
        (_, None) => not_ready("DoesNotExist", &"Issuing certificate as Secret does not exist"),
        (_, Some(_)) => not_ready("RequestChanged", &"Issuing certificate as Secret is not up to date"),
    };
    // No wait is reported while the status says `Ready`. `why` also runs this planner on a cluster's saved artifacts,
    // whose Secrets have no values, so every certificate would look missing there.
    let waiting = plan.waiting.clone().filter(|_| !certificate.status.conditions.is_true(READY));
    Plan { waiting, ..plan.and(status) }
}

/// Returns the period in which the Secret's certificate is valid, or `None` unless it was issued for the Certificate's
/// current spec.
fn validity_of_match(certificate: &Certificate, secret: &Secret) -> Option<Range<Timestamp>> {
    secret.annotation(ISSUED_FOR).filter(|digest| *digest == spec_digest(&certificate.spec))?;
    issuers::text_in(secret, "tls.key")?;
    Some(CertificateFacts::read(issuers::text_in(secret, "tls.crt")?.as_bytes())?.validity)
}

/// Hashes the fields whose change needs a new certificate.
fn spec_digest(spec: &CertificateSpec) -> String {
    let (secret_template, renew_before, renew_before_percentage) = Default::default();
    let content = CertificateSpec { secret_template, renew_before, renew_before_percentage, ..spec.clone() };
    Digest::of(&[&serde_json::json!(content)]).uuid().simple().to_string()
}

/// By default, a certificate is renewed after two thirds of its life.
fn renewal(spec: &CertificateSpec, validity: &Range<Timestamp>) -> Timestamp {
    let life = duration::between(validity.start, validity.end);
    let stated = spec.renew_before.as_deref().and_then(|text| duration::parse(text).ok());
    let share = spec.renew_before_percentage.map(|percent| life * percent.into() / 100);
    let ahead = stated.or(share).filter(|ahead| *ahead < life).unwrap_or(life / 3);
    // The renewal is at least a second after the start of the validity. Times are stored in whole seconds, so with a
    // shorter gap each new certificate would be due for renewal at once, for ever.
    whole_seconds(duration::after(validity.start, (life - ahead).max(Duration::from_secs(1))))
}

fn report_ready(view: &View, certificate: &Certificate, validity: &Range<Timestamp>) -> Option<Effect> {
    Effect::patch_status(certificate, |Certificate { metadata, spec, status }| {
        if status.not_before != Some(validity.start) || !status.conditions.is_true(READY) {
            status.revision = Some(status.revision.unwrap_or_default() + 1);
        }
        (status.not_before, status.not_after) = (Some(validity.start), Some(validity.end));
        status.renewal_time = Some(renewal(spec, validity));
        let ready = Condition::new(READY, true).with_reason("Ready");
        let ready = ready.with_message("Certificate is up to date and has not expired");
        status.conditions.set_observed(ready, metadata.generation, view.now());
    })
}

fn issue(view: &View, certificate: &Certificate, stored: Option<&Secret>, authority: &dyn Authority) -> Plan<Wait> {
    let signing = match signing(view, certificate) {
        Ok(signing) => signing,
        Err(wait) => return Plan::wait(wait),
    };
    let signer = signing.as_ref().map_or(Signer::Itself, |it| Signer::Other(&it.pair));
    let issued = request(&certificate.spec, whole_seconds(view.now()))
        .and_then(|request| certificates::issue(view, authority, certificate.id(), &request, signer));
    let KeyPair { certificate: leaf, key } = match issued {
        Ok(Some(pair)) => pair,
        // The private key is still being generated. If the `Ready` condition shows that an earlier attempt failed, that
        // failure is still reported until this attempt has a result.
        Ok(None) => {
            let failure = certificate.status.conditions.get(READY).filter(|it| it.reason.as_deref() == Some(FAILED));
            return Plan { waiting: failure.and_then(|it| it.message.clone()).map(Wait::Failed), ..Plan::idle() };
        }
        Err(error) => return Plan::wait(Wait::Failed(format!("Cannot issue the certificate: {error:#}"))),
    };
    let (chain, root) = match signing {
        None => (leaf.clone(), leaf),
        Some(Signing { root, is_root: true, .. }) => (leaf, root),
        Some(Signing { pair, root, .. }) => (leaf + &pair.certificate, root),
    };
    let fill = |secret: &mut Secret| {
        let data = [("tls.crt", chain), ("tls.key", key), ("ca.crt", root)];
        secret.data.get_or_insert_default().extend(data.map(|(name, pem)| (name.to_owned(), ByteString(pem.into()))));
        secret.annotate(ISSUED_FOR, spec_digest(&certificate.spec));
        describe(certificate, secret);
    };
    // As upstream, the Certificate does not own its Secret, so the Secret outlives it.
    let write = stored.map_or_else(
        || {
            let metadata = named_in(&certificate.key().namespace, &certificate.spec.secret_name);
            let mut secret = Secret { metadata, type_: Some("kubernetes.io/tls".into()), ..Secret::default() };
            fill.clone()(&mut secret);
            Some(Effect::create(&secret))
        },
        |stored| Effect::patch(stored, fill.clone()),
    );
    let event = Event::normal(certificate, "Issuing", "The certificate has been successfully issued");
    Plan::of(write.map(|write| write.announcing(event)))
}

fn signing(view: &View, certificate: &Certificate) -> Result<Option<Signing>, Wait> {
    let IssuerReference { name, kind, group } = &certificate.spec.issuer_ref;
    if !["", CERT_MANAGER_GROUP].contains(&group.as_str()) {
        return Err(Wait::ForeignIssuer(group.clone()));
    }
    let key = certificate.key().sibling(name);
    let (id, spec) = match kind.as_str() {
        "ClusterIssuer" => {
            (ObjectId::named::<ClusterIssuer>(name), view.named::<ClusterIssuer>(name).map(|it| &it.spec.0))
        }
        _ => (ObjectId::keyed::<Issuer>(&key), view.get::<Issuer>(&key).map(|it| &it.spec)),
    };
    let spec = spec.ok_or_else(|| Wait::NoIssuer(id.clone()))?;
    issuers::signing(view, spec, &id.key.namespace).map_err(|_| Wait::IssuerNotReady(id))
}

fn request(spec: &CertificateSpec, now: Timestamp) -> anyhow::Result<CertificateRequest> {
    let life = spec.duration.as_deref().map_or(Ok(DEFAULT_LIFETIME), duration::parse)?;
    let addresses = spec.ip_addresses.iter().map(|it| it.parse().with_context(|| format!("invalid IP address {it}")));
    let stated = spec.usages.iter().map(|it| it.parse().with_context(|| format!("unknown keyusage {it}")));
    let mut usages: Vec<Usage> = stated.try_collect()?;
    if usages.is_empty() {
        usages = vec![Usage::DigitalSignature, Usage::KeyEncipherment];
    }
    Ok(CertificateRequest {
        common_name: spec.common_name.clone(),
        organization: spec.subject.organizations.first().cloned(),
        organizational_unit: spec.subject.organizational_units.first().cloned(),
        dns_names: spec.dns_names.clone(),
        addresses: addresses.try_collect()?,
        uris: spec.uris.clone(),
        emails: spec.email_addresses.clone(),
        is_authority: spec.is_ca,
        usages: chain(usages, spec.is_ca.then_some(Usage::CertSign)).collect(),
        not_before: Some(now),
        not_after: Some(duration::after(now, life)),
        key: key_type(&spec.private_key)?,
    })
}

fn key_type(PrivateKey { algorithm, size, encoding }: &PrivateKey) -> anyhow::Result<KeyType> {
    let is_pkcs1 = *encoding == KeyEncoding::Pkcs1;
    Ok(match (algorithm, size.unwrap_or_default()) {
        (KeyAlgorithm::Rsa, 0) => KeyType::Rsa { bits: 2048, is_pkcs1 },
        (KeyAlgorithm::Rsa, bits @ (2048 | 3072 | 4096)) => KeyType::Rsa { bits, is_pkcs1 },
        (KeyAlgorithm::Ecdsa, 0 | 256) => KeyType::P256,
        (KeyAlgorithm::Ecdsa, 384) => KeyType::P384,
        (KeyAlgorithm::Ed25519, _) => KeyType::Ed25519,
        (_, size) => {
            bail!("privateKey.size is {size}, and must be 2048, 3072 or 4096 for RSA, or 256 or 384 for ECDSA")
        }
    })
}

/// Gives a Secret cert-manager's annotations, and those of the Certificate's `secretTemplate`.
fn describe(Certificate { metadata, spec, .. }: &Certificate, secret: &mut Secret) {
    let facts = [
        ("issuer-name", spec.issuer_ref.name.clone()),
        ("issuer-kind", spec.issuer_ref.kind.clone()),
        ("issuer-group", spec.issuer_ref.group.clone()),
        ("common-name", spec.common_name.clone()),
        ("alt-names", spec.dns_names.join(",")),
        ("ip-sans", spec.ip_addresses.join(",")),
        ("uri-sans", spec.uris.join(",")),
    ];
    let facts = BTreeMap::from(facts.map(|(name, value)| (format!("{CERT_MANAGER_GROUP}/{name}"), value)));
    secret.annotations_mut().extend(chain(spec.secret_template.annotations.clone(), facts));
    secret.annotate(CERTIFICATE_NAME, metadata.name.as_deref().unwrap_or_default());
    let own = string_map(&[("controller.cert-manager.io/fao", "true")]);
    secret.labels_mut().extend(chain(spec.secret_template.labels.clone(), own));
}
