//! Image bindings. A binding names the local program or unpacked image that an emulated Node runs for each container
//! with a given image name. Bindings are stored in a ConfigMap, so that the kubelet's planners can read them.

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
const MOST_REPOSITORY_BYTES: usize = 255;
const MOST_TAG_BYTES: usize = 128;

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

    /// Returns the name to use when pulling the image. If the name has both a tag and a digest, the tag is dropped,
    /// since the digest alone identifies the image.
    pub fn for_pulling(&self) -> String {
        match Parts::of(&self.0) {
            Parts { tag: Some(tag), digest: Some(_), .. } => self.0.replacen(&format!(":{tag}@"), "@", 1),
            _ => self.0.clone(),
        }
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

/// Validates an image's name as a kubelet does. The error is the message that a kubelet reports with the reason
/// `InvalidImageName`. Nothing is allocated for a valid name.
pub fn check_reference(image: &str) -> Result<(), String> {
    parse_reference(image).map_err(|cause| {
        format!("Failed to apply default image tag {image:?}: couldn't parse image name {image:?}: {cause}")
    })
}

/// Validates an image's name by the grammar of the Go library distribution/reference. The checks come in that library's
/// order, so that a bad name gets the same error.
fn parse_reference(image: &str) -> Result<(), String> {
    if image.len() == 64 && image.chars().all(is_lowercase_hex) {
        return Err(format!("invalid repository name ({image}), cannot specify 64-byte hexadecimal strings"));
    }
    let has_uppercase = |text: &str| text.chars().any(char::is_uppercase);
    let (domain, rest) = match image.split_once('/') {
        Some((first, rest)) if first == "localhost" || first.contains(['.', ':']) || has_uppercase(first) => {
            (first, rest)
        }
        _ => ("docker.io", image),
    };
    let is_official = matches!(domain, "docker.io" | "index.docker.io") && !rest.contains('/');
    let prefix = if is_official { "library/" } else { "" };
    if let Some(name) = rest.split(':').next().filter(|name| has_uppercase(name)) {
        return Err(format!("invalid reference format: repository name ({prefix}{name}) must be lowercase"));
    }

    let (named, digest) = rest.split_once('@').map_or((rest, None), |(named, digest)| (named, Some(digest)));
    let (path, tag) = named.split_once(':').map_or((named, None), |(path, tag)| (path, Some(tag)));
    if !(path.split('/').all(is_path_component) && tag.is_none_or(is_tag) && digest.is_none_or(is_digest)) {
        return Err("invalid reference format".to_owned());
    }
    // A prefix that is not a valid domain may still be the first part of the path.
    let start = match domain {
        _ if is_domain(domain) => prefix.len(),
        _ if is_path_component(domain) => domain.len() + 1,
        _ if is_path_component(&domain.to_lowercase()) => return Err("repository name must be lowercase".to_owned()),
        _ => return Err("invalid reference format".to_owned()),
    };
    if start + path.len() > MOST_REPOSITORY_BYTES {
        return Err(format!("repository name must not be more than {MOST_REPOSITORY_BYTES} characters"));
    }
    let Some((algorithm, hash)) = digest.and_then(|digest| digest.split_once(':')) else { return Ok(()) };
    let cause = match (algorithm, hash.len()) {
        ("sha256", 64) | ("sha384", 96) | ("sha512", 128) if !has_uppercase(hash) => return Ok(()),
        ("sha256", 64) | ("sha384", 96) | ("sha512", 128) => "invalid checksum digest format",
        ("sha256" | "sha384" | "sha512", _) => "invalid checksum digest length",
        _ if has_uppercase(algorithm) => "invalid checksum digest format",
        _ => "unsupported digest algorithm",
    };
    Err(cause.to_owned())
}

/// Whether `text` is a host name or an IPv6 address in brackets, with an optional port.
fn is_domain(text: &str) -> bool {
    let with_port = text.rsplit_once(':').filter(|(_, port)| consists_of(port, |c| c.is_ascii_digit()));
    let host = with_port.map_or(text, |(host, _)| host);
    let is_label =
        |label: &str| consists_of(label, |c| c.is_ascii_alphanumeric() || c == '-') && label.trim_matches('-') == label;
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => consists_of(address, |c| c.is_ascii_hexdigit() || c == ':'),
        None => host.split('.').all(is_label),
    }
}

