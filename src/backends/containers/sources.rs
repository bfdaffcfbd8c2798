//! The Secrets, ConfigMaps and tokens that a pod's containers are given.

use std::{collections::BTreeMap, fmt, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::{
    authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec},
    core::v1::{ConfigMap, Pod, Secret, ServiceAccount, ServiceAccountTokenProjection},
};
use kube::{Api, Client, ResourceExt, api::PostParams};
use tokio::time::Instant;

use crate::{api::meta::Meta, model::sandbox::SourceVersions};

const DEFAULT_TOKEN_SECONDS: i64 = 3600;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueSource {
    Secret(String),
    ConfigMap(String),
    Token { audience: Option<String>, seconds: i64 },
}

#[derive(Default)]
pub struct Data {
    pub values: BTreeMap<String, Vec<u8>>,
    /// A ConfigMap's `binaryData`, which is used for volumes but not for environment variables.
    pub binary: BTreeMap<String, Vec<u8>>,
}

impl Data {
    pub fn of(values: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        Self { values: values.into_iter().collect(), binary: BTreeMap::new() }
    }
}

/// The data of the Secrets, ConfigMaps and tokens that a pod uses, as last read from the API server. A source that does
/// not exist has no entry.
#[derive(Default)]
pub struct Sources {
    found: BTreeMap<ValueSource, Data>,
    /// The Secrets, ConfigMaps and tokens that need not be fetched again yet.
    fresh: BTreeMap<ValueSource, Fresh>,
}

/// How long a fetched Secret, ConfigMap or token stays up to date.
enum Fresh {
    /// A Secret or ConfigMap is up to date while it has this resourceVersion. `None` means that it does not exist.
    AtVersion(Option<String>),
    /// A token is renewed once four fifths of its life are over.
    Until(Instant),
}

impl ValueSource {
    /// The key under which a token is stored, as the only entry in its source's data.
    pub const TOKEN_KEY: &str = "token";

    pub fn token(projection: &ServiceAccountTokenProjection) -> Self {
        let seconds = projection.expiration_seconds.unwrap_or(DEFAULT_TOKEN_SECONDS);
        Self::Token { audience: projection.audience.clone().filter(|audience| !audience.is_empty()), seconds }
    }
}

/// Prints a Secret, ConfigMap or token as the real kubelet's messages name it.
impl fmt::Display for ValueSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "secret {name:?}"),
            Self::ConfigMap(name) => write!(f, "configmap {name:?}"),
            Self::Token { .. } => f.write_str("token"),
        }
    }
}

impl Sources {
    /// Returns the data of a Secret, ConfigMap or token. A missing one gives `None` if it is optional, and an error
    /// otherwise.
    pub fn get(&self, source: &ValueSource, is_optional: Option<bool>) -> Result<Option<&Data>, String> {
        match self.found.get(source) {
            None if is_optional != Some(true) => Err(format!("{source} not found")),
            data => Ok(data),
        }
    }

    /// Marks as expired each Secret or ConfigMap whose version differs from `versions`, and each token that is due for
    /// renewal. The next [`Self::refresh`] fetches them again.
    pub fn expire(&mut self, versions: &SourceVersions, now: Instant) {
        self.fresh.retain(|source, fresh| match (source, &*fresh) {
            (_, Fresh::Until(renewal)) => now < *renewal,
            (ValueSource::Secret(name), Fresh::AtVersion(version)) => versions.secrets.get(name) == version.as_ref(),
            (ValueSource::ConfigMap(name), Fresh::AtVersion(version)) => {
                versions.config_maps.get(name) == version.as_ref()
            }
            (ValueSource::Token { .. }, Fresh::AtVersion(_)) => false,
        });
    }

    /// Returns when the next token is due, or `None` if there is no token.
    pub fn next_renewal(&self) -> Option<Instant> {
        self.fresh
            .values()
            .filter_map(|fresh| if let Fresh::Until(renewal) = fresh { Some(*renewal) } else { None })
            .min()
    }

    /// Fetches each of the `wanted` Secrets, ConfigMaps and tokens that has never been fetched, or has expired.
    pub async fn refresh(
        &mut self,
        client: &Client,
        pod: &Pod,
        wanted: impl IntoIterator<Item = ValueSource>,
    ) -> Result<()> {
        let due = wanted.into_iter().filter(|source| !self.fresh.contains_key(source));
        let fetches = due.map(async |source| {
            let fetched = fetch(client, pod, &source).await.with_context(|| format!("failed to fetch {source}"))?;
            anyhow::Ok((source, fetched))
        });
        for (source, (data, fresh)) in try_join_all(fetches.collect::<Vec<_>>()).await? {
            self.fresh.insert(source.clone(), fresh);
            match data {
                Some(data) => self.found.insert(source, data),
                None => self.found.remove(&source),
            };
        }
        Ok(())
    }

