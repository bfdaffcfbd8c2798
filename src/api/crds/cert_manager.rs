//! The CRDs of cert-manager. Their validation rules stand in for the admission webhook of the real cert-manager.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{
    define::{AGE, CLUSTER, Column, NAMESPACED, crd, listed, with_spec},
    schema::{Schema, any_object, flag, list, map, number, object, one_of, text, texts},
};
use crate::api::cert_manager::CERT_MANAGER_GROUP;

const READY: Column = ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#);

pub fn cert_manager_kinds() -> Vec<CustomResourceDefinition> {
    let define = |names, scope, short: &[&str], spec, columns: &[Column]| {
        listed(crd(CERT_MANAGER_GROUP, "v1", names, scope, short, with_spec(spec)), "cert-manager", columns)
    };
    let of_certificates = [READY, ("Secret", "string", ".spec.secretName"), AGE];
    vec![
        define(("Issuer", "issuers"), NAMESPACED, &["iss"], issuer(), &[READY, AGE]),
        define(("ClusterIssuer", "clusterissuers"), CLUSTER, &["ciss"], issuer(), &[READY, AGE]),
        define(("Certificate", "certificates"), NAMESPACED, &["cert", "certs"], certificate(), &of_certificates),
    ]
}

fn issuer() -> Schema {
    let authority = object([("secretName", text())])
        .and_each(&["crlDistributionPoints", "issuingCertificateURLs", "ocspServers"], &list(text()))
        .requiring(&["secretName"]);
    object([("ca", authority), ("selfSigned", object([("crlDistributionPoints", list(text()))]))])
        .and_each(&["acme", "vault", "venafi"], &any_object())
}

fn certificate() -> Schema {
    let lasting = |field: &str, least: &str| {
        let message = format!("certificate {field} must be greater than {least}");
        text().with("maxLength", 64).obeying(&format!("duration(self) >= duration('{least}')"), &message)
    };
    let issuer = texts(&["group", "kind"]).and("name", text().with("minLength", 1)).requiring(&["name"]).obeying(
        "!(self.?group.orValue('') in ['', 'cert-manager.io']) || self.?kind.orValue('') in ['', 'Issuer', 'ClusterIssuer']",
        "kind must be one of Issuer or ClusterIssuer",
    );
    let key = object([
        ("algorithm", one_of(&["RSA", "ECDSA", "Ed25519"])),
        ("encoding", one_of(&["PKCS1", "PKCS8"])),
        ("rotationPolicy", one_of(&["Never", "Always"])),
        ("size", number().at_least(0)),
    ]);
    let parts = ["countries", "localities", "organizationalUnits", "organizations", "postalCodes", "provinces"];
    let subject = texts(&["serialNumber"]).and_each(&parts, &list(text())).and("streetAddresses", list(text()));
    texts(&["literalSubject", "signatureAlgorithm"])
        .and("commonName", text().with("maxLength", 64))
        .and("duration", lasting("duration", "1h0m0s"))
        .and("issuerRef", issuer)
        .and("privateKey", key)
        .and("renewBefore", lasting("renewBefore", "5m0s"))
        .and("renewBeforePercentage", number().at_least(1).at_most(99))
        .and("revisionHistoryLimit", number())
        .and("secretName", text().with("minLength", 1))
        .and("secretTemplate", object([]).and_each(&["annotations", "labels"], &map(text())))
        .and("subject", subject)
        .and_each(&["additionalOutputFormats", "otherNames"], &list(any_object()))
        .and_each(&["dnsNames", "emailAddresses", "ipAddresses", "uris", "usages"], &list(text()))
        .and_each(&["encodeUsagesInRequest", "isCA"], &flag())
        .and_each(&["keystores", "nameConstraints"], &any_object())
        .requiring(&["issuerRef", "secretName"])
        .obeying(
            "has(self.commonName) || has(self.literalSubject) || has(self.dnsNames) || has(self.emailAddresses) \
             || has(self.ipAddresses) || has(self.otherNames) || has(self.uris)",
            "at least one of commonName (from the commonName field or from a literalSubject), dnsNames, emailSANs, \
             ipAddresses, otherNames, or uriSANs must be set",
        )
        .obeying(
            "!has(self.renewBefore) || duration(self.?duration.orValue('2160h')) > duration(self.renewBefore)",
            "certificate duration must be greater than renewBefore",
        )
}
