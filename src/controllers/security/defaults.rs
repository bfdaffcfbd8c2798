//! Fills in the security settings that an SCC gives a pod which has not set them itself.

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::{Capabilities, PodSecurityContext, PodSpec, SeccompProfile, SecurityContext};

use super::policy::Policy;
use crate::api::security::{ANY, IdRange, Scc, Strategy};

pub fn fill_in(policy: &Policy, spec: &mut PodSpec) {
    let first_id = |ranges: &Option<Vec<IdRange>>| Some(ranges.as_ref()?.first()?.min);
    let pod = spec.security_context.get_or_insert_default();
    pod.fs_group = pod.fs_group.or(first_id(&policy.fs_groups));
    pod.supplemental_groups =
        pod.supplemental_groups.take().or(first_id(&policy.supplemental_groups).map(|id| vec![id]));
    pod.se_linux_options = pod.se_linux_options.take().or(policy.se_linux.clone());
    let first_profile = policy.scc.seccomp_profiles.as_slice().iter().find(|name| *name != ANY);
    pod.seccomp_profile = pod.seccomp_profile.take().or(first_profile.map(|name| seccomp_profile(name)));

    for container in spec.init_containers.iter_mut().flatten().chain(&mut spec.containers) {
        let mut context = container.security_context.take().unwrap_or_default();
        fill_in_container(policy, pod, &mut context);
        container.security_context = Some(context).filter(|context| *context != SecurityContext::default());
    }
}

fn fill_in_container(Policy { scc, users, .. }: &Policy, pod: &PodSecurityContext, own: &mut SecurityContext) {
    if pod.run_as_user.is_none() {
        own.run_as_user = own.run_as_user.or(users.map(|range| range.min));
    }
    let user = own.run_as_user.or(pod.run_as_user);
    let is_not_root = user.map_or(scc.run_as_user.type_ == Strategy::MustRunAsNonRoot, |user| user > 0);
    if is_not_root && pod.run_as_non_root.is_none() {
        own.run_as_non_root.get_or_insert(true);
    }
    own.capabilities = capabilities(scc, own.capabilities.take());
    own.read_only_root_filesystem = own.read_only_root_filesystem.or(scc.read_only_root_filesystem.then_some(true));
    // A privileged container gets no default here. If it were forbidden to escalate, the API server would refuse it
    // before the SCC could say what is wrong.
    if own.privileged != Some(true) {
        let forbidden = scc.allow_privilege_escalation.filter(|is_allowed| !is_allowed);
        own.allow_privilege_escalation =
            own.allow_privilege_escalation.or(scc.default_allow_privilege_escalation).or(forbidden);
    }
}

fn capabilities(scc: &Scc, asked: Option<Capabilities>) -> Option<Capabilities> {
    let (granted, required) = (scc.default_add_capabilities.as_slice(), scc.required_drop_capabilities.as_slice());
    if granted.is_empty() && required.is_empty() {
        return asked;
    }
    let Capabilities { add, drop } = asked.unwrap_or_default();
    let (add, drop) = (add.unwrap_or_default(), drop.unwrap_or_default());
    let list = |names: Vec<&String>| {
        Some(names.into_iter().sorted().dedup().cloned().collect_vec()).filter(|it| !it.is_empty())
    };
    Some(Capabilities {
        add: list(chain(&add, granted.iter().filter(|name| !drop.contains(name))).collect()),
        drop: list(chain(&drop, required).collect()),
    })
}

/// Converts an SCC's name for a seccomp profile into the form that a pod uses.
fn seccomp_profile(name: &str) -> SeccompProfile {
    let localhost_profile = name.strip_prefix("localhost/").map(String::from);
    let type_ = match name {
        _ if localhost_profile.is_some() => "Localhost",
        "unconfined" => "Unconfined",
        _ => "RuntimeDefault",
    };
    SeccompProfile { type_: type_.to_owned(), localhost_profile }
}
