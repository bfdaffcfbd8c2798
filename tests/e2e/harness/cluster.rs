//! A running cluster, and short ways to talk to it.

use std::ops::Deref;
use std::path::Path;
use std::{fs, thread};

use anyhow::ensure;
use fauxmetal::api::{BareMetalHost, Machine, MachineSet, NAMESPACE};
use itertools::Itertools;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Node;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Run, Running, Sandbox, eventually, patch};

/// The flags of `up` that a test gets unless it gives its own: a small cluster without delays.
const DEFAULTS: [(&str, &str); 4] =
    [("--pace", "instant"), ("--masters", "1"), ("--workers", "2"), ("--spare-hosts", "2")];

/// A cluster in a [`Sandbox`] (a temporary `FAUXMETAL_HOME`), whose methods it shares. It goes down when dropped.
///
/// For `oc`, `kubectl` and the client, the default namespace is `openshift-machine-api`.
pub struct TestCluster {
    sandbox: Sandbox,
    pub client: Client,
}

impl TestCluster {
    /// Runs `fauxmetal up` with these flags. Unless they say otherwise, the pace is instant, and
    /// there are one master, two workers (on `worker-0` and `worker-1`) and two spare hosts.
    pub async fn up(flags: &str) -> Self {
        Self::up_in(Sandbox::new(), flags).await
    }

    pub async fn up_in(sandbox: Sandbox, flags: &str) -> Self {
        let defaults = DEFAULTS.iter().filter(|(flag, _)| !flags.contains(flag));
        let defaults = defaults.map(|(flag, value)| format!("{flag} {value}")).join(" ");
        Self::up_with_just(sandbox, &format!("{defaults} {flags}")).await
    }

    /// Starts a cluster from a file of `snapshot save --output`.
    pub async fn from_snapshot(file: &Path, flags: &str) -> Self {
        Self::up_with_just(Sandbox::new(), &format!("--from-snapshot '{}' {flags}", file.display())).await
    }

    async fn up_with_just(sandbox: Sandbox, flags: &str) -> Self {
        sandbox.run(&format!("fauxmetal up {flags}")).success();

        let path = sandbox.run("fauxmetal kubeconfig").success();
        let mut kubeconfig = Kubeconfig::read_from(path.trim_end()).unwrap();
        kubeconfig.contexts[0].context.as_mut().unwrap().namespace = Some(NAMESPACE.into());
        fs::write(sandbox.file("kubeconfig"), serde_json::to_vec(&kubeconfig).unwrap()).unwrap();
        Self::attach(sandbox).await
    }

    /// Connects to the cluster that the file `kubeconfig` in the test's temporary folder names.
    pub(super) async fn attach(sandbox: Sandbox) -> Self {
        Self { client: Self::client_of(&sandbox.file("kubeconfig")).await, sandbox }
    }

    pub async fn client_of(kubeconfig: &Path) -> Client {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        config.default_retry = false;
        config.proxy_url = None;
        Client::try_from(config).unwrap()
    }

    /// Runs `oc`, asserts that it succeeds, and gives its stdout. For failures, use `run("oc …")`.
    #[track_caller]
    pub fn oc(&self, arguments: &str) -> String {
        self.run(&format!("oc {arguments}")).success()
    }

    /// As [`Self::oc`], for the verbs that the two share. kubectl starts in half the time.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.run(&format!("kubectl {arguments}")).success()
    }

    /// Runs `fauxmetal`, asserts that it succeeds, and gives its stdout.
    #[track_caller]
    pub fn fauxmetal(&self, arguments: &str) -> String {
        self.run(&format!("fauxmetal {arguments}")).success()
    }

    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.try_apply(yaml).success();
    }

    pub fn try_apply(&self, yaml: &str) -> Run {
        self.pipe(yaml, "kubectl apply -f -")
    }

    /// Runs a command with this on its stdin.
    pub fn pipe(&self, input: &str, command: &str) -> Run {
        Running::with_input(&mut self.command(command), input).finish()
    }

    /// The objects of a kind in `openshift-machine-api`.
    pub fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::default_namespaced(self.client.clone())
    }

    /// The objects of a cluster-scoped kind, or of all namespaces.
    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn machines(&self) -> Api<Machine> {
        self.api()
    }

    pub fn machine_sets(&self) -> Api<MachineSet> {
        self.api()
    }

    pub fn hosts(&self) -> Api<BareMetalHost> {
        self.api()
    }

    pub fn nodes(&self) -> Api<Node> {
        self.all()
    }

    /// The name of the Machine that has claimed this host.
    pub async fn machine_on(&self, host: &str) -> String {
        let consumer = self.hosts().get(host).await.unwrap().spec.consumer_ref;
        consumer.and_then(|consumer| consumer.name).expect("the host is not claimed")
    }

    /// Removes etcd's preDrain hook, as an impatient administrator would, so that a master's deletion goes on although
    /// no replacement has joined.
    pub async fn remove_etcds_hook(&self, master: &str) {
        patch(&self.machines(), master, json!({"spec": {"lifecycleHooks": {"preDrain": null}}})).await;
    }

    /// The output of `fauxmetal status -o json`.
    pub fn status(&self) -> Value {
        self.run("fauxmetal status -o json").json()
    }

    /// The pid of `emulator`, `etcd`, `kube-apiserver` and so on, if it is running.
    pub fn pid(&self, process: &str) -> Option<Pid> {
        let status = self.status();
        let entry = status["processes"].as_array().unwrap().iter().find(|entry| entry["name"] == process);
        Pid::from_raw(entry.expect("no such process")["pid"].as_i64()?.try_into().unwrap())
    }

    /// Ends a process with SIGKILL.
    pub async fn kill(&self, process: &str) {
        assert!(self.is_running(process), "{process} is not running");
        let pid = fs::read_to_string(self.pid_file(process)).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
        eventually(&format!("{process} has ended"), async || {
            ensure!(!self.is_running(process), "it is running");
            Ok(())
        })
        .await;
    }

    /// Tests the lock that a running process holds on its pid file. That is cheaper than `status`, which reads the
    /// whole cluster.
    fn is_running(&self, process: &str) -> bool {
        fs::File::open(self.pid_file(process)).unwrap().try_lock_shared().is_err()
    }

    fn pid_file(&self, process: &str) -> std::path::PathBuf {
        self.home().join(format!("clusters/fauxmetal/{process}.pid"))
    }

    /// Starts whichever process is not running.
    pub fn restart(&self) {
        self.fauxmetal("up");
    }
}

impl Deref for TestCluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.run("fauxmetal logs emulator").stdout;
            eprintln!("--- the end of the emulator's log\n{}", log.lines().tail(60).join("\n"));
            eprintln!("--- status\n{}", self.run("fauxmetal status").stdout);
        }
    }
}
