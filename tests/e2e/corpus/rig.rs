//! A cluster whose Nodes are all stubs or all VMs, and have the images that the pods in `tests/corpus/` use.

use std::{env, fs, time::Duration};

use anyhow::ensure;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;

use super::{image::Busybox, normalise::Noise};
use crate::harness::{TestCluster, eventually};

/// Without KVM, two VMs with one processor each are much faster than one VM with two processors, since the emulated
/// processors of one VM wait for each other.
const NODES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Stub,
    #[cfg_attr(not(feature = "libvirt"), expect(dead_code, reason = "only the test on a VM makes one"))]
    Vm,
}

pub struct Rig {
    pub cluster: TestCluster,
    pub backend: Backend,
    pub nodes: Vec<Node>,
    pub noise: Noise,
    /// How long one test case may take to reach its end.
    pub case_timeout: Duration,
    /// The pause between two polls of a pod. On a VM without KVM, each read of a log takes much CPU time.
    pub pause: Duration,
}

impl Rig {
    pub async fn up(backend: Backend, busybox: &Busybox) -> Self {
        let (name, timeout, pause) = match backend {
            Backend::Stub => ("stub", 90, Duration::from_millis(100)),
            Backend::Vm => ("libvirt", 360, Duration::from_secs(1)),
        };
        let timeout = env::var("FAUXMETAL_TEST_CASE_TIMEOUT").map_or(timeout, |seconds| seconds.parse().unwrap());

        let cluster = TestCluster::up(&format!("--backend {name} --masters 0 --workers 0 --spare-hosts 0")).await;
        cluster.fauxmetal(&format!("host add --backend {name} --count {NODES} --cpus 1 --memory 2Gi"));
        for (index, (image, archive)) in busybox.archives().enumerate() {
            let path = cluster.file(&format!("image-{index}.tar"));
            fs::write(&path, archive).unwrap();
            cluster.fauxmetal(&match backend {
                Backend::Stub => format!("image bind {image} '{}'", path.display()),
                Backend::Vm => format!("image load '{}'", path.display()),
            });
        }
        cluster.kubectl(&format!("scale machineset worker --replicas={NODES}"));
        let nodes = eventually("the Nodes take pods", async || {
            let nodes = cluster.nodes().list(&ListParams::default()).await?.items;
            let count = nodes.iter().filter(|node| takes_pods(node)).count();
            ensure!(count == NODES, "{count} are Ready and have an address");
            Ok(nodes)
        })
        .await;
        Self { cluster, backend, nodes, noise: Noise::read(), case_timeout: Duration::from_secs(timeout), pause }
    }
}

fn takes_pods(node: &Node) -> bool {
    let status = node.status.clone().unwrap_or_default();
    let is_ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
    is_ready && status.addresses.iter().flatten().any(|address| address.type_ == "InternalIP")
}
