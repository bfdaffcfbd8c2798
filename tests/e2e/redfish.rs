//! Tests the Redfish service with a plain HTTP client, and with the real Redfish clients `fence_redfish`, `redfishtool`
//! and `sushy`.

use std::fs;

use anyhow::ensure;
use fauxmetal::api::{BareMetalHost, keys};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::ResourceExt;
use reqwest::{Certificate, Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};

use crate::{
    harness::{TestCluster, eventually, has_tools, http_builder, scenarios, until},
    host::{add_available, powered, set_spec},
};

/// Flags of `up` that put off the host controller's polling of the power state. A poll would undo a Redfish reset
/// before the test could see it.
const NO_POLL: &str = "--masters 0 --delay power-poll=1h";

/// A client of one host's BMC.
#[derive(Clone)]
struct Bmc {
    http: reqwest::Client,
    /// `host:port`.
    endpoint: String,
    system: String,
    user: String,
    password: String,
}

impl Bmc {
    async fn of(cluster: &TestCluster, host: &str) -> Self {
        let secret = cluster.hosts().get(host).await.unwrap().spec.bmc.credentials_name;
        let secret = cluster.api::<Secret>().get(&secret).await.unwrap().data.unwrap();
        let [user, password] = ["username", "password"].map(|key| String::from_utf8(secret[key].0.clone()).unwrap());
        let service: http::Uri = cluster.status()["urls"]["redfish"].as_str().unwrap().parse().unwrap();
        let authority = cluster.kubectl("get configmap kube-root-ca.crt -o jsonpath={.data.ca\\\\.crt}");
        let http = http_builder();
        let http = http.tls_certs_only([Certificate::from_pem(authority.as_bytes()).unwrap()]).build().unwrap();
        let (endpoint, system) = (service.authority().unwrap().to_string(), format!("/redfish/v1/Systems/{host}"));
        Self { http, endpoint, system, user, password }
    }

    /// Builds a request without credentials. A path without a leading `/` is relative to the host's Redfish system.
    fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        let path = if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.system) };
        self.http.request(method, format!("https://{}{path}", self.endpoint))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).basic_auth(&self.user, Some(&self.password))
    }

    async fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path).send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    async fn change(&self, method: Method, path: &str, body: Value) {
        let response = self.request(method, path).json(&body).send().await.unwrap();
        assert_eq!(response.status(), StatusCode::NO_CONTENT, "{}", response.text().await.unwrap());
    }

    async fn reset(&self, type_: &str) {
        self.change(Method::POST, RESET, json!({"ResetType": type_})).await;
    }

    async fn until(&self, pointer: &str, value: &str) {
        eventually(&format!("{pointer} is {value}"), async || {
            let system = self.get("").await;
            ensure!(system.pointer(pointer) == Some(&json!(value)), "{system}");
            Ok(())
        })
        .await;
    }
}

const RESET: &str = "Actions/ComputerSystem.Reset";
const INSERT: &str = "VirtualMedia/Cd/Actions/VirtualMedia.InsertMedia";
const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

/// Asserts the status, and that the body is Redfish's error with this in its message.
async fn assert_error(request: RequestBuilder, status: u16, message: &str) {
    let response = request.send().await.unwrap();
    let (url, actual) = (response.url().clone(), response.status());
    let error = response.json::<Value>().await.unwrap()["error"].take();
    assert!(actual == status && error["message"].as_str().unwrap().contains(message), "{url}: {actual} {error}");
    assert_eq!(error["code"], "Base.1.0.GeneralError");
    assert!(error["@Message.ExtendedInfo"][0]["MessageId"].is_string());
}

async fn until_ready(cluster: &TestCluster, node: &str, status: &str) -> Node {
    until(&cluster.nodes(), node, &format!("has Ready {status}"), |node| {
        let mut conditions = node.status.iter().flat_map(|it| it.conditions.iter().flatten());
        conditions.any(|it| it.type_ == "Ready" && it.status == status)
    })
    .await
}

