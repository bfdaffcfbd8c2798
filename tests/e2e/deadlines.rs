//! Tests that commands and watches time out when a server stops answering, and that other work goes on while one
//! request hangs.

use std::{
    convert::Infallible,
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::ensure;
use axum::{Json, Router, body::Body, extract::Request, http::StatusCode, response::IntoResponse, routing::post};
use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
    core::{
        DynamicObject,
        admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
    },
};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use crate::{
    harness::{Run, Running, Sandbox, TestCluster, eventually, scenarios, until, until_it_prints},
    reaching::{serve, serve_webhook},
};

pub const TIMEOUT: &str = "FAUXMETAL_REQUEST_TIMEOUT";
const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";

/// Writes a kubeconfig for this server, and gives the flag that names it.
fn flag_for(sandbox: &Sandbox, server: &str) -> String {
    let kubeconfig = json!({
        "clusters": [{"name": "it", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "current-context": "it",
    });
    fs::write(sandbox.file("other"), kubeconfig.to_string()).unwrap();
    format!("--kubeconfig '{}'", sandbox.file("other").display())
}

/// A server that accepts connections and says nothing.
pub fn silent_server() -> u16 {
    serve(async |listener| {
        let mut accepted = Vec::new();
        while let Ok(connection) = listener.accept().await {
            accepted.push(connection);
        }
    })
}

/// A server that breaks off each answer after its first byte, and leaves the connection open.
fn stalling_server() -> u16 {
    let begin = async || Body::from_stream(stream::iter([Ok::<_, Infallible>("{")]).chain(stream::pending()));
    serve(async move |listener| axum::serve(listener, Router::new().fallback(begin)).await)
}

#[test]
fn each_command_gives_up_on_a_silent_server_and_names_it() {
    let commands = ["why", "why master-0", "status", "check", "host add", "fault list", "run"];
    for (scheme, port) in [("https", silent_server()), ("http", silent_server()), ("http", stalling_server())] {
        let (sandbox, server) = (Sandbox::new(), format!("{scheme}://127.0.0.1:{port}"));
        let flag = flag_for(&sandbox, &server);
        let start =
            |command| Running::start(sandbox.command(&format!("fauxmetal {command} {flag}")).env(TIMEOUT, "1s"));
        for command in commands.map(start) {
            command.finish().fails(2, &format!("the API server at {server} has said nothing for 1s in answer to "));
        }
    }
}

#[test]
fn a_download_gives_up_on_a_silent_server_and_names_it() {
    for port in [silent_server(), stalling_server()] {
        let (sandbox, mirror) = (Sandbox::new(), format!("http://127.0.0.1:{port}"));
        let mut fetch = sandbox.command("fauxmetal fetch");
        fetch.env("FAUXMETAL_MIRROR", &mirror).env("FAUXMETAL_CACHE", sandbox.file("cache")).env(TIMEOUT, "1s");
        Run::of(fetch.env_remove("FAUXMETAL_BIN_DIR")).fails(2, &mirror).fails(2, "timed out");
    }
}

#[test]
fn a_timeout_that_cannot_be_used_is_named() {
    let sandbox = Sandbox::new();
    let why = format!("fauxmetal why {}", flag_for(&sandbox, &format!("http://127.0.0.1:{}", silent_server())));
    for (value, message) in
        [("soon", format!("cannot use {TIMEOUT}")), ("0s", format!("{TIMEOUT} must be at least 1s"))]
    {
        Run::of(sandbox.command(&why).env(TIMEOUT, value)).fails(2, &message);
    }
}

scenarios! {
    a_cluster_goes_on:
    { let cluster = TestCluster::up("--workers 0 --spare-hosts 1").await; }
    a_webhook_that_hangs_on_some_objects_holds_up_no_others(&cluster).await;
    { cluster.kill("emulator").await; }
    a_watch_that_goes_silent_is_replaced_and_a_slow_answer_is_awaited(&cluster).await;
}

/// A single planner gives every namespace its UID range. The webhook makes more of that planner's writes hang than the
/// engine's limit on concurrent requests, and other writes must still go out.
async fn a_webhook_that_hangs_on_some_objects_holds_up_no_others(cluster: &TestCluster) {
    const HANGING: usize = 20;
    let (release, released) = watch::channel(false);
    let calls = Arc::new(Mutex::new(Vec::new()));
    let record = calls.clone();
    let hang = async move |Json(review): Json<AdmissionReview<DynamicObject>>| {
        let request: AdmissionRequest<_> = review.try_into().unwrap();
        if request.dry_run {
            return Json(AdmissionResponse::from(&request).deny("it is in force").into_review());
        }
        record.lock().unwrap().push(request.name.clone());
        let _ = released.clone().wait_for(|is_released| *is_released).await;
        Json(AdmissionResponse::from(&request).into_review())
    };
    serve_webhook(cluster, "hangs", Router::new().route("/", post(hang))).await;
    until_it_prints(cluster, "kubectl label namespace default hangs=yes --dry-run=server", "it is in force").await;

    let namespaces = cluster.all::<Namespace>();
    let names = (0..HANGING).map(|number| (format!("hangs-{number:02}"), "yes"));
    for (name, hangs) in names.chain([("plain".to_owned(), "no")]) {
        let labels = Some([("hangs".to_owned(), hangs.to_owned())].into());
        let metadata = ObjectMeta { name: Some(name), labels, ..ObjectMeta::default() };
        namespaces.create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() }).await.unwrap();
    }
    until(&namespaces, "plain", "has a range", |it| it.annotations().contains_key(UID_RANGE)).await;
    cluster.scale("worker", 1).await;
    // Each namespace was sent to the webhook once, so no write has timed out and been retried. The other work therefore
    // finished while those writes were still hanging.
    let called = calls.lock().unwrap().clone();
    assert!(called.len() == HANGING && called.iter().all_unique(), "{called:?}");

    release.send_replace(true);
    let ranges = eventually("every namespace has a range", async || {
        let all = namespaces.list(&ListParams::default()).await?;
        let ranges = all.iter().filter_map(|it| it.annotations().get(UID_RANGE).cloned()).collect_vec();
        ensure!(ranges.len() == all.items.len(), "{} have one", ranges.len());
        Ok(ranges)
    })
    .await;
    assert!(ranges.iter().all_unique(), "{ranges:?}");
}

