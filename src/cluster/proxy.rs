//! The client with which `explore` controls the emulator's API proxy. Pods whose containers really run send their API
//! requests through that proxy, which can record the requests in a *trace* and can disturb them.
//!
//! A trace is kept only in the emulator's memory, so it is lost when the emulator ends.

use std::fs::File;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::local::Cluster;
use crate::{
    model::{
        api_request::ApiRequest,
        disturbance::{Disturbance, SOCKET, Trace},
    },
    system::private_socket,
};

pub struct Proxy {
    client: reqwest::Client,
    /// The socket is reached through this descriptor of its folder, since its full path may be too long for a socket
    /// address.
    _folder: File,
}

impl Cluster {
    pub fn proxy(&self) -> Result<Proxy> {
        let folder = File::open(&self.folder).with_context(|| format!("cannot open {}", self.folder.display()))?;
        let socket = private_socket::short_path(&folder, SOCKET);
        let client = reqwest::Client::builder().unix_socket(socket).tls_certs_only([]).build()?;
        Ok(Proxy { client, _folder: folder })
    }
}

impl Proxy {
    /// Makes the emulator's proxy begin a new trace, which is a record of the API requests of the pods that really run.
    /// If `disturbance` is given, the proxy will interfere with the one request that it describes, for example by
    /// failing that request. Any earlier trace and disturbance are discarded.
    pub async fn begin(&self, disturbance: Option<&Disturbance>) -> Result<()> {
        send(self.client.put("http://proxy/trace").json(&disturbance)).await
    }

    /// Returns the trace so far without its first `skipped` requests, so that a caller that polls gets only the
    /// requests that it has not yet seen.
    pub async fn trace(&self, skipped: usize) -> Result<Trace> {
        send(self.client.get(format!("http://proxy/trace/{skipped}"))).await
    }

    /// Waits until the proxy has interfered with a request as `begin` asked it to, and returns that request. If no
    /// request matches, this never returns.
    pub async fn until_fired(&self) -> Result<ApiRequest> {
        send(self.client.get("http://proxy/fired")).await
    }
}

async fn send<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T> {
    let answer = async { request.send().await?.error_for_status()?.json().await };
    answer.await.context("the emulator's proxy does not answer")
}
