//! Another user of the computer can do nothing to a cluster without its credentials.
//!
//! The tests discover the listening sockets from the cluster's processes, and the routes from the webhooks'
//! registrations, Redfish's own links and the server's source. So a new socket or route fails the tests until it is
//! added to the tables in this file.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Permissions},
    io::ErrorKind,
    net::Ipv4Addr,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::UnixStream,
    },
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use axum::{Json, Router, http::HeaderMap, routing::post};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    api::ListParams,
    core::{
        DynamicObject,
        admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
    },
};
use reqwest::{Client, Method};
use rustix::{process::Uid, thread::set_thread_res_uid};
use serde_json::{Value, json};
use url::Url;
use walkdir::WalkDir;

use crate::{
    harness::{TestCluster, has_tools, http_builder, scenarios, until_it_prints},
    reaching::serve_webhook,
};

const SCC_CRD: &str = "securitycontextconstraints.security.openshift.io";
const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Port {
    Https,
    Http,
}

/// What a route does for a caller without credentials.
#[derive(Clone, Copy, Debug)]
enum Access {
    /// It answers GET on this port, and no other method.
    Readable(Port),
    /// On the HTTPS port, the route answers every method with the message that a stub runs nothing.
    Stub,
    /// The route is Redfish's. A separate scenario tests it by following Redfish's links.
    Redfish,
    /// Neither port has the route, since only a Unix socket in the cluster's folder serves it.
    Absent,
}

/// Every route of the emulator's HTTP and HTTPS ports, except the webhooks.
const ROUTES: &[(&str, Access)] = &[
    ("/", Access::Readable(Port::Http)),
    ("/attach/{*container}", Access::Stub),
    ("/containerLogs/{*container}", Access::Stub),
    ("/dashboard/dashboard.css", Access::Readable(Port::Http)),
    ("/dashboard/dashboard.js", Access::Readable(Port::Http)),
    ("/dashboard/health.json", Access::Readable(Port::Http)),
    ("/dashboard/icon.svg", Access::Readable(Port::Http)),
    ("/dashboard/overview.json", Access::Readable(Port::Http)),
    ("/dashboard/timeline.css", Access::Readable(Port::Http)),
    ("/dashboard/timeline.js", Access::Readable(Port::Http)),
    ("/dashboard/timeline.json", Access::Readable(Port::Http)),
    ("/exec/{*container}", Access::Stub),
    ("/healthz", Access::Readable(Port::Http)),
    ("/logs/", Access::Stub),
    ("/logs/{*path}", Access::Stub),
    ("/metrics", Access::Readable(Port::Http)),
    ("/portForward/{*pod}", Access::Stub),
    ("/readyz", Access::Readable(Port::Http)),
    ("/redfish", Access::Redfish),
    ("/redfish/", Access::Redfish),
    ("/redfish/{*path}", Access::Redfish),
];

/// The source files whose routes are served only on a Unix socket in the cluster's folder. Each comes with one of its
/// routes, and with how the TCP ports must answer that route.
const BEHIND_SOCKETS: [(&str, (&str, Access)); 3] = [
    ("kubelet/mod.rs", ("/containerLogs/openshift-etcd/etcd-guard-master-0/guard", Access::Stub)),
    ("projects/mod.rs", ("/apis/project.openshift.io/v1/projects/default", Access::Absent)),
    ("proxy/control.rs", ("/trace", Access::Absent)),
];

/// The paths that Redfish's specification serves without authentication, so that a client can find out how to log in.
const OPEN_IN_REDFISH: [&str; 4] = ["/redfish", "/redfish/v1/", "/redfish/v1/$metadata", "/redfish/v1/odata"];

scenarios! {
    without_credentials:
    {
        let cluster = TestCluster::up("--workers 1 --spare-hosts 0 --bmc ipmi").await;
        let stranger = Stranger::of(&cluster).await;
        let before = guarded_objects(&cluster);
    }
    each_listener_is_known(&cluster, &stranger).await;
    no_webhook_answers(&cluster, &stranger).await;
    no_other_route_writes_or_shows_a_secret(&stranger).await;
    redfish_shows_only_how_to_log_in(&cluster, &stranger).await;
    ipmi_refuses_every_way_around_the_password(&cluster).await;
    the_api_server_answers_nothing(&stranger).await;
    nothing_has_changed(&cluster, &before);
    the_folder_and_its_sockets_are_closed(&cluster).await;
    the_token_goes_to_no_webhook_of_the_user_whose_own_credentials_still_count(&cluster).await;
}

