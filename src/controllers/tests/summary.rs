//! Summarizes what the controllers watch, write and install in each kind of cluster. The summary is a golden file, so
//! its diff shows a reviewer the effects of a change to a controller's descriptor.
//!
//! If one controller forgets to limit a watch to a namespace or to trim its objects, the shared watch widens, which
//! costs memory and needs more rights. An end-to-end test also reads the summary, to deny each listed write in turn.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde::Serialize;

use super::rbac::{self, Grant};
use crate::{
    controllers::{
        descriptor::{Abilities, Options},
        registry,
    },
    engine::Watch,
};

type Lines = BTreeSet<String>;

#[derive(Default, Serialize)]
struct Summary {
    /// The controllers that have planners.
    planning: Lines,
    watches: Lines,
    crds: Lines,
    webhooks: Lines,
    /// The writes of each controller, each as a verb and a resource.
    writes: BTreeMap<&'static str, Lines>,
}

impl Summary {
    fn of(abilities: Abilities) -> Self {
        let options = Options::new(abilities);
        let crds = registry::possible(abilities).flat_map(|controller| (controller.crds)(abilities));
        let writes = registry::possible(abilities).map(|controller| {
            let writes = (controller.rights)(abilities).into_iter().flat_map(rbac::grants).filter(Grant::is_write);
            (controller.name.as_str(), writes.map(|write| format!("{} {}", write.verb, write.resource)).collect())
        });
        Self {
            planning: registry::planners(&options).iter().map(|planner| planner.controller.to_owned()).collect(),
            watches: describe(&registry::watches(abilities)),
            crds: crds.map(|crd| crd.name_any()).collect(),
            webhooks: registry::webhooks(&options).iter().map(|webhook| webhook.name.to_owned()).collect(),
            writes: writes.collect(),
        }
    }

    /// Returns the entries that are in this summary but not in `known`.
    fn beyond(&self, known: &Self) -> Self {
        let writes =
            self.writes.iter().map(|(name, writes)| (*name, writes - known.writes.get(name).unwrap_or(&Lines::new())));
        Self {
            planning: &self.planning - &known.planning,
            watches: &self.watches - &known.watches,
            crds: &self.crds - &known.crds,
            webhooks: &self.webhooks - &known.webhooks,
            writes: writes.filter(|(_, writes)| !writes.is_empty()).collect(),
        }
    }
}

fn describe(watches: &[Watch]) -> Lines {
    let describe = |watch: &Watch| {
        let place = watch.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        format!("{}{place}{}", watch.kind.name, if watch.is_trimmed() { " (trimmed)" } else { "" })
    };
    watches.iter().map(describe).collect()
}

pub fn yaml() -> String {
    fn section(title: &str, content: impl Serialize) -> String {
        serde_saphyr::to_string(&BTreeMap::from([(title, content)])).unwrap()
    }
    let [any, callbacks, own] = [Abilities::ANY_CLUSTER, Abilities::WITH_CALLBACKS, Abilities::ALL].map(Summary::of);
    [
        "# Generated from the controllers' descriptors by UPDATE_EXPECT=1 cargo test --lib controllers::tests\n"
            .to_owned(),
        section("in any cluster", any.beyond(&Summary::default())),
        section("with callbacks also", callbacks.beyond(&any)),
        section("from up also", own.beyond(&callbacks)),
        section("listed by why", describe(&registry::watches_for_why())),
    ]
    .join("\n")
}
