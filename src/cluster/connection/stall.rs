//! A timeout for an external program that downloads files and has no timeout of its own.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};
use walkdir::WalkDir;

use crate::api::duration;

/// Awaits `work`, but fails if the total size of the files in `folder` stays the same for `limit`.
pub async fn unless_stalled<T>(folder: &Path, limit: Duration, work: impl Future<Output = T>) -> Result<T> {
    let stall = async {
        let (mut size, mut since) = (size_of(folder), Instant::now());
        while since.elapsed() < limit {
            sleep(limit / 20).await;
            if std::mem::replace(&mut size, size_of(folder)) != size {
                since = Instant::now();
            }
        }
    };
    tokio::select! {
        biased;
        done = work => Ok(done),
        () = stall => bail!("nothing has arrived for {}", duration::format(limit)),
    }
}

fn size_of(folder: &Path) -> u64 {
    WalkDir::new(folder).into_iter().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum()
}

#[cfg(test)]
mod tests {
    use std::{fs, future};

    use super::*;

    #[tokio::test]
    async fn a_slow_download_goes_on_and_a_stalled_one_ends() {
        let (folder, limit) = (tempfile::tempdir().unwrap(), Duration::from_millis(200));
        let slow = async {
            for size in 1..100 {
                fs::write(folder.path().join("blob"), vec![0; size]).unwrap();
                sleep(limit / 40).await;
            }
        };
        unless_stalled(folder.path(), limit, slow).await.unwrap();
        let stalled = unless_stalled(folder.path(), limit, future::pending::<()>()).await;
        assert_eq!(stalled.unwrap_err().to_string(), "nothing has arrived for 200ms");
    }
}
