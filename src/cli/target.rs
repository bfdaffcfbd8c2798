//! The flags that choose what a command works on: a cluster from `up`, a kubeconfig's cluster, or a dump such as a
//! must-gather.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;

use crate::{
    api::NAMESPACE,
    cluster::{Cluster, ClusterName, Home, connection::client, progress},
    diagnose::{
        dump,
        why::{self, Addressing},
    },
    engine::Source,
};

/// The `--kubeconfig` flag.
#[derive(Clone, Debug, clap::Args)]
pub struct TargetArgs {
    /// Work on the cluster of this kubeconfig, in place of --name
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// The flags of the commands that only read, and so can take a dump.
#[derive(Clone, Debug, clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// Read a must-gather, the artifacts of `exec`, or files from `oc get` or `oc adm inspect`, in place of a cluster
    #[arg(long, value_name = "PATH", conflicts_with = "kubeconfig")]
    pub from: Option<PathBuf>,
}

impl SourceArgs {
    /// Opens the dump that `--from` names, or else the cluster. The `TargetCluster` is `None` for a dump.
    pub async fn open(&self, name: ClusterName) -> Result<(Source, Option<TargetCluster>)> {
        match (&self.from, self.target.clone().resolve(name)) {
            (Some(path), _) => Ok((read_dump(path)?, None)),
            (None, target) => {
                let target = target?;
                Ok((Source::Cluster(target.client().await?), Some(target)))
            }
        }
    }
}

fn read_dump(path: &Path) -> Result<Source> {
    let mut watches = why::watches();
    // Secrets are read only from the Machine API's namespace. Secrets in other namespaces are large, and hold no BMC
    // credentials.
    watches.iter_mut().filter(|watch| watch.kind.is::<Secret>()).for_each(|watch| watch.namespace = Some(NAMESPACE));
    let dump = dump::read(path, &watches)?;
    dump.caveats.iter().for_each(|caveat| progress::note(&format!("warning: {}: {caveat}", path.display())));
    Ok(Source::Dump(Arc::new(dump)))
}

pub enum TargetCluster {
    Ours(Cluster),
    Kubeconfig(PathBuf),
}

impl TargetArgs {
    pub fn resolve(self, name: ClusterName) -> Result<TargetCluster> {
        Ok(match self.kubeconfig {
            Some(path) => TargetCluster::Kubeconfig(path),
            None => TargetCluster::Ours(Home::from_env()?.cluster(name)),
        })
    }
}

impl TargetCluster {
    pub fn ours(&self) -> Option<&Cluster> {
        if let Self::Ours(cluster) = self { Some(cluster) } else { None }
    }

    /// Returns the flags and the kubeconfig with which the user would point another command at this cluster.
    pub fn addressing(&self) -> Addressing {
        let (flags, kubeconfig) = match self {
            Self::Ours(cluster) => (cluster.flags().into_iter().map(String::from).collect(), cluster.kubeconfig()),
            Self::Kubeconfig(path) => (vec!["--kubeconfig".to_owned(), path.display().to_string()], path.clone()),
        };
        let is_chosen = Vec::is_empty(&flags) || env::var_os("KUBECONFIG").is_some_and(|chosen| chosen == kubeconfig);
        Addressing { flags, kubeconfig: (!is_chosen).then_some(kubeconfig) }
    }

    pub async fn client(&self) -> Result<Client> {
        match self {
            Self::Ours(cluster) => cluster.client().await,
            Self::Kubeconfig(path) => client::connect_patiently(path).await,
        }
    }
}
