//! Saves a cluster's objects, journal and logs for `exec --artifacts`, before the cluster is removed.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams, TypeMeta},
    discovery::{self, ApiResource, verbs},
};
use tokio::time::timeout;

use crate::{
    cli::{output, timeline},
    cluster::{Cluster, progress},
    diagnose::{check::Report, journal},
};

/// The API groups that are not saved, because they tell nothing about a run or repeat another group.
const SKIPPED_GROUPS: [&str; 4] =
    ["apiextensions.k8s.io", "apiregistration.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io"];

const JUNIT_FILE: &str = "junit.xml";

pub struct Artifacts {
    folder: PathBuf,
}

impl Artifacts {
    /// Creates the folder. If it cannot be written, this fails now and not after a long run.
    pub fn prepare(folder: PathBuf) -> Result<Self> {
        let writable = fs::create_dir_all(folder.join("logs")).and_then(|()| tempfile::tempfile_in(&folder));
        writable.with_context(|| format!("cannot write to {}; choose another --artifacts", folder.display()))?;
        // An earlier run's JUnit file is removed, so that it cannot pass for the result of a run that is never checked.
        let _ = fs::remove_file(folder.join(JUNIT_FILE));
        Ok(Self { folder })
    }

    pub fn save_junit(&self, report: &Report) {
        warn("the JUnit file", report.junit().and_then(|xml| Ok(fs::write(self.folder.join(JUNIT_FILE), xml)?)));
    }

    /// Saves the objects, journal and logs. It goes on after a failure, because the artifacts are most useful when the
    /// cluster is broken.
    pub async fn collect(&self, cluster: &Cluster) {
        let objects = timeout(Duration::from_mins(2), self.save_objects(cluster)).await;
        warn("the objects", objects.context("the API server does not answer").flatten());
        warn("the journal and timeline", self.save_journal(cluster));
        for process in cluster.processes() {
            let copied = fs::copy(process.log_file(), self.folder.join(format!("logs/{}.log", process.program)));
            warn(&format!("the log of {}", process.program), copied.map(drop).map_err(Into::into));
        }
        progress::note(&format!("The artifacts are in {}.", self.folder.display()));
    }

    fn save_journal(&self, cluster: &Cluster) -> Result<()> {
        let copies = journal::files(&self.folder.join("journal.jsonl"));
        for (original, copy) in journal::files(&cluster.journal()).iter().zip(copies) {
            if original.exists() {
                fs::copy(original, copy)?;
            } else if copy.exists() {
                fs::remove_file(copy)?;
            }
        }
        timeline::write_html(cluster, None, &self.folder.join("timeline.html"))?;
        Ok(fs::write(self.folder.join("timeline.txt"), timeline::read(cluster, None)?.to_string())?)
    }

    async fn save_objects(&self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client().await?;
        let mut file = BufWriter::new(File::create(self.folder.join("objects.yaml"))?);
        let named = client.list_api_groups().await?.groups.into_iter().map(|group| group.name);
        for group in [String::new()].into_iter().chain(named).filter(|group| !SKIPPED_GROUPS.contains(&group.as_str()))
        {
            // A failure is only a warning, since an aggregated API or a conversion webhook may have no server behind
            // it.
            warn(&format!("the objects of API group {group:?}"), write_group(&client, &group, &mut file).await);
        }
        Ok(file.flush()?)
    }
}

async fn write_group(client: &Client, group: &str, file: &mut impl Write) -> Result<()> {
    let mut kinds = discovery::group(client, group).await?.resources_by_stability();
    kinds.retain(|(kind, capabilities)| capabilities.supports_operation(verbs::WATCH) && kind.kind != "Secret");
    kinds.sort_by(|(a, _), (b, _)| a.kind.cmp(&b.kind));
    for (kind, _) in kinds {
        warn(&format!("the {}", kind.plural), write_kind(client, &kind, file).await);
    }
    Ok(())
}

async fn write_kind(client: &Client, kind: &ApiResource, file: &mut impl Write) -> Result<()> {
    for mut object in Api::<DynamicObject>::all_with(client.clone(), kind).list(&ListParams::default()).await? {
        object.types = Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
        object.metadata.managed_fields = None;
        write!(file, "---\n{}", serde_saphyr::to_string(&object)?)?;
    }
    Ok(())
}

fn warn(what: &str, saved: Result<()>) {
    if let Err(error) = saved {
        progress::note(&format!("warning: cannot save {what}: {}", output::describe(&error)));
    }
}
