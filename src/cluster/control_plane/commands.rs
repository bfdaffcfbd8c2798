//! The command line of each of a cluster's programs.

use std::{
    env,
    fs::{self, Permissions},
    num::NonZero,
    os::unix::fs::PermissionsExt,
    process::Command,
    thread,
};

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    admission, binaries::Binaries, flags::Flags, go_runtime, pki, ports::Ports, process::Program, static_token,
};
use crate::{
    cluster::{
        folder::paths::{self, EGRESS_FILE, ETCD_FOLDER},
        local::Cluster,
    },
    emulator::server::egress,
    model::{network::SERVICE_RANGE, node::KUBELET_ADDRESS_TYPE},
};

/// etcd listens only on Unix sockets inside the cluster's private folder, and requires their names to look like
/// `host:port`. The names are relative, to stay within the limit on a socket path's length.
pub const ETCD_SOCKET: &str = "etcd.sock:0";
const ETCD_PEER_SOCKET: &str = "etcd-peer.sock:0";

/// `fauxmetal exec` marks its command's processes with this environment variable, so that it can find and kill them
/// when it ends. An empty value exempts a process.
pub const EXEC_ID_VARIABLE: &str = "FAUXMETAL_EXEC";

pub fn command(
    program: Program,
    cluster: &Cluster,
    binaries: &Binaries,
    ports: Ports,
    flags: &Flags,
) -> Result<Command> {
    // The folder is made private again. Only its mode protects the sockets in it, and copying or unpacking the folder
    // may have loosened that mode.
    fs::set_permissions(&cluster.folder, Permissions::from_mode(0o700))
        .with_context(|| format!("cannot close {} to other users", cluster.folder.display()))?;
    let cores = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
    let control_plane = |arguments: Vec<String>| {
        let mut command = Command::new(binaries.path(&program.to_string()));
        // The environment is cleared except for `PATH`, since the user's proxy settings and `ETCD_*` variables are not
        // meant for these programs.
        command.args(arguments).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        // A variable that is set in the user's environment overrides our tuning of the Go runtime.
        let tuning = go_runtime::variables(program, flags.memory_limit, cores);
        command.envs(tuning.map(|(name, value)| (name, env::var_os(name).unwrap_or_else(|| value.into()))));
        command
    };
    let mut command = match program {
        Program::Etcd => {
            let mut command = control_plane(etcd());
            // A throw-away cluster's etcd never syncs to the disk. Any other etcd commits its database every 2 s, and
            // not every 100 ms as by default. That loses nothing, since each write is synced to the write-ahead log
            // first.
            command.arg(if cluster.is_throwaway { "--unsafe-no-fsync" } else { "--backend-batch-interval=2s" });
            if cfg!(target_arch = "aarch64") {
                command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
            }
            command
        }
        Program::KubeApiserver => {
            let egress = cluster.folder.join(EGRESS_FILE);
            fs::write(&egress, egress_configuration()).with_context(|| format!("cannot write {}", egress.display()))?;
            let admission = admission::configure(&cluster.folder, ports, &flags.apiserver_args)?;
            // Frequent compaction saves memory: etcd maps its database into memory, and reuses the space of old
            // revisions only once they are compacted.
            let lean = Vec::from_iter(flags.lean.then(|| "--etcd-compaction-interval=30s".into()));
            let tokens = Vec::from_iter(static_token::configure(&cluster.folder, flags)?);
            control_plane([api_server(ports), lean, tokens, flags.apiserver_args.clone(), vec![admission]].concat())
        }
        Program::KubeControllerManager => {
            control_plane([controller_manager(), flags.controller_manager_args.clone()].concat())
        }
        Program::KubeScheduler => control_plane(scheduler()),
        Program::Emulator => {
            let mut command = Command::new(env::current_exe().context("cannot find this program")?);
            // The empty `EXEC_ID_VARIABLE` exempts the emulator from being killed when a `fauxmetal exec` ends, in case
            // the command under that `exec` started this cluster.
            command.args(["run", "--name", cluster.name.as_str(), "--cluster-folder=."]).env(EXEC_ID_VARIABLE, "");
            // The user may have given the cache as a relative path, and the emulator has another working directory.
            command.envs(paths::cache().ok().map(|cache| (paths::CACHE_VARIABLE, cache)));
            command
        }
    };
    command.current_dir(&cluster.folder);
    Ok(command)
}