/// A client that knows the cluster's ports, and nothing else.
struct Stranger {
    client: Client,
    api: Url,
    https: Url,
    http: Url,
    /// What no answer may contain.
    secrets: Vec<String>,
}

impl Stranger {
    async fn of(cluster: &TestCluster) -> Self {
        let status = cluster.status();
        let [api, https, http] =
            ["api", "redfish", "metrics"].map(|it| status["urls"][it].as_str().unwrap().parse().unwrap());
        let all = cluster.all::<Secret>().list(&ListParams::default()).await.unwrap();
        let passwords =
            all.into_iter().filter_map(|secret| secret.data?.remove("password")).map(|it| it.0).collect_vec();
        // Each host has its own BMC password, which is too long to be guessed.
        assert!(passwords.len() == 2 && passwords.iter().all_unique() && passwords.iter().all(|it| it.len() >= 20));
        let spellings = |it: Vec<u8>| [BASE64_STANDARD.encode(&it), String::from_utf8(it).unwrap()];
        let secrets = passwords.into_iter().flat_map(spellings).chain([token(cluster), "PRIVATE KEY".into()]).collect();
        let client = http_builder().tls_danger_accept_invalid_certs(true).build().unwrap();
        Self { client, api, https, http, secrets }
    }

    fn url(&self, port: Port, path: &str) -> Url {
        if port == Port::Https { &self.https } else { &self.http }.join(path).unwrap()
    }

    /// The status and the text of the answer, which must show no secret.
    async fn ask(&self, request: reqwest::RequestBuilder) -> (u16, String) {
        let response = request.send().await.unwrap();
        let (url, status, text) = (response.url().clone(), response.status(), response.text().await.unwrap());
        assert!(self.secrets.iter().all(|secret| !text.contains(secret)), "{url} shows a secret: {text}");
        (status.as_u16(), text)
    }
}

fn folder(cluster: &TestCluster) -> PathBuf {
    cluster.home().join("clusters/fauxmetal")
}

fn token(cluster: &TestCluster) -> String {
    let kubeconfig = fs::read(folder(cluster).join("pki/validating-webhooks.kubeconfig")).unwrap();
    serde_json::from_slice::<Value>(&kubeconfig).unwrap()["users"][0]["user"]["token"].as_str().unwrap().to_owned()
}

/// Lists the UID and resourceVersion of each object that a request to the emulator's ports could change. The test
/// compares this list before and after it sends requests without credentials.
fn guarded_objects(cluster: &TestCluster) -> String {
    cluster.fauxmetal("check");
    let columns = "custom-columns=:metadata.name,:metadata.uid,:metadata.resourceVersion";
    cluster.kubectl(&format!("get crds,scc,baremetalhosts,namespaces --no-headers -o {columns}"))
}

fn nothing_has_changed(cluster: &TestCluster, before: &str) {
    assert_eq!(guarded_objects(cluster), before);
}

/// Where the cluster's processes listen, in the network namespace that they share with other users.
fn listeners(cluster: &TestCluster) -> BTreeSet<String> {
    let descriptors = cluster.processes().into_iter().flat_map(|process| fs::read_dir(process.join("fd"))).flatten();
    let targets = descriptors.filter_map(|descriptor| descriptor.ok()?.path().read_link().ok());
    let inodes: BTreeSet<_> = targets
        .filter_map(|target| Some(target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned()))
        .collect();
    let mut found = BTreeSet::new();
    for table in ["tcp", "tcp6", "udp", "udp6", "unix"] {
        for line in fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default().lines().skip(1) {
            const LISTENING: &str = "0A";
            const UNCONNECTED: &str = "07";
            match (table, &line.split_whitespace().collect_vec()[..]) {
                ("unix", [_, _, _, _, _, _, inode, path, ..]) if inodes.contains(*inode) => {
                    // An abstract socket (`@name`) has no file permissions to keep anyone out. Its whole name is kept,
                    // so that it matches no expected socket and fails the test.
                    let name = if path.starts_with('@') { path } else { path.rsplit('/').next().unwrap() };
                    found.insert(format!("unix {name}"));
                }
                (_, [_, local, _, LISTENING | UNCONNECTED, _, _, _, _, _, inode, ..]) if inodes.contains(*inode) => {
                    let (address, port) = local.split_once(':').unwrap();
                    let address =
                        u32::from_str_radix(address, 16).map(|it| Ipv4Addr::from(it.to_ne_bytes()).to_string());
                    found.insert(format!(
                        "{table} {}:{}",
                        address.unwrap_or_default(),
                        u16::from_str_radix(port, 16).unwrap()
                    ));
                }
                _ => {}
            }
        }
    }
    found
}

