//! Tests the decisions of the plugins other than SCCs.

use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Namespace, Node, Pod, Service},
    storage::v1::CSIDriver,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{external_ips, node_selector, routes, volumes, workload};
use crate::{
    api::{
        admission_config::{IngressConfig, NetworkConfig, SchedulerConfig},
        route::Route,
    },
    controllers::descriptor::webhook::Denial,
    engine::Snapshot,
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn object<K: DeserializeOwned>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
}

fn config<K: DeserializeOwned>(spec: Value) -> K {
    object(json!({"metadata": {"name": "cluster"}, "spec": spec}))
}

#[test]
fn a_pod_gets_its_projects_node_selector_or_else_the_clusters() {
    let mut cluster = Snapshot::default();
    cluster.put(config::<SchedulerConfig>(json!({"defaultNodeSelector": "zone=a"})));
    cluster.put(object::<Node>(json!({"metadata": {"name": "n", "labels": {"zone": "a"}}})));
    let apply = |annotations: Value, spec: Value| {
        let namespace: Namespace = object(json!({"metadata": {"annotations": annotations}}));
        let mut pod: Pod = object(json!({"spec": spec}));
        node_selector::apply(&cluster.view(NOW), &namespace, &mut pod).map(|()| json!(pod.spec)["nodeSelector"].take())
    };
    let own = |selector: &str| json!({"openshift.io/node-selector": selector});
    assert_eq!(apply(json!({}), json!({"nodeName": "n"})), Ok(json!({"zone": "a"})));
    assert_eq!(apply(own(""), json!({})), Ok(Value::Null));
    assert_eq!(apply(json!({"scheduler.alpha.kubernetes.io/node-selector": ""}), json!({})), Ok(Value::Null));
    assert_eq!(
        apply(own("a.io/infra=, rack = 1"), json!({"nodeSelector": {"os": "linux"}})),
        Ok(json!({"a.io/infra": "", "rack": "1", "os": "linux"}))
    );
    for (selector, spec, refusal) in [
        ("zone=b", json!({"nodeSelector": {"zone": "a"}}), "pod node label selector conflicts with its project"),
        ("zone=b", json!({"nodeName": "n"}), "pod node name conflicts with project"),
        ("zone=b", json!({"nodeName": "gone"}), "cannot validate project node label selector"),
        ("zone!=b", json!({}), "unable to parse"),
        ("zone", json!({}), "unable to parse"),
    ] {
        assert!(apply(own(selector), spec).unwrap_err().starts_with(refusal), "{refusal}");
    }
}

#[test]
fn only_the_volume_that_kubernetes_added_gets_the_service_ca_and_only_once() {
    let volume = |name: &str, seconds: i64| {
        let token = json!({"serviceAccountToken": {"path": "token", "expirationSeconds": seconds}});
        json!({"name": name, "projected": {"sources": [token, {"configMap": {}}, {"downwardAPI": {}}]}})
    };
    let all = [volume("kube-api-access-a", 3607), volume("kube-api-access-b", 600), volume("own", 3607)];
    for (is_published, optional) in [(true, Value::Null), (false, json!(true))] {
        let mut pod: Pod = object(json!({"spec": {"volumes": all}}));
        (0..2).for_each(|_| volumes::project_service_ca(&mut pod, is_published));
        let spec = json!(pod.spec);
        let sources = [0, 1, 2].map(|index| spec["volumes"][index]["projected"]["sources"].as_array().unwrap());
        assert_eq!(sources.map(Vec::len), [4, 3, 3]);
        assert_eq!(sources[0][3]["configMap"]["optional"], optional);
    }
}

#[test]
fn an_inline_volume_needs_its_drivers_level() {
    let mut cluster = Snapshot::default();
    let labels = json!({"security.openshift.io/csi-ephemeral-volume-profile": "baseline"});
    cluster.put(object::<CSIDriver>(json!({"metadata": {"name": "mild", "labels": labels}, "spec": {}})));
    let is_admitted = |driver: &str, level: Option<&str>| {
        let labels = level.map(|level| json!({"pod-security.kubernetes.io/enforce": level}));
        let pod = object(json!({"spec": {"volumes": [{"csi": {"driver": driver}}]}}));
        volumes::check_inline(&cluster.view(NOW), &object(json!({"metadata": {"labels": labels}})), &pod).is_ok()
    };
    let levels = [None, Some("baseline"), Some("privileged")];
    assert_eq!(levels.map(|level| is_admitted("mild", level)), [false, true, true]);
    assert_eq!(levels.map(|level| is_admitted("unknown", level)), [false, false, true]);
}

#[test]
fn a_pod_loses_its_workload_annotation_and_may_not_have_two() {
    let strip = |annotations: Value| {
        let mut pod: Pod = object(json!({"metadata": {"annotations": annotations}}));
        workload::strip_annotations(&mut pod).map(|()| json!(pod.metadata.annotations))
    };
    assert_eq!(strip(json!({"target.workload.openshift.io/a": "", "own": "1"})), Ok(json!({"own": "1"})));
    strip(json!({"target.workload.openshift.io/a": "", "target.workload.openshift.io/b": ""})).unwrap_err();
}

#[test]
fn external_addresses_follow_the_policy() {
    let complaint = |external: Value, address: &str| {
        let mut cluster = Snapshot::default();
        cluster.put(config::<NetworkConfig>(json!({"externalIP": external})));
        let service: Service = object(json!({
            "spec": {"type": "LoadBalancer", "externalIPs": [address]},
            "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}},
        }));
        match external_ips::check(&cluster.view(NOW), Some(&service), &service) {
            Err(Denial::Forbidden(complaints)) => complaints[0].rsplit(": ").next().map(String::from),
            other => other.map(|()| None).unwrap(),
        }
    };
    let (disabled, barred) = (Some("externalIPs have been disabled"), Some("externalIP is not allowed"));
    let both = json!({"policy": {"allowedCIDRs": ["192.0.2.0/24"], "rejectedCIDRs": ["192.0.2.128/25"]}});
    for (external, address, expected) in [
        (json!({"policy": {}}), "192.0.2.9", disabled),
        (json!({"autoAssignCIDRs": ["192.0.2.0/24"]}), "192.0.2.9", None),
        (json!({"policy": {"rejectedCIDRs": ["192.0.2.0/24"]}}), "198.51.100.1", None),
        (both.clone(), "192.0.2.1", None),
        (both.clone(), "192.0.2.200", barred),
        (both, "198.51.100.1", barred),
    ] {
        assert_eq!(complaint(external, address).as_deref(), expected, "{address}");
    }
}

#[test]
fn a_route_gets_a_host_once_and_keeps_it() {
    let mut cluster = Snapshot::default();
    cluster.put(config::<IngressConfig>(json!({"domain": "apps.test", "appsDomain": "shops.test"})));
    let complete = |stored: Option<&Route>, spec: Value| {
        let mut route: Route = object(json!({"metadata": {"name": "web.v2"}, "spec": spec}));
        routes::complete(&cluster.view(NOW), "shop", stored, &mut route);
        route
    };
    assert_eq!(complete(None, json!({})).spec.host, "web-v2-shop.shops.test");
    assert_eq!(complete(None, json!({"subdomain": "web"})).spec.host, "");
    assert_eq!(complete(None, json!({"wildcardPolicy": "Subdomain"})).spec.host, "");
    let stored = complete(None, json!({"host": "own.test"}));
    assert_eq!(
        (complete(Some(&stored), json!({})).spec.host.as_str(), &stored.metadata.annotations),
        ("own.test", &None)
    );
}
