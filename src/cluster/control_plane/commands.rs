//! The command line of each of a cluster's programs.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::json;

use super::binaries::Binaries;
use super::ports::Ports;
use super::{
    flags::Flags,
    local::Cluster,
    paths::{ADMISSION_FILE, EGRESS_FILE, ETCD_FOLDER},
    pki,
    process::Program,
};
use crate::{
    api::{network::SERVICE_RANGE, node::KUBELET_ADDRESS_TYPE},
    server::egress,
};

/// etcd listens only on sockets inside the cluster's private folder. It wants them to look like
/// `host:port`, and relative names keep clear of the limit on a socket path's length.
pub const ETCD_SOCKET: &str = "etcd.sock:0";
const ETCD_PEER_SOCKET: &str = "etcd-peer.sock:0";

/// The variable by which an `exec` finds the processes that must end with it. An empty value exempts a process.
pub const EXEC_ID_VARIABLE: &str = "FAUXMETAL_EXEC";

pub fn command(
    program: Program,
    cluster: &Cluster,
    binaries: &Binaries,
    ports: Ports,
    flags: &Flags,
) -> Result<Command> {
    let control_plane = |arguments: Vec<String>| {
        let mut command = Command::new(binaries.path(&program.to_string()));
        // The user's proxies and ETCD_* variables are not meant for these programs.
        command.args(arguments).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        let tuning = go_tuning(program, flags.lean).iter();
        command.envs(tuning.map(|(name, value)| (name, env::var_os(name).unwrap_or_else(|| value.into()))));
        command
    };
    let mut command = match program {
        Program::Etcd => {
            let mut command = control_plane(etcd());
            if cfg!(target_arch = "aarch64") {
                command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
            }
            command
        }
        Program::KubeApiserver => {
            for (file, text) in [(EGRESS_FILE, egress_configuration()), (ADMISSION_FILE, admission_configuration())] {
                let file = cluster.folder.join(file);
                fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
            }
            let strict = if flags.strict { strict_api_server() } else { Vec::new() };
            // etcd maps its file into memory, and reuses the room of old versions only once they are compacted.
            let lean = Vec::from_iter(flags.lean.then(|| "--etcd-compaction-interval=30s".into()));
            control_plane([api_server(ports), strict, lean, flags.apiserver_args.clone()].concat())
        }
        Program::KubeControllerManager => {
            control_plane([controller_manager(), flags.controller_manager_args.clone()].concat())
        }
        Program::KubeScheduler => control_plane(scheduler()),
        Program::Emulator => {
            let mut command = Command::new(env::current_exe().context("cannot find this program")?);
            // If the command of an `exec` started this cluster, the emulator must not be killed when that `exec` ends.
            command.args(["run", "--name", cluster.name.as_str(), "--cluster-folder=."]).env(EXEC_ID_VARIABLE, "");
            command
        }
    };
    command.current_dir(&cluster.folder);
    Ok(command)
}

/// Go's default spends much of their CPU time on collecting a small heap. The user's own variables overrule these.
fn go_tuning(program: Program, is_lean: bool) -> &'static [(&'static str, &'static str)] {
    match (program, is_lean) {
        (_, false) => &[("GOGC", "200"), ("GOMEMLIMIT", "off")],
        (Program::KubeApiserver, true) => &[("GOGC", "600"), ("GOMEMLIMIT", "1400MiB")],
        (_, true) => &[("GOGC", "100"), ("GOMEMLIMIT", "off")],
    }
}

fn etcd() -> Vec<String> {
    vec![
        format!("--data-dir={ETCD_FOLDER}"),
        // Its writes still reach the kernel, so they outlast a crash of any process. `stop` puts them on the disk.
        "--unsafe-no-fsync".into(),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        // It is the only member, so short timeouts are safe, and it starts sooner.
        "--heartbeat-interval=20".into(),
        "--election-timeout=100".into(),
        // It keeps every write since its last snapshot in memory, by default up to 100,000.
        "--snapshot-count=5000".into(),
        "--quota-backend-bytes=8589934592".into(),
        "--logger=zap".into(),
        "--log-level=warn".into(),
    ]
}

