//! Runs one test case in a namespace of its own, and reads its outcome: the pod's status, logs and events.

use std::{
    collections::BTreeMap,
    io::{Seek, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::AsyncBufReadExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ContainerStatus, Event, Namespace, Node, Pod, Service, ServiceAccount},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, LogParams, Patch},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    case::{Case, Condition, MAIN_CONTAINER, POD, Step, complete_container, complete_object, shell_command},
    normalise::Names,
    outcome::{Outcome, Status, container_statuses},
    rig::Rig,
};

/// Events and logs trail the status, and nothing says when the last has come. So an outcome is recorded once it has
/// stayed the same for this long.
const QUIET_BEFORE_RECORDING: Duration = Duration::from_secs(8);

/// Runs a test case, and returns its outcome: the pod's status, logs and events. It returns as soon as the outcome is
/// the expected one, and otherwise once the outcome has stopped changing.
pub async fn run(rig: &Rig, node: &Node, case: &Case, expected: Option<&Outcome>) -> Result<Outcome> {
    let mut run =
        CaseRun { rig, node, case, commands: Vec::new(), notes: Vec::new(), last_logs: None, doing: String::new() };
    let outcome = match timeout_at(Instant::now() + rig.case_timeout, run.play(expected)).await {
        Ok(outcome) => outcome?,
        Err(_) => Outcome { unfinished: Some(run.doing.clone()), ..run.outcome(&run.pod().await?).await? },
    };
    run.remove_pods().await?;
    Ok(outcome)
}

struct CaseRun<'a> {
    rig: &'a Rig,
    node: &'a Node,
    case: &'a Case,
    commands: Vec<String>,
    notes: Vec<Status>,
    /// The logs as they were followed through the pod's deletion, after which a kubelet removes them.
    last_logs: Option<BTreeMap<String, String>>,
    /// What to report if the time runs out.
    doing: String,
}