async fn ipmi_addresses(cluster: &TestCluster) -> Vec<String> {
    let hosts = cluster.hosts().list(&ListParams::default()).await.unwrap();
    hosts.iter().map(|host| host.spec.bmc.address.strip_prefix("ipmi://").unwrap().to_owned()).collect()
}

const SOCKETS: [&str; 5] = ["control.sock", "egress.sock", "etcd-peer.sock:0", "etcd.sock:0", "proxy.sock"];

async fn each_listener_is_known(cluster: &TestCluster, stranger: &Stranger) {
    let tcp = [&stranger.api, &stranger.https, &stranger.http].map(|url| format!("tcp {}", url.authority()));
    let udp = ipmi_addresses(cluster).await.into_iter().map(|address| format!("udp {address}"));
    let unix = SOCKETS.map(|name| format!("unix {name}"));
    assert_eq!(listeners(cluster), tcp.into_iter().chain(udp).chain(unix).collect());
}

async fn no_webhook_answers(cluster: &TestCluster, stranger: &Stranger) {
    let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let urls = cluster.kubectl(&format!("get {kinds} -o jsonpath={{.items[*].webhooks[*].clientConfig.url}}"));
    assert!(urls.contains("customresourcedefinition") && urls.contains("-pod"), "{urls}");
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1",
        "kind": {"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition"},
        "resource": {"group": "apiextensions.k8s.io", "version": "v1", "resource": "customresourcedefinitions"},
        "name": SCC_CRD,
        "operation": "CREATE",
        "userInfo": {"username": "system:admin"},
    }});
    let mut dry_run = review.clone();
    dry_run["request"]["dryRun"] = json!(true);
    let token = token(cluster);
    for url in urls.split(' ') {
        let post = || stranger.client.post(url).json(&review);
        for request in [post(), post().bearer_auth("guess"), post().bearer_auth(&token[1..])] {
            assert_eq!(stranger.ask(request).await.0, 403, "{url}");
        }
        // With the right token the review is accepted, so the requests above were refused for their token and not their
        // body.
        assert_eq!(stranger.ask(stranger.client.post(url).json(&dry_run).bearer_auth(&token)).await.0, 200, "{url}");
    }
}

/// Returns the string literals that begin with `/` in those source files of the server that add routes to its TCP
/// ports.
fn routes_in_source() -> BTreeSet<String> {
    let files = WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/emulator/server")).into_iter();
    let files =
        files.map(|entry| entry.unwrap().into_path()).filter(|file| file.extension().is_some_and(|it| it == "rs"));
    let files = files.filter(|file| BEHIND_SOCKETS.iter().all(|(name, _)| !file.ends_with(name)));
    let adds_routes =
        |source: &String| [".route(", ".route_service(", ".nest("].iter().any(|call| source.contains(call));
    let paths = |source: String| {
        source.split("\"/").skip(1).map(|rest| format!("/{}", rest.split('"').next().unwrap())).collect_vec()
    };
    files.map(|file| fs::read_to_string(file).unwrap()).filter(adds_routes).flat_map(paths).collect()
}

