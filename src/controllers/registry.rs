//! The one list of controllers. The emulator, `--disable`, `why` and the simulation all derive from it.

use std::collections::BTreeSet;

use crate::{
    controllers::{
        autoscaler,
        descriptor::{Abilities, Controller, Name, Options, webhook::Webhook},
        etcd, hardware, host, kubelet, machine, machine_config, provider, security, served, service_ca, settings,
        storage,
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
    autoscaler::CONTROLLER,
    storage::CONTROLLER,
    etcd::CONTROLLER,
    service_ca::CONTROLLER,
    security::CONTROLLER,
    served::WEBHOOKS,
    served::PROJECTS,
];

/// The names that `--disable` takes.
pub fn names() -> BTreeSet<Name> {
    CONTROLLERS.iter().map(|controller| controller.name).filter(|name| name.as_str() != ENGINE).collect()
}

/// Returns one watch for each kind read by the controllers that these abilities allow, including disabled controllers.
pub fn watches(abilities: Abilities) -> Vec<Watch> {
    let possible = CONTROLLERS.iter().filter(|controller| abilities.meet(controller.needs));
    Watch::merge(possible.flat_map(|controller| (controller.watches)(abilities)))
}

/// The planners of the controllers that run.
pub fn planners(options: &Options) -> Vec<Planner> {
    let running = CONTROLLERS.iter().filter(|controller| controller.runs(options));
    running.flat_map(|controller| controller.named_planners(options)).collect()
}

/// Returns the webhooks of the controllers that the cluster supports, in the order in which they are registered.
pub fn webhooks(options: &Options) -> Vec<Webhook> {
    let possible = CONTROLLERS.iter().filter(|controller| options.abilities.meet(controller.needs));
    possible.flat_map(|controller| (controller.webhooks)(options)).collect()
}

/// One watch for each kind that `why` must list before it asks the planners.
pub fn watches_for_why() -> Vec<Watch> {
    Watch::merge(CONTROLLERS.iter().flat_map(|controller| match controller.why.reads {
        Some(reads) => reads(),
        None => (controller.watches)(Abilities::OWN_CLUSTER),
    }))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use jiff::Timestamp;
    use k8s_openapi::api::{
        core::v1::{ConfigMap, Secret, Service},
        rbac::v1::PolicyRule,
    };
    use serde_json::{Value, from_value, json};

    use super::{CONTROLLERS, names, planners, watches, watches_for_why, webhooks};
    use crate::{
        api::crds::{crds, own_cluster_crds},
        controllers::{
            descriptor::{Abilities, Disabled, Name, Options},
            host, security, service_ca,
        },
        engine::{Snapshot, Watch},
        model::{domain::Domain, sandbox::Sandbox, settings::SETTINGS_NAMESPACE},
    };

    const WITH_CALLBACKS: Abilities = Abilities { has_callbacks: true, ..Abilities::ANY_CLUSTER };

    /// Describes each watch that is not among the `known` ones.
    fn beyond(known: &[Watch], watches: &[Watch]) -> Vec<String> {
        let describe = |watch: &Watch| {
            let place = watch.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            format!("{}{place}{}", watch.kind.name, if watch.is_trimmed() { ", trimmed" } else { "" })
        };
        let known = known.iter().map(describe).collect_vec();
        watches.iter().map(describe).filter(|watch| !known.contains(watch)).sorted().collect()
    }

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

    /// Pins the scope of each watch. If one controller forgets to limit a watch to a namespace or to trim its objects,
    /// the shared watch widens, which costs memory and needs more RBAC rights.
    #[test]
    fn any_cluster_is_watched_no_further_than_this() {
        let expected = [
            "BareMetalHost",
            "CSIDriver",
            "ClusterOperator",
            "ConfigMap, trimmed",
            "DaemonSet, trimmed",
            "Fault",
            "Infrastructure",
            "KubeletConfig",
            "Lease in kube-node-lease",
            "Machine in openshift-machine-api",
            "MachineConfig",
            "MachineConfigPool",
            "MachineHealthCheck in openshift-machine-api",
            "MachineSet in openshift-machine-api",
            "Metal3Remediation in openshift-machine-api",
            "Node",
            "PerformanceProfile",
            "PersistentVolume",
            "PersistentVolumeClaim",
            "Pod",
            "PodDisruptionBudget",
            "Profile in openshift-cluster-node-tuning-operator",
            "RuntimeClass",
            "Secret, trimmed",
            "Tuned in openshift-cluster-node-tuning-operator",
        ];
        let plain = watches(Abilities::ANY_CLUSTER);
        assert_eq!(beyond(&[], &plain), expected);
        assert_eq!(
            beyond(&plain, &watches(WITH_CALLBACKS)),
            ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
        );
    }

    #[test]
    fn why_lists_fewer_kinds_than_a_cluster_from_up_watches() {
        let for_why = [
            "CSINode",
            "ClusterAutoscaler",
            "ContainerRuntimeConfig",
            "Deployment in openshift-machine-api",
            "MachineAutoscaler in openshift-machine-api",
            "Service",
            "StorageClass",
            "VolumeAttachment",
        ];
        let only_for_the_emulator = [
            "APIService",
            "ClusterRole",
            "ClusterRoleBinding",
            "CustomResourceDefinition",
            "MutatingWebhookConfiguration",
            "Namespace",
            "Role",
            "RoleBinding",
            "SecurityContextConstraints",
            "ServiceAccount",
            "ValidatingWebhookConfiguration",
        ];
        assert_eq!(beyond(&watches(Abilities::ANY_CLUSTER), &watches_for_why()), for_why);
        assert_eq!(beyond(&watches_for_why(), &watches(Abilities::OWN_CLUSTER)), only_for_the_emulator);
    }

    #[test]
    fn a_controller_watches_what_it_plans_and_why_lists_whatever_can_wait() {
        let for_why = watches_for_why();
        for abilities in [Abilities::ANY_CLUSTER, Abilities::OWN_CLUSTER] {
            for controller in CONTROLLERS {
                let (name, own) = (controller.name.as_str(), (controller.watches)(abilities));
                for planner in controller.named_planners(&Options::new(abilities)) {
                    // VMs and sandboxes come from stores outside the API server.
                    let subject = planner.subject.filter(|kind| !kind.is::<Domain>() && !kind.is::<Sandbox>());
                    let Some(kind) = subject else { continue };
                    let has_it = |watches: &[Watch]| watches.iter().any(|watch| watch.kind == kind);
                    assert!(has_it(&own), "{name} does not watch {}", kind.name);
                    assert!(!planner.can_wait || has_it(&for_why), "why cannot ask {name} about {}", kind.name);
                }
            }
        }
    }

    #[test]
    fn only_controllers_that_are_enabled_and_have_what_they_need_get_planners() {
        let running =
            |options: Options| planners(&options).iter().map(|planner| planner.controller).dedup().collect_vec();
        let all = running(Options::new(Abilities::OWN_CLUSTER));
        let lacking = |some: Vec<&str>| all.iter().copied().filter(|name| !some.contains(name)).collect_vec();
        let elsewhere = running(Options::new(Abilities::ANY_CLUSTER));
        assert_eq!(lacking(elsewhere), ["autoscaler", "storage", "etcd", "service-ca", "security"]);
        let disabled = Disabled::from_iter([host::CONTROLLER.name]);
        assert_eq!(lacking(running(Options { disabled, ..Options::new(Abilities::OWN_CLUSTER) })), ["host"]);
    }

    #[test]
    fn a_custom_kind_is_watched_only_where_its_crd_is_installed() {
        let only_from_up = own_cluster_crds();
        let installed_everywhere = crds();
        for Watch { kind, .. } in watches(WITH_CALLBACKS) {
            let group = kind.api_resource().group;
            let name = Some(format!("{}.{group}", kind.plural));
            let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
            assert!(only_from_up.iter().all(|crd| crd.metadata.name != name), "{name:?}");
            assert!(is_built_in || installed_everywhere.iter().any(|crd| crd.metadata.name == name), "{name:?}");
        }
    }

    #[test]
    fn disabling_controllers_takes_away_only_the_webhook_of_security() {
        let served = |abilities: Abilities, disabled: Disabled| {
            webhooks(&Options { disabled, ..Options::new(abilities) }).iter().map(|webhook| webhook.name).collect_vec()
        };
        let all = served(Abilities::OWN_CLUSTER, Disabled::default());
        let lacking = |some: Vec<&str>| all.iter().copied().filter(|name| !some.contains(name)).collect_vec();
        let others = names().into_iter().filter(|name| *name != security::CONTROLLER.name);
        assert!(lacking(served(Abilities::OWN_CLUSTER, others.collect())).is_empty());
        assert_eq!(
            lacking(served(Abilities::OWN_CLUSTER, names().into_iter().collect())),
            ["scc.security.openshift.io"]
        );
        let only_from_up = [
            "clusterautoscalers.autoscaling.openshift.io",
            "machineautoscalers.autoscaling.openshift.io",
            "scc.security.openshift.io",
            "replace-crd.fauxmetal.test",
        ];
        assert_eq!(lacking(served(WITH_CALLBACKS, Disabled::default())), only_from_up);
    }

    #[test]
    fn the_deployment_may_read_each_watch_and_keep_each_webhook() {
        let objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../deploy/rbac.yaml")).unwrap();
        let has = |list: &Option<Vec<String>>, wanted: &str| list.iter().flatten().any(|item| item == wanted);
        let rules_in = |namespace: Option<&str>| -> Vec<PolicyRule> {
            let applies =
                |role: &&Value| role["kind"] == "ClusterRole" || role["metadata"]["namespace"].as_str() == namespace;
            let rules = objects.iter().filter(applies).filter_map(|role| role["rules"].as_array()).flatten();
            rules.map(|rule| from_value(rule.clone()).unwrap()).collect()
        };
        for Watch { kind, namespace, .. } in watches(WITH_CALLBACKS) {
            let group = kind.api_resource().group;
            let is_for_kind = |rule: &PolicyRule| {
                has(&rule.api_groups, &group) && has(&rule.resources, &kind.plural) && rule.resource_names.is_none()
            };
            let verbs = rules_in(namespace).into_iter().filter(is_for_kind).flat_map(|rule| rule.verbs).collect_vec();
            assert!(verbs.contains(&"list".to_owned()) && verbs.contains(&"watch".to_owned()), "{}", kind.plural);
        }
        let rules = rules_in(None);
        for webhook in webhooks(&Options::new(WITH_CALLBACKS)) {
            assert!(rules.iter().any(|rule| has(&rule.resource_names, webhook.configuration)), "{}", webhook.name);
        }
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
