//! Makes the bridge, the pods' links and their routes by running `ip`, and their firewalls by running `nft`.

use std::{collections::BTreeMap, net::Ipv4Addr, process::Stdio};

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncWriteExt, process::Command, sync::Mutex};

use crate::{
    backends::containers::{
        namespaces::Namespace,
        tools::{Tool, Tools},
    },
    model::network::{DNS_ADDRESS, SERVICE_RANGE},
    system::child,
};

const BRIDGE: &str = "br0";

/// The bridge, if any, to which a pod's veth port is attached.
#[derive(Clone, Default, PartialEq)]
pub enum Attachment {
    #[default]
    Cluster,
    /// A separate bridge, which joins only the pods of this partitioned Node.
    Island(String),
    Nothing,
}

pub struct Bridge {
    tools: Tools,
    pub namespace: Namespace,
    /// The name of the separate bridge of each Node that has been partitioned.
    islands: Mutex<BTreeMap<String, String>>,
}

impl Bridge {
    pub async fn create(tools: Tools) -> Result<Self> {
        let namespace = tokio::task::spawn_blocking(Namespace::create).await??;
        let bridge = Self { tools, namespace, islands: Mutex::default() };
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
        let ip = self.command(Tool::Ip, &self.namespace)?.args(arguments.split(' ')).stdin(pod.network()?).spawn()?;
        finish(Tool::Ip, ip).await?;
        // The pod gets no default route, so a connection to an address outside the two ranges below fails at once and
        // not after a timeout.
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

    pub async fn move_port(&self, port: &str, attachment: &Attachment) -> Result<()> {
        let master = match attachment {
            Attachment::Cluster => format!("master {BRIDGE}"),
            Attachment::Island(node) => format!("master {}", self.island(node).await?),
            Attachment::Nothing => "nomaster".to_owned(),
        };
        self.run_script(&self.namespace, &format!("link set {port} {master}")).await
    }

    /// Runs a script for `nft` inside a pod's namespace.
    pub async fn filter(&self, pod: &Namespace, script: &str) -> Result<()> {
        self.feed(Tool::Nft, "--file", pod, script).await
    }

    /// Returns the name of a partitioned Node's bridge, making the bridge if need be.
    async fn island(&self, node: &str) -> Result<String> {
        let mut islands = self.islands.lock().await;
        if let Some(name) = islands.get(node) {
            return Ok(name.clone());
        }
        let name = format!("p{}", islands.len());
        self.run_script(&self.namespace, &format!("link add {name} up type bridge")).await?;
        islands.insert(node.to_owned(), name.clone());
        Ok(name)
    }

    async fn run_script(&self, namespace: &Namespace, script: &str) -> Result<()> {
        self.feed(Tool::Ip, "-batch", namespace, script).await
    }

    /// Runs a tool with a script on its standard input. `flag` is the tool's option that takes a script's file name,
    /// and is given `-` for the standard input.
    async fn feed(&self, tool: Tool, flag: &str, namespace: &Namespace, script: &str) -> Result<()> {
        let mut child = self.command(tool, namespace)?.args([flag, "-"]).stdin(Stdio::piped()).spawn()?;
        let mut input = child.stdin.take().with_context(|| format!("{tool} has no input"))?;
        let written = input.write_all(format!("{script}\n").as_bytes()).await;
        drop(input);
        // The tool's exit is checked before the result of the write. A tool that fails may not read its input, and its
        // own error message says more than the resulting "broken pipe" does.
        finish(tool, child).await?;
        Ok(written?)
    }

    fn command(&self, tool: Tool, namespace: &Namespace) -> Result<Command> {
        let mut command = child::detached(self.tools.find(tool)?);
        namespace.start_inside(command.stdout(Stdio::null()).stderr(Stdio::piped()), || Ok(()));
        Ok(command.into())
    }
}

async fn finish(tool: Tool, child: tokio::process::Child) -> Result<()> {
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{tool} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// Derives a MAC address from an IP address, so that no neighbour's ARP cache is stale when the IP address is used
/// again.
fn hardware_address(address: Ipv4Addr) -> String {
    let [a, b, c, d] = address.octets();
    format!("0a:58:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
}
