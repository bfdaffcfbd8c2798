//! The one list of controllers. The emulator, `--disable`, `why`, the simulation, the list of CRDs and
//! `deploy/rbac.yaml` all derive from it.

use std::{collections::BTreeSet, sync::LazyLock};

use kube::ResourceExt;

use crate::{
    api::crds::with_closed_spec,
    controllers::{
        admission, autoscaler, cert_manager, cluster_version, csr,
        descriptor::{
            Abilities, Controller, Crd, Name, Options,
            webhook::{Handler, Webhook},
        },
        etcd, hardware, host, kubelet, machine, machine_config, olm, provider, reclaim, security, served, service_ca,
        settings, storage,
    },
    engine::{ENGINE, Planner, Watch},
};

/// Every controller. If several controllers are waiting on the same object, `why` gives their reasons in this order.
pub const CONTROLLERS: &[Controller] = &[
    settings::CONTROLLER,
    machine::SET,
    provider::MACHINE,
    machine::NODE_LINK,
    machine::HEALTH_CHECK,
    provider::REMEDIATION,
    provider::CAPACITY,
    provider::AUTOSCALE_TO_HOSTS,
    host::CONTROLLER,
    machine_config::MACHINE_CONFIG,
    machine_config::NODE_TUNING,
    hardware::BMC,
    hardware::FAULT,
    hardware::LIBVIRT,
    kubelet::KUBELET,
    kubelet::NODE_MONITOR,
    csr::CONTROLLER,
    autoscaler::CONTROLLER,
    storage::CONTROLLER,
    reclaim::CONTROLLER,
    etcd::CONTROLLER,
    cluster_version::CONTROLLER,
    olm::CONTROLLER,
    service_ca::CONTROLLER,
    cert_manager::CONTROLLER,
    security::CONTROLLER,
    admission::CONTROLLER,
    served::WEBHOOKS,
    served::PROJECTS,
];

/// The names that `--disable` takes.
pub fn names() -> BTreeSet<Name> {
    CONTROLLERS.iter().map(|controller| controller.name).filter(|name| name.as_str() != ENGINE).collect()
}

/// Returns the controllers that can run in the cluster that `abilities` describes, including disabled controllers.
pub fn possible(abilities: Abilities) -> impl Iterator<Item = &'static Controller> {
    CONTROLLERS.iter().filter(move |controller| abilities.meet(controller.needs))
}

/// Returns one watch for each kind read by the controllers that can run in the cluster that `abilities` describes,
/// including disabled controllers.
pub fn watches(abilities: Abilities) -> Vec<Watch> {
    Watch::merge(possible(abilities).flat_map(|controller| (controller.watches)(abilities)))
}

/// The planners of the controllers that run.
pub fn planners(options: &Options) -> Vec<Planner> {
    let running = CONTROLLERS.iter().filter(|controller| controller.runs(options));
    running.flat_map(|controller| controller.named_planners(options)).collect()
}

/// Returns the webhooks of the controllers that the cluster supports, in the order in which they are registered.
pub fn webhooks(options: &Options) -> Vec<Webhook> {
    let mut webhooks =
        Vec::from_iter(possible(options.abilities).flat_map(|controller| (controller.webhooks)(options)));
    for webhook in webhooks.iter_mut().filter(|webhook| matches!(webhook.handler, Handler::DeleteUnusedCrd)) {
        webhook.only_names = own_cluster_crds().iter().map(ResourceExt::name_any).collect();
    }
    webhooks
}

/// The CustomResourceDefinitions that the emulator needs in any cluster.
pub fn crds() -> Vec<Crd> {
    static CRDS: LazyLock<Vec<Crd>> =
        LazyLock::new(|| derive_crds(Abilities::ANY_CLUSTER).map(with_closed_spec).collect());
    CRDS.clone()
}

