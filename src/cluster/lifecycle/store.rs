//! Checks that etcd can store data, and describes the damage if its files are corrupt.
//!
//! It is not enough that etcd has started. If the end of its write-ahead log is lost, it answers every read and drops
//! every write.

use anyhow::{Result, anyhow};
use uuid::Uuid;

use crate::{
    cluster::{connection::wait, control_plane::commands::ETCD_SOCKET, folder::paths::ETCD_FOLDER, local::Cluster},
    system::etcd::Etcd,
};

/// The etcd key for the test write. It is outside `/registry`, so the API server never sees it.
const PROBE_KEY: &str = "/fauxmetal/probe";

/// Text that etcd prints when it exits because of a corrupt database page or log record.
const SIGNS_OF_DAMAGE: [&str; 4] = ["panic: ", "fatal error: fault", r#""level":"panic""#, "wal: "];

impl Cluster {
    /// Waits until etcd answers, and fails unless it then takes a write.
    pub async fn prove_store(&self) -> Result<()> {
        let etcd = Etcd::at(&self.folder, ETCD_SOCKET)?;
        // This retries, because etcd's socket exists before etcd listens, and etcd listens before it has elected
        // itself.
        wait::until("etcd answers", async || etcd.has(PROBE_KEY).await).await?;
        let value = Uuid::new_v4().to_string();
        if etcd.put(PROBE_KEY, &value).await.is_ok() {
            return Ok(());
        }
        // The write has failed, but on a slow disk a write can time out and still be applied later. A read waits until
        // etcd has applied all pending writes, so reading the key back shows whether the write was only slow or was
        // dropped.
        if wait::until("etcd answers", async || etcd.holds(PROBE_KEY, &value).await).await? {
            return Ok(());
        }
        Err(self.damaged_store("etcd answers, but takes no write"))
    }

    /// Returns an error if the last lines in the log of an etcd that has exited show that its store is damaged.
    pub fn damage_shown_by(&self, last_lines: &str) -> Option<anyhow::Error> {
        let sign = last_lines.lines().rfind(|line| SIGNS_OF_DAMAGE.iter().any(|sign| line.contains(sign)))?;
        let log = self.command_line("logs etcd");
        Some(self.damaged_store(&format!("etcd cannot open it ({}; `{log}` has more)", sign.trim())))
    }

    fn damaged_store(&self, evidence: &str) -> anyhow::Error {
        anyhow!(
            "the store of cluster {} is damaged: {evidence}. Put back a copy of {}, or start afresh after `{}`",
            self.name,
            self.folder.join(ETCD_FOLDER).display(),
            self.command_line("down")
        )
    }
}