/// Whether `text` is lowercase words that are joined by a dot, by one or two underscores, or by dashes.
fn is_path_component(text: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |between: &str| matches!(between, "." | "_" | "__") || between.chars().all(|c| c == '-');
    text.starts_with(is_in_word) && text.ends_with(is_in_word) && text.split(is_in_word).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    consists_of(text, |c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        && !text.starts_with(['.', '-'])
        && text.len() <= MOST_TAG_BYTES
}

fn is_digest(text: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic()) && consists_of(word, |c| c.is_ascii_alphanumeric())
    };
    text.split_once(':').is_some_and(|(algorithm, hash)| {
        algorithm.split(['-', '_', '+', '.']).all(is_word)
            && hash.len() >= 32
            && consists_of(hash, |c| c.is_ascii_hexdigit())
    })
}

fn is_lowercase_hex(c: char) -> bool {
    matches!(c, '0'..='9' | 'a'..='f')
}

fn consists_of(text: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(is_allowed)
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
        /// The name of the image's unpacked root filesystem in the cluster's folder of images.
        id: String,
        config: ImageConfig,
    },
}

impl ImageSource {
    pub fn image_id(&self) -> Option<&str> {
        if let Self::Image { id, .. } = self { Some(id) } else { None }
    }
}

/// The part of an image's configuration that says how to run it. The fields have the names that the OCI image
/// specification gives them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ImageConfig {
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub env: Option<Vec<String>>,
    pub working_dir: String,
    pub user: String,
    /// The signal that asks the container to stop, by name or number. It is empty for SIGTERM.
    pub stop_signal: String,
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
    fn a_reference_is_checked_as_a_kubelet_does() {
        let (hash, long) = ("0a".repeat(32), "a".repeat(248));
        let (pinned, longest) = (format!("quay.io/a/b:v1@sha256:{hash}"), format!("quay.io/1234567{long}"));
        for valid in
            ["a", "a__b.c--d/e_f:_V1.0-x", "localhost:5000/a", "Quay/a", "[::1]:5/a", "a_b.c/d", &pinned, &longest]
        {
            assert_eq!(check_reference(valid), Ok(()));
        }
        for malformed in ["", "a b", "a:", "a::v1", "a:-1", "a//b", "a/", "-a", "a___b", "a..b", "a:b/c", "a@sha256:00"]
        {
            assert_eq!(parse_reference(malformed), Err("invalid reference format".to_owned()), "{malformed}");
        }
        let cases: [(&str, &str); 7] = [
            ("Busybox", "invalid reference format: repository name (library/Busybox) must be lowercase"),
            ("A_b/c", "repository name must be lowercase"),
            (&long, "repository name must not be more than 255 characters"),
            (&hash, &format!("invalid repository name ({hash}), cannot specify 64-byte hexadecimal strings")),
            (&format!("a@sha512:{hash}"), "invalid checksum digest length"),
            (&format!("a@sha256:{}", hash.to_uppercase()), "invalid checksum digest format"),
            (&format!("a@md5:{hash}"), "unsupported digest algorithm"),
        ];
        for (image, cause) in cases {
            assert_eq!(parse_reference(image), Err(cause.to_owned()), "{image}");
        }
        let message = "Failed to apply default image tag \"quay.io/ACME/op::v1\": couldn't parse image name \
            \"quay.io/ACME/op::v1\": invalid reference format: repository name (ACME/op) must be lowercase";
        assert_eq!(check_reference("quay.io/ACME/op::v1"), Err(message.to_owned()));
    }

    #[test]
    fn a_tag_beside_a_digest_is_not_pulled() {
        for (name, pulled) in [("h:5/a:5@sha256:00", "h:5/a@sha256:00"), ("h:5/a@sha256:00", "h:5/a@sha256:00")] {
            assert_eq!(name.parse::<ImageName>().unwrap().for_pulling(), pulled);
        }
    }

    #[test]
    fn a_stored_binding_loads_although_a_kubelet_would_refuse_its_name() {
        let stored = r#"{"version": 1, "bindings": [{"image": "ACME", "boundAt": "2025-01-01T00:00:00Z",
            "type": "image", "path": null, "id": "00", "config": {"WorkingDir": "", "User": ""}}]}"#;
        let map = ConfigMap { data: Some([(DATA_KEY.to_owned(), stored.to_owned())].into()), ..ConfigMap::default() };
        assert!(Bindings::read(&map).unwrap().remove(&"ACME".parse().unwrap()));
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