async fn no_other_route_writes_or_shows_a_secret(stranger: &Stranger) {
    assert_eq!(routes_in_source(), ROUTES.iter().map(|(path, _)| path.to_string()).collect());
    for (path, access) in ROUTES.iter().chain(BEHIND_SOCKETS.iter().map(|(_, route)| route)) {
        let path = path.replace(['{', '*', '}'], "");
        for (port, method) in [Port::Https, Port::Http].into_iter().cartesian_product(METHODS) {
            let request = stranger.client.request(method.clone(), stranger.url(port, &path));
            let (status, text) = stranger.ask(request).await;
            let is_right = match (*access, port) {
                (Access::Readable(its), _) if its == port => status == if method == Method::GET { 200 } else { 405 },
                (Access::Stub, Port::Https) => status == 405 || text.contains("stub"),
                (Access::Redfish, Port::Https) => status >= 400 || method == Method::GET,
                _ => status == 404,
            };
            assert!(is_right, "{method} {path} on {port:?} is {access:?}, and answers {status}: {text}");
        }
    }
}

/// The links and the actions' targets in a document.
fn links(document: &Value) -> Vec<String> {
    match document {
        Value::String(text) if text.starts_with("/redfish/") && !text.contains('#') => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(links).collect(),
        Value::Object(fields) => fields.values().flat_map(links).collect(),
        _ => Vec::new(),
    }
}

async fn redfish_shows_only_how_to_log_in(cluster: &TestCluster, stranger: &Stranger) {
    let secret = cluster.api::<Secret>().get("worker-0-bmc-secret").await.unwrap();
    let password = String::from_utf8(secret.data.unwrap()["password"].0.clone()).unwrap();
    let url = |path: &str| stranger.url(Port::Https, path);
    let login = json!({"UserName": "admin", "Password": password});
    let session = stranger.client.post(url("/redfish/v1/SessionService/Sessions")).json(&login).send().await.unwrap();
    assert_eq!(session.status(), 201);

    let (mut paths, mut unread) = (BTreeSet::new(), OPEN_IN_REDFISH.map(String::from).to_vec());
    while let Some(path) = unread.pop() {
        if paths.insert(path.clone()) {
            let answer = stranger.client.get(url(&path)).basic_auth("admin", Some(&password)).send().await.unwrap();
            unread.extend(links(&answer.json().await.unwrap_or_default()));
        }
    }
    for part in ["ComputerSystem.Reset", "VirtualMedia.InsertMedia", "/Sessions/"] {
        assert!(paths.iter().any(|path| path.contains(part)), "{part} is not in {paths:?}");
    }

    let body = json!({"ResetType": "ForceOff", "Image": "http://example.test/a.iso", "UserName": "admin", "Password": "admin"});
    for (path, method) in paths.iter().cartesian_product(METHODS) {
        let body =
            if path.ends_with("/Sessions") { json!({"UserName": "admin", "Password": "admin"}) } else { body.clone() };
        let request = || stranger.client.request(method.clone(), url(path)).json(&body);
        let is_open = method == Method::GET && OPEN_IN_REDFISH.contains(&path.as_str());
        for request in
            [request(), request().basic_auth("admin", Some("")), request().header("x-auth-token", "0".repeat(32))]
        {
            let (status, text) = stranger.ask(request).await;
            assert!(
                if is_open { status == 200 } else { [401, 405].contains(&status) },
                "{method} {path}: {status} {text}"
            );
        }
    }
}

async fn ipmi_refuses_every_way_around_the_password(cluster: &TestCluster) {
    if !has_tools("IPMI without credentials", &["ipmitool"], &[]) {
        return;
    }
    let address = ipmi_addresses(cluster).await.remove(0);
    let (host, port) = address.split_once(':').unwrap();
    // The logins use a wrong password, an empty one, no user, cipher suite 0 (no authentication), and IPMI 1.5.
    let logins = [
        "lanplus -U admin -P admin",
        "lanplus -U admin -P ''",
        "lanplus -U '' -P ''",
        "lanplus -C 0 -U admin -P x",
        "lan -A NONE",
    ];
    for login in logins {
        cluster
            .run(&format!("ipmitool -N 1 -R 1 -H {host} -p {port} -I {login} chassis power off"))
            .fails(1, "Unable to establish");
    }
}

