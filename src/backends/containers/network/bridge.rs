//! Makes the bridge, the pods' links and their routes, by running `ip`.

use std::{net::Ipv4Addr, process::Stdio};

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{
    api::identity::Digest,
    backends::containers::{
        namespaces::Namespace,
        tools::{Tool, Tools},
    },
    model::network::{DNS_ADDRESS, SERVICE_RANGE},
    system::child,
};

const BRIDGE: &str = "br0";

pub struct Bridge {
    tools: Tools,
    pub namespace: Namespace,
}

impl Bridge {
    pub async fn create(tools: Tools) -> Result<Self> {
        let bridge = Self { tools, namespace: tokio::task::spawn_blocking(Namespace::create).await?? };
        // The bridge gets a fixed MAC address. Otherwise it would borrow the address of one of its ports, which changes
        // as pods come and go.
        let script = format!(
            "link set lo up
             link add {BRIDGE} address {} up type bridge
             address add {DNS_ADDRESS}/32 dev {BRIDGE}
             route add local {SERVICE_RANGE} dev lo
             route add default dev {BRIDGE}",
            hardware_address(DNS_ADDRESS)
        );
        bridge.run_script(&bridge.namespace, &script).await?;
        Ok(bridge)
    }

    /// Creates a pod's network namespace, and joins it to the bridge by a veth pair whose bridge end is named `port`.
    /// The kernel removes the pair with the namespace.
    pub async fn attach(&self, port: &str, address: Ipv4Addr) -> Result<Namespace> {
        let own = self.namespace.clone();
        let pod = tokio::task::spawn_blocking(move || own.create_sibling()).await??;
        let arguments = format!(
            "link add {port} master {BRIDGE} up type veth peer name eth0 address {} netns /proc/self/fd/0",
            hardware_address(address)
        );
        finish(self.ip(&self.namespace)?.args(arguments.split(' ')).stdin(pod.network()?).spawn()?).await?;
        // The pod gets no default route, so a connection to any other address fails at once and not after a timeout.
        let script = format!(
            "link set lo up
             address add {address}/32 dev eth0
             link set eth0 up
             route add 10.0.0.0/8 dev eth0
             route add {SERVICE_RANGE} dev eth0"
        );
        self.run_script(&pod, &script).await?;
        Ok(pod)
    }

    /// Moves a pod's port to a separate bridge, which joins only the pods of the partitioned Node. With `None`, it
    /// moves the port back to the main bridge.
    pub async fn move_port(&self, port: &str, partitioned_node: Option<&str>) -> Result<()> {
        let script = match partitioned_node.map(|node| format!("p{:08x}", Digest::of(&[&node]).0 as u32)) {
            None => format!("link set {port} master {BRIDGE}"),
            Some(island) => {
                // This fails if another pod of the Node has made the bridge already.
                let _ = self.run_script(&self.namespace, &format!("link add {island} up type bridge")).await;
                format!("link set {port} master {island}")
            }
        };
        self.run_script(&self.namespace, &script).await
    }

    async fn run_script(&self, namespace: &Namespace, script: &str) -> Result<()> {
        let mut ip = self.ip(namespace)?.args(["-batch", "-"]).stdin(Stdio::piped()).spawn()?;
        ip.stdin.take().context("ip has no input")?.write_all(format!("{script}\n").as_bytes()).await?;
        finish(ip).await
    }

    fn ip(&self, namespace: &Namespace) -> Result<Command> {
        let mut command = child::detached(self.tools.find(Tool::Ip)?);
        namespace.start_inside(command.stdout(Stdio::null()).stderr(Stdio::piped()), || Ok(()));
        Ok(command.into())
    }
}

async fn finish(ip: tokio::process::Child) -> Result<()> {
    let output = ip.wait_with_output().await?;
    ensure!(output.status.success(), "ip failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// Derives a MAC address from an IP address, so that no neighbour's ARP cache is stale when the IP address is used
/// again.
fn hardware_address(address: Ipv4Addr) -> String {
    let [a, b, c, d] = address.octets();
    format!("0a:58:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
}
