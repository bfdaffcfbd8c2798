//! `fauxmetal status`

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, api::ListParams};
use serde::Serialize;

use super::{
    fault::Faults,
    output::{self, Output},
    target::{SourceArgs, Target},
};
use crate::{
    api::{BareMetalHost, HostState, Machine, NAMESPACE, node::NodeExt},
    cluster::{
        Cluster, ClusterName, Program, Record, client,
        objects::{crds, essentials, webhooks},
    },
    engine::{Object, Source, View},
    explain,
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
    /// None under `--kubeconfig`.
    name: Option<String>,
    kubeconfig: PathBuf,
    /// The dump that was read, and its time.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<PathBuf>,
    #[serde(rename = "gatheredAt", skip_serializing_if = "Option::is_none")]
    gathered_at: Option<Timestamp>,
    /// What `up --apply` has named.
    applied: Vec<PathBuf>,
    processes: Vec<ProcessStatus>,
    urls: Urls,
    /// None while the API server does not answer.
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

/// How many objects are in each state. None if they are not known.
type Counts = Option<BTreeMap<String, usize>>;

#[derive(Serialize)]
struct Objects {
    machines: Counts,
    hosts: Counts,
    nodes: Counts,
    faults: Faults,
    waiting: Vec<explain::Waiting>,
}

pub async fn run(name: ClusterName, args: Args) -> Result<()> {
    if let Some(path) = &args.source.from {
        let (source, _) = args.source.open(name).await?;
        let (from, gathered_at, objects) = (Some(path.clone()), Some(source.now()), Some(objects(&source).await?));
        return args.output.print(&Status { from, gathered_at, objects, ..Status::default() });
    }
    let target = args.source.target.clone().resolve(name)?;
    let mut status = match &target {
        Target::Ours(cluster) => local_status(cluster)?,
        Target::Kubeconfig(path) => {
            let urls = Urls { api: client::api_url(path).await?, ..Urls::default() };
            Status { kubeconfig: path.clone(), urls, ..Status::default() }
        }
    };
    let has_api = |it: &ProcessStatus| it.running || !matches!(it.name, Program::Etcd | Program::KubeApiserver);
    if status.processes.iter().all(has_api) {
        // A process may have died since it was looked at.
        let asking = async {
            let client = target.client().await?;
            status.warnings.extend(deleted_essentials(&client, &target).await?);
            // This fails where the Machine API is missing, which a snapshot would take for no Machines.
            Api::<Machine>::namespaced(client.clone(), NAMESPACE)
                .list_metadata(&ListParams::default().limit(1))
                .await?;
            ask(&client).await
        };
        let asked = tokio::time::timeout(Duration::from_secs(30), asking).await.context("it does not answer");
        match (asked.flatten().with_context(|| format!("cannot read the cluster at {}", status.urls.api)), target) {
            (Ok((objects, warnings)), _) => {
                status.objects = Some(objects);
                status.warnings.extend(warnings);
            }
            // The warnings name it already.
            (Err(error), Target::Ours(_)) if output::is_missing_crd(&error) && !status.warnings.is_empty() => {}
            // The state of its processes is worth showing all the same.
            (Err(error), Target::Ours(_)) => status.warnings.push(output::describe(&error)),
            (Err(error), Target::Kubeconfig(_)) if status.warnings.is_empty() => return Err(error),
            (Err(_), Target::Kubeconfig(_)) => {
                bail!("cannot read the cluster at {}: {}", status.urls.api, status.warnings.join("; "))
            }
        }
    }
    args.output.print(&status)
}

fn local_status(cluster: &Cluster) -> Result<Status> {
    let Record { ports, applied, .. } = cluster.record()?;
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
async fn deleted_essentials(client: &Client, target: &Target) -> Result<Vec<String>> {
    let Target::Ours(cluster) = target else {
        return Ok(essentials::deleted_crds(client).await?.iter().map(ToString::to_string).collect());
    };
    let up = cluster.command_line("up");
    Ok(essentials::deleted(client).await?.iter().map(|deleted| format!("{deleted}; `{up}` restores it")).collect())
}

/// What the API server has to tell, and warnings about it.
async fn ask(client: &Client) -> Result<(Objects, Vec<String>)> {
    let replaced = crds::without_our_rules(client).await?.into_iter().map(|(name, rules)| {
        format!(
            "the CRD {name} lacks fauxmetal's validation rules ({}); \
             `fauxmetal crds | kubectl replace -f -` restores them",
            rules.join("; ")
        )
    });
    let mute = webhooks::on_stubs(client).await?.into_iter().map(|webhooks::Webhook { name, service }| {
        format!(
            "the webhook {name} cannot answer: the pods of Service {service} are all on stubs, which run no code \
             unless `fauxmetal image bind` gives them some; do that, give it the URL of a local process, or delete it"
        )
    });

    Ok((objects(&Source::Cluster(client.clone())).await?, replaced.chain(mute).collect()))
}

async fn objects(source: &Source) -> Result<Objects> {
    let snapshot = explain::snapshot(source).await?;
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
        faults: Faults::of(view.all(), view.now()),
        waiting: explain::waiting_in(view),
    })
}

fn count<K: Object>(view: &View, state: impl Fn(&K) -> String) -> Counts {
    let unreadable = view.unreadable().filter(|it| it.object.kind.is::<K>()).map(|_| "unreadable".to_owned());
    let counts: BTreeMap<_, _> = view.all().into_iter().map(state).chain(unreadable).counts().into_iter().collect();
    (view.sees::<K>() || !counts.is_empty()).then_some(counts)
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |counts: &Counts| match counts {
            None => "not known".to_owned(),
            Some(counts) if counts.is_empty() => "none".to_owned(),
            Some(counts) => counts.iter().map(|(state, count)| format!("{count} {state}")).join(", "),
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
            ("Machines", objects.map(|objects| counted(&objects.machines))),
            ("Hosts", objects.map(|objects| counted(&objects.hosts))),
            ("Nodes", objects.map(|objects| counted(&objects.nodes))),
        ];
        let facts = facts.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?]));
        f.write_str(&output::table(&facts.collect_vec()))?;

        let processes = self.processes.iter().map(|process| {
            let state = match process.pid {
                Some(pid) => format!("running, pid {pid}"),
                None if process.running => "running, inside a test".to_owned(),
                None => "not running".to_owned(),
            };
            [process.name.to_string(), state]
        });
        section(f, "Processes", output::table(&processes.collect_vec()).lines())?;
        section(f, "Applied", self.applied.iter().map(|path| path.display()))?;
        section(f, "Faults", objects.iter().flat_map(|objects| objects.faults.lines()))?;
        let waiting = objects.iter().flat_map(|objects| &objects.waiting);
        section(f, "Waiting", waiting.map(|it| format!("{} {}: {}", it.kind, it.name, it.reason)))?;
        section(f, "Warnings", &self.warnings)
    }
}

/// Writes nothing if there are no lines.
fn section(f: &mut fmt::Formatter<'_>, title: &str, lines: impl IntoIterator<Item: fmt::Display>) -> fmt::Result {
    match lines.into_iter().map(|line| format!("  {line}\n")).join("").as_str() {
        "" => Ok(()),
        text => write!(f, "\n{title}\n{text}"),
    }
}
