//! The Secrets, ConfigMaps and tokens that a pod's containers are given.

use std::{collections::BTreeMap, fmt, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::{
    authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec},
    core::v1::{ConfigMap, Pod, Secret, ServiceAccount, ServiceAccountTokenProjection},
};
use kube::{Api, Client, api::PostParams};
use tokio::time::Instant;

use crate::api::meta::Meta;

const DEFAULT_TOKEN_SECONDS: i64 = 3600;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueSource {
    Secret(String),
    ConfigMap(String),
    Token { audience: Option<String>, seconds: i64 },
}

pub type Data = BTreeMap<String, Vec<u8>>;

/// The data of the Secrets, ConfigMaps and tokens that a pod uses, as last read from the API server. A source that does
/// not exist has no entry.
#[derive(Default)]
pub struct Sources {
    found: BTreeMap<ValueSource, Data>,
    renew_at: BTreeMap<ValueSource, Instant>,
}

impl ValueSource {
    /// The key under which a token is stored, as the only entry in its source's data.
    pub const TOKEN_KEY: &str = "token";

    pub fn token(projection: &ServiceAccountTokenProjection) -> Self {
        let seconds = projection.expiration_seconds.unwrap_or(DEFAULT_TOKEN_SECONDS);
        Self::Token { audience: projection.audience.clone().filter(|audience| !audience.is_empty()), seconds }
    }
}

/// A source prints as the real kubelet's messages name it.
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
    /// Returns a source's data. A missing source gives `None` if it is optional, and an error otherwise.
    pub fn get(&self, source: &ValueSource, is_optional: Option<bool>) -> Result<Option<&Data>, String> {
        match self.found.get(source) {
            None if is_optional != Some(true) => Err(format!("{source} not found")),
            data => Ok(data),
        }
    }

    /// Reads each Secret and ConfigMap again. A token is renewed once four fifths of its life are over.
    pub async fn refresh(
        &mut self,
        client: &Client,
        pod: &Pod,
        wanted: impl IntoIterator<Item = ValueSource>,
    ) -> Result<()> {
        let now = Instant::now();
        let due = wanted.into_iter().filter(|source| self.renew_at.get(source).is_none_or(|at| *at <= now));
        let fetches = due.map(async |source| {
            let data = fetch(client, pod, &source).await.with_context(|| format!("failed to fetch {source}"))?;
            anyhow::Ok((source, data))
        });
        for (source, data) in try_join_all(fetches.collect::<Vec<_>>()).await? {
            if let ValueSource::Token { seconds, .. } = source {
                self.renew_at.insert(source.clone(), now + Duration::from_secs(seconds.unsigned_abs()) * 4 / 5);
            }
            match data {
                Some(data) => self.found.insert(source, data),
                None => self.found.remove(&source),
            };
        }
        Ok(())
    }

    pub fn with(mut self, source: ValueSource, data: &[(&str, &str)]) -> Self {
        self.found.insert(source, data.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect());
        self
    }
}

async fn fetch(client: &Client, pod: &Pod, source: &ValueSource) -> kube::Result<Option<Data>> {
    let (client, namespace) = (client.clone(), &pod.key().namespace);
    Ok(match source {
        ValueSource::Secret(name) => Api::<Secret>::namespaced(client, namespace)
            .get_opt(name)
            .await?
            .map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()),
        ValueSource::ConfigMap(name) => {
            Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?.map(|map| {
                let binary = map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0));
                map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes())).chain(binary).collect()
            })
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
            let issued = accounts.create_token_request(account, &PostParams::default(), &request).await?;
            issued.status.map(|status| [(ValueSource::TOKEN_KEY.to_owned(), status.token.into_bytes())].into())
        }
    })
}
