//! The code that Redfish and IPMI share: reading a host's BMC credentials, and writing a request's changes to the host.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Client;

use crate::{
    api::{BareMetalHost, meta::ObjectKey},
    engine::{Effect, Handle, Outcome, View},
};

/// How long a request waits for the cache and the API server before it fails.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before the cache is read again, when it is known to be out of date.
const CATCH_UP: Duration = Duration::from_millis(5);

/// The user name and the password, trimmed as the host controller reads them.
pub fn credentials(secret: &Secret) -> Option<(&[u8], &[u8])> {
    let field = |name| Some(secret.data.as_ref()?.get(name)?.0.trim_ascii()).filter(|value| !value.is_empty());
    field("username").zip(field("password"))
}

#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("The emulator is stopping")]
    Stopping,
    #[error("The API server does not answer")]
    Silent,
    #[error("The host cannot be written: {0}")]
    Unwritable(String),
}

#[derive(Clone)]
pub struct Bmcs {
    pub cache: Handle,
    pub client: Client,
}

impl Bmcs {
    /// Answers a request. `decide` gives the answer, and perhaps a write to a host. The answer is returned only once
    /// that write is made and is in the cache, so that a client reads what it has written.
    pub async fn answer<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&View) -> (T, Option<Effect>) + Clone + Send + 'static,
    ) -> Result<T, Unavailable> {
        let attempts = async {
            loop {
                let (answer, write) = self.read(decide.clone()).await?;
                let Some(write) = write else { return Ok(answer) };
                match write.send(&self.client).await {
                    Outcome::Object(host) => {
                        return self.until_cached(write.target.key, host.version()).await.map(|()| answer);
                    }
                    Outcome::Refused(cause) | Outcome::Throttled(cause) | Outcome::Unknown(cause) => {
                        return Err(Unavailable::Unwritable(cause.to_string()));
                    }
                    // The host has changed or gone since it was read, so the loop waits for the cache and calls
                    // `decide` again.
                    _ => tokio::time::sleep(CATCH_UP).await,
                }
            }
        };
        tokio::time::timeout(TIMEOUT, attempts).await.map_err(|_| Unavailable::Silent)?
    }

    async fn until_cached(&self, host: ObjectKey, version: u64) -> Result<(), Unavailable> {
        let is_behind = move |view: &View| {
            let cached = view.get::<BareMetalHost>(&host).and_then(|host| host.metadata.resource_version.as_ref());
            cached.and_then(|cached| cached.parse::<u64>().ok()).is_some_and(|cached| cached < version)
        };
        while self.read(is_behind.clone()).await? {
            tokio::time::sleep(CATCH_UP).await;
        }
        Ok(())
    }

    async fn read<T: Send + 'static>(&self, read: impl FnOnce(&View) -> T + Send + 'static) -> Result<T, Unavailable> {
        self.cache.read(read).await.ok_or(Unavailable::Stopping)
    }
}
