//! Serves IPMI for the hosts that ask for it, each on a loopback UDP port of its own.
//!
//! No command reaches a host without a session that was opened with the credentials in that host's Secret.

mod commands;
mod protocol;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use ring::rand::{SystemRandom, generate};
use tokio::{
    net::UdpSocket,
    sync::{Notify, watch},
    task::{AbortHandle, JoinSet},
    time::sleep,
};

use self::protocol::{Account, Received, Sessions};
use super::bmc::{Bmcs, credentials};
use crate::{
    api::{BareMetalHost, identity::Digest, meta::Meta},
    backends::containers::raise_file_limit,
    controllers::hardware,
    engine::{Index, View},
    model::bmc::ipmi_port,
};

const SERVED: Index<BareMetalHost, ()> = Index::new("ipmi", |host| Vec::from_iter(ipmi_port(host).map(drop)));
const BY_PORT: Index<BareMetalHost, u16> = Index::new("ipmi port", |host| Vec::from_iter(ipmi_port(host)));

/// The pause after a change to hosts, so that a burst of changes costs only one look at the cache.
const PAUSE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// The size of the receive buffer, which is larger than any IPMI packet.
const LARGEST_DATAGRAM: usize = 512;

/// Keeps a UDP socket open for each host that uses IPMI, and publishes the port numbers on `ports`. The caller notifies
/// `changes` whenever a host changes.
pub async fn serve(bmcs: Bmcs, changes: Arc<Notify>, ports: watch::Sender<BTreeSet<u16>>) {
    let (mut tasks, mut listeners) = (JoinSet::new(), BTreeMap::<u16, AbortHandle>::new());
    let listed = |view: &View| BTreeSet::from_iter(view.find(&SERVED, &()).into_iter().filter_map(ipmi_port));
    while let Some(wanted) = bmcs.cache.read(listed).await {
        if *ports.borrow() != wanted {
            raise_file_limit();
            listeners.extract_if(.., |port, _| !wanted.contains(port)).for_each(|(_, task)| task.abort());
            while tasks.try_join_next().is_some() {}
            for &port in &wanted {
                listeners.entry(port).or_insert_with(|| tasks.spawn(listen(bmcs.clone(), port)));
            }
            ports.send_replace(wanted);
        }
        changes.notified().await;
        sleep(PAUSE).await;
    }
}

async fn listen(bmcs: Bmcs, port: u16) {
    let (socket, mut sessions, mut datagram) = (bind(port).await, Sessions::default(), [0; LARGEST_DATAGRAM]);
    loop {
        let Ok((length, client)) = socket.recv_from(&mut datagram).await else { continue };
        if let Some(reply) = answer(&bmcs, port, &mut sessions, &datagram[..length]).await {
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

async fn bind(port: u16) -> UdpSocket {
    let mut has_warned = false;
    loop {
        match UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(socket) => return socket,
            Err(error) if !has_warned => tracing::warn!("cannot serve IPMI until UDP port {port} is free: {error}"),
            Err(_) => {}
        }
        has_warned = true;
        sleep(RETRY).await;
    }
}

async fn answer(bmcs: &Bmcs, port: u16, sessions: &mut Sessions, datagram: &[u8]) -> Option<Vec<u8>> {
    let account = bmcs.cache.read(move |view| account(view, port)).await??;
    let call = match sessions.receive(datagram, &account, generate(&SystemRandom::new()).ok()?.expose())? {
        Received::Reply(reply) => return Some(reply),
        Received::Call(call) => call,
    };
    let (request, is_operator) = (call.request.clone(), call.is_operator);
    let run = move |view: &View| match host(view, port) {
        Some(host) => commands::run(view, host, &request, is_operator),
        None => (Err(commands::BUSY), None),
    };
    call.reply(bmcs.answer(run).await.unwrap_or(Err(commands::BUSY)))
}

/// The host whose BMC has this port. It is `None` while the BMC is unreachable, so that no packet is answered.
fn host<'a>(view: &View<'a>, port: u16) -> Option<&'a BareMetalHost> {
    let host = view.find(&BY_PORT, &port).into_iter().next()?;
    hardware::of_host(view, host).reach_bmc(view, host).ok().map(|_| host)
}

fn account(view: &View, port: u16) -> Option<Account> {
    let host = host(view, port)?;
    let (name, password) = credentials(view.get(&host.key().sibling(&host.spec.bmc.credentials_name))?)?;
    Some(Account { name: name.into(), password: password.into(), guid: Digest::of(&[&host.id()]).uuid().into_bytes() })
}