fn api_server(ports: Ports) -> Vec<String> {
    vec![
        format!("--etcd-servers=unix://{ETCD_SOCKET}"),
        "--bind-address=127.0.0.1".into(),
        format!("--secure-port={}", ports.api),
        "--advertise-address=127.0.0.1".into(),
        // An Endpoints object may not hold a loopback address.
        "--endpoint-reconciler-type=none".into(),
        format!("--service-cluster-ip-range={SERVICE_RANGE}"),
        format!("--tls-cert-file={}", pki::API_SERVER.cert),
        format!("--tls-private-key-file={}", pki::API_SERVER.key),
        format!("--client-ca-file={}", pki::AUTHORITY.cert),
        "--anonymous-auth=false".into(),
        "--authorization-mode=Node,RBAC".into(),
        "--service-account-issuer=https://kubernetes.default.svc".into(),
        format!("--service-account-key-file={}", pki::TOKEN_PUBLIC_KEY),
        format!("--service-account-signing-key-file={}", pki::TOKEN_SIGNING_KEY),
        format!("--kubelet-client-certificate={}", pki::KUBELET_CLIENT.cert),
        format!("--kubelet-client-key={}", pki::KUBELET_CLIENT.key),
        // Never a stub's InternalIP, which is invented.
        format!("--kubelet-preferred-address-types={KUBELET_ADDRESS_TYPE}"),
        // It reaches kubelets, Services and pods through the emulator, which knows where those really are.
        format!("--egress-selector-config-file={EGRESS_FILE}"),
        format!("--proxy-client-cert-file={}", pki::FRONT_PROXY.cert),
        format!("--proxy-client-key-file={}", pki::FRONT_PROXY.key),
        format!("--requestheader-client-ca-file={}", pki::FRONT_PROXY_AUTHORITY.cert),
        format!("--requestheader-allowed-names={}", pki::FRONT_PROXY_USER),
        "--requestheader-username-headers=X-Remote-User".into(),
        "--requestheader-group-headers=X-Remote-Group".into(),
        "--requestheader-extra-headers-prefix=X-Remote-Extra-".into(),
        "--allow-privileged=true".into(),
        "--enable-admission-plugins=NodeRestriction".into(),
        // Its taint on every new Node would cost a write to take off again.
        "--disable-admission-plugins=TaintNodesByCondition".into(),
        // One user has the whole cluster, so there is nobody to be fair to.
        "--enable-priority-and-fairness=false".into(),
        // Streaming lists need a newer etcd.
        "--feature-gates=WatchList=false".into(),
    ]
}

fn strict_api_server() -> Vec<String> {
    vec![
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into(),
        format!("--admission-control-config-file={ADMISSION_FILE}"),
    ]
}

/// The Pod Security levels that OpenShift gives a namespace without labels.
fn admission_configuration() -> String {
    let pod_security = json!({
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": "privileged", "audit": "restricted", "warn": "restricted"},
    });
    json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "PodSecurity", "configuration": pod_security}],
    })
    .to_string()
}

fn egress_configuration() -> String {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": egress::SOCKET}}});
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    })
    .to_string()
}

fn controller_manager() -> Vec<String> {
    vec![
        format!("--kubeconfig={}", pki::CONTROLLER_MANAGER_KUBECONFIG),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        "--kube-api-qps=1000".into(),
        "--kube-api-burst=2000".into(),
        // The API server would refuse each attempt.
        "--feature-gates=WatchListClient=false".into(),
        // It would annotate every Node, for the sake of caches that stubs do not have.
        "--controllers=*,-ttl-controller".into(),
        format!("--root-ca-file={}", pki::AUTHORITY.cert),
        format!("--service-account-private-key-file={}", pki::TOKEN_SIGNING_KEY),
        format!("--cluster-signing-cert-file={}", pki::AUTHORITY.cert),
        format!("--cluster-signing-key-file={}", pki::AUTHORITY.key),
        // It would create this folder, by default under /usr, and create it again while the cluster is being removed.
        "--flex-volume-plugin-dir=".into(),
        // Leases are rare: the emulator says when a Node is lost...
        "--node-monitor-grace-period=12h".into(),
        // ...and then it is tainted at once, however many are lost together.
        "--node-monitor-period=1s".into(),
        "--node-eviction-rate=1000".into(),
        "--secondary-node-eviction-rate=1000".into(),
        "--large-cluster-size-threshold=0".into(),
    ]
}

fn scheduler() -> Vec<String> {
    vec![
        format!("--kubeconfig={}", pki::SCHEDULER_KUBECONFIG),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        "--kube-api-qps=1000".into(),
        "--kube-api-burst=2000".into(),
    ]
}
