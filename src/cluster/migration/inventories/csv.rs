//! Builds a ClusterServiceVersion (CSV) for a package that an earlier release of fauxmetal installed. That release did
//! not store the bundle's own CSV.

use anyhow::Result;
use itertools::Itertools;
use kube::ResourceExt;
use strum::VariantArray;

use crate::{
    api::{
        meta::Meta,
        olm::{Csv, CsvSpec, DeploymentDefinition, Install, InstallMode, Scope, Strategy},
    },
    cluster::bundle::store::Listed,
    controllers::olm::FINALIZER,
    model::{
        json,
        olm::{
            marks::{self, Origin, Owner},
            range,
        },
        shorthand::named_in,
    },
};

/// The install number given to a package that an earlier release of fauxmetal installed. It is the number of a first
/// install. OLM gives each new install a number above all others in its namespace, so any later install counts as
/// newer.
pub const EDITION: u64 = 1;

/// Builds the CSV from the package's Deployments as they are now. The CSV supports every install mode, so that it fits
/// whatever OperatorGroup its namespace has.
pub fn of<'a>(owner: &Owner, objects: impl Iterator<Item = &'a Listed>) -> Result<Csv> {
    let deployments = objects.filter(|it| it.identity.kind == "Deployment").map(|Listed { object, .. }| {
        let label = object.labels().clone().into_iter().filter(|(key, _)| !marks::is_owner_label(key)).collect();
        json::decode(&object.data["spec"]).map(|spec| DeploymentDefinition { name: object.name_any(), label, spec })
    });
    let strategy = Strategy { deployments: deployments.try_collect()?, ..Strategy::default() };
    // By convention, a CSV's name ends in its version, as in `acme.v1.2.0`.
    let version = owner.csv.split_once('.').and_then(|(_, text)| range::version(text));
    let spec = CsvSpec {
        display_name: owner.package.clone(),
        version: version.map(|version| version.to_string()).unwrap_or_default(),
        install: Install { strategy: "deployment".to_owned(), spec: strategy },
        install_modes: Scope::VARIANTS.iter().map(|&type_| InstallMode { type_, supported: true }).collect(),
        ..CsvSpec::default()
    };
    let mut csv = Csv { metadata: named_in(&owner.namespace, &owner.csv), spec, ..Csv::default() };
    csv.labels_mut().insert(owner.label(), String::new());
    csv.annotations_mut().extend([Origin::new(&owner.package, EDITION, true).annotation()]);
    // OLM's finalizer is added here already. Otherwise, if the user uninstalled the package before OLM had seen this
    // CSV, the CSV would vanish at once and the package's objects would be left behind.
    csv.add_finalizer(FINALIZER);
    Ok(csv)
}

/// Whether the operator's pods were told to watch all namespaces.
pub fn watches_all(csv: &Csv) -> bool {
    let pods = csv.spec.install.spec.deployments.iter().flat_map(|it| &it.spec.template.metadata);
    pods.filter_map(|pod| pod.annotations.as_ref()?.get("olm.targetNamespaces")).all(String::is_empty)
}
