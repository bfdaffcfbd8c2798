//! Image bindings, which say what really runs on an emulated Node for a container with a given image. They are stored
//! in a ConfigMap, so that the kubelet's planners can read them.

use std::{fmt, net::Ipv4Addr, path::PathBuf, str::FromStr};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::settings::SETTINGS_NAMESPACE;
use crate::api::meta::ObjectKey;

const NAME: &str = "images";
const DATA_KEY: &str = "bindings.json";
const FORMAT_VERSION: u32 = 1;

/// The name of an image, `REPOSITORY[:TAG][@DIGEST]`, as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ImageName(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an image's name, such as quay.io/acme/operator or controller:latest")]
pub struct ImageNameError(String);

#[derive(PartialEq)]
struct Parts<'a> {
    repository: &'a str,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(image: &'a str) -> Self {
        let (named, digest) = image.split_once('@').map_or((image, None), |(named, digest)| (named, Some(digest)));
        // A colon before the last slash belongs to the registry's port.
        let tagged = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (repository, tag) = tagged.map_or((named, None), |(repository, tag)| (repository, Some(tag)));
        let repository = repository.strip_prefix("docker.io/").unwrap_or(repository);
        Self { repository: repository.strip_prefix("library/").unwrap_or(repository), tag, digest }
    }
}

impl ImageName {
    /// Whether this name matches a container's image. A name without a tag or a digest matches every image of its
    /// repository.
    pub fn matches(&self, image: &str) -> bool {
        let (own, other) = (Parts::of(&self.0), Parts::of(image));
        let implied_tag = other.digest.is_none().then_some("latest");
        own.repository == other.repository
            && match (own.digest, own.tag) {
                (Some(digest), _) => other.digest == Some(digest),
                (None, Some(tag)) => other.tag.or(implied_tag) == Some(tag),
                (None, None) => true,
            }
    }

    /// Whether the image's registry is on this machine. As with Docker, such a registry needs no trusted certificate.
    pub fn is_on_loopback(&self) -> bool {
        let host = self.0.split_once('/').and_then(|(registry, _)| registry.split(':').next());
        host.is_some_and(|host| host == "localhost" || host.parse().is_ok_and(|it: Ipv4Addr| it.is_loopback()))
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        Parts::of(&self.0) == Parts::of(&other.0)
    }

    fn specificity(&self) -> (bool, bool) {
        let parts = Parts::of(&self.0);
        (parts.digest.is_some(), parts.tag.is_some())
    }
}

impl FromStr for ImageName {
    type Err = ImageNameError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim();
        let Parts { repository, tag, digest } = Parts::of(name);
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
            && repository.split('/').chain(tag).chain(digest).all(|part| !part.is_empty());
        if is_valid { Ok(Self(name.to_owned())) } else { Err(ImageNameError(text.to_owned())) }
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub image: ImageName,
    /// When the binding was made. A container that was started under an earlier binding is restarted.
    pub bound_at: Timestamp,
    #[serde(flatten)]
    pub source: ImageSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ImageSource {
    /// A program on this machine, which runs in place of the container's own program.
    Program { path: PathBuf },
    /// An unpacked image.
    Image {
        /// The archive that the image came from, or `None` if it was pulled.
        path: Option<PathBuf>,
        /// The name of its root filesystem in the cluster's folder of images.
        id: String,
        config: ImageConfig,
    },
}

/// The part of an image's configuration that says how to run it, under OCI's names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ImageConfig {
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub env: Option<Vec<String>>,
    pub working_dir: String,
    pub user: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bindings {
    version: u32,
    pub bindings: Vec<Binding>,
}

impl Bindings {
    pub fn key() -> ObjectKey {
        ObjectKey::new(SETTINGS_NAMESPACE, NAME)
    }

    pub fn read(map: &ConfigMap) -> Result<Self, String> {
        let text = map.data.as_ref().and_then(|data| data.get(DATA_KEY)).ok_or(format!("it has no {DATA_KEY}"))?;
        match serde_json::from_str::<Self>(text).map_err(|error| error.to_string())? {
            Self { version, .. } if version != FORMAT_VERSION => {
                Err(format!("it has format {version}, and this release reads {FORMAT_VERSION}"))
            }
            bindings => Ok(bindings),
        }
    }

    pub fn to_config_map(&self) -> ConfigMap {
        let ObjectKey { namespace, name } = Self::key();
        let text = serde_json::json!(Self { version: FORMAT_VERSION, bindings: self.bindings.clone() }).to_string();
        ConfigMap {
            metadata: ObjectMeta { namespace: Some(namespace), name: Some(name), ..ObjectMeta::default() },
            data: Some([(DATA_KEY.to_owned(), text)].into()),
            ..ConfigMap::default()
        }
    }

    /// Finds the binding for an image. If several match, one with a digest wins, and then one with a tag.
    pub fn find(&self, image: &str) -> Option<&Binding> {
        self.bindings.iter().filter(|it| it.image.matches(image)).max_by_key(|it| it.image.specificity())
    }

    /// Removes the binding with this name, and returns whether there was one.
    pub fn remove(&mut self, image: &ImageName) -> bool {
        self.bindings.extract_if(.., |binding| binding.image.is_same_as(image)).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_as_far_as_it_goes() {
        for (name, image, matches) in [
            ("quay.io/a/b", "quay.io/a/b:v1", true),
            ("quay.io/a/b", "quay.io/a/b@sha256:00", true),
            ("quay.io/a/b", "quay.io/a/bc", false),
            ("b:latest", "docker.io/library/b", true),
            ("b:v1", "b:v1@sha256:00", true),
            ("b:v1", "b:v2", false),
            ("b:latest", "b@sha256:00", false),
            ("b@sha256:00", "b:v1@sha256:01", false),
            ("localhost:5000/b", "localhost:5000/b:v1", true),
        ] {
            assert_eq!(name.parse::<ImageName>().unwrap().matches(image), matches, "{name} {image}");
        }
    }

    #[test]
    fn nonsense_is_no_name() {
        for text in ["", "./manager", "a b", "a:", "a//b", "-a"] {
            assert_eq!(text.parse::<ImageName>(), Err(ImageNameError(text.into())));
        }
    }

    #[test]
    fn the_most_specific_binding_wins_after_a_round_trip() {
        let binding = |image: &str| Binding {
            image: image.parse().unwrap(),
            bound_at: Timestamp::UNIX_EPOCH,
            source: ImageSource::Program { path: image.into() },
        };
        let stored = Bindings { bindings: vec![binding("b:v1"), binding("b")], ..Bindings::default() }.to_config_map();
        let bindings = Bindings::read(&stored).unwrap();
        assert_eq!([bindings.find("b:v1"), bindings.find("b:v2")], [Some(&binding("b:v1")), Some(&binding("b"))]);
    }
}
