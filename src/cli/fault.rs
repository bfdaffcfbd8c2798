//! `fauxmetal fault`: injects, lists and clears faults.

use std::{fmt, iter, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ServiceAccount};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::Serialize;
use strum::VariantNames;

use super::{
    output::{self, Output},
    target::{TargetArgs, TargetCluster},
};
use crate::{
    api::{
        BareMetalHost, Fault, FaultSpec, FaultTarget, FaultType, Machine, MachineSet, NAMESPACE, TargetKind, duration,
        meta::{Meta, ObjectKey},
    },
    cluster::{ClusterName, Program, objects::faults},
    controllers::kubelet::has_real_container,
    model::{
        object::untyped_api,
        pod::PodExt,
        reference::{Kinds, Reference, ReferenceError},
        text::Page,
    },
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Inject a fault, print its name, and wait until it is in force
    Add(AddArgs),
    /// List the faults
    List(ListArgs),
    /// End faults, and wait until the emulator has seen them go
    Clear(ClearArgs),
}

#[derive(Debug, clap::Args)]
struct AddArgs {
    /// What goes wrong
    #[arg(value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(FaultType::VARIANTS).try_map(|name| name.parse::<FaultType>()))]
    type_: FaultType,
    /// host/NAME, node/NAME, machine/NAME or machineset/NAME; for attach-error and detach-hang also pvc/NAMESPACE/NAME; for api-outage, api-errors and stale-watch, pod/NAMESPACE/NAME, sa/NAMESPACE/NAME or pod/all
    #[arg(value_parser = parse_target)]
    target: FaultTarget,
    /// End the fault after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    duration: Option<Duration>,
    /// Make kubelet-down or kubelet-unhealthy outlast boots
    #[arg(long)]
    persistent: bool,
    #[command(flatten)]
    cluster: TargetArgs,
}

#[derive(Debug, clap::Args)]
struct ListArgs {
    #[command(flatten)]
    cluster: TargetArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Args)]
struct ClearArgs {
    /// The names that `fault add` and `fault list` print
    #[arg(value_name = "NAME", required_unless_present = "all", conflicts_with = "all", value_parser = parse_name)]
    faults: Vec<String>,
    /// End every fault
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    cluster: TargetArgs,
}

fn parse_target(text: &str) -> Result<FaultTarget> {
    let Reference { kind, name } = match text.parse() {
        Err(ReferenceError::NoNamespace { kind, name }) if is_all_pods(&kind, &name) => {
            return Ok(FaultTarget::all_pods());
        }
        reference => reference?,
    };
    Ok(FaultTarget::new(kind.context("write host/NAME, node/NAME, machine/NAME or machineset/NAME")?, name))
}

fn is_all_pods(kind: &str, name: &str) -> bool {
    kind.parse().is_ok_and(|kind| FaultTarget::new(kind, name.to_ascii_lowercase()) == FaultTarget::all_pods())
}

#[derive(strum::EnumString)]
enum OwnKind {
    #[strum(serialize = "fault", serialize = "faults")]
    Fault,
}

impl Kinds for OwnKind {
    const CHOICES: &str = "fault; give the fault's own name, which `fauxmetal fault list` shows";
}

fn parse_name(text: &str) -> Result<String, ReferenceError> {
    text.parse().map(|Reference::<OwnKind> { name, .. }| name)
}

pub async fn run(name: ClusterName, Args { command }: Args) -> Result<()> {
    match command {
        Command::Add(args) => add(&connect_to_emulated(args.cluster.clone(), name).await?, args).await,
        Command::List(args) => args.output.print(&list(&args.cluster.resolve(name)?.client().await?).await?),
        Command::Clear(args) => clear(&connect_to_emulated(args.cluster.clone(), name).await?, args).await,
    }
}

/// Connects to the cluster. Fails if `up` created the cluster and its emulator is stopped, since no change to the
/// faults would take effect.
async fn connect_to_emulated(cluster: TargetArgs, name: ClusterName) -> Result<Client> {
    let target = cluster.resolve(name)?;
    if let TargetCluster::Ours(cluster) = &target {
        cluster.ensure_running(Program::Emulator)?;
    }
    target.client().await
}

async fn add(client: &Client, args: AddArgs) -> Result<()> {
    ensure_exists(client, &args.target).await?;
    let spec = FaultSpec {
        duration: args.duration.map(duration::format),
        persistent: args.persistent,
        ..FaultSpec::new(args.type_, args.target)
    };
    output::line(faults::inject(client, spec).await?)
}

