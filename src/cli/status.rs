//! `fauxmetal status`: shows a cluster's processes, URLs and counts, and whatever is waiting.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Client, api::ListParams};
use serde::Serialize;

use super::{
    fault::Faults,
    output::{self, Output},
    target::{SourceArgs, TargetCluster},
};
use crate::{
    api::{BareMetalHost, Fault, HostState, Machine, NAMESPACE, meta::Meta},
    cluster::{
        Cluster, ClusterName, ClusterRecord, Program,
        connection::client,
        crashes,
        objects::{crds, essentials, webhooks},
    },
    diagnose::{check::Finding, why},
    engine::{Object, Source, View},
    model::{container_id, ignored_fields, node::NodeExt, object::untyped_api, pod::PodExt, text::Page},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Status {
    /// The cluster's name. It is `None` under `--kubeconfig` and `--from`.
    name: Option<String>,
    kubeconfig: PathBuf,
    /// The dump that was read under `--from`. `gathered_at` is when it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<PathBuf>,
    #[serde(rename = "gatheredAt", skip_serializing_if = "Option::is_none")]
    gathered_at: Option<Timestamp>,
    /// The files and folders that were given to `up --apply`.
    applied: Vec<PathBuf>,
    processes: Vec<ProcessStatus>,
    urls: Urls,
    /// The summary of the cluster's objects, or `None` while the API server does not answer.
    #[serde(flatten)]
    objects: Option<Objects>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ProcessStatus {
    name: Program,
    pid: Option<i32>,
    running: bool,
}

#[derive(Default, Serialize)]
struct Urls {
    api: String,
    dashboard: Option<String>,
    metrics: Option<String>,
    redfish: Option<String>,
}

/// How many objects are in each state, or `None` if the objects of that kind are not known.
type Counts = Option<BTreeMap<String, usize>>;

#[derive(Serialize)]
struct Objects {
    machines: Counts,
    hosts: Counts,
    nodes: Counts,
    /// The names of this summary's fields that may be incomplete, because not all objects of their kind could be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    partial: Vec<&'static str>,
    faults: Faults,
    waiting: Vec<why::Waiting>,
    crashing: Vec<Finding>,
    ignored: Vec<Ignored>,
}

/// A field of a pod's spec that stub Nodes ignore, and the pods that set it. Only pods with real processes are listed.
#[derive(Serialize)]
struct Ignored {
    field: &'static str,
    instead: &'static str,
    pods: Vec<String>,
}

pub async fn run(name: ClusterName, args: Args) -> Result<()> {
    if let Some(path) = &args.source.from {
        let (source, _) = args.source.open(name).await?;
        let (from, gathered_at, objects) =
            (Some(path.clone()), Some(source.now()), Some(objects(&source, None).await?));
        // A webhook cannot answer if its pods are only simulated. Finding such webhooks needs objects of several kinds,
        // which a dump may lack. So they are looked for only in a dump that `fauxmetal exec` or `fauxmetal explore` has
        // saved, and only if that dump's index file says that it holds every kind.
        let has_all =
            source.saved_run().and_then(|run| run.index.as_ref()).is_some_and(|it| it.contents.has_every_kind);
        let warnings = if has_all { mute_webhooks(&source).await? } else { Vec::new() };
        return args.output.print(&Status { from, gathered_at, objects, warnings, ..Status::default() });
    }
    let target = args.source.target.clone().resolve(name)?;
    let mut status = match &target {
        TargetCluster::Ours(cluster) => local_status(cluster)?,
        TargetCluster::Kubeconfig(path) => {
            let urls = Urls { api: client::api_url(path).await?, ..Urls::default() };
            Status { kubeconfig: path.clone(), urls, ..Status::default() }
        }
    };
    let has_api = |it: &ProcessStatus| it.running || !matches!(it.name, Program::Etcd | Program::KubeApiserver);
    if status.processes.iter().all(has_api) {
        // The API server may have died since its process was checked above, so these requests can still fail or hang.
        let asking = async {
            let client = target.client().await?;
            status.warnings.extend(deleted_essentials(&client, &target).await?);
            // This request is made only so that a missing Machine CRD gives an error. `ask` would not fail, and would
            // just show no Machines.
            untyped_api::<Machine>(&client, NAMESPACE).list_metadata(&ListParams::default().limit(1)).await?;
            ask(&client, target.ours()).await
        };
        let asked = tokio::time::timeout(Duration::from_secs(30), asking).await.context("it does not answer");
        match (asked.flatten().with_context(|| format!("cannot read the cluster at {}", status.urls.api)), target) {
            (Ok((objects, warnings)), _) => {
                status.objects = Some(objects);
                status.warnings.extend(warnings);
            }
            // The warnings already name the missing CRD.
            (Err(error), TargetCluster::Ours(_)) if output::is_missing_crd(&error) && !status.warnings.is_empty() => {}
            // The error becomes a warning, because the state of the cluster's processes is still worth showing.
            (Err(error), TargetCluster::Ours(_)) => status.warnings.push(output::describe(&error)),
            (Err(error), TargetCluster::Kubeconfig(_)) if status.warnings.is_empty() => return Err(error),
            (Err(_), TargetCluster::Kubeconfig(_)) => {
                bail!("cannot read the cluster at {}: {}", status.urls.api, status.warnings.join("; "))
            }
        }
    }
    args.output.print(&status)
}

fn local_status(cluster: &Cluster) -> Result<Status> {
    let ClusterRecord { ports, applied, .. } = cluster.record()?;
    let processes = cluster.processes().map(|process| {
        let pid = process.pid().map(|pid| pid.as_raw_nonzero().get());
        ProcessStatus { name: process.program, pid, running: pid.is_some() || process.is_running() }
    });
    let processes = processes.collect_vec();
    let stopped = processes.iter().filter(|process| !process.running).map(|process| process.name).join(", ");
    let warning = format!("not running: {stopped}; `{}` starts them", cluster.command_line("up"));
    Ok(Status {
        name: Some(cluster.name().to_string()),
        kubeconfig: cluster.kubeconfig(),
        applied: applied.into_iter().collect(),
        processes,
        urls: Urls {
            api: ports.api_url(),
            dashboard: Some(format!("{}/", ports.http_url())),
            metrics: Some(format!("{}/metrics", ports.http_url())),
            redfish: Some(format!("{}/redfish/v1", ports.https_url())),
        },
        warnings: (!stopped.is_empty()).then_some(warning).into_iter().chain(cluster.file_problems()).collect(),
        ..Status::default()
    })
}

/// A warning for each CRD or namespace that the emulator needs, and that has been deleted.
async fn deleted_essentials(client: &Client, target: &TargetCluster) -> Result<Vec<String>> {
    let TargetCluster::Ours(cluster) = target else {
        return Ok(essentials::deleted_crds(client).await?.iter().map(ToString::to_string).collect());
    };
    let up = cluster.command_line("up");
    Ok(essentials::deleted(client).await?.iter().map(|deleted| format!("{deleted}; `{up}` restores it")).collect())
}

/// Reads the objects, and warns of CRDs that were replaced and of webhooks that cannot answer.
async fn ask(client: &Client, ours: Option<&Cluster>) -> Result<(Objects, Vec<String>)> {
    let replaced = crds::without_our_rules(client).await?.into_iter().map(|(name, rules)| {
        format!(
            "the CRD {name} lacks fauxmetal's validation rules ({}); \
             `fauxmetal crds | kubectl replace -f -` restores them",
            rules.join("; ")
        )
    });
    let source = Source::Cluster(client.clone());
    Ok((objects(&source, ours).await?, replaced.chain(mute_webhooks(&source).await?).collect()))
}

async fn mute_webhooks(source: &Source) -> Result<Vec<String>> {
    Ok(webhooks::on_stubs(source).await?.iter().map(ToString::to_string).collect())
}

async fn objects(source: &Source, ours: Option<&Cluster>) -> Result<Objects> {
    let snapshot = why::snapshot(source).await?;
    // Looking for crashes reads the cluster again, and its journal too, so it is done only if a container has ended.
    let may_have_crashes = snapshot.view(source.now()).all().into_iter().any(has_ended_container);
    let crashing = if may_have_crashes { crashes::read(source, ours).await? } else { Vec::new() };
    let view = &snapshot.view(source.now());
    Ok(Objects {
        machines: count(view, |machine: &Machine| machine.phase().map_or("New".to_owned(), |phase| phase.to_string())),
        hosts: count(view, |host: &BareMetalHost| match host.state() {
            HostState::New => "new".to_owned(),
            state => state.to_string(),
        }),
        nodes: count(view, |node: &Node| {
            let ready = if node.is_ready() { "Ready" } else { "NotReady" };
            if node.is_cordoned() { format!("{ready},SchedulingDisabled") } else { ready.to_owned() }
        }),
        partial: partial(view),
        faults: Faults::of(view.all(), view.now()),
        waiting: why::waiting_in(view),
        crashing,
        ignored: ignored(view),
    })
}

fn partial(view: &View) -> Vec<&'static str> {
    let fields = [
        ("machines", view.sees::<Machine>()),
        ("hosts", view.sees::<BareMetalHost>()),
        ("nodes", view.sees::<Node>()),
        ("faults", view.sees::<Fault>()),
    ];
    fields.into_iter().filter(|(_, is_whole)| !is_whole).map(|(field, _)| field).collect()
}

fn ignored(view: &View) -> Vec<Ignored> {
    let fields = view.all::<Pod>().into_iter().flat_map(|pod| {
        let has_process =
            |name: &str| pod.container_statuses().any(|it| it.name == name && container_id::of_process(it).is_some());
        let fields = ignored_fields::of(pod, move |container| has_process(&container.name));
        fields.map(|field| ((field.path, field.instead), pod.key().to_string()))
    });
    let by_field = fields.into_group_map().into_iter().sorted();
    by_field.map(|((field, instead), pods)| Ignored { field, instead, pods }).collect()
}

/// Whether a container has failed, or has ended and is to run again.
fn has_ended_container(pod: &Pod) -> bool {
    pod.container_statuses().any(|container| {
        let [present, earlier] = [&container.state, &container.last_state].map(|it| it.as_ref()?.terminated.as_ref());
        earlier.is_some() || present.is_some_and(|end| end.exit_code != 0)
    })
}

fn count<K: Object>(view: &View, state: impl Fn(&K) -> String) -> Counts {
    let unreadable = view.unreadable().filter(|it| it.object.kind.is::<K>()).map(|_| "unreadable".to_owned());
    let counts: BTreeMap<_, _> = view.all().into_iter().map(state).chain(unreadable).counts().into_iter().collect();
    (view.sees::<K>() || !counts.is_empty()).then_some(counts)
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |counts: &Counts, is_partial: bool| match counts {
            None => "not known".to_owned(),
            Some(counts) if counts.is_empty() => "none".to_owned(),
            Some(counts) => {
                let counts = counts.iter().map(|(state, count)| format!("{count} {state}"));
                counts.chain(is_partial.then(|| "and any that were not gathered".to_owned())).join(", ")
            }
        };
        let is_live = self.from.is_none();
        let objects = self.objects.as_ref();
        let facts = [
            ("Cluster", self.name.clone()),
            ("Dump", self.from.as_ref().map(|path| path.display().to_string())),
            ("Gathered", self.gathered_at.map(|at| format!("{at:.0}"))),
            ("Kubeconfig", is_live.then(|| self.kubeconfig.display().to_string())),
            ("API", is_live.then(|| self.urls.api.clone())),
            ("Dashboard", self.urls.dashboard.clone()),
            ("Metrics", self.urls.metrics.clone()),
            ("Redfish", self.urls.redfish.clone()),
            ("Machines", objects.map(|it| counted(&it.machines, it.partial.contains(&"machines")))),
            ("Hosts", objects.map(|it| counted(&it.hosts, it.partial.contains(&"hosts")))),
            ("Nodes", objects.map(|it| counted(&it.nodes, it.partial.contains(&"nodes")))),
        ];
        let facts = facts.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?]));
        let mut page = Page::table(facts);

        let processes = self.processes.iter().map(|process| {
            let state = match process.pid {
                Some(pid) => format!("running, pid {pid}"),
                None if process.running => "running, inside a test".to_owned(),
                None => "not running".to_owned(),
            };
            [process.name.to_string(), state]
        });
        page.section("Processes", Page::table(processes));
        page.section("Applied", self.applied.iter().map(|path| path.display()).collect());
        page.section("Faults", objects.iter().flat_map(|objects| objects.faults.lines()).collect());
        let mut waiting = Page::default();
        objects.iter().flat_map(|objects| &objects.waiting).for_each(|wait| waiting.append(wait.page()));
        page.section("Waiting", waiting);
        let mut crashing = Page::default();
        for finding in objects.iter().flat_map(|objects| &objects.crashing) {
            crashing.line(&finding.message);
            crashing.append(finding.details());
        }
        page.section("Crashing", crashing);
        let ignored = objects.iter().flat_map(|objects| &objects.ignored).map(|Ignored { field, instead, pods }| {
            let others = if pods.len() > 1 { format!(" and {} more", pods.len() - 1) } else { String::new() };
            format!("{field} of pod {}{others}: {instead}", pods[0])
        });
        page.section("Ignored fields", ignored.collect());
        page.section("Warnings", self.warnings.iter().collect());
        page.fmt(f)
    }
}