impl CaseRun<'_> {
    async fn play(&mut self, expected: Option<&Outcome>) -> Result<Outcome> {
        let case = self.case;
        self.create_namespace().await?;
        for object in case.objects.iter().chain([&case.pod()]) {
            self.create(object).await?;
        }
        for step in &case.steps {
            self.doing = format!("{step:?}");
            self.take(step).await.with_context(|| format!("{step:?}"))?;
        }
        self.doing = format!("Until({:?})", case.until);

        let quiet = if expected.is_some() { self.rig.case_timeout / 6 } else { QUIET_BEFORE_RECORDING };
        let (mut last, mut changed_at) = (None, Instant::now());
        loop {
            let outcome = self.outcome(&self.wait(&case.until).await?).await?;
            if Some(&outcome) == expected {
                return Ok(outcome);
            }
            if last.as_ref() != Some(&outcome) {
                (last, changed_at) = (Some(outcome), Instant::now());
            } else if changed_at.elapsed() >= quiet {
                return Ok(outcome);
            }
            sleep(3 * self.rig.pause).await;
        }
    }

    async fn create_namespace(&self) -> Result<()> {
        // The label keeps SCCs away, so that the kubelet gets the pod as the case wrote it.
        let namespace = json!({"metadata": {"name": self.case.name, "labels": {"openshift.io/run-level": "0"}}});
        self.rig.cluster.all::<Namespace>().create(&Default::default(), &serde_json::from_value(namespace)?).await?;
        while self.api::<ServiceAccount>().get_opt("default").await?.is_none() {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    async fn create(&self, sketch: &Value) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(complete_object(sketch, &self.node.name_any()))?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("an object has no kind")?)?;
        self.api_of(&kind).create(&Default::default(), &object).await?;
        Ok(())
    }

    async fn take(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Wait(condition) => _ = self.wait(condition).await?,
            Step::Note(condition) => {
                let pod = self.wait(condition).await?;
                self.notes.push(Status::of(&pod));
            }
            Step::Exec(script) => {
                let command = shlex::try_join(shell_command(script).iter().map(String::as_str))?;
                self.kubectl(&format!("exec {POD} -c {MAIN_CONTAINER} -- {command}"), "").await?;
            }
            Step::Kubectl { args, input } => self.kubectl(args, input).await?,
            Step::Create(object) => self.create(object).await?,
            Step::Patch(patch) => {
                let kind = GroupVersionKind::gvk("", "v1", patch["kind"].as_str().context("it has no kind")?);
                let name = patch["metadata"]["name"].as_str().context("it has no name")?;
                self.api_of(&kind).patch(name, &Default::default(), &Patch::Strategic(patch)).await?;
            }
            Step::Debug(container) => {
                let patch = Patch::Strategic(json!({"spec": {"ephemeralContainers": [complete_container(container)]}}));
                self.api::<Pod>().patch_ephemeral_containers(POD, &Default::default(), &patch).await?;
            }
            Step::Delete(grace) => self.delete(*grace).await?,
        }
        Ok(())
    }

    async fn kubectl(&mut self, args: &str, input: &str) -> Result<()> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let command = self.rig.cluster.command(&format!("kubectl --namespace {} {args}", self.case.name));
        let output = tokio::process::Command::from(command).stdin(stdin).kill_on_drop(true).output().await?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let stderr: String = stderr.lines().flat_map(|line| ["stderr: ", line, "\n"]).collect();
        self.commands.push(format!("{stdout}{stderr}{}\n", output.status));
        Ok(())
    }

    async fn delete(&mut self, grace: u32) -> Result<()> {
        let (pods, pod) = (self.api::<Pod>(), self.pod().await?);
        let logs = self.last_logs.insert(BTreeMap::new());
        let mut followers = Vec::new();
        for name in container_statuses(&pod).filter(|it| has_log(it)).map(|it| &it.name) {
            let follow = LogParams { container: Some(name.clone()), follow: true, ..LogParams::default() };
            let mut follower = Box::pin(pods.log_stream(POD, &follow).await?);
            // The kubelet removes a deleted pod's log files. So the deletion waits for the first line, which shows that
            // the kubelet has opened this container's log file and can stream it to its end.
            follower.read_line(logs.entry(name.clone()).or_default()).await?;
            followers.push((name, follower));
        }
        pods.delete(POD, &DeleteParams::default().grace_period(grace)).await?;
        for (name, mut follower) in followers {
            let mut line = String::new();
            while follower.read_line(&mut line).await? > 0 {
                logs.entry(name.clone()).or_default().extend(line.drain(..));
            }
        }
        Ok(())
    }

    /// Gives the pod as it was when the condition held.
    async fn wait(&self, condition: &Condition) -> Result<Pod> {
        loop {
            let pod = self.pod().await?;
            if self.holds(condition, &pod).await? {
                return Ok(pod);
            }
            sleep(self.rig.pause).await;
        }
    }

    async fn holds(&self, condition: &Condition, pod: &Pod) -> Result<bool> {
        let status = pod.status.clone().unwrap_or_default();
        let is_ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
        Ok(match condition {
            Condition::Finished => matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            Condition::Ready => is_ready,
            Condition::Restarts(count) => {
                is_ready && container_statuses(pod).map(|it| it.restart_count).sum::<i32>() >= *count
            }
            Condition::Waiting(reason) => {
                container_statuses(pod).filter_map(|it| it.state.as_ref()?.waiting.as_ref()).any(|waiting| {
                    waiting.reason.as_ref() == Some(reason)
                        && !self.rig.noise.comes_from_load(waiting.message.as_deref().unwrap_or_default())
                })
            }
            Condition::Log(line) => {
                container_statuses(pod).any(|it| it.name == MAIN_CONTAINER && has_log(it))
                    && self.log(MAIN_CONTAINER, false).await.lines().any(|printed| printed == line)
            }
            Condition::Event(reason) => self.events().await?.iter().any(|it| it.reason.as_ref() == Some(reason)),
            Condition::Status(values) => {
                let status = json!(status);
                values.iter().all(|(pointer, value)| status.pointer(pointer) == Some(value))
            }
        })
    }

    async fn outcome(&self, pod: &Pod) -> Result<Outcome> {
        let mut logs = match &self.last_logs {
            Some(logs) => logs.clone(),
            None => self.logs(pod).await,
        };
        logs.retain(|_, log| !log.is_empty());
        let describe =
            |event: Event| [event.type_, event.reason, event.message].map(Option::unwrap_or_default).join(" ");
        let outcome = Outcome {
            unfinished: None,
            commands: self.commands.clone(),
            notes: self.notes.clone(),
            status: Status::of(pod),
            logs,
            events: self.events().await?.into_iter().map(describe).collect(),
        };
        let pods = self.api::<Pod>().list(&ListParams::default()).await?.items;
        let services = self.api::<Service>().list(&ListParams::default()).await?.items;
        let names = Names::of(self.node, &pods, &services);
        Ok(self.rig.noise.normalise(&outcome, &names).without(&self.case.ignore))
    }

    async fn logs(&self, pod: &Pod) -> BTreeMap<String, String> {
        let mut logs = BTreeMap::new();
        for container in container_statuses(pod).filter(|it| has_log(it)) {
            logs.insert(container.name.clone(), self.log(&container.name, false).await);
            // The previous log is read only while the container runs. A kubelet keeps just one dead container of each
            // name, so it removes that log when the current run ends.
            if container.restart_count > 0 && container.state.iter().any(|state| state.running.is_some()) {
                logs.insert(format!("{} (previous)", container.name), self.log(&container.name, true).await);
            }
        }
        logs
    }

    /// Returns the log, or the error if the request fails, since that error is part of what a user sees.
    async fn log(&self, container: &str, previous: bool) -> String {
        let which = LogParams { container: Some(container.to_owned()), previous, ..LogParams::default() };
        self.api::<Pod>().logs(POD, &which).await.unwrap_or_else(|error| format!("no log: {error}"))
    }

    async fn events(&self) -> Result<Vec<Event>> {
        let about_pod = ListParams::default().fields(&format!("involvedObject.kind=Pod,involvedObject.name={POD}"));
        Ok(self.rig.noise.kubelets_events(self.api::<Event>().list(&about_pod).await?.items))
    }

    async fn pod(&self) -> Result<Pod> {
        Ok(self.api::<Pod>().get(POD).await?)
    }

    /// Removes the case's pods but leaves its namespace, since deleting a namespace costs a request for every kind.
    async fn remove_pods(&self) -> Result<()> {
        let pods = self.api::<Pod>();
        pods.patch(POD, &Default::default(), &Patch::Merge(json!({"metadata": {"finalizers": null}}))).await?;
        pods.delete_collection(&DeleteParams::default().grace_period(1), &ListParams::default()).await?;
        Ok(())
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.rig.cluster.client.clone(), &self.case.name)
    }

    fn api_of(&self, kind: &GroupVersionKind) -> Api<DynamicObject> {
        Api::namespaced_with(self.rig.cluster.client.clone(), &self.case.name, &ApiResource::from_gvk(kind))
    }
}

fn has_log(container: &ContainerStatus) -> bool {
    container.state.iter().chain(&container.last_state).any(|it| it.running.is_some() || it.terminated.is_some())
}
