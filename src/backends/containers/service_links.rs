//! The variables by which a container finds the API server and the other Services of its namespace.

use k8s_openapi::api::core::v1::{Pod, Service};

use super::environment::Environment;
use crate::{
    api::meta::Meta,
    engine::{Index, View},
    model::network::API_ADDRESS,
};

const IN_NAMESPACE: Index<Service, String> = Index::new("namespace", |service| vec![service.key().namespace]);

struct Port<'a> {
    name: Option<&'a str>,
    number: i32,
    protocol: &'a str,
}

pub fn of(view: &View, pod: &Pod) -> Environment {
    let mut variables = Environment::new();
    add(
        &mut variables,
        "kubernetes",
        &API_ADDRESS.to_string(),
        &[Port { name: Some("https"), number: 443, protocol: "TCP" }],
    );
    if pod.spec.as_ref().is_some_and(|spec| spec.enable_service_links == Some(false)) {
        return variables;
    }
    for service in view.find(&IN_NAMESPACE, &pod.key().namespace) {
        let Some(spec) = &service.spec else { continue };
        let Some(address) = spec.cluster_ip.as_deref().filter(|it| !matches!(*it, "" | "None")) else { continue };
        let ports = spec.ports.iter().flatten().map(|port| Port {
            name: port.name.as_deref(),
            number: port.port,
            protocol: port.protocol.as_deref().unwrap_or("TCP"),
        });
        add(&mut variables, service.short_name(), address, &Vec::from_iter(ports));
    }
    variables
}

fn add(variables: &mut Environment, service: &str, address: &str, ports: &[Port]) {
    let mut set = |name: &str, value: &dyn ToString| {
        variables.insert(format!("{service}_{name}").to_uppercase().replace('-', "_"), value.to_string());
    };
    set("SERVICE_HOST", &address);
    for (position, Port { name, number, protocol }) in ports.iter().enumerate() {
        let scheme = protocol.to_lowercase();
        let url = format!("{scheme}://{address}:{number}");
        if position == 0 {
            set("SERVICE_PORT", number);
            set("PORT", &url);
        }
        name.iter().for_each(|name| set(&format!("SERVICE_PORT_{name}"), number));
        let link = format!("PORT_{number}_{protocol}");
        set(&link, &url);
        set(&format!("{link}_PROTO"), &scheme);
        set(&format!("{link}_PORT"), number);
        set(&format!("{link}_ADDR"), &address);
    }
}
