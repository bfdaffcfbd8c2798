//! Finds the pod and the container that have opened a connection to the API server's proxy.

use std::{fs, net::SocketAddrV4, path::PathBuf, sync::Arc};

use itertools::Itertools;
use tokio::task::spawn_blocking;

use super::{pod::RunningPod, process::Process, store::Runtime};
use crate::{
    api::{
        FaultType,
        meta::{Meta, ObjectKey},
    },
    model::{network::API_SERVICE, pod::PodExt},
};

pub struct Caller {
    pub key: ObjectKey,
    /// The name of the pod's service account.
    pub account: String,
    pod: Arc<RunningPod>,
    /// The connection's port on the pod's side.
    port: u16,
}

impl Caller {
    /// Finds the pod whose connection comes from `from`. Returns `None` if no pod has that address any more.
    pub async fn at(runtime: &Runtime, from: SocketAddrV4) -> Option<Self> {
        let (mut pods, port) = (runtime.pods_at(*from.ip()), from.port());
        // The `hostNetwork` pods of a Node share an address. If several pods have this address, the caller is the one
        // whose processes have the connection's socket open.
        let pod = if pods.len() > 1 {
            let holder = move || pods.into_iter().find_or_first(|pod| container_with_socket(pod, port).is_some());
            spawn_blocking(holder).await.ok()??
        } else {
            pods.pop()?
        };
        let (key, account) = {
            let spec = pod.spec.borrow();
            (spec.pod.key(), spec.pod.service_account().to_owned())
        };
        Some(Self { key, account, pod, port })
    }

    pub fn has(&self, fault: FaultType) -> bool {
        self.pod.spec.borrow().api_faults.contains(&fault)
    }

    /// Waits until the pod has the fault, or is gone.
    pub async fn until_it_has(&self, fault: FaultType) {
        drop(self.pod.spec.clone().wait_for(|spec| spec.api_faults.contains(&fault)).await);
    }

    /// Waits until the pod does not have the fault, or is gone.
    pub async fn until_it_lacks(&self, fault: FaultType) {
        drop(self.pod.spec.clone().wait_for(|spec| !spec.api_faults.contains(&fault)).await);
    }

    /// Kills the container that owns the connection's socket, or all of the pod's containers if the owner cannot be
    /// found.
    pub fn kill(&self) {
        let holder = container_with_socket(&self.pod, self.port);
        holder.map_or_else(|| containers(&self.pod), |holder| vec![holder]).iter().for_each(|it| it.kill());
    }
}

fn containers(pod: &RunningPod) -> Vec<Arc<Process>> {
    pod.processes().values().map(|(process, _)| process.clone()).collect()
}

fn container_with_socket(pod: &RunningPod, port: u16) -> Option<Arc<Process>> {
    let containers = containers(pod);
    // All processes of a pod share one network namespace, so the TCP tables in any one process's /proc folder list all
    // of the pod's sockets.
    let member = containers.iter().find_map(|container| container.members().next())?;
    let tables = ["net/tcp", "net/tcp6"].map(|table| fs::read_to_string(member.join(table)).unwrap_or_default());
    let socket = PathBuf::from(format!("socket:[{}]", tables.iter().find_map(|table| inode_in(table, port))?));
    containers.into_iter().find(|container| {
        let mut files = container.members().flat_map(|member| fs::read_dir(member.join("fd"))).flatten().flatten();
        files.any(|file| file.path().read_link().is_ok_and(|target| target == socket))
    })
}

/// Returns the inode of the socket that connects the local `port` to the API server's port, from a table like
/// `/proc/net/tcp`.
fn inode_in(table: &str, port: u16) -> Option<&str> {
    let [local, remote] = [port, API_SERVICE.port()].map(|port| format!(":{port:04X}"));
    table.lines().find_map(|line| match line.split_whitespace().collect_vec()[..] {
        [_, from, to, _, _, _, _, _, _, inode, ..] if from.ends_with(&local) && to.ends_with(&remote) => Some(inode),
        _ => None,
    })
}
