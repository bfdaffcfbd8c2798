//! The proxy between bound pods and the API server: what passes through it, its faults, and what `explore` asks of it.

use std::fs;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::{IDLE, SHELL, can_run_containers, inside, start, until_container, until_it_prints, until_ready};
use crate::harness::{Run, Running, Sandbox, TestCluster, eventually, patch, scenarios};

const NAMESPACE: &str = "openshift-machine-api";
const CORE: &str = "https://kubernetes.default.svc/api/v1/namespaces/openshift-machine-api";
const REVIEW: &str = "--json {} https://kubernetes.default.svc/apis/authentication.k8s.io/v1/selfsubjectreviews";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const PROTOBUF: &str = "-H Accept:application/vnd.kubernetes.protobuf";

scenarios! {
    between_pods_and_the_api_server:
    {
        if !can_run_containers() {
            return;
        }
        let kubectl = Sandbox::control_plane().join("kubectl");
        let images = format!("{SHELL} --image 'example.com/kubectl={}'", kubectl.display());
        let cluster = TestCluster::up(&format!("--workers 1 --spare-hosts 0 {images}")).await;
        start_clients(&cluster).await;
    }
    each_request_is_recorded_without_its_contents(&cluster).await;
    a_client_certificate_names_its_own_user_and_no_other(&cluster);
    an_upgraded_connection_passes_through(&cluster).await;
    an_outage_cuts_off_one_pod_and_not_its_neighbour_at_the_same_address(&cluster).await;
    errors_meet_some_requests_of_an_account(&cluster);
    a_stale_watch_catches_up_in_order(&cluster).await;
    a_fault_that_can_meet_nothing_is_refused(&cluster).await;
    a_trace_says_what_each_write_changed(&cluster).await;
    the_write_that_would_change_the_triggers_fields_fails_unsent(&cluster).await;
    a_write_lands_and_its_answer_is_lost(&cluster).await;
    a_watch_is_held_from_the_write_on(&cluster).await;
    a_watch_expires_in_place_of_its_event(&cluster).await;
    a_kill_ends_only_the_container_that_wrote(&cluster).await;
    without_a_quorum_pods_lose_the_api_server_and_the_user_does_not(&cluster).await;
}

/// Starts three pods: `client`, which has two containers, and `one` and `two`, which use `hostNetwork` on the same Node
/// and so have the same address.
async fn start_clients(cluster: &TestCluster) {
    cluster.kubectl("create serviceaccount operator");
    cluster.kubectl(&format!(
        "create clusterrolebinding operator --clusterrole cluster-admin --serviceaccount {NAMESPACE}:operator"
    ));
    let container = |name| json!({"name": name, "image": "example.com/shell", "command": ["sh", "-c", IDLE]});
    let spec = json!({"serviceAccountName": "operator", "containers": [container("main"), container("other")]});
    start(cluster, "client", IDLE, json!({}), spec).await;
    for name in ["one", "two"] {
        let spec = json!({"serviceAccountName": "operator", "hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet", "nodeName": "worker-0"});
        start(cluster, name, IDLE, json!({}), spec).await;
    }
    cluster.kubectl("wait --for condition=Ready --timeout 90s pod/client pod/one pod/two");
}