async fn ensure_exists(client: &Client, target: &FaultTarget) -> Result<()> {
    let named = ListParams::default().fields(&format!("metadata.name={}", target.name));
    let count = async |api: Api<DynamicObject>| api.list_metadata(&named).await.map(|list| list.items.len());
    let ObjectKey { namespace, name } = ObjectKey::parse(&target.name);
    let count_one = async |api: Api<DynamicObject>| api.get_metadata_opt(&name).await.map(|found| found.iter().len());
    let (found, listing) = match target.kind {
        // A Node is looked up by its host, which has the same name, because a fault may name a Node that has yet to
        // join.
        TargetKind::Host | TargetKind::Node => (count(untyped_api::<BareMetalHost>(client, "")).await, "bmh"),
        TargetKind::Machine => (count(untyped_api::<Machine>(client, NAMESPACE)).await, "machines"),
        TargetKind::MachineSet => (count(untyped_api::<MachineSet>(client, NAMESPACE)).await, "machinesets"),
        TargetKind::Claim => (count_one(untyped_api::<PersistentVolumeClaim>(client, &namespace)).await, "pvc"),
        TargetKind::ServiceAccount => (count_one(untyped_api::<ServiceAccount>(client, &namespace)).await, "sa"),
        TargetKind::Pod if *target == FaultTarget::all_pods() => return Ok(()),
        TargetKind::Pod => {
            let pod = Api::<Pod>::namespaced(client.clone(), &namespace).get_opt(&name).await;
            let is_unbound = matches!(&pod, Ok(Some(pod)) if pod.is_ready() && !has_real_container(pod));
            ensure!(
                !is_unbound,
                "{target} runs no bound image, so no fault can meet its requests; see `fauxmetal image bind`"
            );
            (pod.map(|pod| pod.iter().len()), "pods")
        }
    };
    let found = found.with_context(|| format!("cannot look for {target}"))?;
    ensure!(found > 0, "{target} was not found; `kubectl get {listing} -A` shows what there is");
    Ok(())
}

async fn clear(client: &Client, args: ClearArgs) -> Result<()> {
    let mut ending = faults::read(client).await?;
    if let Some(unknown) = args.faults.iter().find(|name| !ending.iter().any(|fault| fault.short_name() == *name)) {
        bail!("fault {unknown} was not found; `fauxmetal fault list` shows what there is");
    }
    ending.retain(|fault| args.all || args.faults.contains(&fault.name_any()));
    faults::end(client, &ending).await?;
    ending.iter().try_for_each(|fault| output::line(fault.short_name()))
}

/// The faults of a cluster, as `fault list` and `status` show them.
#[derive(Serialize)]
pub struct Faults(Vec<Summary>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    name: String,
    #[serde(rename = "type")]
    type_: FaultType,
    target: String,
    since: Option<Timestamp>,
    duration: Option<String>,
    persistent: bool,
    in_force: bool,
    #[serde(skip)]
    ends: String,
}

async fn list(client: &Client) -> Result<Faults> {
    Ok(Faults::of(&faults::read(client).await?, Timestamp::now()))
}

fn summarize(fault: &Fault, now: Timestamp) -> Summary {
    let spec = &fault.spec;
    let left = spec.duration.as_deref().and_then(|text| duration::parse(text).ok()).map(|length| {
        let left = duration::between(now, duration::after(fault.since().unwrap_or(now), length));
        duration::format(Duration::from_secs(left.as_secs()))
    });
    let ends = match (left, spec.ends_at_next_boot()) {
        (Some(left), true) => format!("in {left}, or at the next boot"),
        (Some(left), false) => format!("in {left}"),
        (None, true) => "at the next boot".to_owned(),
        (None, false) => "when cleared".to_owned(),
    };
    Summary {
        name: fault.name_any(),
        type_: spec.type_,
        target: spec.target.to_string(),
        since: fault.since(),
        duration: spec.duration.clone(),
        persistent: spec.persistent,
        in_force: fault.is_in_force(),
        ends,
    }
}

impl Faults {
    pub fn of<'a>(faults: impl IntoIterator<Item = &'a Fault>, now: Timestamp) -> Self {
        Self(faults.into_iter().filter(|fault| !fault.is_deleting()).map(|fault| summarize(fault, now)).collect())
    }

    /// Describes each fault in one line.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|it| format!("{}: {} on {}, ends {}", it.name, it.type_, it.target, it.ends))
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.0.iter().map(|it| [it.name.clone(), it.type_.to_string(), it.target.clone(), it.ends.clone()]);
        Page::table(iter::once(["NAME", "TYPE", "TARGET", "ENDS"].map(String::from)).chain(rows)).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_read_as_people_type_it() {
        for (text, target) in [
            ("host/a", "host/a"),
            ("BMH/A", "host/a"),
            ("baremetalhost.metal3.io/a.b", "host/a.b"),
            ("no/a\r", "node/a"),
            ("Machines/a", "machine/a"),
            ("Pods/ALL", "pod/all"),
            ("serviceaccount/a/b", "sa/a/b"),
            ("machineset.machine.openshift.io/a", "machineset/a"),
        ] {
            assert_eq!(parse_target(text).unwrap().to_string(), target);
        }
    }

    #[test]
    fn a_bad_target_is_told_what_is_wrong() {
        for (text, complaint) in [
            ("worker-0", "write host/NAME, node/NAME, machine/NAME or machineset/NAME"),
            ("job/a", r#"the kind "job" is not machine, machineset, host, node, pvc, pod or sa"#),
            ("sa/all", "name its namespace too, as in sa/default/all"),
            ("host/", r#""" is not the name of an object"#),
            ("host/a/b", r#""a/b" is not the name of an object"#),
            ("host/a,b=c", r#""a,b=c" is not the name of an object"#),
        ] {
            assert_eq!(parse_target(text).unwrap_err().to_string(), complaint);
        }
    }

    #[test]
    fn a_fault_is_cleared_by_its_own_name() {
        for text in ["a", "Faults/A", "fault.fauxmetal.test/a"] {
            assert_eq!(parse_name(text).unwrap(), "a");
        }
        for text in ["host/a", "faulty/a"] {
            assert!(parse_name(text).unwrap_err().to_string().contains("the fault's own name"), "{text}");
        }
    }
}
