//! Makes the keys and certificates that planners ask for: those of Services, of webhooks and of cert-manager.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use itertools::chain;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_ED25519, SanType, date_time_ymd,
};
use rsa::{
    PrivateKey,
    pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey, LineEnding},
    pkcs8::EncodePrivateKey,
};

use super::{
    pki::{self, SERVICE_AUTHORITY},
    rsa_keys::RsaKeys,
};
use crate::{
    controllers::descriptor::Authority,
    model::certificate::{CertificateRequest, KeyPair, KeyType, Signer, Usage},
};

pub struct CertificateIssuer {
    for_services: pki::Authority,
    rsa_keys: RsaKeys,
}

impl CertificateIssuer {
    pub fn of_cluster(folder: &Path) -> Result<Self> {
        let authority = pki::Authority::load(folder, &SERVICE_AUTHORITY);
        let for_services = authority.with_context(|| format!("cannot load {}", SERVICE_AUTHORITY.cert))?;
        Ok(Self { for_services, rsa_keys: RsaKeys::default() })
    }

    /// Returns a new key and its PEM text, or `None` while an RSA key is still being generated.
    fn new_key(&self, owner: &str, type_: KeyType) -> Result<Option<(rcgen::KeyPair, String)>> {
        let algorithm = match type_ {
            KeyType::P256 => &PKCS_ECDSA_P256_SHA256,
            KeyType::P384 => &PKCS_ECDSA_P384_SHA384,
            KeyType::Ed25519 => &PKCS_ED25519,
            KeyType::Rsa { bits, is_pkcs1 } => {
                let Some(key) = self.rsa_keys.of(owner, bits)? else { return Ok(None) };
                let pem = if is_pkcs1 { key.to_pkcs1_pem(LineEnding::LF)? } else { key.to_pkcs8_pem(LineEnding::LF)? };
                return Ok(Some((for_signing(&key)?, pem.as_str().to_owned())));
            }
        };
        let key = rcgen::KeyPair::generate_for(algorithm)?;
        let pem = key.serialize_pem();
        Ok(Some((key, pem)))
    }
}

impl Authority for CertificateIssuer {
    fn certificate(&self) -> &str {
        &self.for_services.cert
    }

    fn issue(&self, owner: &str, request: &CertificateRequest, signer: Signer) -> Result<Option<KeyPair>> {
        let Some((key, pem)) = self.new_key(owner, request.key)? else { return Ok(None) };
        let mut params = params(request)?;
        // Python's default TLS settings refuse a certificate without the Authority Key Identifier extension.
        params.use_authority_key_identifier_extension = !matches!(signer, Signer::Itself);
        let certificate = match signer {
            Signer::ServiceAuthority => params.signed_by(&key, &self.for_services.issuer)?,
            Signer::Itself => params.self_signed(&key)?,
            Signer::Other(pair) => params.signed_by(&key, &read_issuer(pair).context("cannot sign with this CA")?)?,
        };
        Ok(Some(KeyPair { certificate: certificate.pem(), key: pem }))
    }

    fn forget_key(&self, owner: &str) {
        self.rsa_keys.forget(owner);
    }

    fn signing_request(&self, request: &CertificateRequest) -> Result<String> {
        Ok(params(request)?.serialize_request(&rcgen::KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)?.pem()?)
    }
}

fn for_signing(key: &PrivateKey) -> Result<rcgen::KeyPair> {
    Ok(key.to_pkcs8_der()?.as_bytes().try_into()?)
}

fn read_issuer(KeyPair { certificate, key }: &KeyPair) -> Result<Issuer<'static, rcgen::KeyPair>> {
    // rcgen reads only PKCS #8, whereas cert-manager writes RSA keys in PKCS #1 by default.
    let key = match PrivateKey::from_pkcs1_pem(key) {
        Ok(key) => for_signing(&key)?,
        Err(_) => rcgen::KeyPair::from_pem(key)?,
    };
    Ok(Issuer::from_ca_cert_pem(certificate, key)?)
}

fn params(request: &CertificateRequest) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(request.dns_names.clone())?;
    let other_names = chain!(
        request.addresses.iter().map(|address| Ok(SanType::IpAddress(*address))),
        request.uris.iter().map(|uri| uri.parse().map(SanType::URI)),
        request.emails.iter().map(|email| email.parse().map(SanType::Rfc822Name)),
    );
    params.subject_alt_names.extend(other_names.collect::<Result<Vec<_>, _>>()?);

    params.distinguished_name = DistinguishedName::new();
    for (part, name) in [
        (DnType::OrganizationName, request.organization.as_ref()),
        (DnType::OrganizationalUnitName, request.organizational_unit.as_ref()),
        (DnType::CommonName, Some(&request.common_name).filter(|name| !name.is_empty())),
    ] {
        name.into_iter().for_each(|name| params.distinguished_name.push(part.clone(), name));
    }

    let since_1970 = |time: Timestamp| Duration::try_from(time.as_duration()).map(|it| date_time_ymd(1970, 1, 1) + it);
    params.not_before = request.not_before.map_or(Ok(params.not_before), since_1970)?;
    params.not_after = request.not_after.map_or(Ok(params.not_after), since_1970)?;
    if request.is_authority {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    for usage in &request.usages {
        match usage {
            Usage::DigitalSignature => params.key_usages.push(KeyUsagePurpose::DigitalSignature),
            Usage::KeyEncipherment => params.key_usages.push(KeyUsagePurpose::KeyEncipherment),
            Usage::KeyAgreement => params.key_usages.push(KeyUsagePurpose::KeyAgreement),
            Usage::CertSign => params.key_usages.push(KeyUsagePurpose::KeyCertSign),
            Usage::CrlSign => params.key_usages.push(KeyUsagePurpose::CrlSign),
            Usage::ServerAuth => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth),
            Usage::ClientAuth => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth),
            Usage::CodeSigning => params.extended_key_usages.push(ExtendedKeyUsagePurpose::CodeSigning),
        }
    }
    Ok(params)
}
