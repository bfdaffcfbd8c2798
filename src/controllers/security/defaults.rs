//! Fills in the security settings that an SCC gives a pod which has not set them itself.

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::{Capabilities, Pod, PodSecurityContext, SecurityContext};

use super::{policy::Policy, seccomp};
use crate::api::security::{ANY, IdRange, Scc, Strategy};

pub fn fill_in(policy: &Policy, Pod { metadata, spec, .. }: &mut Pod) {
    let Some(spec) = spec else { return };
    let first_id = |ranges: &Option<Vec<IdRange>>| Some(ranges.as_ref()?.first()?.min);
    let pod = spec.security_context.get_or_insert_default();
    pod.fs_group = pod.fs_group.or(first_id(&policy.fs_groups));
    pod.supplemental_groups =
        pod.supplemental_groups.take().or(first_id(&policy.supplemental_groups).map(|id| vec![id]));
    pod.se_linux_options = pod.se_linux_options.take().or(policy.se_linux.clone());

    let annotations = metadata.annotations.get_or_insert_default();
    let annotated = annotations.get(seccomp::POD_ANNOTATION).filter(|name| !name.is_empty()).cloned();
    let first_profile = policy.scc.seccomp_profiles.as_slice().iter().find(|name| *name != ANY);
    if let Some(name) = annotated.or(pod.seccomp_profile.as_ref().map(seccomp::name_of)).or(first_profile.cloned()) {
        pod.seccomp_profile = seccomp::profile_named(&name);
        annotations.insert(seccomp::POD_ANNOTATION.to_owned(), name);
    }

    let lasting = spec.init_containers.iter_mut().flatten().chain(&mut spec.containers);
    let ephemeral = spec.ephemeral_containers.iter_mut().flatten();
    let contexts = chain(
        lasting.map(|it| (&it.name, &mut it.security_context)),
        ephemeral.map(|it| (&it.name, &mut it.security_context)),
    );
    for (name, context) in contexts {
        let mut filled = context.clone().unwrap_or_default();
        fill_in_container(policy, pod, &mut filled);
        if let Some(profile) = annotations.get(&seccomp::container_annotation(name)) {
            filled.seccomp_profile = seccomp::profile_named(profile);
        }
        if filled != SecurityContext::default() {
            *context = Some(filled);
        }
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
    let mut added = own.capabilities.iter().flat_map(|it| it.add.iter().flatten());
    let must_escalate = own.privileged == Some(true) || added.any(|name| name == "CAP_SYS_ADMIN");
    let default = scc.default_allow_privilege_escalation.filter(|_| !must_escalate);
    let forbidden = scc.allow_privilege_escalation.filter(|is_allowed| !is_allowed);
    own.allow_privilege_escalation = own.allow_privilege_escalation.or(default).or(forbidden);
}

/// Adds the SCC's `defaultAddCapabilities` and `requiredDropCapabilities` to the capabilities that a container asks
/// for. If the container already lists them all, its lists are returned unchanged, in their own order.
fn capabilities(scc: &Scc, asked: Option<Capabilities>) -> Option<Capabilities> {
    let Capabilities { add, drop } = asked.clone().unwrap_or_default();
    let (add, drop) = (add.unwrap_or_default(), drop.unwrap_or_default());
    let granted = scc.default_add_capabilities.as_slice().iter().filter(|name| !drop.contains(name)).collect_vec();
    let required = scc.required_drop_capabilities.as_slice();
    if granted.iter().all(|name| add.contains(name)) && required.iter().all(|name| drop.contains(name)) {
        return asked;
    }
    let list = |names: Vec<&String>| {
        Some(names.into_iter().sorted().dedup().cloned().collect_vec()).filter(|it| !it.is_empty())
    };
    Some(Capabilities { add: list(chain(&add, granted).collect()), drop: list(chain(&drop, required).collect()) })
}