/// A relay to the real API server leaves the first watch of hosts open and silent, and is slow to list Nodes.
async fn a_watch_that_goes_silent_is_replaced_and_a_slow_answer_is_awaited(cluster: &TestCluster) {
    let (kubeconfig, is_silenced) = (cluster.file("kubeconfig"), Arc::new(AtomicBool::new(false)));
    let silenced = is_silenced.clone();
    let port = serve(async move |listener| {
        let client = TestCluster::client_of(&kubeconfig).await;
        let relay = async move |request: Request| {
            let (mut parts, body) = request.into_parts();
            let path = parts.uri.to_string();
            let is_watch = path.contains("watch=true");
            if is_watch && path.contains("/baremetalhosts?") && !silenced.swap(true, Ordering::Relaxed) {
                return Body::from_stream(stream::pending::<Result<String, Infallible>>()).into_response();
            }
            parts.headers.remove("host");
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let Ok(response) = client.send(Request::from_parts(parts, body.into())).await else {
                return StatusCode::BAD_GATEWAY.into_response();
            };
            if is_watch || !path.contains("/nodes?") || !path.contains("limit=") {
                return response.map(Body::new);
            }
            let list = response.into_body().collect_bytes().await.unwrap();
            let pieces = list.chunks(list.len().div_ceil(5)).map(<[u8]>::to_vec).collect_vec();
            let slowly = stream::iter(pieces).then(async |piece| {
                sleep(Duration::from_secs(1)).await;
                Ok::<_, Infallible>(piece)
            });
            Body::from_stream(slowly).into_response()
        };
        axum::serve(listener, Router::new().fallback(relay)).await
    });
    let server = format!("http://127.0.0.1:{port}");
    let run = format!("fauxmetal run --no-leader-election {}", flag_for(cluster, &server));
    let emulator = Running::start(cluster.command(&run).env(TIMEOUT, "4s"));
    eventually("hosts are watched", async || {
        ensure!(is_silenced.load(Ordering::Relaxed), "{}", emulator.stderr());
        Ok(())
    })
    .await;

    // The relay above sends nothing on the emulator's first watch of hosts. `host add` returns only once the new host
    // is available, so the emulator must have seen that host through a new watch.
    cluster.fauxmetal(&format!("host add --kubeconfig '{}'", cluster.file("kubeconfig").display()));
    let log = emulator.stderr();
    assert!(log.contains(&format!("the API server at {server} has said nothing for 9s")), "{log}");
}
