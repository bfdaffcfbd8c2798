//! Links and routes, made with `ip`.

use std::{net::Ipv4Addr, process::Stdio};

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{
    api::{
        identity::Digest,
        network::{DNS_ADDRESS, SERVICE_RANGE},
    },
    runtime::{
        namespaces::Namespace,
        tools::{Tool, Tools},
    },
};

const BRIDGE: &str = "br0";

pub struct Bridge {
    tools: Tools,
    pub namespace: Namespace,
}

impl Bridge {
    pub async fn create(tools: Tools) -> Result<Self> {
        let bridge = Self { tools, namespace: tokio::task::spawn_blocking(Namespace::create).await?? };
        // A bridge without an address of its own would take that of a port, and change it as pods come and go.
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

    /// Makes a pod's namespace, and joins it to the bridge by the link `port`. The link goes with the namespace.
    pub async fn attach(&self, port: &str, address: Ipv4Addr) -> Result<Namespace> {
        let own = self.namespace.clone();
        let pod = tokio::task::spawn_blocking(move || own.create_sibling()).await??;
        let arguments = format!(
            "link add {port} master {BRIDGE} up type veth peer name eth0 address {} netns /proc/self/fd/0",
            hardware_address(address)
        );
        finish(self.ip(&self.namespace)?.args(arguments.split(' ')).stdin(pod.network()?).spawn()?).await?;
        // Any other address is unreachable at once, and not after a timeout.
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

    /// Moves a port to a bridge that only the pods of one Node are on, or back.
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
        let mut command = Command::new(self.tools.find(Tool::Ip)?);
        namespace.enclose(command.stdout(Stdio::null()).stderr(Stdio::piped()).as_std_mut(), || Ok(()));
        Ok(command)
    }
}

async fn finish(ip: tokio::process::Child) -> Result<()> {
    let output = ip.wait_with_output().await?;
    ensure!(output.status.success(), "ip failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// It follows from the IP address, so that no neighbour's cache is stale when that is used again.
fn hardware_address(address: Ipv4Addr) -> String {
    let [a, b, c, d] = address.octets();
    format!("0a:58:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
}
