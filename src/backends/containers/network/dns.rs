//! The pods' name server. It knows the names of Services and of their endpoints, and no others.

use std::{net::Ipv4Addr, sync::Arc};

use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client};
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE, rdata::RData};
use tokio::net::UdpSocket;

use super::dial::{ready_addresses, slices_of};
use crate::{api::meta::ObjectKey, model::network::CLUSTER_DOMAIN};

const TTL_SECONDS: u32 = 5;
/// An answer lists at most this many addresses, so that it stays small enough for every resolver.
const MOST_ADDRESSES: usize = 12;

pub async fn serve(socket: UdpSocket, client: Client) {
    let (socket, mut query) = (Arc::new(socket), [0; 1500]);
    loop {
        let Ok((length, asker)) = socket.recv_from(&mut query).await else { continue };
        let (socket, client, query) = (socket.clone(), client.clone(), query[..length].to_vec());
        tokio::spawn(async move { socket.send_to(&answer(&client, &query).await?, asker).await.ok() });
    }
}

/// Builds the reply to a DNS query. Returns `None` if the datagram is not a query.
async fn answer(client: &Client, query: &[u8]) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?.clone();
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_AVAILABLE);
    match addresses(client, &question.qname.to_string().to_lowercase()).await {
        Err(_) => *reply.rcode_mut() = RCODE::ServerFailure,
        Ok(addresses) if addresses.is_empty() => *reply.rcode_mut() = RCODE::NameError,
        Ok(addresses) if question.qtype == QTYPE::TYPE(TYPE::A) => {
            let record = |address: Ipv4Addr| {
                ResourceRecord::new(question.qname.clone(), CLASS::IN, TTL_SECONDS, RData::A(address.into()))
            };
            reply.answers.extend(addresses.into_iter().take(MOST_ADDRESSES).map(record));
        }
        Ok(_) => {}
    }
    reply.questions.push(question);
    reply.build_bytes_vec_compressed().ok()
}

async fn addresses(client: &Client, name: &str) -> kube::Result<Vec<Ipv4Addr>> {
    let Some((hostname, key)) = parse(name) else { return Ok(Vec::new()) };
    let service = Api::<Service>::namespaced(client.clone(), &key.namespace).get_opt(&key.name).await?;
    let Some(spec) = service.and_then(|service| service.spec) else { return Ok(Vec::new()) };
    if let (None, Some(address)) = (hostname, spec.cluster_ip.and_then(|address| address.parse().ok())) {
        return Ok(vec![address]);
    }
    let slices = slices_of(client, &key).await?;
    let endpoints = slices.iter().flat_map(ready_addresses).filter(|(_, own)| hostname.is_none() || hostname == *own);
    Ok(endpoints.map(|(address, _)| address).collect())
}

/// Splits a name of the form `[HOSTNAME.]SERVICE.NAMESPACE.svc.cluster.local` into its hostname and its Service.
fn parse(name: &str) -> Option<(Option<&str>, ObjectKey)> {
    let labels = name.strip_suffix(CLUSTER_DOMAIN)?.strip_suffix(".svc.")?;
    if !labels.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) {
        return None;
    }
    match labels.split('.').collect::<Vec<_>>()[..] {
        [service, namespace] => Some((None, ObjectKey::new(namespace, service))),
        [hostname, service, namespace] => Some((Some(hostname), ObjectKey::new(namespace, service))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_services_and_their_endpoints_are_looked_up() {
        assert_eq!(parse("db.shop.svc.cluster.local"), Some((None, ObjectKey::new("shop", "db"))));
        assert_eq!(parse("db-0.db.shop.svc.cluster.local"), Some((Some("db-0"), ObjectKey::new("shop", "db"))));
        for other in ["example.com", "db.svc.cluster.local", "a.b.c.d.svc.cluster.local", "a/b.c.svc.cluster.local"] {
            assert_eq!(parse(other), None);
        }
    }
}