    #[cfg(test)]
    pub fn with(mut self, source: ValueSource, data: &[(&str, &str)]) -> Self {
        self.found.insert(source, Data::of(data.iter().map(|(key, value)| ((*key).into(), (*value).into()))));
        self
    }
}

impl FromIterator<(ValueSource, Data)> for Sources {
    fn from_iter<I: IntoIterator<Item = (ValueSource, Data)>>(found: I) -> Self {
        Self { found: found.into_iter().collect(), fresh: BTreeMap::new() }
    }
}

impl From<&Secret> for Data {
    fn from(secret: &Secret) -> Self {
        Self::of(secret.data.iter().flatten().map(|(key, value)| (key.clone(), value.0.clone())))
    }
}

impl From<&ConfigMap> for Data {
    fn from(map: &ConfigMap) -> Self {
        let binary = map.binary_data.iter().flatten().map(|(key, value)| (key.clone(), value.0.clone())).collect();
        Self {
            binary,
            ..Self::of(map.data.iter().flatten().map(|(key, text)| (key.clone(), text.clone().into_bytes())))
        }
    }
}

async fn fetch(client: &Client, pod: &Pod, source: &ValueSource) -> kube::Result<(Option<Data>, Fresh)> {
    let (client, namespace) = (client.clone(), &pod.key().namespace);
    Ok(match source {
        ValueSource::Secret(name) => {
            let secret = Api::<Secret>::namespaced(client, namespace).get_opt(name).await?;
            let fresh = Fresh::AtVersion(secret.as_ref().and_then(ResourceExt::resource_version));
            (secret.as_ref().map(Data::from), fresh)
        }
        ValueSource::ConfigMap(name) => {
            let map = Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?;
            let fresh = Fresh::AtVersion(map.as_ref().and_then(ResourceExt::resource_version));
            (map.as_ref().map(Data::from), fresh)
        }
        ValueSource::Token { audience, seconds } => {
            let (api_version, kind) = (Some("v1".to_owned()), Some("Pod".to_owned()));
            let (name, uid) = (pod.metadata.name.clone(), pod.metadata.uid.clone());
            let spec = TokenRequestSpec {
                audiences: Vec::from_iter(audience.clone()),
                bound_object_ref: Some(BoundObjectReference { api_version, kind, name, uid }),
                expiration_seconds: Some(*seconds),
            };
            let account = pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref()).unwrap_or("default");
            let request = TokenRequest { spec, ..TokenRequest::default() };
            let accounts = Api::<ServiceAccount>::namespaced(client, namespace);
            let fresh = Fresh::Until(Instant::now() + Duration::from_secs(seconds.unsigned_abs()) * 4 / 5);
            let issued = accounts.create_token_request(account, &PostParams::default(), &request).await?;
            (
                issued.status.map(|status| Data::of([(ValueSource::TOKEN_KEY.to_owned(), status.token.into_bytes())])),
                fresh,
            )
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_expires_with_its_version_and_a_token_with_time() {
        let (now, minute) = (Instant::now(), Duration::from_secs(60));
        let secret = |name: &str, version: Option<&str>| {
            (ValueSource::Secret(name.into()), Fresh::AtVersion(version.map(str::to_owned)))
        };
        let token = |seconds, renewal| (ValueSource::Token { audience: None, seconds }, Fresh::Until(renewal));
        let fresh = [
            secret("same", Some("1")),
            secret("missing", None),
            secret("changed", Some("1")),
            secret("created", None),
            secret("deleted", Some("1")),
            (ValueSource::ConfigMap("same".into()), Fresh::AtVersion(Some("1".into()))),
            token(600, now),
            token(3600, now + minute),
        ];
        let mut sources = Sources { fresh: fresh.into(), ..Sources::default() };
        let secrets =
            [("same", "1"), ("changed", "2"), ("created", "3")].map(|(name, at)| (name.to_owned(), at.to_owned()));
        sources.expire(&SourceVersions { secrets: secrets.into(), ..SourceVersions::default() }, now);

        let left: Vec<_> = sources.fresh.keys().map(ToString::to_string).collect();
        assert_eq!(left, [r#"secret "missing""#, r#"secret "same""#, "token"]);
        assert_eq!(sources.next_renewal(), Some(now + minute));
    }
}
