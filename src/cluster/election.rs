//! Leader election: of the emulators that serve one cluster, only the holder of a Lease acts.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::time::{sleep, timeout};

use super::objects::create::create_namespace;
use crate::model::settings::SETTINGS_NAMESPACE;

const LEASE: &str = "leader";
/// How long the Lease lasts, and so how long a standby waits after the leader has died. It is short, because a forced
/// Machine deletion must finish within 30 s even if the leader changes.
const LEASE_SECONDS: u64 = 10;
/// The Lease is renewed this many seconds before it would expire.
const GRACE_SECONDS: u64 = 7;
/// How long a leader keeps acting without seeing its Lease renewed. It is shorter than `LEASE_SECONDS`, so the leader
/// stops before its Lease expires, even though it sees each renewal a little late.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_secs(1);

pub struct Election {
    manager: LeaseManager,
    leases: Api<Lease>,
}

impl Election {
    pub async fn join(client: &Client) -> Result<Self> {
        create_namespace(client, SETTINGS_NAMESPACE).await?;
        let builder = LeaseManagerBuilder::new(client.clone(), LEASE).with_namespace(SETTINGS_NAMESPACE);
        let manager = builder.with_duration(LEASE_SECONDS).with_grace(GRACE_SECONDS).build().await;
        Ok(Self {
            manager: manager.with_context(unusable)?,
            leases: Api::namespaced(client.clone(), SETTINGS_NAMESPACE),
        })
    }

    pub async fn until_won(&self) -> Result<()> {
        tracing::info!("standing by for Lease {SETTINGS_NAMESPACE}/{LEASE}");
        self.until_changed().await?;
        tracing::info!("leading");
        Ok(())
    }

    /// Keeps renewing the Lease until it is lost, and then returns the cause.
    pub async fn until_lost(&self) -> anyhow::Error {
        let taken = || anyhow::anyhow!("another emulator has taken over Lease {SETTINGS_NAMESPACE}/{LEASE}");
        tokio::select! {
            changed = self.until_changed() => changed.err().unwrap_or_else(taken),
            () = self.until_not_renewed() => anyhow::anyhow!("stepping down, since Lease {SETTINGS_NAMESPACE}/{LEASE} cannot be renewed"),
        }
    }

    /// Returns once no renewal has been seen for `RENEWAL_DEADLINE`, since another emulator may soon become the leader.
    /// `LeaseManager` would not notice: it retries for ever, even when it is refused or its request hangs.
    async fn until_not_renewed(&self) {
        let mut last = None;
        loop {
            let next = async {
                loop {
                    let renewed = self.leases.get(LEASE).await.ok().and_then(|lease| lease.spec?.renew_time);
                    if renewed.is_some() && renewed != last {
                        return renewed;
                    }
                    sleep(RETRY).await;
                }
            };
            let Ok(renewed) = timeout(RENEWAL_DEADLINE, next).await else { return };
            last = renewed;
        }
    }

    /// Releases the Lease, so that the next emulator need not wait for it. The Lease runs out by itself, so a failure
    /// does not matter.
    pub async fn resign(self) {
        let _ = timeout(RETRY, self.manager.release()).await;
    }

    async fn until_changed(&self) -> Result<()> {
        loop {
            match self.manager.changed().await {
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
