//! What a planner asks of a certificate authority, and what it reads from a certificate.

use std::{net::IpAddr, ops::Range};

use jiff::Timestamp;
use x509_parser::pem::parse_x509_pem;

/// Describes a certificate that is to be issued, and the type of the new private key that is generated for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CertificateRequest {
    pub common_name: String,
    pub organization: Option<String>,
    pub organizational_unit: Option<String>,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub uris: Vec<String>,
    pub emails: Vec<String>,
    pub is_authority: bool,
    pub usages: Vec<Usage>,
    /// If `not_before` is `None`, the certificate is valid from a date far in the past. If `not_after` is `None`, the
    /// certificate stays valid for centuries.
    pub not_before: Option<Timestamp>,
    pub not_after: Option<Timestamp>,
    pub key: KeyType,
}

impl CertificateRequest {
    /// Asks for a server's certificate with these DNS names. The first is also its common name.
    pub fn for_server(dns_names: Vec<String>) -> Self {
        let common_name = dns_names.first().cloned().unwrap_or_default();
        Self { common_name, dns_names, usages: vec![Usage::DigitalSignature, Usage::ServerAuth], ..Self::default() }
    }
}

/// What a certificate may be used for. The names are those of Kubernetes and cert-manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Usage {
    #[strum(to_string = "digital signature", serialize = "signing")]
    DigitalSignature,
    #[strum(to_string = "key encipherment")]
    KeyEncipherment,
    #[strum(to_string = "key agreement")]
    KeyAgreement,
    #[strum(to_string = "cert sign")]
    CertSign,
    #[strum(to_string = "crl sign")]
    CrlSign,
    #[strum(to_string = "server auth")]
    ServerAuth,
    #[strum(to_string = "client auth")]
    ClientAuth,
    #[strum(to_string = "code signing")]
    CodeSigning,
}

/// The algorithm of a private key. Every key is encoded in PKCS #8, except an RSA key with `is_pkcs1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyType {
    #[default]
    P256,
    P384,
    Ed25519,
    Rsa {
        bits: usize,
        is_pkcs1: bool,
    },
}

/// A certificate and its private key, both in PEM.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Signer<'a> {
    /// The cluster's own certificate authority, which signs the certificates of Services.
    ServiceAuthority,
    /// The new key signs its own certificate.
    Itself,
    Other(&'a KeyPair),
}

/// What planners need to know of a certificate.
pub struct CertificateFacts {
    pub validity: Range<Timestamp>,
    pub is_authority: bool,
    pub is_self_signed: bool,
}

impl CertificateFacts {
    /// Reads the first certificate of a PEM text.
    pub fn read(pem: &[u8]) -> Option<Self> {
        let (_, block) = parse_x509_pem(pem).ok()?;
        let certificate = block.parse_x509().ok()?;
        let validity = certificate.validity();
        let [start, end] = [validity.not_before, validity.not_after].map(|it| Timestamp::from_second(it.timestamp()));
        let is_self_signed = certificate.subject() == certificate.issuer();
        Some(Self { validity: start.ok()?..end.ok()?, is_authority: certificate.is_ca(), is_self_signed })
    }
}
