//! A pod's hostname, and the files by which it resolves names, as a kubelet writes them.

use std::fmt::Write;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Pod, PodDNSConfigOption};

use crate::{
    api::meta::Meta,
    model::{
        network::{CLUSTER_DOMAIN, DNS_ADDRESS},
        pod::PodExt,
    },
};

const FIXED_HOSTS: &str = "127.0.0.1\tlocalhost
::1\tlocalhost ip6-localhost ip6-loopback
fe00::0\tip6-localnet
fe00::0\tip6-mcastprefix
fe00::1\tip6-allnodes
fe00::2\tip6-allrouters
";
const LONGEST_LABEL: usize = 63;
const MOST_NAME_SERVERS: usize = 3;

/// Returns the name that `uname -n` prints in the pod.
pub fn hostname(pod: &Pod) -> String {
    let wants_full_name = pod.spec.as_ref().is_some_and(|spec| spec.set_hostname_as_fqdn == Some(true));
    match full_name(pod) {
        _ if pod.uses_host_network() => pod.node_name().unwrap_or_default().to_owned(),
        Some(name) if wants_full_name => name,
        _ => short_name(pod).to_owned(),
    }
}

fn short_name(pod: &Pod) -> &str {
    let name = pod.spec.as_ref().and_then(|spec| spec.hostname.as_deref()).unwrap_or(pod.short_name());
    name[..name.floor_char_boundary(LONGEST_LABEL)].trim_end_matches(['-', '.'])
}

/// Returns the pod's name in the cluster's DNS, if it has a subdomain.
fn full_name(pod: &Pod) -> Option<String> {
    let subdomain = pod.spec.as_ref()?.subdomain.as_ref()?;
    Some(format!("{}.{subdomain}.{}.svc.{CLUSTER_DOMAIN}", short_name(pod), pod.key().namespace))
}

pub fn hosts(pod: &Pod) -> String {
    let mut text = if pod.uses_host_network() {
        "# Kubernetes-managed hosts file (host network).\n127.0.0.1 localhost\n".to_owned()
    } else {
        let address = pod.status.as_ref().and_then(|status| status.pod_ip.as_deref()).unwrap_or_default();
        let names = full_name(pod).into_iter().chain([short_name(pod).to_owned()]).join("\t");
        format!("# Kubernetes-managed hosts file.\n{FIXED_HOSTS}{address}\t{names}\n")
    };
    if let Some(aliases) = pod.spec.as_ref().and_then(|spec| spec.host_aliases.as_ref()) {
        text += "\n# Entries added by HostAliases.\n";
        for alias in aliases {
            let _ = writeln!(text, "{}\t{}", alias.ip, alias.hostnames.iter().flatten().format("\t"));
        }
    }
    text
}

pub fn resolv_conf(pod: &Pod) -> String {
    let spec = pod.spec.clone().unwrap_or_default();
    let (mut servers, mut searches, mut options) = (Vec::new(), Vec::new(), Vec::new());
    match spec.dns_policy.as_deref() {
        Some("None") => {}
        // A bare-metal Node is its own name server, and that server does not know the cluster's Services.
        Some(policy) if policy == "Default" || (policy == "ClusterFirst" && pod.uses_host_network()) => {
            servers.extend(pod.status.as_ref().and_then(|status| status.host_ip.clone()));
        }
        _ => {
            let services = format!("svc.{CLUSTER_DOMAIN}");
            servers.push(DNS_ADDRESS.to_string());
            searches.extend([format!("{}.{services}", pod.key().namespace), services, CLUSTER_DOMAIN.to_owned()]);
            options.push(PodDNSConfigOption { name: Some("ndots".to_owned()), value: Some("5".to_owned()) });
        }
    }
    let own = spec.dns_config.unwrap_or_default();
    servers.extend(own.nameservers.into_iter().flatten());
    searches.extend(own.searches.into_iter().flatten());
    for option in own.options.into_iter().flatten() {
        match options.iter_mut().find(|old| old.name == option.name) {
            Some(old) => *old = option,
            None => options.push(option),
        }
    }
    let options = options.iter().map(|it| it.name.iter().chain(it.value.iter().filter(|it| !it.is_empty())).join(":"));
    let servers = servers.into_iter().unique().take(MOST_NAME_SERVERS).map(|server| ("nameserver", server));
    let lines = [("search", searches.iter().unique().join(" "))].into_iter().chain(servers);
    let lines = lines.chain([("options", options.format(" ").to_string())]).filter(|(_, value)| !value.is_empty());
    lines.map(|(name, value)| format!("{name} {value}\n")).collect()
}
