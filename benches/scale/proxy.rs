//! Measures the time that the API proxy adds to a request from a bound pod (a pod that runs a real program).
//!
//! The same client script runs alternately in a pod, through the proxy, and on this computer, straight to the API
//! server. The pod is slowed by its network as well as by the proxy, since the emulator relays every connection to a
//! Service. To measure the proxy alone, pass a build without the proxy as `--baseline`. The pods of the two builds are
//! then compared too.

use std::{fs, thread, time::Duration};

use itertools::{Itertools, izip};
use serde_json::json;

use crate::{harness::TestCluster, report::Report, round_trip::until_quiet, usage::Meter, variant::Variant};

const TURNS: usize = 10;

/// The start of a Python script that sends requests over one connection. The script's arguments are a URL, a token and
/// a CA's file.
const CLIENT: &str = r#"
import http.client, json, ssl, statistics, sys, time
url, token, authority = sys.argv[1:]
server = http.client.HTTPSConnection(url.removeprefix("https://"), context=ssl.create_default_context(cafile=authority))
headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
MAP = "/api/v1/namespaces/openshift-machine-api/configmaps/map"
SET = "/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machinesets/worker"
def took(method: str, path: str) -> float:
    change = {"metadata": {"annotations": {"time": str(time.time_ns())}}}
    body = json.dumps(change).encode() if method == "PATCH" else None
    start = time.perf_counter()
    server.request(method, path, body, headers)
    answer = server.getresponse()
    answer.read()
    assert answer.status == 200, answer.status
    return (time.perf_counter() - start) * 1000
"#;
/// Python code to append to [`CLIENT`], to measure what requests cost the emulator. It sends only reads: the emulator
/// watches ConfigMaps, so a write would cost it CPU time even if the write did not pass through the proxy.
const READ: &str = "for _ in range(200): took('GET', MAP)";
/// Python code to append to [`CLIENT`], which prints the median milliseconds of each of [`REQUESTS`].
const TIME: &str = r#"
requests = [("GET", MAP, 100), ("PATCH", MAP, 40), ("PATCH", SET, 10)]
print(json.dumps([statistics.median(took(method, path) for _ in range(count)) for method, path, count in requests]))
"#;
const REQUESTS: [&str; 3] = ["small read", "small write", "MachineSet write"];

pub async fn measure(report: &mut Report, variants: &[Variant], runs: usize) {
    let mut clusters = Vec::new();
    for variant in variants.iter().filter(|variant| !matches!(variant, Variant::Lean)) {
        let cluster = variant.up("--masters 0 --workers 1").await;
        let commands = client_commands(&cluster);
        start_client(&cluster);
        until_quiet(&cluster).await;
        clusters.push((variant, cluster, commands));
    }
    // The computer's speed varies from second to second, so the clients alternate in many short runs.
    for _ in 0..runs * TURNS {
        let mut slowdowns = Vec::new();
        for (variant, cluster, commands) in &clusters {
            let [direct, from_pod] =
                commands.each_ref().map(|command| cluster.pipe(&[CLIENT, TIME].concat(), command).json::<[f64; 3]>());
            for (request, direct, from_pod) in izip!(REQUESTS, direct, from_pod) {
                let figures =
                    [("direct, ms", direct), ("from a pod, ms", from_pod), ("times the direct one", from_pod / direct)];
                report.add(&format!("{request}{variant}"), figures);
            }
            slowdowns.push(izip!(direct, from_pod).map(|(direct, from_pod)| from_pod / direct).collect_vec());
        }
        if let [with_proxy, without] = &slowdowns[..] {
            for (request, with_proxy, without) in izip!(REQUESTS, with_proxy, without) {
                report.add(request, [("times a pod's without the proxy", with_proxy / without)]);
            }
        }
    }
}

/// Measures the emulator's CPU time and memory while a service account sends requests: first from this computer, in a
/// cluster with no bound image, and then from a bound pod. The idle cluster is measured for as long as the first case
/// took, to show how much of that case's cost is due to the requests.
pub async fn unbound(report: &mut Report, runs: usize) {
    let cluster = Variant::Plain.up("--masters 0 --workers 1").await;
    let [direct, in_pod] = client_commands(&cluster);
    let log = cluster.home().join("clusters/fauxmetal/requests.jsonl");
    let mut measure = |scenario: &str, work: &dyn Fn()| {
        let meter = Meter::start(&cluster);
        work();
        let logged = fs::metadata(&log).map_or(0, |file| file.len());
        let figures = [
            ("emulator's CPU, seconds", meter.emulator.cpu_seconds()),
            ("emulator, MiB", meter.emulator.resident_mib()),
            ("log of requests, KiB", logged as f64 / 1024.0),
        ];
        report.add(scenario, figures);
        Duration::from_secs_f64(meter.seconds())
    };
    let requests =
        |command: &str| (0..TURNS).for_each(|_| _ = cluster.pipe(&[CLIENT, READ].concat(), command).success());

    until_quiet(&cluster).await;
    for _ in 0..runs {
        let took = measure("nothing bound, 2,000 reads", &|| requests(&direct));
        measure("nothing bound, as long at rest", &|| thread::sleep(took));
    }
    start_client(&cluster);
    for _ in 0..runs {
        measure("a bound pod, 2,000 reads", &|| requests(&in_pod));
    }
}

/// Creates an account that may write ConfigMaps and MachineSets. Returns the commands that run [`CLIENT`] under that
/// account, from this computer and from the pod `client`.
fn client_commands(cluster: &TestCluster) -> [String; 2] {
    cluster.kubectl("create configmap map");
    cluster.kubectl("create serviceaccount client");
    cluster.kubectl("create role client --verb get,patch --resource configmaps,machinesets");
    cluster.kubectl("create rolebinding client --role client --serviceaccount openshift-machine-api:client");
    let token = cluster.kubectl("create token client").trim_end().to_owned();
    let (url, authority) =
        (cluster.status()["urls"]["api"].take(), cluster.home().join("clusters/fauxmetal/pki/ca.crt"));
    let in_pod = format!(
        "kubectl exec -i client -- python3 - https://172.30.0.1 {token} /var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    );
    [format!("/usr/bin/python3 - {url} {token} '{}'", authority.display()), in_pod]
}

/// Starts the bound pod `client`.
fn start_client(cluster: &TestCluster) {
    cluster.fauxmetal("image bind shell /bin/bash");
    let container = json!({"name": "main", "image": "shell", "args": ["-c", "exec sleep infinity"]});
    let spec = json!({"serviceAccountName": "client", "containers": [container]});
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}).to_string());
    cluster.kubectl("wait --for condition=Ready pod/client");
}
