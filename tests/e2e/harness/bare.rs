//! Starts an empty Kubernetes control plane with the stock flags and timings, without using `fauxmetal up`. Tests use
//! it in place of a user's existing cluster.

use std::{
    env, fs,
    net::Ipv4Addr,
    process::{self, Command},
    sync::atomic::{AtomicU8, Ordering},
};

use rcgen::KeyPair;
use serde_json::json;
use uuid::Uuid;

use super::{Running, Sandbox, TestCluster, eventually};

pub struct BareCluster {
    pub cluster: TestCluster,
    pub address: Ipv4Addr,
    _processes: Vec<Running>,
}

impl BareCluster {
    /// The API server's port. It is outside the ranges from which `up` and outgoing connections take their ports.
    pub const PORT: u16 = 16443;

    pub async fn start() -> Self {
        let (sandbox, address) = (Sandbox::new(), unshared_loopback_address());
        let write = |name: &str, text: String| fs::write(sandbox.file(name), text).unwrap();
        let serving = rcgen::generate_simple_self_signed([address.to_string()]).unwrap();
        let (signing_key, token) = (KeyPair::generate().unwrap(), Uuid::new_v4().to_string());
        write("ca.crt", serving.cert.pem());
        write("api.key", serving.signing_key.serialize_pem());
        write("tokens.key", signing_key.serialize_pem());
        write("tokens.pub", signing_key.public_key_pem());
        write("users.csv", format!("{token},admin,admin,system:masters"));
        write("kubeconfig", kubeconfig(&sandbox, address, &token));

        let start = |program: &str, flags: &str| {
            let mut command = Command::new(Sandbox::control_plane().join(program));
            command.args(flags.split_whitespace()).current_dir(sandbox.file("")).env_clear();
            command.envs(env::var_os("GOGC").map(|percent| ("GOGC", percent)));
            Running::start(command.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64"))))
        };
        let etcd = "--listen-client-urls=unix://etcd:0 --advertise-client-urls=unix://etcd:0 \
                    --listen-peer-urls=unix://peer:0 --enable-grpc-gateway=false";
        let api_server = format!(
            "--etcd-servers=unix://etcd:0 --feature-gates=WatchList=false --bind-address={address} --secure-port={} \
             --advertise-address={address} --endpoint-reconciler-type=none --service-cluster-ip-range=127.255.0.0/16 \
             --tls-cert-file=ca.crt --tls-private-key-file=api.key --token-auth-file=users.csv --anonymous-auth=false \
             --authorization-mode=RBAC \
             --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=tokens.pub \
             --service-account-signing-key-file=tokens.key",
            Self::PORT
        );
        let mut processes = vec![start("etcd", etcd), start("kube-apiserver", &api_server)];
        let client = TestCluster::client_of(&sandbox.file("kubeconfig")).await;
        eventually("the API server is ready", async || {
            Ok(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?)
        })
        .await;

        let flags = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
        processes.push(start("kube-scheduler", flags));
        processes.push(start("kube-controller-manager", &format!("{flags} --flex-volume-plugin-dir=plugins")));
        Self { cluster: TestCluster::attach(sandbox).await, address, _processes: processes }
    }

    /// A kubeconfig for the user who has this token.
    pub fn kubeconfig(&self, token: &str) -> String {
        kubeconfig(&self.cluster, self.address, token)
    }
}

fn kubeconfig(sandbox: &Sandbox, address: Ipv4Addr, token: &str) -> String {
    let server = format!("https://{address}:{}", BareCluster::PORT);
    let context = json!({"cluster": "bare", "user": "user", "namespace": fauxmetal::api::NAMESPACE});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bare", "cluster": {"server": server, "certificate-authority": sandbox.file("ca.crt")}}],
        "users": [{"name": "user", "user": {"token": token}}],
        "contexts": [{"name": "bare", "context": context}],
        "current-context": "bare",
    });
    config.to_string()
}

/// Returns a loopback address that no other test uses. On it, the API server can listen on a fixed port without another
/// test taking that port first.
fn unshared_loopback_address() -> Ipv4Addr {
    static NEXT: AtomicU8 = AtomicU8::new(1);
    let [_, _, high, low] = process::id().to_be_bytes();
    Ipv4Addr::new(127, NEXT.fetch_add(1, Ordering::Relaxed), high, low)
}
