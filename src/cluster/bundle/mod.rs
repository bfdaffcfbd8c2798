//! The commands `install`, `uninstall` and `catalog`. They create and delete the objects that the emulated OLM acts on,
//! such as Subscriptions, so that the user need not write those by hand.
//!
//! An install has three steps. First, [`preflight`] runs every check that can refuse a bundle, before any of it is
//! written. Next, [`change`] stores the bundle in a ConfigMap, and points a Subscription at it. Last, the command waits
//! for OLM's work ([`follow`]) and for the operator's Deployments ([`rollout`]).

mod catalog;
mod change;
mod follow;
pub(super) mod group;
mod installed;
mod metadata;
mod obstacles;
mod options;
mod preflight;
mod read;
mod removal;
mod rollout;
pub(super) mod store;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use kube::Client;

pub use self::{
    options::InstallOptions,
    read::{Bundle, BundleSource},
    rollout::CrashLoop,
};
use super::{bindings, control_plane::process::Program, local::Cluster, progress};
use crate::controllers::olm;

impl Cluster {
    /// Installs a bundle, replacing any installed version of its package, and waits until its Deployments are
    /// available.
    pub async fn install(&self, bundle: &Bundle, options: &InstallOptions) -> Result<()> {
        let client = self.client_with_olm().await?;
        let change = preflight::check(self, &client, bundle, options).await?;
        self.bind_images(&options.images).await?;
        change.carry_out(&client, options.timeout).await?;

        let namespace = &change.owner.namespace;
        let bindings = bindings::read(&client).await?;
        for image in bundle.images().filter(|image| bindings.find(image).is_none()) {
            let bind = self.command_line(&format!("image bind {image} PROGRAM"));
            progress::note(&format!(
                "warning: the image {image} is not bound, so its containers run nothing; use `{bind}`"
            ));
        }
        for deployment in &bundle.spec.install.spec.deployments {
            rollout::until_available(self, &client, namespace, &deployment.name, options.timeout).await?;
        }
        follow::until_succeeded(&client, &change.owner, options.timeout).await?;
        progress::note(&format!("{} is installed in namespace {namespace}.", bundle.name));
        Ok(())
    }

    /// Removes a package's Subscription and its objects, except those that another package owns too. As under OLM, the
    /// CRDs, their objects and the namespace stay.
    pub async fn uninstall(&self, package: &str) -> Result<()> {
        let client = self.client_with_olm().await?;
        let (own, others): (Vec<_>, Vec<_>) =
            installed::packages(&client).await?.into_iter().partition(|it| it.package.eq_ignore_ascii_case(package));
        if own.is_empty() {
            match others.iter().map(|it| &it.package).sorted().dedup().join(", ").as_str() {
                "" => bail!("{package} is not installed, and nor is any other bundle"),
                others => bail!("{package} is not installed; these are: {others}"),
            }
        }
        for owner in &own {
            removal::unsubscribe(&client, owner).await?;
            removal::remove_csvs(&client, owner).await?;
        }
        Ok(())
    }

    /// Returns a client for the cluster. Fails if the emulated OLM is not running, since nothing would then act on a
    /// Subscription, or if `up` has yet to migrate the cluster from an earlier release of fauxmetal.
    async fn client_with_olm(&self) -> Result<Client> {
        let (client, record) = (self.client().await?, self.record()?);
        ensure!(
            !record.is_outdated(),
            "cluster {} is as an earlier release left it; bring it up to date with `{}`",
            self.name,
            self.command_line("up")
        );
        ensure!(
            !record.disabled.contains(olm::CONTROLLER.name),
            "the controller olm of cluster {} is disabled, and it installs the bundles; enable it with `{}`",
            self.name,
            self.command_line("up --disable none")
        );
        self.ensure_running(Program::Emulator)?;
        Ok(client)
    }
}
