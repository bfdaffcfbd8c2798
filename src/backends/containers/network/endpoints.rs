//! Finds the Service at an address, and the endpoints to which kube-proxy would send its connections.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    time::Duration,
};

use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{Service, ServicePort},
    discovery::v1::{Endpoint, EndpointSlice},
};

use crate::{
    api::meta::{Meta, ObjectKey},
    engine::{Index, View},
    model::network::{API_ADDRESS, DNS_SERVICE, Destination, Protocol},
};

const BY_ADDRESS: Index<Service, Ipv4Addr> = Index::new("network/address", |it| Vec::from_iter(cluster_address(it)));
const SLICES: Index<EndpointSlice, ObjectKey> = Index::new("service", |slice| Vec::from_iter(service_of(slice)));
const DEFAULT_AFFINITY: Duration = Duration::from_hours(3);

/// One port of a Service that has a cluster IP.
pub struct Frontend<'a> {
    pub destination: Destination,
    pub service: &'a Service,
    port: &'a ServicePort,
}

impl<'a> Frontend<'a> {
    /// Lists a Service's ports, except the ports at which the emulator itself answers as the API server or as DNS.
    pub fn all_of(service: &'a Service) -> impl Iterator<Item = Self> + use<'a> {
        service.spec.iter().flat_map(|spec| spec.ports.iter().flatten()).filter_map(move |port| {
            let address = SocketAddrV4::new(cluster_address(service)?, port.port.try_into().ok()?);
            let destination = Destination { protocol: Protocol::of(port.protocol.as_deref()), address };
            (*address.ip() != API_ADDRESS && address != DNS_SERVICE).then_some(Self { destination, service, port })
        })
    }

    pub fn at(view: &View<'a>, destination: Destination) -> Option<Self> {
        Self::all_of(service_at(view, *destination.address.ip())?).find(|it| it.destination == destination)
    }

    /// Returns the endpoints that get new connections: the ready ones or, if there are none, those that are terminating
    /// and still serve. `node` is the client's Node, which matters under `internalTrafficPolicy: Local`.
    pub fn endpoints(&self, view: &View, node: Option<&str>) -> Vec<SocketAddrV4> {
        let policy = self.service.spec.as_ref().and_then(|spec| spec.internal_traffic_policy.as_deref());
        let only_on = node.filter(|_| policy == Some("Local"));
        let slices = slices_of(view, &self.service.key());
        let those_that = |is_fit: fn(&Endpoint) -> bool| {
            let mut found = Vec::new();
            for slice in &slices {
                let Some(port) = self.port_in(slice) else { continue };
                let near = slice.endpoints.iter().filter(|it| only_on.is_none() || it.node_name.as_deref() == only_on);
                found.extend(near.filter(|it| is_fit(it)).filter_map(address_of).map(|it| SocketAddrV4::new(it, port)));
            }
            found.into_iter().unique().collect_vec()
        };
        Some(those_that(is_ready))
            .filter(|ready| !ready.is_empty())
            .unwrap_or_else(|| those_that(is_serving_to_the_end))
    }

    /// For how long a client keeps its endpoint, or `None` if each connection picks one anew.
    pub fn affinity(&self) -> Option<Duration> {
        let spec = self.service.spec.as_ref().filter(|spec| spec.session_affinity.as_deref() == Some("ClientIP"))?;
        let seconds = spec.session_affinity_config.as_ref().and_then(|it| it.client_ip.as_ref()?.timeout_seconds);
        Some(seconds.map_or(DEFAULT_AFFINITY, |seconds| Duration::from_secs(seconds.unsigned_abs().into())))
    }

    fn port_in(&self, slice: &EndpointSlice) -> Option<u16> {
        let name = self.port.name.as_deref().unwrap_or_default();
        let port = slice.ports.iter().flatten().find(|port| {
            port.name.as_deref().unwrap_or_default() == name
                && Protocol::of(port.protocol.as_deref()) == self.destination.protocol
        });
        port?.port?.try_into().ok()
    }
}

pub fn service_at<'a>(view: &View<'a>, address: Ipv4Addr) -> Option<&'a Service> {
    view.find(&BY_ADDRESS, &address).pop()
}

/// Returns a Service's cluster IP, or `None` for a headless or an ExternalName Service.
pub fn cluster_address(service: &Service) -> Option<Ipv4Addr> {
    service.spec.as_ref()?.cluster_ip.as_ref()?.parse().ok()
}

pub fn slices_of<'a>(view: &View<'a>, service: &ObjectKey) -> Vec<&'a EndpointSlice> {
    view.find(&SLICES, service)
}

pub fn service_of(slice: &EndpointSlice) -> Option<ObjectKey> {
    Some(slice.key().sibling(slice.label("kubernetes.io/service-name")?))
}

pub fn address_of(endpoint: &Endpoint) -> Option<Ipv4Addr> {
    endpoint.addresses.first()?.parse().ok()
}

/// Whether an endpoint is ready. Under `publishNotReadyAddresses`, the controller that writes the slice marks every
/// endpoint as ready.
pub fn is_ready(endpoint: &Endpoint) -> bool {
    endpoint.conditions.as_ref().and_then(|it| it.ready) != Some(false)
}

fn is_serving_to_the_end(endpoint: &Endpoint) -> bool {
    endpoint.conditions.as_ref().is_some_and(|it| it.terminating == Some(true) && it.serving != Some(false))
}
