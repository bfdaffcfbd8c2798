//! One object that OLM makes for a CSV.

use k8s_openapi::ByteString;
use kube::api::DynamicObject;
use serde::Serialize;
use serde_json::json;

use crate::{
    controllers::descriptor::Authority,
    model::certificate::{CertificateRequest, KeyPair, Signer},
};

pub enum Component {
    Plain(DynamicObject),
    /// A Secret whose certificate and key are still empty. They would differ each time they were generated, so they are
    /// generated only when the Secret is about to be written.
    Certificate(DynamicObject, Box<CertificateRequest>),
}

impl Component {
    pub fn object(&self) -> &DynamicObject {
        let (Self::Plain(object) | Self::Certificate(object, _)) = self;
        object
    }
}

pub(super) fn untyped(object: impl Serialize) -> DynamicObject {
    serde_json::from_value(json!(object)).expect("every object that is built here has metadata")
}

/// Puts a new certificate and key into the Secret of a [`Component::Certificate`].
pub fn fill_certificate(
    secret: &mut DynamicObject,
    request: &CertificateRequest,
    authority: &dyn Authority,
) -> Option<()> {
    let KeyPair { certificate, key } = authority.issue("", request, Signer::ServiceAuthority).ok()??;
    let [certificate, key] = [certificate, key].map(|pem| ByteString(pem.into()));
    json_patch::merge(&mut secret.data, &json!({"data": {"tls.crt": certificate, "tls.key": key}}));
    Some(())
}
