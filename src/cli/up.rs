//! `fauxmetal up`

use std::{
    path::{self, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

use super::{disable::Disable, fetch, output, signals};
use crate::{
    api::{
        NAMESPACE,
        duration::{self, Limit},
        settings::{Pace, Step},
    },
    cluster::{
        Backend, Cluster, Manifests, SettingsChange, ShapeRequest, UpOptions, bindings::BindRequest, progress, vms,
    },
};

// No flag has a default here: on an existing cluster, leaving one out means "as it is".
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Control-plane Machines [default: 3]
    #[arg(long, value_name = "N")]
    masters: Option<u16>,
    /// Replicas of the MachineSet `worker` [default: 2]
    #[arg(long, value_name = "N")]
    workers: Option<u16>,
    /// Hosts that no Machine has claimed yet [default: 10]
    #[arg(long, value_name = "N")]
    spare_hosts: Option<u16>,
    /// What the workers' hosts are [default: stub]
    #[arg(long, value_enum, ignore_case = true)]
    backend: Option<Backend>,
    /// The libvirt that runs the VMs [default: qemu:///session]
    #[arg(long, value_name = "URI", value_parser = vms::parse_uri)]
    libvirt_uri: Option<String>,
    /// How long the emulated hardware takes [default: fast]
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Pace::VARIANTS).try_map(|pace| pace.parse::<Pace>()))]
    pace: Option<Pace>,
    /// An exact time for one step, such as provision=30s (repeatable)
    #[arg(long, value_name = "STEP=DURATION", value_parser = parse_delay)]
    delay: Vec<(Step, Duration)>,
    /// Decides every choice that looks random [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// When a Machine's deletion is forced: a duration, or `never` [default: 10m]
    #[arg(long, value_name = "DURATION")]
    deletion_deadline: Option<Limit>,
    /// Have an image's containers really run: as a program of this machine, from an archive, or pulled (repeatable)
    #[arg(long, value_name = "IMAGE[=PATH]")]
    image: Vec<String>,
    /// Apply a YAML or JSON file, or all those below a folder (repeatable)
    #[arg(long, value_name = "PATH")]
    apply: Vec<PathBuf>,
    #[command(flatten)]
    disable: Disable,
    #[command(flatten)]
    binaries: fetch::BinDir,
}

impl Args {
    pub fn options(self) -> Result<UpOptions> {
        Ok(UpOptions {
            shape: ShapeRequest {
                masters: self.masters,
                workers: self.workers,
                spare_hosts: self.spare_hosts,
                backend: self.backend,
            },
            settings: SettingsChange {
                pace: self.pace,
                delays: self.delay,
                seed: self.seed,
                deletion_deadline: self.deletion_deadline,
            },
            disabled: self.disable.controllers(),
            images: self.image.iter().map(|text| BindRequest::parse(text)).collect::<Result<_>>()?,
            manifests: Manifests::read(&self.apply)?,
            libvirt_uri: self.libvirt_uri,
            bin_dir: self.binaries.bin_dir.map(path::absolute).transpose().context("cannot use --bin-dir")?,
        })
    }
}

fn parse_delay(text: &str) -> Result<(Step, Duration)> {
    let (step, delay) = text.split_once('=').context("write it as STEP=DURATION, such as provision=30s")?;
    let step = step.trim().parse().ok().with_context(|| format!("the steps are {}", Step::VARIANTS.join(", ")))?;
    Ok((step, duration::parse(delay)?))
}

pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    cluster.up(&args.options()?, signals::interrupt()?).await?;

    // Only this line is on stdout, so that `eval "$(fauxmetal up)"` works.
    let (name, dashboard) = (cluster.name(), cluster.record()?.ports.http_url());
    progress::note(&format!("Cluster {name} is up. Its dashboard is at {dashboard}/\nTo use it:\n"));
    output::line(format!("export KUBECONFIG={}", shlex::try_quote(&cluster.kubeconfig().to_string_lossy())?))?;
    progress::note(&format!(
        "\nThen try, with oc, kubectl or `{} --`:\n  \
         oc -n {NAMESPACE} get machines,bmh,nodes\n  \
         oc -n {NAMESPACE} scale machineset worker --replicas=5",
        cluster.command_line("kubectl")
    ));
    Ok(())
}
