//! Checks the Secrets that hold a host's user data, network data and metadata. Their values are never read.

use k8s_openapi::api::core::v1::{Secret, SecretReference};

use crate::{
    api::{
        BareMetalHost, Image,
        meta::{Meta, ObjectKey},
    },
    engine::{Lookup, View},
};

/// Upstream reads this key of a Secret if the usual key, such as `userData` or `networkData`, is missing.
const FALLBACK_KEY: &str = "value";

/// The kind of data that a Secret holds. The `Display` text is the name that upstream's messages use for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Content {
    #[strum(to_string = "user data")]
    User,
    #[strum(to_string = "network data")]
    Network,
    #[strum(to_string = "metadata")]
    Metadata,
}

impl Content {
    fn key(self) -> &'static str {
        match self {
            Self::User => "userData",
            Self::Network => "networkData",
            Self::Metadata => "metaData",
        }
    }
}

/// Why a Secret cannot be used, in upstream's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("{key} secret must be in same namespace as host {host}")]
    Elsewhere { key: &'static str, host: ObjectKey },
    #[error("failed to fetch secret {} in namespace {}: secrets {:?} not found", .0.name, .0.namespace, .0.name)]
    Missing(ObjectKey),
    #[error("Secret {secret} does not contain key {key}")]
    Lacks { secret: String, key: &'static str },
}

/// Checks the Secrets of the host's user data, network data and metadata, and returns the first problem. A host that
/// boots a live ISO image uses none of these Secrets, so they are not checked.
pub fn for_provisioning(view: &View, host: &BareMetalHost) -> Option<(Content, Problem)> {
    if host.requested_image().is_some_and(Image::is_live) {
        return None;
    }
    let spec = &host.spec;
    [(Content::User, &spec.user_data), (Content::Network, &spec.network_data), (Content::Metadata, &spec.meta_data)]
        .into_iter()
        .find_map(|(content, reference)| Some((content, problem(view, host, content, reference.as_ref()?)?)))
}

/// Returns why the Secret of `spec.preprovisioningNetworkDataName` cannot be used. Every registration needs it.
pub fn for_registration(view: &View, host: &BareMetalHost) -> Option<Problem> {
    let name = host.spec.preprovisioning_network_data_name.clone().filter(|name| !name.is_empty())?;
    problem(view, host, Content::Network, &SecretReference { name: Some(name), namespace: None })
}

fn problem(view: &View, host: &BareMetalHost, content: Content, reference: &SecretReference) -> Option<Problem> {
    let (key, place) = (content.key(), host.key().sibling(reference.name.as_deref().unwrap_or_default()));
    if reference.namespace.as_deref().is_some_and(|stated| !stated.is_empty() && stated != place.namespace) {
        return Some(Problem::Elsewhere { key, host: host.key() });
    }
    let secret = match view.lookup::<Secret>(&place) {
        Lookup::Known(secret) => secret,
        Lookup::Absent => return Some(Problem::Missing(place)),
        // `why` is reading a dump that left the Secret out, as dumps often do. The Secret is not reported as missing.
        // Instead, `rest_on` tells `why` that the result depends on an object that it could not read.
        Lookup::Unknown(gap) => {
            view.rest_on(gap);
            return None;
        }
    };
    let has_data = secret.data.as_ref().is_some_and(|data| data.contains_key(key) || data.contains_key(FALLBACK_KEY));
    // A missing key is no error for network data, because upstream then treats the network data as empty.
    (!has_data && content != Content::Network).then_some(Problem::Lacks { secret: place.name, key })
}
