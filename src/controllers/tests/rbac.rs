//! Generates `deploy/rbac.yaml` from the rights that the controllers declare. The file is for running the emulator in
//! an existing cluster, so it leaves out the controllers that work only in a cluster from `up`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        coordination::v1::Lease,
        core::v1::{Event, Namespace},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};

use crate::{
    api::{ClusterOperator, ClusterVersion, FeatureGate, Infrastructure, MachineConfig, MachineConfigPool},
    controllers::{
        descriptor::{Abilities, Options, Right},
        registry, served,
    },
    engine::{Kind, Object, Verb},
    model::{node::LEASE_NAMESPACE, settings::SETTINGS_NAMESPACE},
};

/// The namespaces that already exist when `deploy/rbac.yaml` is applied, and so can hold a Role.
///
/// Rights in any other namespace go in the ClusterRole. This also keeps those rights while that namespace is being
/// deleted. A Role would be deleted with the namespace, and the emulator could then not finish deleting the Machines in
/// it.
const ROLE_NAMESPACES: [&str; 2] = [SETTINGS_NAMESPACE, LEASE_NAMESPACE];

const HEADER: &str = "\
# Generated from the controllers' descriptors by UPDATE_EXPECT=1 cargo test --lib controllers::tests
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fauxmetal
  namespace: fauxmetal
";

/// One verb on one resource, in RBAC's terms.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    /// The namespace of the Role that grants it, or `None` for the ClusterRole.
    namespace: Option<&'static str>,
    group: String,
    /// The rule's `resourceNames`. An empty list means all objects.
    names: Vec<&'static str>,
    pub resource: String,
    pub verb: &'static str,
}

impl Grant {
    fn new(kind: &Kind, subresource: &str, verb: &'static str) -> Self {
        let (group, resource) = (kind.api_resource().group, format!("{}{subresource}", kind.plural));
        Self { namespace: None, group, names: Vec::new(), resource, verb }
    }

    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb)
    }
}

/// Translates a permission that a controller declares into RBAC verbs and resources.
pub fn grants(right: Right) -> Vec<Grant> {
    let namespace = right.namespace.filter(|namespace| ROLE_NAMESPACES.contains(namespace));
    let terms = [
        (Verb::Read, "", "get"),
        (Verb::List, "", "list"),
        (Verb::List, "", "watch"),
        (Verb::Create, "", "create"),
        (Verb::Apply, "", "create"),
        (Verb::Apply, "", "patch"),
        (Verb::Patch, "", "patch"),
        (Verb::PatchStatus, "/status", "patch"),
        (Verb::Delete, "", "delete"),
        (Verb::Evict, "/eviction", "create"),
    ];
    let needed = terms.into_iter().filter(|(verb, ..)| right.includes(*verb));
    needed.map(|(_, subresource, verb)| Grant { namespace, ..Grant::new(&right.kind, subresource, verb) }).collect()
}

/// Returns the RBAC permissions that `fauxmetal run` needs for its own requests, outside any controller.
/// `cluster::serve` makes those requests.
fn of_the_process() -> Vec<Grant> {
    fn on<K: Object>(verbs: &[&'static str]) -> Vec<Grant> {
        verbs.iter().map(|&verb| Grant::new(&Kind::of::<K>(), "", verb)).collect()
    }
    fn created_with_status<K: Object>() -> Vec<Grant> {
        chain!(on::<K>(&["get", "create"]), [Grant::new(&Kind::of::<K>(), "/status", "patch")]).collect()
    }
    let real_machine_api = vec!["machine-api-controllers", "machine-api-operator"];
    chain!(
        // Before `fauxmetal run` starts the emulator, it checks that the cluster has our CRDs and does not have the
        // real Machine API.
        on::<CustomResourceDefinition>(&["list"]),
        on::<Deployment>(&["get"]).into_iter().map(|grant| Grant { names: real_machine_api.clone(), ..grant }),
        // The command `fauxmetal run` creates the objects that make the cluster look like OpenShift.
        on::<Namespace>(&["create"]),
        created_with_status::<ClusterVersion>(),
        created_with_status::<ClusterOperator>(),
        created_with_status::<Infrastructure>(),
        created_with_status::<FeatureGate>(),
        on::<MachineConfig>(&["get", "create"]),
        on::<MachineConfigPool>(&["get", "create"]),
        // `fauxmetal run` takes part in the leader election, and sends the events of all controllers.
        on::<Lease>(&["get", "create", "patch"])
            .into_iter()
            .map(|grant| Grant { namespace: Some(SETTINGS_NAMESPACE), ..grant }),
        on::<Event>(&["create"]),
    )
    .collect()
}

fn of_the_controllers() -> Vec<Grant> {
    let abilities = Abilities::WITH_CALLBACKS;
    let webhooks = registry::webhooks(&Options::new(abilities));
    let configurations = webhooks.iter().map(|webhook| webhook.configuration).sorted().dedup().collect_vec();

    let mut all = registry::watches(abilities).into_iter().map(Right::to_keep).flat_map(grants).collect_vec();
    for controller in registry::possible(abilities) {
        for mut grant in (controller.rights)(abilities).into_iter().flat_map(grants) {
            // The emulator may touch only its own webhook configurations, but RBAC cannot limit `create` to names.
            if controller.name == served::WEBHOOKS.name && grant.verb != "create" {
                grant.names.clone_from(&configurations);
            }
            all.push(grant);
        }
    }
    all
}

pub fn manifest() -> String {
    let all = BTreeSet::from_iter(chain!(of_the_process(), of_the_controllers()));
    let by_role = all.iter().chunk_by(|grant| grant.namespace);
    let roles = by_role.into_iter().map(|(namespace, grants)| role(namespace, &rules(grants)));
    chain!([HEADER.to_owned()], roles).collect()
}

/// Writes one rule for all the resources of a group that have the same verbs.
fn rules<'a>(grants: impl Iterator<Item = &'a Grant>) -> String {
    let (mut verbs, mut resources) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for grant in grants {
        verbs.entry((&grant.group, &grant.names, &grant.resource)).or_default().push(grant.verb);
    }
    for ((group, names, resource), verbs) in verbs {
        resources.entry((group, names, verbs)).or_default().push(resource.as_str());
    }
    let mut lines = Vec::new();
    for ((group, names, verbs), resources) in resources {
        lines.push(format!("  - apiGroups: [{group:?}]"));
        lines.push(format!("    resources: [{}]", resources.join(", ")));
        lines.extend((!names.is_empty()).then(|| format!("    resourceNames: [{}]", names.join(", "))));
        lines.push(format!("    verbs: [{}]", verbs.join(", ")));
    }
    lines.join("\n")
}

/// Writes a role, and its binding to the ServiceAccount.
fn role(namespace: Option<&str>, rules: &str) -> String {
    let (kind, metadata) = match namespace {
        Some(namespace) => ("Role", format!("name: fauxmetal\n  namespace: {namespace}")),
        None => ("ClusterRole", "name: fauxmetal".to_owned()),
    };
    format!(
        "---
apiVersion: rbac.authorization.k8s.io/v1
kind: {kind}
metadata:
  {metadata}
rules:
{rules}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {kind}Binding
metadata:
  {metadata}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: {kind}, name: fauxmetal}}
subjects:
  - {{kind: ServiceAccount, name: fauxmetal, namespace: fauxmetal}}
"
    )
}
