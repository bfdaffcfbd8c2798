//! Looks up the DNS records that Kubernetes' DNS specification defines, and gives the same answers as OpenShift's
//! CoreDNS. A name outside the cluster is reported as nonexistent.

use std::net::Ipv4Addr;

use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{Namespace, Service},
    discovery::v1::{Endpoint, EndpointSlice},
};

use super::{
    endpoints::{address_of, cluster_address, is_ready, service_at, service_of, slices_of},
    party::DNS_NAMESPACE,
};
use crate::{
    api::meta::{Meta, ObjectKey},
    engine::{Index, View},
    model::network::{CLUSTER_DOMAIN, DNS_ADDRESS, Protocol},
};

const SPECIFICATION_VERSION: &str = "1.1.0";
/// The name of OpenShift's Service for DNS, which has a record here but no object.
const DNS_SERVICE_NAME: &str = "dns-default";

const SLICES_BY_HOST: Index<EndpointSlice, Ipv4Addr> = Index::new("address with hostname", |slice| {
    slice.endpoints.iter().filter(|endpoint| endpoint.hostname.is_some()).filter_map(address_of).collect()
});

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Record {
    A(Ipv4Addr),
    Cname(String),
    Ptr(String),
    /// An SRV record for `port` on the host named `target`. `address` is the IP address of that host.
    Srv {
        target: String,
        address: Ipv4Addr,
        port: u16,
    },
    Txt(&'static str),
    Soa,
}

/// Returns all records of `name`, which must be in lower case. Returns `None` if the name does not exist. A name may
/// exist without records.
pub fn records(view: &View, name: &str) -> Option<Vec<Record>> {
    if let Some(reversed) = name.strip_suffix(".in-addr.arpa") {
        return pointers(view, reversed.rsplit('.').join(".").parse().ok()?);
    }
    if name == CLUSTER_DOMAIN {
        return Some(vec![Record::Soa]);
    }
    let labels = name.strip_suffix(CLUSTER_DOMAIN)?.strip_suffix('.')?.split('.').collect_vec();
    let of_service = |name: &str, namespace: &str, part| of_service(view, &ObjectKey::new(namespace, name), part);
    match labels[..] {
        ["dns-version"] => Some(vec![Record::Txt(SPECIFICATION_VERSION)]),
        ["svc" | "pod"] => Some(Vec::new()),
        [namespace, "svc" | "pod"] => view.named::<Namespace>(namespace).map(|_| Vec::new()),
        // OpenShift sets CoreDNS's option `pods insecure`, so the name resolves even if no pod has that address.
        [dashed, namespace, "pod"] => {
            view.named::<Namespace>(namespace).and(Some(vec![Record::A(dashed.replace('-', ".").parse().ok()?)]))
        }
        [DNS_SERVICE_NAME, DNS_NAMESPACE, "svc"] => Some(vec![Record::A(DNS_ADDRESS)]),
        [service, namespace, "svc"] => of_service(service, namespace, Part::Whole),
        [host, service, namespace, "svc"] => of_service(service, namespace, Part::Endpoint(host)),
        [port, protocol, service, namespace, "svc"] => {
            of_service(service, namespace, Part::Port(port.strip_prefix('_')?, protocol.strip_prefix('_')?))
        }
        _ => None,
    }
}

/// What a DNS name refers to: a whole Service, one of its endpoints, or one of its ports.
#[derive(Clone, Copy, PartialEq)]
enum Part<'a> {
    Whole,
    Endpoint(&'a str),
    /// The port with this name and this protocol.
    Port(&'a str, &'a str),
}

/// The name, the protocol and the number of a Service's or a slice's port.
type Port<'a> = (Option<&'a str>, Option<&'a str>, Option<i32>);

fn of_service(view: &View, key: &ObjectKey, part: Part) -> Option<Vec<Record>> {
    let service = view.get::<Service>(key)?;
    let spec = service.spec.as_ref()?;
    if spec.type_.as_deref() == Some("ExternalName") {
        let target = spec.external_name.as_ref()?.trim_end_matches('.');
        let is_alias = part == Part::Whole && target.parse::<Ipv4Addr>().is_err();
        return is_alias.then(|| vec![Record::Cname(target.to_owned())]);
    }
    let mut records = Vec::new();
    if let Some(address) = cluster_address(service).filter(|_| !matches!(part, Part::Endpoint(_))) {
        let ports = spec.ports.iter().flatten().map(|it| (it.name.as_deref(), it.protocol.as_deref(), Some(it.port)));
        records = of_host(&name_of(key), address, ports, part);
    } else {
        for slice in slices_of(view, key) {
            let ports = slice.ports.iter().flatten().map(|it| (it.name.as_deref(), it.protocol.as_deref(), it.port));
            for (endpoint, address) in ready(slice) {
                let host = endpoint.hostname.clone().unwrap_or_else(|| address.to_string().replace('.', "-"));
                if !matches!(part, Part::Endpoint(wanted) if wanted != host) {
                    records.extend(of_host(&format!("{host}.{}", name_of(key)), address, ports.clone(), part));
                }
            }
        }
    }
    (!records.is_empty()).then(|| records.into_iter().unique().collect())
}

/// Returns a host's SRV records and its A record. If `part` names a port that the host lacks, returns no records.
fn of_host<'a>(host: &str, address: Ipv4Addr, ports: impl Iterator<Item = Port<'a>>, part: Part) -> Vec<Record> {
    let wanted = ports.filter(|(name, protocol, _)| match part {
        Part::Port(wanted, by) => *name == Some(wanted) && Protocol::of(*protocol).to_string() == by,
        Part::Whole | Part::Endpoint(_) => true,
    });
    let numbers = wanted.filter_map(|(.., number)| u16::try_from(number?).ok());
    let mut records = numbers.map(|port| Record::Srv { target: host.to_owned(), address, port }).collect_vec();
    if !(records.is_empty() && matches!(part, Part::Port(..))) {
        records.push(Record::A(address));
    }
    records
}

/// Returns the PTR records of an address. An endpoint's address has a PTR record only if the endpoint has a hostname.
fn pointers(view: &View, address: Ipv4Addr) -> Option<Vec<Record>> {
    let dns = (address == DNS_ADDRESS).then(|| ObjectKey::new(DNS_NAMESPACE, DNS_SERVICE_NAME));
    if let Some(service) = dns.or_else(|| service_at(view, address).map(Meta::key)) {
        return Some(vec![Record::Ptr(name_of(&service))]);
    }
    let names = view.find(&SLICES_BY_HOST, &address).into_iter().filter_map(|slice| {
        let host = ready(slice).filter(|(_, own)| *own == address).find_map(|(it, _)| it.hostname.as_ref())?;
        Some(Record::Ptr(format!("{host}.{}", name_of(&service_of(slice)?))))
    });
    Some(names.unique().collect_vec()).filter(|names| !names.is_empty())
}

fn ready(slice: &EndpointSlice) -> impl Iterator<Item = (&Endpoint, Ipv4Addr)> {
    slice.endpoints.iter().filter(|it| is_ready(it)).filter_map(|endpoint| Some((endpoint, address_of(endpoint)?)))
}

fn name_of(ObjectKey { namespace, name }: &ObjectKey) -> String {
    format!("{name}.{namespace}.svc.{CLUSTER_DOMAIN}")
}
