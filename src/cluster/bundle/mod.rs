//! `install` and `uninstall`: an OLM bundle becomes the objects that OLM would make of it. There are no catalogs, and
//! dependencies are not resolved.
//!
//! Every check that can refuse a bundle runs before any of it is written.

mod change;
mod csv;
pub(super) mod inventory;
mod objects;
pub(super) mod owner;
pub(super) mod plan;
pub(super) mod rbac;
mod read;
mod rollout;
mod serving;
pub(super) mod store;

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, ResourceExt};

use self::{change::Change, inventory::Inventory, owner::Owner, plan::Packages, store::Store};
pub use self::{
    read::{Bundle, BundleSource},
    rollout::CrashLoop,
};
use super::{
    bindings::{self, BindRequest},
    control_plane::pki,
    local::Cluster,
    manifests::{Identity, MissingKinds, Stage},
    migration::inventories,
    objects::platform::OPERATORS_NAMESPACE,
    progress,
};

const SUGGESTED_NAMESPACE: &str = "operatorframework.io/suggested-namespace";

#[derive(Clone, Debug)]
pub struct InstallOptions {
    pub namespace: Option<String>,
    pub missing_kinds: MissingKinds,
    /// The images to bind. They are bound only once it is clear that the bundle is not refused.
    pub images: Vec<BindRequest>,
    /// How long to wait for each Deployment.
    pub timeout: Duration,
}

impl Default for InstallOptions {
    fn default() -> Self {
        Self {
            namespace: None,
            missing_kinds: MissingKinds::Refuse,
            images: Vec::new(),
            timeout: Duration::from_mins(3),
        }
    }
}

impl Cluster {
    /// Installs a bundle, replacing any installed version of its package, and waits until its Deployments are
    /// available.
    pub async fn install(&self, bundle: &Bundle, options: &InstallOptions) -> Result<()> {
        let client = self.client().await?;
        let change = self.prepare(&client, bundle, options).await?;
        self.bind_images(&options.images).await?;
        change.carry_out(&client).await?;

        let namespace = &change.packages.own.namespace;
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
        progress::note(&format!("{} is installed in namespace {namespace}.", bundle.name));
        Ok(())
    }

    /// Removes a package's objects, except those that another package owns too. As under OLM, the CRDs, their objects
    /// and the namespace stay.
    pub async fn uninstall(&self, package: &str) -> Result<()> {
        let client = self.client().await?;
        let (installed, others) = installed(&client, package).await?;
        let Some(inventory) = installed else {
            match others.iter().map(|it| &it.package).join(", ").as_str() {
                "" => bail!("{package} is not installed, and nor is any other bundle"),
                others => bail!("{package} is not installed; these are: {others}"),
            }
        };
        change::remove(&client, &Packages { own: inventory.owner.clone(), others }, &inventory).await
    }

    /// Plans an install. Every check that can refuse a bundle runs here, before any of it is written.
    async fn prepare(&self, client: &Client, bundle: &Bundle, options: &InstallOptions) -> Result<Change> {
        let (earlier, others) = installed(client, &bundle.package).await?;
        let namespace = self.namespace_for(bundle, options, earlier.as_ref())?;
        ensure_required_crds(client, bundle).await?;
        let own = Owner { package: bundle.package.clone(), namespace, csv: bundle.name.clone() };
        let manifests = objects::of(bundle, &own, &pki::service_authority(&self.folder)?)?;

        let mut store = Store::new(client);
        let needs_namespace = store.get(&Identity::of_namespace(&own.namespace)).await?.is_none();
        let new_namespace = needs_namespace.then_some(own.namespace.as_str());
        let wanted = store.survey(&manifests, options.missing_kinds, &own.field_manager(), new_namespace).await?;
        let listed = store.existing(earlier.iter().flat_map(|it| &it.objects)).await?;

        let packages = Packages { own, others };
        let steps = packages.plan_install(&wanted, &listed).map_err(|obstacles| {
            anyhow!("{} is refused, and nothing was changed:\n  {}", bundle.name, obstacles.iter().join("\n  "))
        })?;
        let inventory = Inventory::new(packages.own.clone(), wanted.iter().map(|it| it.manifest.identity()));
        Ok(Change { packages, earlier, inventory, needs_namespace, steps })
    }

    fn namespace_for(&self, bundle: &Bundle, options: &InstallOptions, earlier: Option<&Inventory>) -> Result<String> {
        let Some(Owner { package, namespace, .. }) = earlier.map(|it| &it.owner) else {
            let chosen = options.namespace.as_ref().or(bundle.annotations.get(SUGGESTED_NAMESPACE));
            return Ok(chosen.map_or(OPERATORS_NAMESPACE, String::as_str).to_owned());
        };
        ensure!(
            options.namespace.as_ref().is_none_or(|asked| asked == namespace),
            "{package} is installed in namespace {namespace}; to move it, first run `{}`",
            self.command_line(&format!("uninstall {package}"))
        );
        Ok(namespace.clone())
    }
}

/// Returns a package's inventory if it is installed, and the other packages that are installed.
async fn installed(client: &Client, package: &str) -> Result<(Option<Inventory>, Vec<Owner>)> {
    let mut all = inventories::read(client).await?;
    let own = all.extract_if(.., |it| it.owner.package.eq_ignore_ascii_case(package)).next();
    Ok((own, all.into_iter().map(|it| it.owner).collect()))
}

async fn ensure_required_crds(client: &Client, bundle: &Bundle) -> Result<()> {
    let (definitions, mut missing) = (Api::<CustomResourceDefinition>::all(client.clone()), Vec::new());
    for name in bundle.spec.crds.required.iter().chain(&bundle.spec.crds.owned).map(|crd| &crd.name).unique() {
        let is_shipped =
            bundle.manifests.iter().any(|it| it.stage() == Stage::Definition && it.object.name_any() == *name);
        if !is_shipped && definitions.get_metadata_opt(name).await?.is_none() {
            missing.push(name);
        }
    }
    ensure!(
        missing.is_empty(),
        "{} needs the CRDs {}; install the bundles that own them first",
        bundle.name,
        missing.iter().join(", ")
    );
    Ok(())
}