fn boot_id(node: &Node) -> String {
    node.status.clone().unwrap().node_info.unwrap().boot_id
}

scenarios! {
    every_host_has_a_redfish_bmc:
    {
        let cluster = TestCluster::up(NO_POLL).await;
        let bmc = Bmc::of(&cluster, "worker-0").await;
    }
    every_link_leads_somewhere(&cluster, &bmc).await;
    credentials_see_only_their_own_systems(&cluster, &bmc).await;
    a_session_ends_with_logout_or_a_new_password(&cluster).await;
    bad_input_gets_an_error_and_changes_nothing(&cluster, &bmc).await;
    media_and_boot_override_outlast_the_emulator(&cluster, &bmc).await;
    a_restart_is_a_new_boot_and_uses_up_the_override(&cluster, &bmc).await;
    the_host_controller_undoes_a_reset_at_its_next_poll(&cluster, &bmc).await;
    faults_change_the_bmcs_answers(&cluster, &bmc).await;
    generic_clients_find_what_dmtf_asks_for(&cluster).await;
    {
        if !has_tools("the real Redfish clients", &["fence_redfish", "redfishtool"], &["sushy"]) {
            return;
        }
        let bmc = Bmc::of(&cluster, "worker-1").await;
    }
    fence_redfish_fences(&cluster, &bmc).await;
    redfishtool_switches_and_sets_the_boot_device(&cluster, &bmc).await;
    sushy_does_what_ironic_does(&cluster, &bmc).await;
    the_fencing_example_passes(&cluster);
}

