//! `fauxmetal up`: creates a cluster, or starts an existing one.

use std::{
    path::{self, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

use super::{disable::Disable, fetch, install::SkipMissingKinds, output, signals};
use crate::{
    api::{
        NAMESPACE,
        duration::{self, Limit},
    },
    cluster::{
        Backend, BmcProtocol, Cluster, FlagsChange, Manifests, SettingsChange, ShapeRequest, UpOptions,
        bindings::BindRequest, bundle::BundleSource, progress, vms,
    },
    model::{
        openshift::OpenShift,
        settings::{Pace, Step},
    },
};

// The flags have no clap defaults, because `up` must see which flags were left out: for those, an existing cluster
// keeps its current value.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Start a new cluster in the state that `snapshot save --output` has written to this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["masters", "workers", "spare_hosts", "backend", "bmc"])]
    from_snapshot: Option<PathBuf>,
    /// The version of OpenShift to create. `oc adm upgrade` leads from one to the next [default: 4.21]
    #[arg(long, value_enum, value_name = "VERSION")]
    openshift: Option<OpenShift>,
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
    /// The protocol in the hosts' BMC addresses [default: redfish]
    #[arg(long, value_enum, ignore_case = true)]
    bmc: Option<BmcProtocol>,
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
    /// Have `check` fail on this cluster's warnings too. `--strict=false` ends that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    strict: Option<bool>,
    /// Save time and memory, with side effects such as cleared managedFields. `--lean=false` ends that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    lean: Option<bool>,
    /// Add a CSI driver, with the classes `fauxmetal` and `fauxmetal-local`
    #[arg(long)]
    storage: bool,
    /// Add cert-manager's self-signed and CA issuers, Certificates and CA injection
    #[arg(long)]
    cert_manager: bool,
    /// One more flag for kube-apiserver, such as --v=4 (repeatable); `none` drops those from an earlier `up`
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    apiserver_arg: Vec<String>,
    /// The same for kube-controller-manager
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    controller_manager_arg: Vec<String>,
    /// Have an image's containers really run, from a local program, an archive or the image's registry (repeatable)
    #[arg(long, value_name = "IMAGE[=PATH]")]
    image: Vec<String>,
    /// Offer an OLM bundle to Subscriptions: a folder, an image or an archive (repeatable)
    #[arg(long, value_name = "BUNDLE")]
    catalog: Vec<PathBuf>,
    /// Install an operator from its OLM bundle: a folder, an image or an archive (repeatable)
    #[arg(long, value_name = "BUNDLE")]
    install: Vec<PathBuf>,
    /// Apply a YAML or JSON file, or all those below a folder (repeatable)
    #[arg(long, value_name = "PATH")]
    apply: Vec<PathBuf>,
    #[command(flatten)]
    missing_kinds: SkipMissingKinds,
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
                bmc: self.bmc,
            },
            settings: SettingsChange {
                pace: self.pace,
                delays: self.delay,
                seed: self.seed,
                deletion_deadline: self.deletion_deadline,
            },
            flags: FlagsChange {
                strict: self.strict,
                lean: self.lean,
                storage: self.storage,
                cert_manager: self.cert_manager,
                apiserver_args: program_flags(&self.apiserver_arg),
                controller_manager_args: program_flags(&self.controller_manager_arg),
            },
            missing_kinds: self.missing_kinds.policy(),
            openshift: self.openshift,
            catalog: self.catalog.iter().map(|path| BundleSource::parse(path)).collect::<Result<_>>()?,
            bundles: self.install.iter().map(|path| BundleSource::parse(path)).collect::<Result<_>>()?,
            disabled: self.disable.controllers(),
            images: self.image.iter().map(|text| BindRequest::parse(text)).collect::<Result<_>>()?,
            manifests: Manifests::read(&self.apply)?,
            libvirt_uri: self.libvirt_uri,
            from_snapshot: self.from_snapshot,
            bin_dir: self.binaries.bin_dir.map(path::absolute).transpose().context("cannot use --bin-dir")?,
        })
    }
}

/// The flags for a control-plane program, or `None` if the user gave none. The user may leave out the dashes, and the
/// word `none` stands for an empty list.
fn program_flags(given: &[String]) -> Option<Vec<String>> {
    let flags = given.iter().filter(|flag| !flag.eq_ignore_ascii_case("none"));
    (!given.is_empty()).then(|| flags.map(|flag| format!("--{}", flag.trim().trim_start_matches('-'))).collect())
}

fn parse_delay(text: &str) -> Result<(Step, Duration)> {
    let (step, delay) = text.split_once('=').context("write it as STEP=DURATION, such as provision=30s")?;
    let step = step.trim().parse().ok().with_context(|| format!("the steps are {}", Step::VARIANTS.join(", ")))?;
    Ok((step, duration::parse(delay)?))
}

pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    cluster.up(&args.options()?, signals::interrupt()?).await?;

    // Only the line `export KUBECONFIG=...` goes to stdout, so that `eval "$(fauxmetal up)"` works.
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