/// A script that calls the API server with the pod's token.
fn curl(arguments: &str) -> String {
    format!(r#"curl -sSN --cacert {ACCOUNT}/ca.crt -H "Authorization: Bearer $(cat {ACCOUNT}/token)" {arguments}"#)
}

fn in_pod(pod: &str, script: &str) -> String {
    format!("kubectl exec {pod} -c main -- sh -c {}", shlex::try_quote(script).unwrap())
}

/// Returns the status of the answer, which is 000 if there is none.
fn status(cluster: &TestCluster, pod: &str, arguments: &str) -> String {
    cluster.run(&in_pod(pod, &curl(&format!("-o /dev/null -w %{{http_code}} {arguments}")))).stdout
}

/// The arguments of curl for a merge patch of the ConfigMap `map`.
fn patching(change: Value) -> String {
    format!("-X PATCH -H Content-Type:application/merge-patch+json -d '{change}' {CORE}/configmaps/map")
}

async fn data(cluster: &TestCluster) -> Value {
    json!(cluster.api::<ConfigMap>().get("map").await.unwrap().data)
}

/// Watches the ConfigMap `map` from a pod, and returns once the first event has come.
async fn watch(cluster: &TestCluster, pod: &str, options: &str) -> Running {
    let script = curl(&format!("{options} '{CORE}/configmaps?watch=1&fieldSelector=metadata.name=map'"));
    // A watch in protobuf is binary, so `tr` keeps only the printable characters.
    let watch =
        Running::start(&mut cluster.command(&in_pod(pod, &format!("{script} | stdbuf -o0 tr -cd '[:print:]'"))));
    until_it_shows(&watch, "ADDED").await;
    watch
}

async fn until_it_shows(watch: &Running, text: &str) {
    eventually(&format!("the watch shows {text}"), async || watch.stdout().find(text).context(watch.stdout())).await;
}

/// Runs kubectl as a pod of its own, and returns what it prints.
async fn kubectl_in_pod(cluster: &TestCluster, name: &str, arguments: &str, environment: Value) -> String {
    let command = ["kubectl"].into_iter().chain(arguments.split(' ')).collect_vec();
    let container = json!({"image": "example.com/kubectl", "command": command, "env": environment});
    start(cluster, name, "", container, json!({"serviceAccountName": "operator", "restartPolicy": "Never"})).await;
    until_container(cluster, name, "/state/terminated/reason", "Completed").await;
    cluster.kubectl(&format!("logs {name}"))
}

fn cluster_file(cluster: &TestCluster, name: &str) -> std::path::PathBuf {
    cluster.home().join("clusters/fauxmetal").join(name)
}

async fn each_request_is_recorded_without_its_contents(cluster: &TestCluster) {
    for version in ["1.1", "2"] {
        let secret = json!({"metadata": {"name": format!("s{version}")}, "stringData": {"password": "hunter2"}});
        let create = format!(
            "--http{version} -o /dev/null -w %{{http_version}}:%{{http_code}} --json '{secret}' {CORE}/secrets"
        );
        assert_eq!(inside(cluster, "client", &curl(&create)), format!("{version}:201"));
    }
    assert_eq!(status(cluster, "two", &format!("{CORE}/secrets/absent?hunter2")), "404");

    let log = eventually("the last request is logged", async || {
        let log = fs::read_to_string(cluster_file(cluster, "requests.jsonl"))?;
        anyhow::ensure!(log.contains("absent") && log.ends_with('\n'), log);
        Ok(log)
    })
    .await;
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect_vec();
    assert_eq!(lines[0], json!({"version": 1}));
    let told = lines[1..]
        .iter()
        .map(|it| json!([it["pod"]["name"], it["account"], it["verb"], it["target"]["name"], it["status"]]));
    let expected = [("client", "create", "s1.1", 201), ("client", "create", "s2", 201), ("two", "get", "absent", 404)];
    assert_eq!(
        told.collect_vec(),
        expected.map(|(pod, verb, name, status)| json!([pod, "operator", verb, name, status]))
    );
    let token = inside(cluster, "client", &format!("cat {ACCOUNT}/token"));
    assert!(
        ["hunter2", &BASE64_STANDARD.encode("hunter2"), &token].iter().all(|secret| !log.contains(secret)),
        "{log}"
    );

    let artifacts = cluster.save_artifacts("requests");
    for source in [String::new(), format!("--from '{}'", artifacts.display())] {
        let timeline = cluster.fauxmetal(&format!("timeline {source}"));
        assert!(timeline.contains("create secrets") && timeline.contains("s1.1: 201"), "{timeline}");
    }
    assert!(fs::read_to_string(artifacts.join("timeline.txt")).unwrap().contains("s1.1: 201"));
}

fn a_client_certificate_names_its_own_user_and_no_other(cluster: &TestCluster) {
    let own = ["certificate", "key"].map(|part| {
        let data = cluster.kubectl(&format!("config view --raw -o jsonpath={{..client-{part}-data}}"));
        String::from_utf8(BASE64_STANDARD.decode(data).unwrap()).unwrap()
    });
    let foreign = rcgen::generate_simple_self_signed([]).unwrap();
    for (file, pem) in [("own", own.concat()), ("foreign", foreign.cert.pem() + &foreign.signing_key.serialize_pem())] {
        cluster.pipe(&pem, &format!("kubectl exec -i client -c main -- tee /tmp/{file}.pem")).success();
    }
    let review = |script: String| serde_json::from_str::<Value>(&inside(cluster, "client", &script)).unwrap();
    let options = |file| format!("--cert /tmp/{file}.pem -H X-Remote-User:other -H X-Remote-Extra-A:b {REVIEW}");
    let without_token = |file| review(format!("curl -sS --cacert {ACCOUNT}/ca.crt {}", options(file)));
    let admin = json!({"username": "system:admin", "groups": ["system:masters", "system:authenticated"]});
    assert_eq!(without_token("own")["status"]["userInfo"], admin);
    assert_eq!(without_token("foreign")["code"], 401);
    let user = review(curl(&options("foreign")))["status"]["userInfo"]["username"].take();
    assert_eq!(user, format!("system:serviceaccount:{NAMESPACE}:operator"));
}

async fn an_upgraded_connection_passes_through(cluster: &TestCluster) {
    for (name, is_websocket) in [("websocket", "true"), ("spdy", "false")] {
        let environment = json!([{"name": "KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "value": is_websocket}]);
        assert_eq!(kubectl_in_pod(cluster, name, "exec one -- echo through", environment).await, "through\n");
    }
}

async fn an_outage_cuts_off_one_pod_and_not_its_neighbour_at_the_same_address(cluster: &TestCluster) {
    cluster.kubectl("create configmap map");
    for (out, other) in [("one", "two"), ("two", "one")] {
        let watch = watch(cluster, out, "").await;
        let fault = cluster.fauxmetal(&format!("fault add api-outage pod/{NAMESPACE}/{out}"));
        assert_eq!([out, other].map(|pod| status(cluster, pod, REVIEW)), ["000", "201"]);
        assert!(watch.finish().stderr.contains("curl: ("));
        let reason = format!("Fault {} (api-outage) cuts it off from the API server", fault.trim_end());
        for command in [&format!("why pod/{NAMESPACE}/{out}"), "why", "status"] {
            let output = cluster.fauxmetal(command);
            assert!(output.contains(&reason), "{command}: {output}");
        }
        cluster.fauxmetal("fault clear --all");
        assert_eq!(status(cluster, out, REVIEW), "201");
    }
}

fn errors_meet_some_requests_of_an_account(cluster: &TestCluster) {
    let statuses = || {
        let answers = inside(
            cluster,
            "client",
            &curl(&format!(r"-o /dev/null -w '%{{http_code}}\n' '{CORE}/configmaps?n=[1-64]'")),
        );
        answers.lines().sorted().dedup().join(" ")
    };
    cluster.fauxmetal(&format!("fault add api-errors sa/{NAMESPACE}/default"));
    assert_eq!(statuses(), "200");
    cluster.fauxmetal(&format!("fault add api-errors sa/{NAMESPACE}/operator"));
    assert_eq!(statuses(), "200 500");
    cluster.fauxmetal("fault clear --all");
    assert_eq!(statuses(), "200");
}

async fn a_stale_watch_catches_up_in_order(cluster: &TestCluster) {
    let (stale, fresh) = (watch(cluster, "client", "").await, watch(cluster, "one", "").await);
    cluster.fauxmetal(&format!("fault add stale-watch pod/{NAMESPACE}/client"));
    for step in ["first", "second"] {
        patch(&cluster.api::<ConfigMap>(), "map", json!({"data": {"step": step}})).await;
    }
    until_it_shows(&fresh, "second").await;
    assert!(inside(cluster, "client", &curl(&format!("{CORE}/configmaps/map"))).contains("second"));
    assert!(!stale.stdout().contains("MODIFIED"), "{}", stale.stdout());
    cluster.fauxmetal("fault clear --all");
    eventually("it has caught up", async || {
        ensure!(stale.stdout() == fresh.stdout(), stale.stdout());
        Ok(())
    })
    .await;

    cluster.fauxmetal("fault add api-outage pods/all");
    assert!([stale, fresh].into_iter().all(|watch| watch.finish().stderr.contains("curl: (")));
    cluster.fauxmetal("fault clear --all");
}

async fn a_fault_that_can_meet_nothing_is_refused(cluster: &TestCluster) {
    cluster.ready_pod("unbound", "worker-0", json!({})).await;
    cluster.run(&format!("fauxmetal fault add api-outage pod/{NAMESPACE}/unbound")).fails(2, "runs no bound image");
    cluster.run("fauxmetal fault add api-outage node/worker-0").fails(2, "api-outage meets pods");
    cluster.run("fauxmetal fault add power-loss pod/all").fails(2, "power-loss meets hosts");
    cluster.apply(
        "---\n{apiVersion: fauxmetal.test/v1alpha1, kind: Fault, metadata: {name: odd}, \
         spec: {type: api-errors, target: {kind: Pod, name: client}}}",
    );
    until_it_prints(cluster, "kubectl get fault odd -o jsonpath={.status.inForce}", "false").await;
    assert!(cluster.fauxmetal("why").contains("must have the form NAMESPACE/NAME"));
    cluster.fauxmetal("fault clear --all");
}

/// Calls the proxy as `explore` does.
fn control(cluster: &TestCluster, arguments: &str) -> Value {
    let mut command = cluster.command(&format!("curl -sS --fail-with-body --unix-socket proxy.sock {arguments}"));
    Run::of(command.current_dir(cluster_file(cluster, ""))).json()
}

fn trace(cluster: &TestCluster) -> Value {
    control(cluster, "http://proxy/trace/0")
}

/// Tells the proxy to carry out `action` at the `occurrence`-th request of the pod `client` that has this verb and
/// changes these fields of the ConfigMap `map`.
fn arm(cluster: &TestCluster, action: Value, verb: &str, fields: &[&str], occurrence: usize) {
    let trigger = json!({
        "pod": format!("{NAMESPACE}/client"), "verb": verb, "resource": {"plural": "configmaps"},
        "object": format!("{NAMESPACE}/map"), "change": {"updated": fields}, "occurrence": occurrence,
    });
    control(cluster, &format!("-X PUT --json '{}' http://proxy/trace", json!({"trigger": trigger, "action": action})));
}

async fn a_trace_says_what_each_write_changed(cluster: &TestCluster) {
    control(cluster, "-X PUT --json null http://proxy/trace");
    let held = json!({"metadata": {"name": "held", "finalizers": ["example.com/a"]}});
    let calls = [
        patching(json!({"data": {"a": "1"}})),
        patching(json!({"data": {"a": "1"}})),
        format!("{PROTOBUF} {}", patching(json!({"data": {"a": "2", "b": "2"}}))),
        format!("{}?dryRun=All", patching(json!({"data": {"a": "3"}}))),
        REVIEW.to_owned(),
        format!("--json '{held}' {CORE}/configmaps"),
        format!("--json '{held}' {CORE}/configmaps"),
        format!("-X DELETE {CORE}/configmaps/held"),
        format!("-X DELETE {CORE}/configmaps/held"),
        patching(json!({"metadata": {"finalizers": null}})).replace("/map", "/held"),
    ];
    inside(cluster, "client", &calls.iter().map(|call| curl(&format!("-o /dev/null {call}"))).join("; "));
    // kubectl sends this request's body as protobuf, which the proxy must decode too.
    kubectl_in_pod(cluster, "creator", "create configmap made", Value::Null).await;

    let requests = trace(cluster)["requests"].take();
    let writes = requests.as_array().unwrap().iter().filter(|it| it["verb"] != "get");
    let told = writes.map(|it| json!([it["verb"], it["target"]["name"], it["status"], it["change"]]));
    let expected = json!([
        ["patch", "map", 200, {"updated": ["data.a"]}],
        ["patch", "map", 200, null],
        ["patch", "map", 200, {"updated": ["data.a", "data.b"]}],
        ["patch", "map", 200, null],
        ["create", null, 201, null],
        ["create", "held", 201, "created"],
        ["create", "held", 409, null],
        ["delete", "held", 200, "deleted"],
        ["delete", "held", 200, null],
        ["patch", "held", 200, {"updated": ["metadata.finalizers"]}],
        ["create", "made", 201, "created"],
    ]);
    assert_eq!(Value::from_iter(told), expected);
}

async fn the_write_that_would_change_the_triggers_fields_fails_unsent(cluster: &TestCluster) {
    arm(cluster, json!({"fail": {"status": 409}}), "patch", &["data.a"], 2);
    let write = |key: &str, value: &str| status(cluster, "client", &patching(json!({"data": {key: value}})));
    assert_eq!([write("a", "x"), write("a", "x"), write("b", "x")], ["200"; 3]);
    assert_eq!(trace(cluster)["fired"], Value::Null);
    assert_eq!((write("a", "y").as_str(), &data(cluster).await["a"]), ("409", &json!("x")));
    assert_eq!(control(cluster, "http://proxy/fired")["change"], json!({"updated": ["data.a"]}));
    assert_eq!(write("a", "y"), "200");
}

async fn a_write_lands_and_its_answer_is_lost(cluster: &TestCluster) {
    for version in ["--http1.1", "--http2"] {
        arm(cluster, json!("loseAnswer"), "patch", &["data.a"], 1);
        assert_eq!(
            status(cluster, "client", &format!("{version} {}", patching(json!({"data": {"a": version}})))),
            "000"
        );
        assert_eq!(data(cluster).await["a"], version);
    }
}

fn holding(action: &str, seconds: u64) -> Value {
    json!({action: {"resource": {"plural": "configmaps"}, "duration": {"secs": seconds, "nanos": 0}}})
}

async fn a_watch_is_held_from_the_write_on(cluster: &TestCluster) {
    let (held, fresh) = (watch(cluster, "client", "").await, watch(cluster, "one", "").await);
    arm(cluster, holding("holdWatch", 3600), "patch", &["data.a"], 1);
    assert_eq!(status(cluster, "client", &patching(json!({"data": {"a": "unseen"}}))), "200");
    until_it_shows(&fresh, "unseen").await;
    let trace = trace(cluster);
    assert_eq!(
        (&trace["isHolding"], &trace["watched"][0]),
        (&json!(true), &json!([format!("{NAMESPACE}/client"), {"plural": "configmaps"}]))
    );
    assert!(!held.stdout().contains("unseen"));
    control(cluster, "-X PUT --json null http://proxy/trace");
    until_it_shows(&held, "unseen").await;
}

async fn a_watch_expires_in_place_of_its_event(cluster: &TestCluster) {
    for (options, value) in [("", "json"), (PROTOBUF, "protobuf")] {
        // A short outage ends the watches of earlier scenarios, so that only the new watch can receive the event at
        // which `arm` has the proxy inject its failure.
        cluster.fauxmetal("fault add api-outage pod/all");
        cluster.fauxmetal("fault clear --all");
        let watch = watch(cluster, "client", options).await;
        arm(cluster, holding("missEvents", 1), "event", &[], 1);
        patch(&cluster.api::<ConfigMap>(), "map", json!({"data": {"missed": value}})).await;
        let events = watch.finish().success();
        assert!(events.contains("ERROR") && events.contains("Expired") && !events.contains("MODIFIED"), "{events}");
    }
}

async fn a_kill_ends_only_the_container_that_wrote(cluster: &TestCluster) {
    arm(cluster, json!("kill"), "patch", &["data.a"], 1);
    let script = format!("{}; echo survived", curl(&patching(json!({"data": {"a": "last"}}))));
    assert_eq!(cluster.run(&in_pod("client", &script)).stdout, "");
    assert_eq!(data(cluster).await["a"], "last");
    until_container(cluster, "client", "/lastState/terminated/exitCode", 137).await;
    until_ready(cluster, "client").await;
    assert_eq!(cluster.kubectl("get pod client -o jsonpath={..restartCount}"), "1 0");
}

async fn without_a_quorum_pods_lose_the_api_server_and_the_user_does_not(cluster: &TestCluster) {
    let call = in_pod("one", &curl(REVIEW));
    cluster.fauxmetal("fault add power-loss host/master-0");
    until_it_prints(cluster, &call, "curl: (").await;
    assert!(cluster.fauxmetal(&format!("why pod/{NAMESPACE}/one")).contains("etcd has lost its quorum"));
    cluster.fauxmetal("fault clear --all");
    until_it_prints(cluster, &call, "SelfSubjectReview").await;
}
