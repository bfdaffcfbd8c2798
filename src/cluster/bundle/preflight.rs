//! Finds out whether OLM or the API server would refuse a bundle, before any of it is written.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, chain};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Client,
    api::{DynamicObject, ListParams},
};
use serde_json::json;

use super::{
    Bundle, InstallOptions,
    change::Change,
    group, installed,
    obstacles::{self, Obstacle},
    store::Store,
};
use crate::{
    api::{
        meta::Meta,
        olm::{Csv, OPERATORS_NAMESPACE, Scope, SubscriptionConfig},
    },
    cluster::{
        control_plane::pki,
        local::Cluster,
        manifests::{Identity, Kinds, Manifest, read},
    },
    controllers::{
        links::release,
        olm::{
            self, components, crd_upgrade,
            groups::{Group, NoGroup},
            objections::{self, Objection},
            ownership,
        },
        trimmed::CrdOutline,
    },
    engine::{Kind, Snapshot, Source, View},
    model::olm::marks::{Origin, Owner},
};

const SUGGESTED_NAMESPACE: &str = "operatorframework.io/suggested-namespace";

/// Runs every check that can refuse a bundle, and returns the install that has passed them.
pub async fn check(cluster: &Cluster, client: &Client, bundle: &Bundle, options: &InstallOptions) -> Result<Change> {
    let (earlier, mut others): (Vec<_>, Vec<_>) =
        installed::packages(client).await?.into_iter().partition(|it| it.package == bundle.package);
    let namespace = namespace_for(cluster, bundle, options, &earlier)?;
    let is_first = earlier.is_empty();
    others.extend(earlier.into_iter().filter(|it| it.namespace != namespace));
    let owner = Owner { package: bundle.package.clone(), namespace, csv: bundle.name.clone() };
    let refusal = || format!("{} is refused, and nothing was changed", bundle.name);

    let (mut bundle, csv) = (bundle.clone(), future_csv(bundle, &owner));
    let snapshot = Snapshot::take(&Source::Cluster(client.clone()), &olm::watches_for_why()).await?;
    // A `View` cannot be held across an `await`, so everything that is needed from it is read in this block.
    let (group, needs_namespace, old_crds) = {
        let view = snapshot.view(Timestamp::now());
        ensure_required_crds(&view, &bundle)?;
        let group = admit(&view, &bundle, &csv).with_context(refusal)?;
        bundle.manifests.retain(|it| !ownership::is_left_out(&view, &it.object));
        let old_crds = view.all::<CrdOutline>().into_iter().cloned().collect_vec();
        (group, view.named::<Namespace>(&owner.namespace).is_none(), old_crds)
    };
    let applicable = Kinds::new(client).sift(&bundle.manifests, options.missing_kinds).await?;
    bundle.manifests = applicable.into_iter().cloned().collect();

    let authority = fs::read_to_string(cluster.folder.join(pki::SERVICE_AUTHORITY.cert))?;
    let manifests = all_objects(&bundle, &csv, &group, &authority)?;
    for new in manifests.iter().map(|it| &it.object).filter(|it| ownership::is_crd(it)) {
        if let Some(old) = old_crds.iter().find(|old| old.short_name() == new.short_name()) {
            crd_upgrade::check(old, new, &objects_of(client, old).await?).with_context(refusal)?;
        }
    }
    let wanted = Store::new(client).survey(&manifests, &owner, needs_namespace).await?;
    let obstacles = obstacles::find(&owner, &others, &wanted);
    ensure!(obstacles.is_empty(), "{}:\n  {}", refusal(), obstacles.iter().join("\n  "));
    Ok(Change { bundle, owner, group, needs_namespace, is_first, wanted })
}

/// Chooses the namespace to install the bundle in. `earlier` lists the package's existing installs, one for each
/// namespace. `install` never puts a package in a second namespace, but the user's own Subscriptions can.
fn namespace_for(cluster: &Cluster, bundle: &Bundle, options: &InstallOptions, earlier: &[Owner]) -> Result<String> {
    let (package, namespaces) = (&bundle.package, earlier.iter().map(|it| it.namespace.as_str()).collect_vec());
    let chosen = match (options.namespace.as_deref(), &namespaces[..]) {
        (asked, []) => asked.or(bundle.csv.object.annotation(SUGGESTED_NAMESPACE)).unwrap_or(OPERATORS_NAMESPACE),
        (None, &[only]) => only,
        (None, _) => bail!("{package} is installed in the namespaces {}; choose one with -n", namespaces.join(", ")),
        (Some(asked), _) if namespaces.contains(&asked) => asked,
        (Some(_), _) => bail!(
            "{package} is installed in namespace {}; to move it, first run `{}`",
            namespaces.join(", "),
            cluster.command_line(&format!("uninstall {package}"))
        ),
    };
    Ok(chosen.to_owned())
}

