//! The pods' name server. It answers from the [`zone`], over UDP and TCP.

use std::{io, sync::Arc};

use itertools::Itertools;
use simple_dns::{
    CLASS, Name, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE,
    rdata::{OPT, RData, SOA, SRV, TXT},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UdpSocket},
    time::{Duration, timeout},
};

use super::{
    interface::Sockets,
    zone::{self, Record},
};
use crate::{
    engine::{Handle, View},
    model::network::{CLUSTER_DOMAIN, DNS_SERVICE, Protocol},
};

const TTL_SECONDS: u32 = 5;
/// The size of the largest answer over UDP, for a client without EDNS and for one with it.
const PLAIN_SIZE: u16 = 512;
const EDNS_SIZE: u16 = 1232;
/// No record takes fewer bytes than this.
const SMALLEST_RECORD: usize = 12;
/// The longest chain of CNAME records that is followed. There must be a limit, since the records may form a loop.
const MOST_ALIASES: usize = 8;
/// A TCP connection is closed when it has waited this long for a query, since the client's pod may be gone and would
/// then never close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(sockets: &Sockets, cache: &Handle) -> io::Result<()> {
    let (socket, listener) = (sockets.udp(Some(DNS_SERVICE)).await?, sockets.listen(DNS_SERVICE).await?);
    tokio::spawn(serve_udp(socket, cache.clone()));
    tokio::spawn(serve_tcp(listener, cache.clone()));
    Ok(())
}

async fn serve_udp(socket: UdpSocket, cache: Handle) {
    let (socket, mut buffer) = (Arc::new(socket), [0; EDNS_SIZE as usize]);
    loop {
        let Ok((length, asker)) = socket.recv_from(&mut buffer).await else { continue };
        let (socket, cache, query) = (socket.clone(), cache.clone(), buffer[..length].to_vec());
        tokio::spawn(async move { socket.send_to(&ask(&cache, &query, Protocol::Udp).await?, asker).await.ok() });
    }
}

async fn serve_tcp(mut listener: TcpListener, cache: Handle) {
    loop {
        let (mut stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let cache = cache.clone();
        tokio::spawn(
            async move { while let Ok(Some(())) = timeout(IDLE_TIMEOUT, exchange(&mut stream, &cache)).await {} },
        );
    }
}

/// Answers one query on a connection, where each message follows its length. Returns `None` if the connection is over.
async fn exchange(stream: &mut TcpStream, cache: &Handle) -> Option<()> {
    let mut query = vec![0; stream.read_u16().await.ok()?.into()];
    stream.read_exact(&mut query).await.ok()?;
    let reply = ask(cache, &query, Protocol::Tcp).await?;
    let message = [&u16::try_from(reply.len()).ok()?.to_be_bytes()[..], &reply].concat();
    stream.write_all(&message).await.ok()
}

async fn ask(cache: &Handle, query: &[u8], protocol: Protocol) -> Option<Vec<u8>> {
    let query = Query::parse(query)?;
    cache.read(move |view| query.answer(view, protocol)).await?
}

pub(super) struct Query {
    id: u16,
    question: Question<'static>,
    name: String,
    wants_recursion: bool,
    /// The size of the largest datagram that the client takes, if it uses EDNS.
    edns_size: Option<u16>,
}

impl Query {
    /// Returns `None` if the bytes are not a query.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let packet = Packet::parse(bytes).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))?;
        let question = packet.questions.first()?.clone().into_owned();
        let name = question.qname.as_bytes().map(String::from_utf8_lossy).join(".");
        Some(Self {
            id: packet.id(),
            question,
            name,
            wants_recursion: packet.has_flags(PacketFlag::RECURSION_DESIRED),
            edns_size: packet.opt().map(|options| options.udp_packet_size),
        })
    }

    pub fn answer(self, view: &View, protocol: Protocol) -> Option<Vec<u8>> {
        let mut reply = Packet::new_reply(self.id);
        reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_AVAILABLE);
        if self.wants_recursion {
            reply.set_flags(PacketFlag::RECURSION_DESIRED);
        }
        *reply.opt_mut() =
            self.edns_size.map(|_| OPT { opt_codes: Vec::new(), udp_packet_size: EDNS_SIZE, version: 0 });
        resolve(view, self.name, self.question.qtype, &mut reply);
        reply.questions.push(self.question);
        let size = match protocol {
            Protocol::Udp => self.edns_size.unwrap_or_default().clamp(PLAIN_SIZE, EDNS_SIZE),
            Protocol::Tcp | Protocol::Sctp => u16::MAX,
        };
        encode_within(reply, size.into())
    }
}

