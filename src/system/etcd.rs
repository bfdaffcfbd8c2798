//! The cluster's own etcd, by its JSON gateway, for the little that the API server offers no way to do.

use std::{fs::File, os::fd::AsRawFd, path::Path, time::Duration};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub struct Etcd {
    client: reqwest::Client,
    /// The socket is reached through this descriptor, since its own path may be too long for one.
    _folder: File,
}

/// A key and its value, both in base64.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    key: String,
    value: String,
}

/// When it is no longer renewed, etcd deletes the keys that are tied to it. It holds the ID, a 64-bit number as text.
pub struct Lease(String);

impl Etcd {
    pub fn at(folder: &Path, socket: &str) -> Result<Self> {
        let folder = File::open(folder)?;
        let socket = format!("/proc/self/fd/{}/{socket}", folder.as_raw_fd());
        Ok(Self { client: reqwest::Client::builder().unix_socket(socket).tls_certs_only([]).build()?, _folder: folder })
    }

    pub async fn grant(&self, life: Duration) -> Result<Lease> {
        let answer = self.call("lease/grant", json!({"TTL": life.as_secs()})).await?;
        Ok(Lease(answer["ID"].as_str().context("etcd has granted no lease")?.to_owned()))
    }

    /// The key must exist, and keeps its value.
    pub async fn tie(&self, key: &str, Lease(id): &Lease) -> Result<()> {
        self.call("kv/put", json!({"key": BASE64_STANDARD.encode(key), "lease": id, "ignore_value": true}))
            .await
            .map(drop)
    }

    /// It writes nothing. Renewing a lease that has run out is no error, and has no effect.
    pub async fn renew(&self, Lease(id): &Lease) -> Result<()> {
        self.call("lease/keepalive", json!({"ID": id})).await.map(drop)
    }

    pub async fn has(&self, key: &str) -> Result<bool> {
        let answer = self.call("kv/range", json!({"key": BASE64_STANDARD.encode(key), "count_only": true})).await?;
        Ok(answer.get("count").is_some())
    }

    /// All entries whose keys begin with `folder` and a slash.
    pub async fn read_folder(&self, folder: &str) -> Result<Vec<Entry>> {
        let [key, range_end] = ['/', '0'].map(|end| BASE64_STANDARD.encode(format!("{folder}{end}")));
        let mut answer = self.call("kv/range", json!({"key": key, "range_end": range_end})).await?;
        Ok(serde_json::from_value::<Option<_>>(answer["kvs"].take())?.unwrap_or_default())
    }

    pub async fn write_all(&self, entries: &[Entry]) -> Result<()> {
        // A transaction may have 128.
        for entries in entries.chunks(128) {
            let puts = Vec::from_iter(entries.iter().map(|entry| json!({"request_put": entry})));
            self.call("kv/txn", json!({"success": puts})).await?;
        }
        Ok(())
    }

    async fn call(&self, method: &str, request: Value) -> Result<Value> {
        let response = self.client.post(format!("http://localhost/v3/{method}")).json(&request).send().await?;
        Ok(response.error_for_status()?.json().await?)
    }
}
