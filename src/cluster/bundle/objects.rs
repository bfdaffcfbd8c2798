//! Makes all the objects that OLM would make of a bundle.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::{Itertools, chain};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::json;

use super::{
    csv::DeploymentDefinition,
    owner::{Owner, is_owner_label},
    rbac,
    read::Bundle,
    serving::Serving,
};
use crate::{
    cluster::manifests::{Manifest, read},
    controllers::descriptor::Authority,
    model::shorthand::{named, string_map},
};

/// Returns the objects of a bundle, labelled with their owner. All but the CRDs get a namespace, which is harmless for
/// a cluster-scoped kind, since the API server ignores it there.
pub fn of(bundle: &Bundle, owner: &Owner, authority: &dyn Authority) -> Result<Vec<Manifest>> {
    let namespace = owner.namespace.as_str();
    let serving = Serving { csv: &bundle.spec, namespace, authority };
    let mut made = [rbac::objects(bundle, namespace), serving.configurations()].concat();
    for mut definition in bundle.spec.install.spec.deployments.iter().cloned() {
        made.extend(serving.add_serving_certificate(&mut definition)?);
        made.push(json!(deployment(bundle, namespace, definition)));
    }
    let mut made: Vec<_> = made.into_iter().map(|object| read::manifest(&bundle.file, object)).try_collect()?;
    made.iter_mut().for_each(|it| _ = it.object.metadata.namespace.get_or_insert_with(|| namespace.to_owned()));

    let mut shipped = bundle.manifests.clone();
    for manifest in &mut shipped {
        let is_crd = manifest.identity().is_crd();
        manifest.object.metadata.namespace = (!is_crd).then(|| namespace.to_owned());
        if let Some(conversion) = serving.conversion(&manifest.object.name_any()).filter(|_| is_crd) {
            json_patch::merge(&mut manifest.object.data, &json!({"spec": {"conversion": conversion}}));
        }
    }
    // A bundle may ship a ServiceAccount or a Service with the same name as one in `made`. `unique_by` keeps the first
    // of two such objects. With this order, a shipped ServiceAccount replaces a generated one, and a generated Service
    // replaces a shipped one.
    let (accounts, others): (Vec<_>, Vec<_>) = shipped.into_iter().partition(|it| it.kind.kind == "ServiceAccount");
    let mut all = chain!(accounts, made, others).unique_by(Manifest::identity).collect_vec();
    for manifest in &mut all {
        // As under OLM, a CRD does not get the labels that name the ClusterServiceVersion.
        let of_csv = if manifest.identity().is_crd() { BTreeMap::new() } else { owner.csv_labels() };
        // Owner labels in the manifest are dropped. They were exported from another cluster, and name the wrong owners.
        manifest.object.labels_mut().retain(|key, _| !is_owner_label(key));
        manifest.object.labels_mut().extend(chain(of_csv, [(owner.label(), String::new())]));
    }
    Ok(all)
}

/// Builds a Deployment with OLM's annotations on its pods. Operators read the namespaces to watch from those
/// annotations, through the downward API.
fn deployment(
    bundle: &Bundle,
    namespace: &str,
    DeploymentDefinition { name, label, mut spec }: DeploymentDefinition,
) -> Deployment {
    let (group, targets) =
        if bundle.spec.watches_all_namespaces() { ("global-operators", "") } else { (namespace, namespace) };
    let of_olm =
        [("olm.operatorGroup", group), ("olm.operatorNamespace", namespace), ("olm.targetNamespaces", targets)];
    let annotations = spec.template.metadata.get_or_insert_default().annotations.get_or_insert_default();
    annotations.extend(bundle.annotations.clone());
    annotations.extend(string_map(&of_olm));
    Deployment { metadata: ObjectMeta { labels: Some(label), ..named(name) }, spec: Some(spec), status: None }
}