fn etcd() -> Vec<String> {
    vec![
        format!("--data-dir={ETCD_FOLDER}"),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        // This etcd is the only member, so short timeouts are safe, and they make it start sooner.
        "--heartbeat-interval=20".into(),
        "--election-timeout=100".into(),
        // etcd keeps every write since its last Raft snapshot in memory. By default it takes such a snapshot only every
        // 100,000 writes, so a lower count saves memory.
        "--snapshot-count=5000".into(),
        // This saves disk space. By default etcd keeps five write-ahead log files of 61 MiB each, although it never
        // reads the files from before its last Raft snapshot.
        "--max-wals=1".into(),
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
        // The endpoint reconciler is off. It would publish the API server's loopback address, which an Endpoints object
        // may not hold.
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
        // The API server must not look for a kubelet at a Node's `InternalIP`, since a stub Node's IP address is made
        // up. The emulator gives each Node an address of this other type, at which its kubelet really answers.
        format!("--kubelet-preferred-address-types={KUBELET_ADDRESS_TYPE}"),
        // The API server reaches kubelets, Services and pods through the emulator, which knows where they really are.
        format!("--egress-selector-config-file={EGRESS_FILE}"),
        format!("--proxy-client-cert-file={}", pki::FRONT_PROXY.cert),
        format!("--proxy-client-key-file={}", pki::FRONT_PROXY.key),
        format!("--requestheader-client-ca-file={}", pki::FRONT_PROXY_AUTHORITY.cert),
        format!("--requestheader-allowed-names={}", pki::FRONT_PROXY_USER),
        "--requestheader-username-headers=X-Remote-User".into(),
        "--requestheader-group-headers=X-Remote-Group".into(),
        "--requestheader-extra-headers-prefix=X-Remote-Extra-".into(),
        "--allow-privileged=true".into(),
        // These are the plugins of Kubernetes that OpenShift turns on.
        "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement,PodNodeSelector,PodTolerationRestriction".into(),
        // This plugin is off because it taints every new Node, and removing the taint again would cost a write.
        "--disable-admission-plugins=TaintNodesByCondition".into(),
        // Priority and fairness is off, because one user has the whole cluster.
        "--enable-priority-and-fairness=false".into(),
        // `WatchList` is off because it needs a newer etcd. `ImageVolume` is on, as in OpenShift.
        "--feature-gates=WatchList=false,ImageVolume=true".into(),
    ]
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
        // The controller manager must not try streaming lists, since our API server has `WatchList` turned off and
        // would refuse each attempt.
        "--feature-gates=WatchListClient=false".into(),
        // The TTL controller is off. It would annotate every Node with a TTL for the kubelet's caches, which simulated
        // kubelets do not have.
        "--controllers=*,-ttl-controller".into(),
        format!("--root-ca-file={}", pki::AUTHORITY.cert),
        format!("--service-account-private-key-file={}", pki::TOKEN_SIGNING_KEY),
        format!("--cluster-signing-cert-file={}", pki::AUTHORITY.cert),
        format!("--cluster-signing-key-file={}", pki::AUTHORITY.key),
        // An empty path keeps the controller manager from creating a plugin folder. The default folder is under `/usr`,
        // and one in the cluster's folder would be recreated while the cluster is being removed.
        "--flex-volume-plugin-dir=".into(),
        // Simulated Nodes rarely renew their Leases, so the grace period is long. The emulator detects lost Nodes
        // itself.
        "--node-monitor-grace-period=12h".into(),
        // The next four flags make the controller manager taint a lost Node at once, however many are lost together.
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
