//! `install` and `uninstall`: an OLM bundle becomes what OLM would make of it. There are no catalogs, and nothing is resolved.

mod csv;
mod inventory;
mod objects;
mod rbac;
mod read;
mod rollout;
mod serving;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use self::inventory::{Entry, Inventory};
pub use self::read::{Bundle, BundleSource};
use super::{
    bindings,
    local::Cluster,
    manifests::{Manifests, MissingKinds, Stage},
    objects::{create, platform::OPERATORS_NAMESPACE},
    pki, progress,
};

const SUGGESTED_NAMESPACE: &str = "operatorframework.io/suggested-namespace";

#[derive(Clone, Debug)]
pub struct InstallOptions {
    pub namespace: Option<String>,
    pub missing_kinds: MissingKinds,
    /// For each Deployment.
    pub timeout: Duration,
}

impl Default for InstallOptions {
    fn default() -> Self {
        Self { namespace: None, missing_kinds: MissingKinds::Refuse, timeout: Duration::from_mins(3) }
    }
}

impl Cluster {
    /// Installs a bundle in the place of any other of its package, and waits until its Deployments are available.
    pub async fn install(&self, bundle: &Bundle, options: &InstallOptions) -> Result<()> {
        let client = self.client().await?;
        let earlier = Inventory::all(&client).await?.into_iter().find(|it| it.package == bundle.package);
        let namespace = self.namespace_for(bundle, options, earlier.as_ref())?;
        ensure_required_crds(&client, bundle).await?;
        let manifests = objects::of(bundle, &namespace, &pki::service_authority(&self.folder)?)?;

        let mut inventory = Inventory::new(&bundle.package, &namespace);
        inventory.objects.extend(manifests.iter().filter(|it| it.stage() != Stage::Definition).map(Entry::of));
        inventory.converted.extend(bundle.spec.webhooks.iter().flat_map(|webhook| webhook.conversion_crds.clone()));
        // Both versions are listed first, so that `uninstall` finds everything after an interruption.
        let mut both = earlier.unwrap_or_else(|| inventory.clone());
        both.objects.extend(inventory.objects.clone());
        both.converted.extend(inventory.converted.clone());
        create::create_namespace(&client, &namespace).await?;
        both.save(&client).await?;
        Manifests::of(manifests).apply(&client, options.missing_kinds).await?;
        Entry::manifests(both.objects.difference(&inventory.objects))?.delete(&client).await?;
        inventory.save(&client).await?;

        let bindings = bindings::read(&client).await?;
        for image in bundle.images().filter(|image| bindings.find(image).is_none()) {
            let bind = self.command_line(&format!("image bind {image} PROGRAM"));
            progress::note(&format!(
                "warning: the image {image} is not bound, so its containers run nothing; use `{bind}`"
            ));
        }
        for deployment in &bundle.spec.install.spec.deployments {
            rollout::until_available(&client, &namespace, &deployment.name, options.timeout).await?;
        }
        progress::note(&format!("{} is installed in namespace {namespace}.", bundle.name));
        Ok(())
    }

    /// As under OLM, the CRDs, their objects and the namespace stay.
    pub async fn uninstall(&self, package: &str) -> Result<()> {
        let client = self.client().await?;
        let installed = Inventory::all(&client).await?;
        let Some(inventory) = installed.iter().find(|it| it.package.eq_ignore_ascii_case(package)) else {
            match installed.iter().map(|it| &it.package).join(", ").as_str() {
                "" => bail!("{package} is not installed, and nor is any other bundle"),
                others => bail!("{package} is not installed; these are: {others}"),
            }
        };
        // Without their webhook, these kinds could be neither read nor deleted.
        let no_conversion = Patch::Merge(json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
        for crd in &inventory.converted {
            match Api::<CustomResourceDefinition>::all(client.clone())
                .patch(crd, &PatchParams::default(), &no_conversion)
                .await
            {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                patched => drop(patched.with_context(|| format!("cannot take the webhook out of the CRD {crd}"))?),
            }
        }
        Entry::manifests(inventory.objects.iter())?.delete(&client).await?;
        inventory.forget(&client).await
    }

    fn namespace_for(&self, bundle: &Bundle, options: &InstallOptions, earlier: Option<&Inventory>) -> Result<String> {
        let Some(Inventory { package, namespace, .. }) = earlier else {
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
