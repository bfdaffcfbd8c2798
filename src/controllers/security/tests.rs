//! Tests the SCCs, and the admission of pods under them.

use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{Namespace, Pod},
    rbac::v1::{ClusterRole, RoleBinding},
};
use serde_json::{Value, from_value, json};

use super::{access::Account, admission::admit, order, ranges, stock};
use crate::{api::meta::Meta, engine::Snapshot};

/// A cluster whose namespace `shop` has the first block of IDs, and whose account `default` there may use these SCCs.
fn cluster(usable: &[&str]) -> Snapshot {
    let mut cluster = Snapshot::default();
    stock::all().into_iter().for_each(|scc| _ = cluster.put(scc));
    let namespace: Namespace = from_value(json!({"metadata": {"name": "shop"}})).unwrap();
    cluster.put(namespace.clone());
    let allotted = ranges::plan(&cluster.view(Default::default())).effects[0].applied_to(&namespace);
    let rule = json!({"verbs": ["use"], "apiGroups": ["*"], "resources": ["securitycontextconstraints"], "resourceNames": usable});
    let role: ClusterRole = from_value(json!({"metadata": {"name": "sccs"}, "rules": [rule]})).unwrap();
    let binding: RoleBinding = from_value(json!({
        "metadata": {"namespace": "shop", "name": "sccs"},
        "roleRef": {"apiGroup": "", "kind": "ClusterRole", "name": "sccs"},
        "subjects": [{"kind": "ServiceAccount", "name": "default"}],
    }))
    .unwrap();
    cluster.put(allotted).put(role).put(binding);
    cluster
}

/// Admits a pod that the controller manager creates, and returns it with its SCC's defaults.
fn admitted(usable: &[&str], mut spec: Value, context: Value) -> Result<Pod, String> {
    spec["containers"] = json!([{"name": "main", "securityContext": context}]);
    let mut pod = from_value(json!({"spec": spec})).unwrap();
    let creator = Account { name: "system:kube-controller-manager".into(), groups: vec!["system:masters".into()] };
    admit(&cluster(usable).view(Default::default()), creator, "shop", &mut pod)
        .map(|()| pod)
        .map_err(|it| it.to_string())
}

#[test]
fn the_stock_sccs_are_tried_in_openshifts_order() {
    let cluster = cluster(&[]);
    assert_eq!(
        order::all(&cluster.view(Default::default())).iter().map(|scc| scc.short_name()).join(" "),
        "anyuid restricted-v2 restricted-v3 restricted nested-container nonroot-v2 nonroot hostmount-anyuid \
         hostmount-anyuid-v2 hostnetwork-v2 hostnetwork hostaccess privileged"
    );
}

#[test]
fn a_pod_that_asks_for_nothing_is_confined_to_its_namespaces_ids() {
    let pod = json!(admitted(&stock::FOR_EVERYONE, json!({}), json!({})).unwrap());
    assert_eq!(pod["metadata"]["annotations"], json!({"openshift.io/scc": "restricted-v2"}));
    assert_eq!(
        pod["spec"]["securityContext"],
        json!({"fsGroup": 1_000_000_000, "seLinuxOptions": {"level": "s0:c1,c0"}, "seccompProfile": {"type": "RuntimeDefault"}})
    );
    assert_eq!(
        pod["spec"]["containers"][0]["securityContext"],
        json!({"runAsUser": 1_000_000_000, "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
    );
}

#[test]
fn each_wish_is_refused_in_openshifts_words_until_its_scc_is_granted() {
    let none = || json!({});
    let host_path = json!({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]});
    let sysctl = json!({"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}});
    for (spec, context, needed, words) in [
        (
            none(),
            json!({"privileged": true}),
            "privileged",
            ".containers[0].privileged: Invalid value: true: Privileged",
        ),
        (none(), json!({"runAsUser": 1001}), "nonroot-v2", "1001: must be in the ranges: [1000000000, 1000009999]"),
        (none(), json!({"runAsUser": 0}), "anyuid", ".containers[0].runAsUser: Invalid value: 0"),
        (none(), json!({"allowPrivilegeEscalation": true}), "restricted", "Allowing privilege escalation"),
        (
            none(),
            json!({"capabilities": {"add": ["NET_ADMIN"]}}),
            "privileged",
            r#""NET_ADMIN": capability may not be added"#,
        ),
        (
            none(),
            json!({"seccompProfile": {"type": "Unconfined"}}),
            "privileged",
            "unconfined is not an allowed seccomp",
        ),
        (
            none(),
            json!({"seLinuxOptions": {"type": "spc_t"}}),
            "hostmount-anyuid-v2",
            r#"type: Invalid value: "spc_t""#,
        ),
        (json!({"securityContext": {"fsGroup": 65534}}), none(), "nonroot-v2", "65534 is not an allowed group"),
        (json!({"hostNetwork": true}), none(), "hostnetwork-v2", "Host network is not allowed to be used"),
        (json!({"hostPID": true}), none(), "hostaccess", "Host PID is not allowed to be used"),
        (
            host_path,
            none(),
            "hostmount-anyuid",
            r#"spec.volumes[0]: Invalid value: "hostPath": hostPath volumes are not"#,
        ),
        (sysctl, none(), "privileged", r#"unsafe sysctl "kernel.msgmax" is not allowed"#),
    ] {
        let refusal = admitted(&stock::FOR_EVERYONE, spec.clone(), context.clone()).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
        assert!(refusal.contains(&format!(r#"provider "{needed}": Forbidden: not usable by user or serviceaccount"#)));
        let pod = admitted(&["restricted-v2", needed], spec, context).unwrap();
        assert_eq!(pod.annotation("openshift.io/scc"), Some(needed));
    }
}

#[test]
fn blocks_get_the_levels_that_openshift_gives_them() {
    assert_eq!([0, 1, 2, 65].map(ranges::level), ["s0:c1,c0", "s0:c3,c2", "s0:c5,c0", "s0:c26,c0"]);
}
