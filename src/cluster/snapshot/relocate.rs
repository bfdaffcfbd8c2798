//! Gives a snapshot's objects the ports of another cluster, so that both clusters can run side by side.
//!
//! Every port of a cluster takes five digits as text, and three bytes as a protobuf varint. So a port can be replaced
//! inside a stored value without decoding the value, since no length changes.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::{cluster::control_plane::ports::Ports, model::bmc::IPMI_ADDRESS, system::etcd::KeyValue};

const LOOPBACK: &[u8] = b"127.0.0.1:";
const DIGITS: usize = 5;
const NODES: &str = "/registry/minions/";
const API_SERVICE: &str = "/registry/services/specs/default/kubernetes";
const API_ENDPOINTS: &str = "/registry/endpointslices/default/kubernetes";

pub struct Relocation {
    from: Ports,
    to: Ports,
    /// Maps the old port of each BMC that uses IPMI to its new port. These UDP ports need a map of their own, since one
    /// of them may have the same number as one of the cluster's TCP ports.
    ipmi: HashMap<u16, u16>,
}

impl Relocation {
    pub fn new(from: Ports, to: Ports, ipmi: HashMap<u16, u16>) -> Result<Self> {
        let has_three_bytes = |ports: Ports| [ports.api, ports.https, ports.http].iter().all(|port| *port >= 1 << 14);
        ensure!(has_three_bytes(from) && has_three_bytes(to), "its ports are none that a cluster can have");
        Ok(Self { from, to, ipmi })
    }

    pub fn entry(&self, KeyValue { key, value, .. }: &mut KeyValue) {
        let Self { from, to, .. } = self;
        self.addresses(value);
        if key.starts_with(NODES) {
            // These bytes are `status.daemonEndpoints.kubeletEndpoint`, first in protobuf and then in JSON, since a
            // Node may be saved in either form.
            replace(value, |port| [&b"\x0a\x04\x08"[..], &varint(port)].concat(), from.https, to.https);
            replace(value, |port| format!(r#""Port":{port}"#).into_bytes(), from.https, to.https);
        } else if key == API_SERVICE {
            // These bytes are the `targetPort` of the only port of the Service `kubernetes`.
            replace(value, |port| [&b"\x08\x00\x10"[..], &varint(port)].concat(), from.api, to.api);
        } else if key == API_ENDPOINTS {
            replace(value, |port| [&b"TCP\x18"[..], &varint(port)].concat(), from.api, to.api);
        }
    }

    /// Replaces the port of each of the cluster's addresses on loopback.
    pub fn addresses(&self, text: &mut [u8]) {
        let Self { from, to, ipmi } = self;
        let tcp = HashMap::from([(from.api, to.api), (from.https, to.https), (from.http, to.http)]);
        for start in ends_of(LOOPBACK, text) {
            let ports = if text[..start].ends_with(IPMI_ADDRESS.as_bytes()) { ipmi } else { &tcp };
            let Some(digits) = text.get_mut(start..start + DIGITS) else { continue };
            if let Some(new) = str::from_utf8(digits).ok().and_then(|old| ports.get(&old.parse().ok()?)) {
                digits.copy_from_slice(format!("{new:05}").as_bytes());
            }
        }
    }
}

fn replace(value: &mut [u8], form: impl Fn(u16) -> Vec<u8>, from: u16, to: u16) {
    let (old, new) = (form(from), form(to));
    ends_of(&old, value).into_iter().for_each(|end| value[end - old.len()..end].copy_from_slice(&new));
}

/// The position after each occurrence of `part`.
fn ends_of(part: &[u8], whole: &[u8]) -> Vec<usize> {
    let found = whole.windows(part.len()).enumerate().filter(|(_, window)| window[0] == part[0] && *window == part);
    found.map(|(start, _)| start + part.len()).collect()
}

fn varint(port: u16) -> [u8; 3] {
    [port as u8 | 0x80, (port >> 7) as u8 | 0x80, (port >> 14) as u8]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relocated(key: &str, value: &[u8]) -> Vec<u8> {
        let ports = |api| Ports { api, https: api + 1, http: api + 2 };
        let mut entry = KeyValue { key: key.into(), value: value.into(), ..KeyValue::default() };
        Relocation::new(ports(20000), ports(20001), [(20000, 11111)].into()).unwrap().entry(&mut entry);
        entry.value
    }

    #[test]
    fn each_of_the_clusters_addresses_is_moved_once_and_no_other() {
        let text = |api, bmc, ipmi| {
            format!(
                "https://127.0.0.1:{api} redfish://127.0.0.1:{bmc}/a ipmi://127.0.0.1:{ipmi} 127.0.0.1:31000 20000 127.0.0.1:2"
            )
        };
        assert_eq!(
            relocated("/registry/a", text(20000, 20001, 20000).as_bytes()),
            text(20001, 20002, 11111).as_bytes()
        );
    }

    #[test]
    fn a_kubelets_port_is_moved_only_in_a_node() {
        let node = &format!("{NODES}worker-0");
        assert_eq!(relocated(node, b"\x32\x06\x0a\x04\x08\xa1\x9c\x01"), b"\x32\x06\x0a\x04\x08\xa2\x9c\x01");
        assert_eq!(relocated(node, br#"{"Port":20001}"#), br#"{"Port":20002}"#);
        assert_eq!(relocated("/registry/a", br#"{"Port":20001}"#), br#"{"Port":20001}"#);
    }
}
