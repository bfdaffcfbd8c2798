//! Commands reach a cluster as kubectl would: through proxies, with OIDC, and when its API server is busy.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, http::StatusCode};
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use crate::harness::{Run, TestCluster};

/// Runs `why master-0` with a copy of the cluster's kubeconfig that `change` has edited.
fn ask_with(cluster: &TestCluster, change: impl FnOnce(&mut Value)) -> Run {
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.file("kubeconfig")).unwrap()).unwrap();
    change(&mut kubeconfig);
    fs::write(cluster.file("changed"), kubeconfig.to_string()).unwrap();
    cluster.run(&format!("fauxmetal why master-0 --kubeconfig '{}'", cluster.file("changed").display()))
}

/// Runs a server, and returns its port. The server gets a thread of its own, since the test's thread blocks while it
/// waits for a command.
pub fn serve<F: Future>(server: impl FnOnce(TcpListener) -> F + Send + 'static) -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(async { server(TcpListener::from_std(listener).unwrap()).await });
    });
    port
}

/// Serves and registers a user's webhook, for updates of the namespaces that have the label `NAME=yes`. Gives its
/// address.
pub async fn serve_webhook(cluster: &TestCluster, name: &str, routes: Router) -> String {
    let certificate = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (chain, key) = (certificate.cert.pem(), certificate.signing_key.serialize_pem());
    let tls = RustlsConfig::from_pem(chain.clone().into(), key.into()).await.unwrap();
    let port = serve(async move |listener| {
        let server = axum_server::from_tcp_rustls(listener.into_std().unwrap(), tls).unwrap();
        server.serve(routes.into_make_service()).await
    });
    let address = format!("127.0.0.1:{port}");
    let webhook = json!({
        "name": format!("{name}.example.test"),
        "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(chain)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "operations": ["UPDATE"]}],
        "objectSelector": {"matchLabels": {name: "yes"}},
        "timeoutSeconds": 30,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [webhook],
    });
    cluster.apply(&configuration.to_string());
    address
}

pub fn a_proxy_in_the_environment_is_not_used_for_loopback(cluster: &TestCluster) {
    let environment = [("HTTPS_PROXY", "http://127.0.0.1:1"), ("NO_PROXY", ",x"), ("no_proxy", ",x")];
    Run::of(cluster.command("fauxmetal why master-0").envs(environment)).success();
}

/// The kubeconfig names a closed port, so only the proxy leads to the API server.
pub fn a_kubeconfigs_own_proxy_is_used(cluster: &TestCluster) {
    let api = cluster.status()["urls"]["api"].as_str().unwrap().replace("https://", "");
    // For each protocol, the proxy's answers to the client's handshake messages, in order.
    let connect: &[&[u8]] = &[b"HTTP/1.1 200 OK\r\n\r\n"];
    let socks: &[&[u8]] = &[&[5, 0], &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]];
    for (scheme, answers) in [("http", connect), ("socks5", socks)] {
        let api = api.clone();
        let port = serve(async move |listener| {
            while let Ok((mut client, _)) = listener.accept().await {
                for answer in answers {
                    assert!(client.read(&mut [0; 1024]).await.unwrap() > 0);
                    client.write_all(answer).await.unwrap();
                }
                let mut server = TcpStream::connect(&api).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        });
        let through_proxy = |it: &mut Value| {
            it["clusters"][0]["cluster"]["server"] = json!("https://127.0.0.1:1");
            it["clusters"][0]["cluster"]["proxy-url"] = json!(format!("{scheme}://127.0.0.1:{port}"));
        };
        ask_with(cluster, through_proxy).success();
    }
}

/// A service account's token is used in place of an OIDC ID token, since both are JWTs and the API server accepts it.
pub fn an_oidc_token_is_sent(cluster: &TestCluster) {
    cluster.kubectl("create serviceaccount oidc");
    cluster.kubectl(
        "create clusterrolebinding oidc --clusterrole cluster-admin --serviceaccount openshift-machine-api:oidc",
    );
    let provider = json!({"name": "oidc", "config": {"id-token": cluster.kubectl("create token oidc").trim()}});
    ask_with(cluster, |it| it["users"][0]["user"] = json!({"auth-provider": provider})).success();
}

/// A relay in front of the real API server answers each request for Machines with 429 the first time that it sees it.
/// It also lowers the page size to one Machine.
pub fn a_busy_server_is_asked_again_and_lists_are_paged(cluster: &TestCluster) {
    let (kubeconfig, seen) = (cluster.file("kubeconfig"), Arc::new(Mutex::new(BTreeSet::new())));
    let relayed = seen.clone();
    let port = serve(async move |listener| {
        let client = TestCluster::client_of(&kubeconfig).await;
        let relay = async move |request: Request| {
            let mut path = request.uri().to_string();
            if path.contains("/machines?") {
                if relayed.lock().unwrap().insert(path.clone()) {
                    return (StatusCode::TOO_MANY_REQUESTS, String::new());
                }
                path = path.replace("limit=2000", "limit=1");
            }
            match client.request_text(http::Request::get(path).body(Vec::new()).unwrap()).await {
                // `why` also asks for kinds that only some clusters have, such as cert-manager's.
                Err(kube::Error::Api(status)) if status.code == 404 => (StatusCode::NOT_FOUND, status.message),
                answer => (StatusCode::OK, answer.unwrap()),
            }
        };
        axum::serve(listener, Router::new().fallback(relay)).await
    });
    let to_relay =
        |it: &mut Value| it["clusters"][0]["cluster"] = json!({"server": format!("http://127.0.0.1:{port}")});
    assert!(ask_with(cluster, to_relay).success().contains("master-0 is Running"));
    assert!(seen.lock().unwrap().iter().any(|path| path.contains("continue=")), "{seen:?}");
}
