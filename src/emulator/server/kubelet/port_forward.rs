//! Serves `kubectl port-forward`.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
};

use anyhow::Result;
use axum::{
    extract::{Path, Request, State},
    response::Response,
};
use tokio::{io::AsyncWriteExt, sync::mpsc, task::JoinSet};

use super::{
    spdy::{self, Stream},
    stub,
};
use crate::{
    api::meta::ObjectKey,
    backends::containers::{Runtime, network::Interface, relay},
};

pub async fn serve(
    State(runtime): State<Runtime>,
    Path((namespace, pod)): Path<(String, String)>,
    request: Request,
) -> Response {
    match runtime.pod(&ObjectKey::new(namespace, pod)).and_then(|pod| pod.interface()) {
        Some(interface) => spdy::upgrade(request, "portforward.k8s.io", move |opened| session(interface, opened)),
        None => stub::no_ports(),
    }
}

/// Pairs up the client's streams, and forwards each pair to the pod. For each connection the client opens one stream
/// for errors and one for data, with the same request ID.
async fn session(interface: Arc<Interface>, mut opened: mpsc::UnboundedReceiver<Stream>) {
    let (mut unpaired, mut connections) = (HashMap::new(), JoinSet::new());
    while let Some(stream) = opened.recv().await {
        let id = stream.header("requestid").to_owned();
        let Some(other) = unpaired.remove(&id) else {
            unpaired.insert(id, stream);
            continue;
        };
        let (mut errors, mut data) =
            if stream.header("streamtype") == "error" { (stream, other) } else { (other, stream) };
        let interface = interface.clone();
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            if let Err(error) = forward(&interface, &mut data).await {
                let message = format!("error forwarding port {}: {error}", data.header("port"));
                let _ = errors.io.write_all(message.as_bytes()).await;
            }
        });
    }
}

async fn forward(interface: &Interface, data: &mut Stream) -> Result<()> {
    let connection = interface.connect(SocketAddrV4::new(Ipv4Addr::LOCALHOST, data.header("port").parse()?)).await?;
    relay::both_ways(connection, &mut data.io).await;
    Ok(())
}
