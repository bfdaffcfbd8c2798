//! Labels each namespace with the Pod Security level that its service accounts' SCCs call for. As on OpenShift, that
//! level is used only for warnings and auditing; enforcement is left to the SCCs.

use std::convert::Infallible;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::ResourceExt;

use super::{
    access::{Access, Account},
    admission::is_exempt,
};
use crate::{
    api::{
        NAMESPACE, TUNING_NAMESPACE,
        admission_config::PROJECT_NODE_SELECTOR,
        meta::Meta,
        security::{Scc, Strategy},
    },
    engine::{Effect, Index, Plan, View},
};

const PREFIX: &str = "pod-security.kubernetes.io";
/// This namespace label, set to `true` or `false`, overrides whether the namespace's Pod Security labels are kept up to
/// date.
const SYNC: &str = "security.openshift.io/scc.podSecurityLabelSync";
/// This namespace annotation holds the last computed Pod Security level. If the `audit` or `warn` label has a different
/// value, a user has set that label.
const SUFFICIENT: &str = "security.openshift.io/MinimallySufficientPodSecurityStandard";

const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

const ACCOUNTS_BY_NAMESPACE: Index<ServiceAccount, String> =
    Index::new("namespace", |account| vec![account.key().namespace]);

/// A Pod Security level. A greater one allows more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Restricted,
    Baseline,
    Privileged,
}

pub fn plan(view: &View, namespace: &Namespace) -> Plan<Infallible> {
    let name = namespace.short_name();
    let is_the_platforms = is_exempt(namespace) || [NAMESPACE, TUNING_NAMESPACE].contains(&name);
    let is_synced = namespace.label(SYNC).map_or(!name.starts_with("openshift-"), |wish| wish == "true");
    Plan::of(match () {
        () if namespace.is_deleting() => None,
        () if is_the_platforms => Effect::patch(namespace, |namespace| {
            for mode in ["enforce", "audit", "warn"] {
                namespace.labels_mut().entry(format!("{PREFIX}/{mode}")).or_insert(Level::Privileged.to_string());
            }
            // As on OpenShift, the cluster's default node selector must not apply to the platform's own pods.
            if [NAMESPACE, TUNING_NAMESPACE].contains(&name) {
                namespace.annotations_mut().entry(PROJECT_NODE_SELECTOR.to_owned()).or_default();
            }
        }),
        () if is_synced => sufficient_level(view, name).and_then(|level| label(namespace, level)),
        () => None,
    })
}

fn label(namespace: &Namespace, level: Level) -> Option<Effect> {
    Effect::patch(namespace, |labelled| {
        for key in ["audit", "warn"].map(|mode| format!("{PREFIX}/{mode}")) {
            let is_ours = namespace.label(&key).is_none_or(|old| Some(old) == namespace.annotation(SUFFICIENT));
            if is_ours || namespace.label(SYNC) == Some("true") {
                labelled.labels_mut().entry(format!("{key}-version")).or_insert("latest".into());
                labelled.labels_mut().insert(key, level.to_string());
            }
        }
        labelled.annotate(SUFFICIENT, level);
    })
}

fn sufficient_level(view: &View, namespace: &str) -> Option<Level> {
    let accounts = view.find(&ACCOUNTS_BY_NAMESPACE, &namespace.to_owned());
    let accounts = accounts.iter().map(|account| Account::of_service(namespace, account.short_name())).collect_vec();
    let access = Access::of(view, &accounts, namespace);
    view.all::<Scc>().into_iter().filter(|scc| access.may_use(scc)).map(level_of).max()
}

/// Returns the strictest Pod Security level that admits every pod that the SCC admits.
fn level_of(scc: &Scc) -> Level {
    let added = || scc.allowed_capabilities.as_slice().iter().chain(scc.default_add_capabilities.as_slice());
    let reaches_host = [scc.allow_host_network, scc.allow_host_ports, scc.allow_host_pid, scc.allow_host_ipc]
        .contains(&true)
        || scc.allow_host_dir_volume_plugin;
    let is_unconfined = scc.allow_privileged_container
        || scc.se_linux_context.type_ == Strategy::RunAsAny
        || scc.seccomp_profiles.allows("unconfined")
        || !scc.allowed_unsafe_sysctls.as_slice().is_empty()
        || added().any(|name| !BASELINE_CAPABILITIES.contains(&name.as_str()));
    let is_restricted = scc.allow_privilege_escalation == Some(false)
        && scc.required_drop_capabilities.has("ALL")
        && added().all(|name| name == "NET_BIND_SERVICE")
        && scc.run_as_user.type_ != Strategy::RunAsAny
        && !scc.seccomp_profiles.as_slice().is_empty();
    match (reaches_host || is_unconfined, is_restricted) {
        (true, _) => Level::Privileged,
        (false, false) => Level::Baseline,
        (false, true) => Level::Restricted,
    }
}
