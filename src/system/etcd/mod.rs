//! A client of the cluster's real etcd, through its JSON gateway, for the few things that the API server cannot do.

mod bulk;

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use self::bulk::{KeyRange, KeyValue, WRITES_AT_ONCE};
use super::private_socket;
use crate::api::duration;

/// A call fails once etcd has been silent for this long. Only a frozen etcd reaches this limit, since a running etcd
/// times out its own requests within seconds.
const DEADLINE: Duration = Duration::from_secs(30);

pub struct Etcd {
    client: reqwest::Client,
    socket: PathBuf,
    deadline: Duration,
    /// The socket is reached through this descriptor of its folder, since its full path may be too long for a socket
    /// address.
    _folder: File,
}

/// A key and its value, both in base64.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Entry {
    key: String,
    value: String,
}

impl Entry {
    fn new(key: &str, value: &str) -> Self {
        Self { key: BASE64_STANDARD.encode(key), value: BASE64_STANDARD.encode(value) }
    }
}

/// The ID of a lease, a 64-bit number as text. When the lease is no longer renewed, etcd deletes the keys that are
/// attached to it.
pub struct Lease(String);

impl Etcd {
    pub fn at(folder: &Path, socket: &str) -> Result<Self> {
        Self::with_deadline(folder, socket, DEADLINE)
    }

    fn with_deadline(folder: &Path, socket: &str, deadline: Duration) -> Result<Self> {
        let opened = File::open(folder)?;
        let short_path = private_socket::short_path(&opened, socket);
        let client =
            reqwest::Client::builder().unix_socket(short_path).tls_certs_only([]).read_timeout(deadline).build()?;
        Ok(Self { client, socket: folder.join(socket), deadline, _folder: opened })
    }

    pub async fn grant(&self, life: Duration) -> Result<Lease> {
        let answer = self.call("lease/grant", json!({"TTL": life.as_secs()})).await?;
        Ok(Lease(answer["ID"].as_str().context("etcd has granted no lease")?.to_owned()))
    }

    /// Attaches a key to a lease, so that etcd deletes it when the lease runs out. The key must exist, and keeps its
    /// value.
    pub async fn attach_to_lease(&self, key: &str, Lease(id): &Lease) -> Result<()> {
        self.call("kv/put", json!({"key": BASE64_STANDARD.encode(key), "lease": id, "ignore_value": true}))
            .await
            .map(drop)
    }

    /// Extends a lease, without writing any key. Renewing a lease that has run out is no error, and has no effect.
    pub async fn renew(&self, Lease(id): &Lease) -> Result<()> {
        self.call("lease/keepalive", json!({"ID": id})).await.map(drop)
    }

    /// Has etcd forget its history before this revision, in the background. It then reuses that space in its file.
    pub async fn compact(&self, revision: u64) -> Result<()> {
        self.call("kv/compaction", json!({"revision": revision})).await.map(drop)
    }

    pub async fn has(&self, key: &str) -> Result<bool> {
        let answer = self.call("kv/range", json!({"key": BASE64_STANDARD.encode(key), "count_only": true})).await?;
        Ok(answer.get("count").is_some())
    }

    pub async fn put(&self, key: &str, value: &str) -> Result<()> {
        self.call("kv/put", json!(Entry::new(key, value))).await.map(drop)
    }

    /// Whether the key has this value. etcd answers the read only after it has applied every write that it has
    /// accepted.
    pub async fn holds(&self, key: &str, value: &str) -> Result<bool> {
        let entry = Entry::new(key, value);
        Ok(self.range(json!({"key": entry.key})).await? == [entry])
    }

    /// All entries whose keys begin with `folder` and a slash.
    pub async fn read_folder(&self, folder: &str) -> Result<Vec<Entry>> {
        let [key, range_end] = ['/', '0'].map(|end| BASE64_STANDARD.encode(format!("{folder}{end}")));
        self.range(json!({"key": key, "range_end": range_end})).await
    }

    async fn range(&self, request: Value) -> Result<Vec<Entry>> {
        let mut answer = self.call("kv/range", request).await?;
        Ok(serde_json::from_value::<Option<_>>(answer["kvs"].take())?.unwrap_or_default())
    }

    pub async fn write_all(&self, entries: &[Entry]) -> Result<()> {
        // etcd allows at most 128 operations in one transaction.
        for entries in entries.chunks(128) {
            let puts = Vec::from_iter(entries.iter().map(|entry| json!({"request_put": entry})));
            self.call("kv/txn", json!({"success": puts})).await?;
        }
        Ok(())
    }

    async fn call(&self, method: &str, request: Value) -> Result<Value> {
        self.call_for(method, request).await
    }

    async fn call_for<T: DeserializeOwned>(&self, method: &str, request: Value) -> Result<T> {
        let request = self.client.post(format!("http://localhost/v3/{method}")).json(&request);
        let answer = async { request.send().await?.error_for_status()?.json().await };
        answer.await.map_err(|error| match error.is_timeout() {
            true => {
                anyhow!("etcd at {} has said nothing for {}", self.socket.display(), duration::format(self.deadline))
            }
            false => error.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[tokio::test]
    async fn a_silent_etcd_is_given_up_on_and_named() {
        #[expect(deprecated, reason = "ring is the one provider that the program has")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("etcd");
        let _silent = UnixListener::bind(&socket).unwrap();
        let etcd = Etcd::with_deadline(folder.path(), "etcd", Duration::from_millis(100)).unwrap();
        let error = etcd.has("key").await.unwrap_err();
        assert_eq!(error.to_string(), format!("etcd at {} has said nothing for 100ms", socket.display()));
    }
}
