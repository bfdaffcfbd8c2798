//! `port-forward`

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
use tokio::{
    io::{AsyncWriteExt, copy_bidirectional},
    sync::mpsc,
    task::JoinSet,
};

use super::{
    spdy::{self, Stream},
    stub,
};
use crate::{
    api::meta::ObjectKey,
    runtime::{Runtime, network::Interface},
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

/// For each connection the client opens a stream for errors and one for data, with the same request ID.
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
    let mut connection =
        interface.connect(SocketAddrV4::new(Ipv4Addr::LOCALHOST, data.header("port").parse()?)).await?;
    // An error would end the client's whole session, and either side may reset a connection at any time.
    let _ = copy_bidirectional(&mut connection, &mut data.io).await;
    Ok(())
}