/// Returns the bundle's CSV as OLM will see it once it is installed. It gets the highest possible creation time and
/// install number (`Origin::edition`), so that it counts as newer than every existing CSV.
fn future_csv(bundle: &Bundle, owner: &Owner) -> Csv {
    let mut csv = Csv { metadata: bundle.csv.object.metadata.clone(), spec: bundle.spec.clone(), ..Csv::default() };
    csv.metadata.namespace = Some(owner.namespace.clone());
    csv.metadata.creation_timestamp = Some(Timestamp::MAX.into());
    let (key, origin) = Origin::new(&owner.package, u64::MAX, true).annotation();
    csv.annotate(&key, origin);
    csv
}

fn ensure_required_crds(view: &View, bundle: &Bundle) -> Result<()> {
    let is_shipped = |name: &str| bundle.manifests.iter().any(|it| it.identity() == Identity::of_crd(name));
    let needed = chain(&bundle.spec.crds.required, &bundle.spec.crds.owned).map(|crd| crd.name.as_str()).unique();
    let missing = needed.filter(|name| !is_shipped(name) && view.named::<CrdOutline>(name).is_none()).join(", ");
    ensure!(missing.is_empty(), "{} needs the CRDs {missing}; install the bundles that own them first", bundle.name);
    Ok(())
}

/// Fails if OLM would not install the CSV. Otherwise returns the OperatorGroup of the CSV's namespace, or the one that
/// `install` will create if the namespace has none.
fn admit(view: &View, bundle: &Bundle, csv: &Csv) -> Result<Group> {
    let namespace = csv.key().namespace;
    if view.named::<Namespace>(&namespace).is_some_and(Meta::is_deleting) {
        bail!(Obstacle::Terminating { object: Identity::of_namespace(&namespace).to_string() });
    }
    olm::check_needs(view, &bundle.entry)?;
    let group = match Group::of(view, &namespace) {
        Err(NoGroup::Missing) => group::for_operator(&namespace, csv.spec.supports(Scope::All)),
        found => found.with_context(|| format!("cannot use namespace {namespace}"))?,
    };
    let kubernetes = release::minor(&release::completed(view)).kubernetes();
    match objections::to_spec(&csv.spec, &group, &kubernetes).or_else(|| olm::rival(view, csv, &group)) {
        None => Ok(group),
        Some(objection @ Objection::UnsupportedScope { .. }) => {
            let supported =
                csv.spec.install_modes.iter().filter(|mode| mode.supported).map(|mode| mode.type_).join(", ");
            let supported = if supported.is_empty() { "no install mode" } else { &supported };
            bail!(
                "{objection}, as OperatorGroup {namespace}/{} would have it; the bundle supports {supported}, so name \
                 a new namespace with -n, or one whose OperatorGroup fits",
                group.name
            )
        }
        Some(objection) => bail!(objection),
    }
}

/// Every object that OLM will write for the bundle, each with the file that it stems from.
fn all_objects(bundle: &Bundle, csv: &Csv, group: &Group, authority: &str) -> Result<Vec<Manifest>> {
    let mut content = bundle.content();
    content.csv.metadata.namespace = csv.metadata.namespace.clone();
    let of_plan = components::of_plan(&content.manifests, &csv.spec, &Owner::of(csv), authority);
    let of_csv = components::of_csv(csv, group, &SubscriptionConfig::default(), authority);
    let all = chain!([&content.csv], &of_plan, of_csv.iter().flatten().map(components::Component::object));
    let with_file = |object: &DynamicObject| {
        let is_its = |it: &&Manifest| it.object.types == object.types && it.object.short_name() == object.short_name();
        let source = bundle.manifests.iter().find(is_its).unwrap_or(&bundle.csv);
        read::manifest(&source.file, json!(object))
    };
    all.map(with_file).collect()
}

/// Lists all custom resources of a CRD, in the API version in which they are stored.
async fn objects_of(client: &Client, crd: &CrdOutline) -> Result<Vec<DynamicObject>> {
    let (Some(version), names) = (crd.readable_version(), &crd.spec.names) else { return Ok(Vec::new()) };
    let api_version = format!("{}/{version}", crd.spec.group).into();
    let kind = Kind { name: names.kind.clone().into(), api_version, plural: names.plural.clone().into() };
    let listed = kind.api::<DynamicObject>(client, "").list(&ListParams::default()).await;
    Ok(listed.with_context(|| format!("cannot list the {}", crd.short_name()))?.items)
}
