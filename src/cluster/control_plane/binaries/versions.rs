//! The programs that are fetched, and their versions.

use crate::model::openshift::OpenShift;

/// The only version of OpenShift that VMs support. All VMs boot the same guest image, which has this version's kubelet.
pub const OPENSHIFT_OF_VMS: OpenShift = OpenShift::V4_21;
pub const ETCD_VERSION: &str = "3.4.16";
pub const COREDNS_VERSION: &str = "1.8.4";

pub const COREDNS: &str = "coredns";
pub const NODE_PROGRAMS: [&str; 2] = ["kubelet", "kube-proxy"];
pub const ETCD: &str = "etcd";
pub const KUBERNETES_PROGRAMS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

pub fn programs() -> impl Iterator<Item = &'static str> {
    [ETCD].into_iter().chain(KUBERNETES_PROGRAMS)
}