/// Returns the CRDs that a cluster created by `up` has in addition to `crds()`. A user's own CRD for the same kind
/// replaces ours.
pub fn own_cluster_crds() -> Vec<Crd> {
    static CRDS: LazyLock<Vec<Crd>> = LazyLock::new(|| {
        let everywhere = BTreeSet::from_iter(crds().into_iter().map(|crd| crd.name_any()));
        let further = derive_crds(Abilities::OWN_CLUSTER).filter(|crd| !everywhere.contains(&crd.name_any()));
        further.map(with_closed_spec).collect()
    });
    CRDS.clone()
}

/// Returns the CRDs that `up --cert-manager` adds.
pub fn cert_manager_crds() -> Vec<Crd> {
    (cert_manager::CONTROLLER.crds)(Abilities::ALL).into_iter().map(with_closed_spec).collect()
}

fn derive_crds(abilities: Abilities) -> impl Iterator<Item = Crd> {
    possible(abilities).flat_map(move |controller| (controller.crds)(abilities))
}

/// One watch for each kind that `why` must list before it asks the planners.
pub fn watches_for_why() -> Vec<Watch> {
    Watch::merge(CONTROLLERS.iter().flat_map(|controller| match controller.why.reads {
        Some(reads) => reads(),
        None => (controller.watches)(Abilities::ALL),
    }))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use jiff::Timestamp;
    use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
    use serde_json::{from_value, json};

    use super::{CONTROLLERS, crds, names, own_cluster_crds, planners, watches, watches_for_why, webhooks};
    use crate::{
        controllers::{
            admission,
            descriptor::{Abilities, Disabled, Name, Options},
            host, security, service_ca,
        },
        engine::{Snapshot, Watch},
        model::{data_folder::DataFolder, domain::Domain, sandbox::Sandbox, settings::SETTINGS_NAMESPACE},
    };

    #[test]
    fn the_names_that_scripts_and_records_hold_stay() {
        let expected = "autoscale-to-hosts autoscaler bmc capacity etcd fault host kubelet libvirt machine machine-config \
                        machinehealthcheck machineset node-monitor node-tuning nodelink projects remediation security \
                        service-ca storage webhooks";
        let names = names().into_iter().map(Name::as_str).collect_vec();
        assert_eq!(expected.split(' ').find(|name| !names.contains(name)), None);
        assert!(CONTROLLERS.iter().map(|controller| controller.name).all_unique());
    }

    #[test]
    fn a_record_keeps_its_form_and_may_name_an_unknown_controller() {
        let disabled: Disabled = from_value(json!(["host", "of-another-release"])).unwrap();
        assert!(disabled.contains(host::CONTROLLER.name) && !disabled.contains(service_ca::CONTROLLER.name));
        assert_eq!(json!(Disabled::from_iter([host::CONTROLLER.name])), json!(["host"]));
    }

    #[test]
    fn a_controller_watches_what_it_plans_and_why_lists_whatever_can_wait() {
        let for_why = watches_for_why();
        for abilities in [Abilities::ANY_CLUSTER, Abilities::OWN_CLUSTER] {
            for controller in CONTROLLERS {
                let (name, own) = (controller.name.as_str(), (controller.watches)(abilities));
                for planner in controller.named_planners(&Options::new(abilities)) {
                    // Planners of VMs, sandboxes and folders are skipped, because no API server stores those kinds.
                    let subject = planner
                        .subject
                        .filter(|kind| !kind.is::<Domain>() && !kind.is::<Sandbox>() && !kind.is::<DataFolder>());
                    let Some(kind) = subject else { continue };
                    let has_it = |watches: &[Watch]| watches.iter().any(|watch| watch.kind == kind);
                    assert!(has_it(&own), "{name} does not watch {}", kind.name);
                    assert!(!planner.can_wait || has_it(&for_why), "why cannot ask {name} about {}", kind.name);
                }
            }
        }
    }

    #[test]
    fn only_controllers_that_are_enabled_get_planners() {
        let running =
            |options: Options| planners(&options).iter().map(|planner| planner.controller).dedup().collect_vec();
        let all = running(Options::new(Abilities::OWN_CLUSTER));
        let lacking = |some: Vec<&str>| all.iter().copied().filter(|name| !some.contains(name)).collect_vec();
        let disabled = Disabled::from_iter([host::CONTROLLER.name]);
        assert_eq!(lacking(running(Options { disabled, ..Options::new(Abilities::OWN_CLUSTER) })), ["host"]);
    }

    #[test]
    fn a_custom_kind_is_watched_only_where_its_crd_is_installed() {
        let from_up = [crds(), own_cluster_crds()].concat();
        assert!(from_up.iter().map(|crd| &crd.metadata.name).all_unique());
        for (abilities, installed) in [(Abilities::WITH_CALLBACKS, crds()), (Abilities::OWN_CLUSTER, from_up)] {
            for Watch { kind, .. } in watches(abilities) {
                let group = kind.api_resource().group;
                let name = Some(format!("{}.{group}", kind.plural));
                let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
                assert!(is_built_in || installed.iter().any(|crd| crd.metadata.name == name), "{name:?}");
            }
        }
    }

    #[test]
    fn disabling_controllers_takes_away_only_the_webhooks_of_admission() {
        let served = |abilities: Abilities, disabled: Disabled| {
            webhooks(&Options { disabled, ..Options::new(abilities) }).iter().map(|webhook| webhook.name).collect_vec()
        };
        let all = served(Abilities::OWN_CLUSTER, Disabled::default());
        let lacking = |some: Vec<&str>| all.iter().copied().filter(|name| !some.contains(name)).collect_vec();
        let others =
            names().into_iter().filter(|it| ![security::CONTROLLER.name, admission::CONTROLLER.name].contains(it));
        assert!(lacking(served(Abilities::OWN_CLUSTER, others.collect())).is_empty());
        let without_sccs = served(Abilities::OWN_CLUSTER, Disabled::from_iter([security::CONTROLLER.name]));
        assert_eq!(lacking(without_sccs), ["exec.scc.security.openshift.io"]);
        let of_admission = [
            "scc.security.openshift.io",
            "externalips.network.openshift.io",
            "default.route.openshift.io",
            "exec.scc.security.openshift.io",
            "default.scc.security.openshift.io",
        ];
        assert_eq!(lacking(served(Abilities::OWN_CLUSTER, names().into_iter().collect())), of_admission);
    }

    #[test]
    fn why_tells_of_a_foreign_secret_only_where_service_ca_has_run() {
        let annotations = json!({"service.beta.openshift.io/serving-cert-secret-name": "tls"});
        let service = json!({"metadata": {"namespace": "shop", "name": "web", "annotations": annotations}});
        let secret = json!({"metadata": {"namespace": "shop", "name": "tls"}});
        let bundle = json!({"metadata": {"namespace": SETTINGS_NAMESPACE, "name": "openshift-service-ca.crt"}});
        let mut cluster = Snapshot::default();
        cluster.put(from_value::<Service>(service).unwrap()).put(from_value::<Secret>(secret).unwrap());
        let controller = service_ca::CONTROLLER;
        assert!(!(controller.why.if_emulated)(&cluster.view(Timestamp::UNIX_EPOCH)));

        let view = cluster.put(from_value::<ConfigMap>(bundle).unwrap()).view(Timestamp::UNIX_EPOCH);
        assert!((controller.why.if_emulated)(&view) && !(controller.why.if_real)(&view));
        let planners = controller.named_planners(&Options::new(Abilities::OWN_CLUSTER));
        let waits = planners.iter().flat_map(|planner| view.waits(planner)).map(|(_, reason)| reason.message);
        assert_eq!(waits.collect_vec(), ["Secret tls exists, and was not made for this Service"]);
    }
}