/// Adds a name's records of one type to the reply, after the aliases that lead to them.
fn resolve(view: &View, mut name: String, type_: QTYPE, reply: &mut Packet<'static>) {
    let is_in_zone = name.to_lowercase().ends_with(CLUSTER_DOMAIN);
    for _ in 0..MOST_ALIASES {
        let Some(records) = zone::records(view, &name.to_lowercase()) else {
            if reply.answers.is_empty() {
                *reply.rcode_mut() = RCODE::NameError;
            }
            break;
        };
        // The SRV records share a total weight of 100 equally.
        let ports = records.iter().filter(|it| matches!(it, Record::Srv { .. })).count();
        let weight = (100 / ports.clamp(1, 100)) as u16;
        if let [alias @ Record::Cname(target)] = &records[..]
            && type_ != QTYPE::TYPE(TYPE::CNAME)
        {
            reply.answers.push(encode(&name, alias, weight));
            name.clone_from(target);
            continue;
        }
        reply.answers.extend(records.iter().map(|it| encode(&name, it, weight)).filter(|it| it.match_qtype(type_)));
        let hosts = records.iter().filter_map(|record| match record {
            Record::Srv { target, address, .. } if type_ == QTYPE::TYPE(TYPE::SRV) => Some((target, *address)),
            _ => None,
        });
        reply.additional_records.extend(hosts.unique().map(|(host, address)| encode(host, &Record::A(address), 0)));
        break;
    }
    // The zone's SOA record tells a resolver for how long it may remember that there is no answer.
    if reply.answers.is_empty() && is_in_zone {
        reply.name_servers.push(encode(CLUSTER_DOMAIN, &Record::Soa, 0));
    }
}

fn encode(owner: &str, record: &Record, weight: u16) -> ResourceRecord<'static> {
    let name = |text: &str| Name::new_unchecked(text).into_owned();
    let data = match record {
        Record::A(address) => RData::A((*address).into()),
        Record::Cname(target) => RData::CNAME(name(target).into()),
        Record::Ptr(target) => RData::PTR(name(target).into()),
        Record::Srv { target, port, .. } => RData::SRV(SRV { priority: 0, weight, port: *port, target: name(target) }),
        Record::Txt(text) => RData::TXT(TXT::try_from(*text).unwrap_or_default()),
        Record::Soa => RData::SOA(SOA {
            mname: name(&format!("ns.dns.{CLUSTER_DOMAIN}")),
            rname: name(&format!("hostmaster.{CLUSTER_DOMAIN}")),
            serial: 1,
            refresh: 7200,
            retry: 1800,
            expire: 86400,
            minimum: TTL_SECONDS,
        }),
    };
    ResourceRecord::new(name(owner), CLASS::IN, TTL_SECONDS, data)
}

/// Encodes as much of a reply as fits. If answers had to be dropped, the reply is marked as truncated, and the client
/// asks again over TCP.
fn encode_within(mut reply: Packet, size: usize) -> Option<Vec<u8>> {
    loop {
        let bytes = reply.build_bytes_vec_compressed().ok()?;
        if bytes.len() <= size {
            return Some(bytes);
        }
        if reply.additional_records.is_empty() {
            reply.answers.pop()?;
            reply.answers.truncate(size / SMALLEST_RECORD);
            reply.set_flags(PacketFlag::TRUNCATION);
        }
        reply.additional_records.clear();
    }
}
