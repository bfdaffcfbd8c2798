//! `fauxmetal host`: adds hosts to a cluster.

use anyhow::{Context, Result};
use clap::value_parser;

use super::{
    output,
    target::{TargetArgs, TargetCluster},
};
use crate::{
    api::MAX_MACHINES,
    cluster::{
        Backend, BmcProtocol, ClusterName, Program,
        objects::{
            hosts::{self, HostTemplate},
            settings,
        },
        vms,
    },
    model::{domain::DEFAULT_MEMORY_MIB, quantity},
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Add hosts, print their names, and wait until they are available
    Add(AddArgs),
}

#[derive(Debug, clap::Args)]
pub struct AddArgs {
    /// How many
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=MAX_MACHINES as i64))]
    count: u16,
    /// A label for the hosts, which a hostSelector can match (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// CPUs of each host [default: 16; for a VM, 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=8192))]
    cpus: Option<u32>,
    /// Memory of each host [default: 64Gi; for a VM, 768Mi]
    #[arg(long, value_name = "QUANTITY", value_parser = parse_mebibytes)]
    memory: Option<u32>,
    /// What the hosts are [default: stub]
    #[arg(long, value_enum, ignore_case = true)]
    backend: Option<Backend>,
    /// The protocol in their BMC address [default: that of `up --bmc`]
    #[arg(long, value_enum, ignore_case = true)]
    bmc: Option<BmcProtocol>,
    #[command(flatten)]
    target: TargetArgs,
}

fn parse_label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn parse_mebibytes(text: &str) -> Result<u32> {
    let mebibytes = (quantity::parse_millis(text)? / 1000) >> 20;
    let plausible = u32::try_from(mebibytes).ok().filter(|mebibytes| (1..=1 << 30).contains(mebibytes));
    plausible.context("it must be between 1Mi and 1Pi; a number without a unit counts bytes")
}

pub async fn run(name: ClusterName, Command::Add(args): Command) -> Result<()> {
    let backend = args.backend.unwrap_or_default();
    let target = args.target.resolve(name)?;
    let mut bmc = args.bmc;
    if let TargetCluster::Ours(cluster) = &target {
        bmc = bmc.or(Some(cluster.record()?.shape.bmc));
        cluster.ensure_running(Program::Emulator)?;
        cluster.make_room_for_hosts(args.count.into()).await?;
        if backend == Backend::Libvirt {
            // New hosts are powered off, and a host's VM uses memory only while it runs. So this checks that there is
            // enough memory for one VM, however many hosts are added.
            vms::ensure_image_fits(cluster.record()?.openshift)?;
            vms::prepare(&cluster.next_vm_folder(None)?, 1, args.memory.map_or(DEFAULT_MEMORY_MIB, u64::from)).await?;
        }
    }
    let client = target.client().await?;
    let settings = settings::read(&client).await?.unwrap_or_default();
    let template = HostTemplate {
        labels: args.label.into_iter().collect(),
        cpus: args.cpus,
        memory_mib: args.memory,
        backend,
        bmc: bmc.unwrap_or_default(),
        is_spare: false,
    };

    let names = hosts::add(&client, &template, args.count.into(), &settings).await?;
    hosts::until_available(&client, &names, &settings).await?;
    output::line(names.join("\n"))
}
