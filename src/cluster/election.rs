//! Of the emulators that serve one cluster, only the holder of a Lease acts.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::time::{sleep, timeout};

use super::objects::create::create_namespace;
use crate::api::settings::SETTINGS_NAMESPACE;

const LEASE: &str = "leader";
/// How long a dead leader is waited for. It is well within the 30 s in which a forced deletion must end.
const LEASE_SECONDS: u64 = 10;
/// How long before its end the Lease is renewed.
const GRACE_SECONDS: u64 = 5;
const RETRY: Duration = Duration::from_secs(1);

pub struct Election(LeaseManager);

impl Election {
    pub async fn join(client: &Client) -> Result<Self> {
        create_namespace(client, SETTINGS_NAMESPACE).await?;
        let builder = LeaseManagerBuilder::new(client.clone(), LEASE).with_namespace(SETTINGS_NAMESPACE);
        let manager = builder.with_duration(LEASE_SECONDS).with_grace(GRACE_SECONDS).build().await;
        Ok(Self(manager.with_context(unusable)?))
    }

    pub async fn until_won(&self) -> Result<()> {
        tracing::info!("standing by for Lease {SETTINGS_NAMESPACE}/{LEASE}");
        self.until_changed().await?;
        tracing::info!("leading");
        Ok(())
    }

    /// Renews the Lease for as long as that can be done, and then says why not.
    pub async fn until_lost(&self) -> anyhow::Error {
        let taken = || anyhow::anyhow!("another emulator has taken over Lease {SETTINGS_NAMESPACE}/{LEASE}");
        self.until_changed().await.err().unwrap_or_else(taken)
    }

    /// Releases the Lease, so that the next emulator need not wait for it. The Lease runs out by itself, so a failure does not matter.
    pub async fn resign(self) {
        let _ = timeout(RETRY, self.0.release()).await;
    }

    async fn until_changed(&self) -> Result<()> {
        loop {
            match self.0.changed().await {
                // A leader that cannot reach the API server cannot write either.
                Err(LeaseManagerError::KubeError(error)) => tracing::warn!("{}: {error}", unusable()),
                outcome => return outcome.map(drop).with_context(unusable),
            }
            sleep(RETRY).await;
        }
    }
}

fn unusable() -> String {
    format!("cannot use Lease {SETTINGS_NAMESPACE}/{LEASE} to elect a leader")
}
