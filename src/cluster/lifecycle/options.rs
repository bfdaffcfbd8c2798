//! What the user asks of `up`, whether on the command line or through the Rust handle.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use kube::Client;

use crate::{
    api::duration::Limit,
    cluster::{
        bindings::BindRequest,
        bundle::BundleSource,
        control_plane::flags::FlagsChange,
        folder::shape::ShapeRequest,
        manifests::{Manifests, MissingKinds},
        objects::settings,
    },
    controllers::descriptor::Disabled,
    model::{
        Settings,
        openshift::OpenShift,
        settings::{Pace, Step},
    },
};

/// The options of one `up`. An option that is left out keeps its value in an existing cluster, and gets its default in
/// a new one.
#[derive(Clone, Debug, Default)]
pub struct UpOptions {
    pub shape: ShapeRequest,
    pub openshift: Option<OpenShift>,
    pub settings: SettingsChange,
    pub flags: FlagsChange,
    pub disabled: Option<Disabled>,
    pub images: Vec<BindRequest>,
    pub manifests: Manifests,
    pub missing_kinds: MissingKinds,
    /// The OLM bundles to put in the catalog, from which Subscriptions choose.
    pub catalog: Vec<BundleSource>,
    /// The bundles to install.
    pub bundles: Vec<BundleSource>,
    pub bin_dir: Option<PathBuf>,
    pub libvirt_uri: Option<String>,
    /// A file from `snapshot save --output`, from which a new cluster starts.
    pub from_snapshot: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct SettingsChange {
    pub pace: Option<Pace>,
    pub delays: Vec<(Step, Duration)>,
    pub seed: Option<u64>,
    pub deletion_deadline: Option<Limit>,
}

impl SettingsChange {
    pub fn applied_to(&self, old: Settings) -> Settings {
        Settings {
            pace: self.pace.unwrap_or(old.pace),
            delays: old.delays.into_iter().chain(self.delays.iter().copied()).collect(),
            seed: self.seed.unwrap_or(old.seed),
            deletion_deadline: self.deletion_deadline.unwrap_or(old.deletion_deadline),
            ..old
        }
    }

    /// Applies this change to the cluster's stored settings, or to `default` if the cluster has lost them.
    pub async fn write(&self, client: &Client, default: Settings) -> Result<()> {
        let old = settings::read(client).await?;
        let Settings { has_storage, has_cert_manager, .. } = default;
        let new = Settings { has_storage, has_cert_manager, ..self.applied_to(old.clone().unwrap_or(default)) };
        if old.as_ref() == Some(&new) { Ok(()) } else { settings::write(client, &new).await }
    }
}
