//! Tests the SCCs, and the admission of pods under them.

use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{Namespace, Pod},
    rbac::v1::{ClusterRole, RoleBinding},
};
use serde_json::{Value, from_value, json};

use super::{Account, Changeable, admit, order, ranges, stock};
use crate::{
    api::{meta::Meta, security::Scc},
    engine::Snapshot,
};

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
fn admitted(usable: &[&str], spec: Value, context: Value) -> Result<Pod, String> {
    judge(&cluster(usable), pod(spec, context), Changeable::Everything)
}

fn pod(mut spec: Value, context: Value) -> Pod {
    spec["containers"] = json!([{"name": "main", "securityContext": context}]);
    from_value(json!({"spec": spec})).unwrap()
}

fn judge(cluster: &Snapshot, mut pod: Pod, changeable: Changeable) -> Result<Pod, String> {
    let user = Account { name: "system:kube-controller-manager".into(), groups: vec!["system:masters".into()] };
    let view = cluster.view(Default::default());
    admit(&view, &user, view.named("shop").unwrap(), &mut pod, changeable).map(|()| pod).map_err(|it| it.to_string())
}

/// Admits a pod where the only usable SCC has these fields.
fn admitted_by(mut fields: Value, spec: Value) -> Result<Pod, String> {
    fields["metadata"] = json!({"name": "own"});
    let mut cluster = cluster(&["own"]);
    cluster.put(from_value::<Scc>(fields).unwrap());
    judge(&cluster, pod(spec, json!({})), Changeable::Everything)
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
    assert_eq!(
        pod["metadata"]["annotations"],
        json!({
            "openshift.io/scc": "restricted-v2",
            "seccomp.security.alpha.kubernetes.io/pod": "runtime/default",
            "security.openshift.io/validated-scc-subject-type": "serviceaccount",
        })
    );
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
        (none(), json!({"allowPrivilegeEscalation": true}), "restricted", "no access to scc/restricted: Forbidden"),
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
fn only_the_flag_allows_host_paths_and_an_absent_list_allows_all_else() {
    let [host_path, nfs] = [json!({"hostPath": {"path": "/"}}), json!({"nfs": {"server": "a", "path": "/"}})];
    for (volumes, flag, allows_nfs) in [
        (json!(["hostPath"]), false, false),
        (json!(["*"]), false, true),
        (json!(null), false, true),
        (json!([]), false, false),
        (json!([]), true, false),
        (json!(["secret"]), true, false),
        (json!(null), true, true),
    ] {
        let scc = json!({"volumes": volumes, "allowHostDirVolumePlugin": flag});
        let allows = |volume: &Value| admitted_by(scc.clone(), json!({"volumes": [volume]})).is_ok();
        assert_eq!((allows(&host_path), allows(&nfs)), (flag, allows_nfs), "{scc}");
    }
}

#[test]
fn an_scc_that_allows_secrets_allows_the_tokens_volume_and_no_other_projection() {
    let authority = json!({"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}});
    let allows = |types: Value, token: Value| {
        let volume = json!({"name": "token", "projected": {"sources": [{"serviceAccountToken": token}, authority]}});
        admitted_by(json!({"volumes": types}), json!({"volumes": [volume]})).is_ok()
    };
    assert!(allows(json!(["secret"]), json!({"path": "token"})));
    assert!(!allows(json!(["secret"]), json!({"path": "token", "audience": "vault"})));
    assert!(!allows(json!(["configMap"]), json!({"path": "token"})));
}

#[test]
fn an_sccs_finer_points_are_upstreams() {
    let sysctls = ["net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"].map(|name| json!({"name": name, "value": "1 2 3"}));
    admitted_by(json!({}), json!({"securityContext": {"sysctls": sysctls}})).unwrap();
    admitted_by(json!({"volumes": ["cephFS"]}), json!({"volumes": [{"cephfs": {"monitors": []}}]})).unwrap();
    let runtimes = json!({"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}});
    admitted_by(json!({"seccompProfiles": ["docker/default"]}), runtimes).unwrap();
    admitted_by(json!({}), json!({"os": {"name": "windows"}, "hostNetwork": true})).unwrap();

    let flex = json!({"volumes": [{"flexVolume": {"driver": "b"}}]});
    let refusal = admitted_by(json!({"allowedFlexVolumes": [{"driver": "a"}]}), flex).unwrap_err();
    assert!(
        refusal.contains(r#"volumes[0].driver: Invalid value: "b": Flexvolume driver is not allowed"#),
        "{refusal}"
    );
    assert_eq!(
        admitted_by(json!({"runAsUser": {"type": "MustRunAs"}}), json!({})).unwrap_err(),
        "error creating provider for SCC own in namespace shop: MustRunAs requires a UID"
    );
}

#[test]
fn an_update_must_fit_as_it_is_and_only_an_ephemeral_container_gets_defaults() {
    let cluster = cluster(&["restricted-v2"]);
    let stored = admitted(&["restricted-v2"], json!({}), json!({})).unwrap();
    assert_eq!(judge(&cluster, stored.clone(), Changeable::Nothing(&stored)).as_ref(), Ok(&stored));
    let unconfined = admitted(&["anyuid"], json!({}), json!({})).unwrap();
    judge(&cluster, unconfined.clone(), Changeable::Nothing(&unconfined)).unwrap_err();
    let mut demanding = stored.clone();
    demanding.annotate("openshift.io/required-scc", "restricted-v2");
    assert!(judge(&cluster, demanding, Changeable::Nothing(&stored)).unwrap_err().starts_with("invalid change"));

    let debug = |context: Value| {
        let mut pod = json!(stored);
        pod["spec"]["ephemeralContainers"] = json!([{"name": "debug", "securityContext": context}]);
        judge(&cluster, from_value(pod).unwrap(), Changeable::EphemeralContainers).map(|pod| json!(pod.spec))
    };
    let spec = debug(json!({})).unwrap();
    assert_eq!(spec["ephemeralContainers"][0]["securityContext"], spec["containers"][0]["securityContext"]);
    assert!(debug(json!({"privileged": true})).unwrap_err().contains(".ephemeralContainers[0].privileged"));
}

#[test]
fn blocks_get_the_levels_that_openshift_gives_them() {
    assert_eq!([0, 1, 2, 65].map(ranges::level), ["s0:c1,c0", "s0:c3,c2", "s0:c5,c0", "s0:c26,c0"]);
}