async fn generic_clients_find_what_dmtf_asks_for(cluster: &TestCluster) {
    let bmc = Bmc::of(cluster, "worker-2").await;
    for (path, part) in [("$metadata", r#"Namespace="ComputerSystem""#), ("odata", "/redfish/v1/Systems")] {
        let answer = bmc.anonymous(Method::GET, &format!("/redfish/v1/{path}")).send().await.unwrap();
        assert!(answer.error_for_status().unwrap().text().await.unwrap().contains(part));
    }
    let annotated = json!({"@odata.etag": "1", "Boot": {"@odata.type": "x", "BootSourceOverrideTarget": "Pxe"}});
    bmc.change(Method::PATCH, "", annotated).await;
    bmc.until("/PowerState", "Off").await;
    bmc.reset("ForceRestart").await;
    bmc.until("/PowerState", "On").await;
}

async fn every_link_leads_somewhere(cluster: &TestCluster, bmc: &Bmc) {
    fn links(json: &Value) -> Vec<String> {
        match json {
            Value::Object(object) => {
                let own = object.get("@odata.id").and_then(Value::as_str).map(str::to_owned);
                own.into_iter().chain(object.values().flat_map(links)).collect()
            }
            Value::Array(items) => items.iter().flat_map(links).collect(),
            _ => Vec::new(),
        }
    }
    let root = bmc.anonymous(Method::GET, "/redfish/v1").send().await.unwrap().json().await.unwrap();
    let (mut seen, mut pending) = (std::collections::BTreeSet::new(), links(&root));
    while let Some(link) = pending.pop() {
        if seen.insert(link.clone()) {
            let document = bmc.get(&link).await;
            assert_eq!(document["@odata.id"], link);
            pending.extend(links(&document));
        }
    }
    assert_eq!(seen.len(), 12, "{seen:#?}");

    let (host, system) = (cluster.hosts().get("worker-0").await.unwrap(), bmc.get("").await);
    assert_eq!(host.spec.bmc.address, format!("redfish-virtualmedia://{}{}", bmc.endpoint, bmc.system));
    assert_eq!([&system["ProcessorSummary"]["Count"], &system["MemorySummary"]["TotalSystemMemoryGiB"]], [16, 64]);
    assert_eq!(bmc.get("EthernetInterfaces/0").await["MACAddress"], json!(host.spec.boot_mac_address));
}

async fn credentials_see_only_their_own_systems(cluster: &TestCluster, bmc: &Bmc) {
    assert_eq!(bmc.get("/redfish/v1/Systems").await["Members"], json!([{"@odata.id": bmc.system}]));
    for path in ["", "/redfish/v1/Systems", "/redfish/v1/Managers/worker-0", SESSIONS] {
        assert_error(bmc.anonymous(Method::GET, path), 401, "credentials").await;
        assert_error(bmc.anonymous(Method::GET, path).basic_auth(&bmc.user, Some("wrong")), 401, "credentials").await;
    }
    let other = bmc.request(Method::POST, &format!("/redfish/v1/Systems/worker-1/{RESET}"));
    assert_error(other.json(&json!({"ResetType": "ForceOff"})), 401, "credentials").await;

    // A host whose BMC address is an IPMI one is served too.
    add_available(cluster, "own").await;
    assert_eq!(Bmc::of(cluster, "own").await.get("").await["PowerState"], "Off");
}

async fn a_session_ends_with_logout_or_a_new_password(cluster: &TestCluster) {
    let bmc = Bmc::of(cluster, "worker-3").await;
    let login = |password: &str| {
        bmc.anonymous(Method::POST, SESSIONS).json(&json!({"UserName": bmc.user, "Password": password}))
    };
    let open = async || {
        let response = login(&bmc.password).send().await.unwrap();
        assert_eq!(response.status(), StatusCode::CREATED);
        ["x-auth-token", "location"].map(|name| response.headers()[name].to_str().unwrap().to_owned())
    };
    let using = |token: &str, method, path: &str| bmc.anonymous(method, path).header("X-Auth-Token", token);
    assert_error(login("wrong"), 401, "credentials").await;

    let ([first, location], [second, _]) = (open().await, open().await);
    assert_error(Bmc::of(cluster, "worker-0").await.request(Method::DELETE, &location), 404, "no such").await;
    assert_eq!(using(&first, Method::DELETE, &location).send().await.unwrap().status(), StatusCode::NO_CONTENT);
    assert_error(using(&first, Method::GET, ""), 401, "credentials").await;
    assert_eq!(using(&second, Method::GET, "").send().await.unwrap().status(), StatusCode::OK);

    cluster.kubectl(r#"patch secret worker-3-bmc-secret -p '{"stringData":{"password":"new\n"}}'"#);
    eventually("the new password works", async || Ok(login("new").send().await?.error_for_status()?)).await;
    assert_error(using(&second, Method::GET, ""), 401, "credentials").await;
}

async fn bad_input_gets_an_error_and_changes_nothing(cluster: &TestCluster, bmc: &Bmc) {
    let long = json!({"Image": "a".repeat(5000)}).to_string();
    let huge = " ".repeat((1 << 20) + 1);
    for (method, path, body, status, message) in [
        (Method::GET, "/redfish/v1/Systems/nobody", "", 404, "no such resource"),
        (Method::GET, "/redfish/v2", "", 404, "no such resource"),
        (Method::GET, "EthernetInterfaces/7", "", 404, "no such resource"),
        (Method::GET, "VirtualMedia/Tape", "", 404, "no such resource"),
        (Method::GET, RESET, "", 405, "only POST"),
        (Method::DELETE, "", "", 405, "only GET, HEAD, PATCH"),
        (Method::POST, RESET, r#"{"ResetType":"Explode"}"#, 400, "ResetType: unknown variant `Explode`"),
        (Method::POST, RESET, "{}", 400, "missing field `ResetType`"),
        (Method::POST, RESET, r#"{"ResetType":"#, 400, "not JSON"),
        (Method::POST, RESET, r#"["ForceOff"]"#, 400, "not JSON"),
        (Method::POST, RESET, &huge, 413, "1 MiB"),
        (Method::PATCH, "", r#"{"Boot":{"BootSourceOverrideTarget":"Tape"}}"#, 400, "unknown variant `Tape`"),
        (Method::PATCH, "", r#"{"PowerState":"Off"}"#, 400, "unknown field `PowerState`"),
        (Method::POST, INSERT, r#"{"Image":"http://images.example/a","UserName":"a"}"#, 400, "both UserName and"),
        (Method::POST, INSERT, &long, 400, "Image must have"),
        (Method::POST, SESSIONS, "{}", 400, "missing field `UserName`"),
    ] {
        assert_error(bmc.request(method, path).body(body.to_owned()), status, message).await;
    }
    assert_eq!(bmc.get("").await["PowerState"], "On");
    assert!(!cluster.hosts().get("worker-0").await.unwrap().annotations().contains_key(keys::BMC));
}

async fn media_and_boot_override_outlast_the_emulator(cluster: &TestCluster, bmc: &Bmc) {
    let images = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    images.set_nonblocking(true).unwrap();
    let image = format!("http://{}/live.iso", images.local_addr().unwrap());
    bmc.change(Method::POST, INSERT, json!({"Image": image, "UserName": "a", "Password": "hunter2"})).await;
    let boot = json!({"BootSourceOverrideTarget": "Cd", "BootSourceOverrideEnabled": "Once"});
    bmc.change(Method::PATCH, "", json!({"Boot": boot})).await;
    bmc.change(Method::PATCH, "", json!({"Boot": {"BootSourceOverrideMode": "Legacy"}})).await;
    assert!(!cluster.kubectl("get bmh worker-0 -o yaml").contains("hunter2"));

    cluster.kill("emulator").await;
    cluster.restart();
    let (boot, drive) = (bmc.get("").await["Boot"].take(), bmc.get("VirtualMedia/Cd").await);
    let settings = ["Target", "Enabled", "Mode"].map(|name| &boot[format!("BootSourceOverride{name}")]);
    assert_eq!(settings, ["Cd", "Once", "Legacy"]);
    assert_eq!(json!([drive["Image"], drive["ImageName"], drive["Inserted"]]), json!([image, "live.iso", true]));

    let eject = bmc.request(Method::POST, "VirtualMedia/Cd/Actions/VirtualMedia.EjectMedia");
    assert_eq!(eject.send().await.unwrap().status(), StatusCode::NO_CONTENT);
    assert_eq!(bmc.get("VirtualMedia/Cd").await["Inserted"], false);
    assert!(images.accept().is_err(), "the image was fetched");
}

async fn a_restart_is_a_new_boot_and_uses_up_the_override(cluster: &TestCluster, bmc: &Bmc) {
    let first = boot_id(&until_ready(cluster, "worker-0", "True").await);
    bmc.reset("ForceRestart").await;
    until(&cluster.nodes(), "worker-0", "has booted again", |node| boot_id(node) != first).await;
    bmc.until("/Boot/BootSourceOverrideEnabled", "Disabled").await;
}

async fn the_host_controller_undoes_a_reset_at_its_next_poll(cluster: &TestCluster, bmc: &Bmc) {
    let spare = Bmc::of(cluster, "worker-2").await;
    bmc.reset("ForceOff").await;
    spare.reset("On").await;
    until_ready(cluster, "worker-0", "Unknown").await;
    powered(cluster, "worker-2", true).await;
    assert!(cluster.fauxmetal("why host/worker-0").contains("at its next poll"));
    assert_eq!(bmc.get("").await["PowerState"], "Off");

    set_spec(cluster, "worker-0", r#"{"description":"edited"}"#);
    until_ready(cluster, "worker-0", "True").await;
    assert_eq!(spare.get("").await["PowerState"], "On");

    bmc.reset("GracefulShutdown").await;
    until_ready(cluster, "worker-0", "Unknown").await;
    cluster.fauxmetal("up --delay power-poll=0s");
    until_ready(cluster, "worker-0", "True").await;
    powered(cluster, "worker-2", false).await;
    cluster.fauxmetal("up --delay power-poll=1h");
}

async fn faults_change_the_bmcs_answers(cluster: &TestCluster, bmc: &Bmc) {
    let inject = |fault: &str| {
        cluster.fauxmetal("fault clear --all");
        cluster.fauxmetal(&format!("fault add {fault} host/worker-0"));
    };
    inject("bmc-unreachable");
    assert_error(bmc.request(Method::GET, ""), 503, "The BMC does not answer").await;

    inject("power-off-ignored");
    bmc.reset("ForceOff").await;
    let has_no_reset = |host: &BareMetalHost| !host.annotations()[keys::BMC].contains("ForceOff");
    assert!(has_no_reset(&cluster.hosts().get("worker-0").await.unwrap()));
    assert_eq!(bmc.get("").await["PowerState"], "On");

    inject("power-loss");
    assert_error(bmc.request(Method::POST, RESET).json(&json!({"ResetType": "On"})), 409, "has no power").await;
    assert_eq!(bmc.get("").await["PowerState"], "Off");

    cluster.fauxmetal("fault clear --all");
    bmc.reset("On").await;
    until_ready(cluster, "worker-0", "True").await;
}

fn the_fencing_example_passes(cluster: &TestCluster) {
    cluster.example("fencing.sh");
}

async fn fence_redfish_fences(cluster: &TestCluster, bmc: &Bmc) {
    let (ip, port) = bmc.endpoint.split_once(':').unwrap();
    let login = format!("--ssl-insecure --ip {ip} --ipport {port} -l {} -p {}", bmc.user, bmc.password);
    let fence = |action: &str| cluster.run(&format!("fence_redfish {login} -o {action}"));
    assert_eq!(fence("status").success().trim(), "Status: ON");
    fence("off").success();
    assert_eq!(fence("status").stdout.trim(), "Status: OFF");
    until_ready(cluster, "worker-1", "Unknown").await;
    fence("on").success();
    let first = boot_id(&until_ready(cluster, "worker-1", "True").await);
    fence("reboot").success();
    assert_ne!(boot_id(&until_ready(cluster, "worker-1", "True").await), first);

    cluster.fauxmetal("fault add power-off-ignored host/worker-1");
    fence("off --power-timeout 1").fails(1, "Timed out waiting to power OFF");
    cluster.fauxmetal("fault clear --all");
}

async fn redfishtool_switches_and_sets_the_boot_device(cluster: &TestCluster, bmc: &Bmc) {
    for (authentication, target) in [("Basic", "Pxe"), ("Session", "Hdd")] {
        let login =
            format!("-r {} -S Always -T 60 -A {authentication} -u {} -p {}", bmc.endpoint, bmc.user, bmc.password);
        let tool = |command: &str| cluster.run(&format!("redfishtool {login} Systems -1 {command}"));
        assert_eq!(tool("get").json::<Value>()["PowerState"], "On");
        tool("reset ForceOff").success();
        bmc.until("/PowerState", "Off").await;
        tool(&format!("setBootOverride Continuous {target}")).success();
        tool("reset On").success();
        bmc.until("/PowerState", "On").await;
        assert_eq!(bmc.get("").await["Boot"]["BootSourceOverrideTarget"], target);
    }
}

async fn sushy_does_what_ironic_does(cluster: &TestCluster, bmc: &Bmc) {
    let authority = cluster.file("ca.crt");
    fs::write(&authority, cluster.kubectl("get configmap kube-root-ca.crt -o jsonpath={.data.ca\\\\.crt}")).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/fixtures/boot_iso_with_sushy.py");
    let first = boot_id(&until_ready(cluster, "worker-1", "True").await);
    let arguments = format!("{} {} {} '{}'", bmc.endpoint, bmc.user, bmc.password, authority.display());
    cluster.run(&format!("/usr/bin/python3 '{script}' {arguments}")).success();
    until(&cluster.nodes(), "worker-1", "has booted again", |node| boot_id(node) != first).await;
    assert_eq!(bmc.get("VirtualMedia/Cd").await["ImageName"], "live.iso");
    assert_eq!(bmc.get("").await["Boot"]["BootSourceOverrideTarget"], "Cd");
}
