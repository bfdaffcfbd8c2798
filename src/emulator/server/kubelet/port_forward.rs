//! Serves `kubectl port-forward`.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddrV4},
    num::NonZeroU16,
    sync::Arc,
};

use axum::{
    extract::{Path, Query, Request, State},
    response::Response,
};
use futures::future::join_all;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
    task::JoinSet,
};

use super::{
    spdy::{self, Stream},
    stub,
    websocket::{self, Protocol},
};
use crate::{
    api::meta::ObjectKey,
    backends::containers::{Runtime, beside, network::Interface, relay},
};

const WEBSOCKET_PROTOCOLS: [Protocol; 3] = [Protocol::Unnamed, Protocol::V4, Protocol::V4Base64];
/// The most ports that one WebSocket can forward, since each port takes two of its 255 channels.
const MOST_PORTS: usize = 127;

pub async fn serve(
    State(runtime): State<Runtime>,
    Path((namespace, pod)): Path<(String, String)>,
    Query(query): Query<Vec<(String, String)>>,
    request: Request,
) -> Response {
    let Some(interface) = runtime.pod(&ObjectKey::new(namespace, pod)).and_then(|pod| pod.interface()) else {
        return stub::no_ports();
    };
    if !websocket::is_asked_for(&request) {
        return spdy::upgrade(request, "portforward.k8s.io", move |opened| over_spdy(interface, opened));
    }
    let lists = query.iter().filter(|(name, _)| name == "port").map(|(_, list)| list);
    match lists.flat_map(|list| list.split(',')).map(parse_port).collect::<Result<Vec<_>, _>>() {
        Ok(ports) if ports.is_empty() => stub::refuse(r#"query parameter "port" is required"#),
        Ok(ports) if ports.len() > MOST_PORTS => {
            stub::refuse(format!("a WebSocket carries at most {MOST_PORTS} ports"))
        }
        Ok(ports) => over_websocket(request, interface, ports),
        Err(message) => stub::refuse(message),
    }
}

/// Pairs up the client's streams, and forwards each pair to the pod. For each connection the client opens one stream
/// for errors and one for data, with the same request ID.
async fn over_spdy(interface: Arc<Interface>, mut opened: mpsc::UnboundedReceiver<Stream>) {
    let (mut unpaired, mut connections) = (HashMap::new(), JoinSet::new());
    while let Some(stream) = opened.recv().await {
        let id = stream.header("requestid").to_owned();
        let Some(other) = unpaired.remove(&id) else {
            unpaired.insert(id, stream);
            continue;
        };
        let (mut errors, data) = if stream.header("streamtype") == "error" { (stream, other) } else { (other, stream) };
        let interface = interface.clone();
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            match parse_port(data.header("port")) {
                Ok(port) => {
                    if let Some(connection) = connect(&interface, port, &mut errors.io).await {
                        relay::both_ways(connection, data.io).await;
                    }
                }
                Err(message) => _ = errors.io.write_all(message.as_bytes()).await,
            }
        });
    }
}

/// Makes one connection to each port. A port has an even channel for data and the next one for errors, and the first
/// message on both is the port's number.
fn over_websocket(request: Request, interface: Arc<Interface>, ports: Vec<u16>) -> Response {
    websocket::upgrade(request, &WEBSOCKET_PROTOCOLS, |channels| {
        let connections = ports.into_iter().zip((0..u8::MAX).step_by(2)).map(|(port, channel)| {
            let (input, mut output) = (channels.reader(channel), channels.writer(channel));
            let (mut errors, interface) = (channels.writer(channel + 1), interface.clone());
            async move {
                output.send(&port.to_le_bytes()).await;
                errors.send(&port.to_le_bytes()).await;
                let Some(mut connection) = connect(&interface, port, &mut errors).await else { return };
                let (from_pod, to_pod) = connection.split();
                // A WebSocket client cannot half-close a channel, so the connection ends when the pod stops sending.
                beside(relay::one_way(input, to_pod), relay::one_way(from_pod, output)).await;
            }
        });
        let connections = join_all(connections);
        async { _ = connections.await }
    })
}

/// Connects to a port of the pod, or tells the client why that has failed.
async fn connect(interface: &Interface, port: u16, errors: &mut (impl AsyncWrite + Unpin)) -> Option<TcpStream> {
    match interface.connect(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)).await {
        Ok(connection) => Some(connection),
        Err(error) => {
            let _ = errors.write_all(format!("error forwarding port {port}: {error}").as_bytes()).await;
            None
        }
    }
}

fn parse_port(text: &str) -> Result<u16, String> {
    text.parse().map(NonZeroU16::get).map_err(|error| format!("unable to parse {text:?} as a port: {error}"))
}
