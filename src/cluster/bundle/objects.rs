//! All that OLM would make of a bundle.

use anyhow::Result;
use itertools::{Itertools, chain};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{csv::DeploymentDefinition, rbac, read::Bundle, serving::Serving};
use crate::{
    cluster::manifests::{Manifest, Stage, read},
    service_ca::Authority,
};

/// The API server ignores the namespace of an object whose kind has none.
pub fn of(bundle: &Bundle, namespace: &str, authority: &dyn Authority) -> Result<Vec<Manifest>> {
    let serving = Serving { csv: &bundle.spec, namespace, authority };
    let mut made = [rbac::objects(bundle, namespace), serving.configurations()].concat();
    for mut definition in bundle.spec.install.spec.deployments.iter().cloned() {
        made.extend(serving.equip(&mut definition)?);
        made.push(deployment(bundle, namespace, definition));
    }
    let mut made: Vec<_> = made.into_iter().map(|object| read::manifest(&bundle.file, object)).try_collect()?;
    made.iter_mut().for_each(|it| _ = it.object.metadata.namespace.get_or_insert_with(|| namespace.to_owned()));

    let mut shipped = bundle.manifests.clone();
    for manifest in &mut shipped {
        manifest.object.metadata.namespace = Some(namespace.to_owned());
        if let Some(conversion) =
            serving.conversion(&manifest.object.name_any()).filter(|_| manifest.stage() == Stage::Definition)
        {
            json_patch::merge(&mut manifest.object.data, &json!({"spec": {"conversion": conversion}}));
        }
    }
    // A bundle may ship a service account, or a Service, that is also made for it.
    let (accounts, others): (Vec<_>, Vec<_>) = shipped.into_iter().partition(|it| it.kind.kind == "ServiceAccount");
    let mut all = chain!(accounts, made, others).unique_by(|it| (it.kind.clone(), it.object.name_any())).collect_vec();
    for manifest in all.iter_mut().filter(|it| it.stage() != Stage::Definition) {
        let owner = [
            ("olm.owner", &*bundle.name),
            ("olm.owner.kind", "ClusterServiceVersion"),
            ("olm.owner.namespace", namespace),
        ];
        manifest.object.labels_mut().extend(owner.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    Ok(all)
}

/// Operators read their namespaces from these annotations, through the downward API.
fn deployment(
    bundle: &Bundle,
    namespace: &str,
    DeploymentDefinition { name, label, mut spec }: DeploymentDefinition,
) -> Value {
    let (group, targets) =
        if bundle.spec.watches_all_namespaces() { ("global-operators", "") } else { (namespace, namespace) };
    let of_olm =
        [("olm.operatorGroup", group), ("olm.operatorNamespace", namespace), ("olm.targetNamespaces", targets)];
    let annotations = spec.template.metadata.get_or_insert_default().annotations.get_or_insert_default();
    annotations.extend(bundle.annotations.clone());
    annotations.extend(of_olm.map(|(key, value)| (key.to_owned(), value.to_owned())));
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": label}, "spec": spec})
}
