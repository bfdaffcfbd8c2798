//! `fauxmetal logs`: prints the log of a cluster's process, or a VM's serial console.

use std::{fs::File, io::Read, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::ValueEnum;
use itertools::Itertools;

use super::output;
use crate::{
    cluster::{Cluster, Program},
    system::log_limit,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Keep printing what is added, until the cluster is removed
    #[arg(short, long)]
    follow: bool,
    /// etcd, kube-apiserver, kube-controller-manager, kube-scheduler, emulator, or the Node of a VM
    #[arg(default_value = "emulator")]
    process: String,
}

pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    cluster.ensure_exists()?;
    let path = log_file(cluster, &args.process)?;
    let unreadable = || format!("cannot read {}", path.display());
    let mut log = File::open(&path).with_context(unreadable)?;
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match log.read(&mut buffer).with_context(unreadable)? {
            0 if args.follow && cluster.exists() => {
                tokio::time::sleep(Duration::from_millis(100)).await;
                log_limit::keep_up(&mut log).with_context(unreadable)?;
            }
            0 => return Ok(()),
            length => output::write(&buffer[..length])?,
        }
    }
}

fn log_file(cluster: &Cluster, name: &str) -> Result<PathBuf> {
    if let Ok(program) = Program::from_str(name, true) {
        return Ok(cluster.process(program).log_file().to_owned());
    }
    let (vms, node) = (cluster.vms()?, name.rsplit('/').next().unwrap_or(name));
    let vm = vms.iter().find(|vm| vm.spec.node.eq_ignore_ascii_case(node));
    cluster.vm_folder()?.zip(vm).map(|(vm_folder, vm)| vm_folder.console(vm)).with_context(|| {
        let programs = Program::value_variants().iter().map(Program::to_string);
        let known = programs.chain(vms.iter().map(|vm| vm.spec.node.clone())).join(", ");
        format!("there is no process or VM {name}; there are {known}")
    })
}