async fn the_api_server_answers_nothing(stranger: &Stranger) {
    let paths = ["/", "/version", "/readyz", "/metrics", "/debug/pprof/", "/openid/v1/jwks", "/api/v1/namespaces"];
    for (path, method) in paths.into_iter().cartesian_product(METHODS) {
        let request = stranger.client.request(method.clone(), stranger.api.join(path).unwrap());
        let as_proxy = request.header("x-remote-user", "system:admin").header("x-remote-group", "system:masters");
        assert_eq!(stranger.ask(as_proxy).await.0, 401, "{method} {path}");
    }
}

/// The cluster's folder and its parents are first made readable by everyone, as a copy or an unpacked archive may leave
/// them. `up` must make the folder private again.
async fn the_folder_and_its_sockets_are_closed(cluster: &TestCluster) {
    let folder = folder(cluster);
    for open in folder.ancestors().take(4) {
        fs::set_permissions(open, Permissions::from_mode(0o755)).unwrap();
    }
    cluster.kill("emulator").await;
    cluster.restart();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let sockets = SOCKETS.map(|name| folder.join(name));
    assert!(sockets.iter().all(|socket| socket.metadata().unwrap().file_type().is_socket()));
    // Only root can become another user. Without root, the check of the folder's mode above has to do.
    if !rustix::process::geteuid().is_root() {
        return;
    }
    // On Linux the user ID is per thread, so this thread can become `nobody` without affecting the rest of the test.
    let as_nobody = thread::spawn(move || {
        let nobody = Uid::from_raw(NOBODY);
        set_thread_res_uid(nobody, nobody, nobody).unwrap();
        let connections = sockets.map(|socket| UnixStream::connect(socket).err());
        let files = ["kubeconfig", "pki/ca.key", "journal.jsonl"].map(|file| fs::read(folder.join(file)).err());
        connections
            .into_iter()
            .chain(files)
            .chain([fs::read_dir(&folder).err()])
            .map(|error| error.map(|it| it.kind()))
            .collect_vec()
    });
    assert_eq!(as_nobody.join().unwrap(), [Some(ErrorKind::PermissionDenied); SOCKETS.len() + 4]);
}

async fn the_token_goes_to_no_webhook_of_the_user_whose_own_credentials_still_count(cluster: &TestCluster) {
    let sent = Arc::new(Mutex::new(BTreeMap::new()));
    let mut addresses = Vec::new();
    for name in ["anonymous", "authenticated"] {
        let sent = sent.clone();
        let record = async move |headers: HeaderMap, Json(review): Json<AdmissionReview<DynamicObject>>| {
            sent.lock().unwrap().insert(name, headers.get("authorization").map(|it| it.to_str().unwrap().to_owned()));
            let request: AdmissionRequest<_> = review.try_into().unwrap();
            Json(AdmissionResponse::from(&request).deny(format!("{name} was called")).into_review())
        };
        addresses.push(serve_webhook(cluster, name, Router::new().route("/", post(record))).await);
    }
    let write = |file: &str, content: Value| fs::write(cluster.file(file), content.to_string()).unwrap();
    let version = "apiserver.config.k8s.io/v1";
    write("users.yaml", json!({"users": [{"name": addresses[1], "user": {"token": "the-users"}}]}));
    write(
        "webhooks.yaml",
        json!({"apiVersion": version, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": cluster.file("users.yaml")}),
    );
    let plugins = [json!({"name": "ValidatingAdmissionWebhook", "path": "webhooks.yaml"})];
    write("admission.yaml", json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins}));
    cluster.fauxmetal(&format!(
        "up '--apiserver-arg=--admission-control-config-file={}'",
        cluster.file("admission.yaml").display()
    ));

    for name in ["anonymous", "authenticated"] {
        until_it_prints(
            cluster,
            &format!("kubectl label namespace default {name}=yes --dry-run=server"),
            &format!("{name} was called"),
        )
        .await;
    }
    assert_eq!(
        *sent.lock().unwrap(),
        [("anonymous", None), ("authenticated", Some("Bearer the-users".to_owned()))].into()
    );
    // The emulator's own webhooks are still called: the one for SCCs would refuse the pod if it were not answered.
    let admitted =
        cluster.kubectl("run admitted --image=example.test/a --dry-run=server -o jsonpath={.metadata.annotations}");
    assert!(admitted.contains("openshift.io/scc"), "{admitted}");
}
