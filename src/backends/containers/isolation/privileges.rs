//! The user and the capabilities of a container's processes.

use std::io;

use k8s_openapi::api::core::v1::SecurityContext;
use rustix::{
    io::Errno,
    thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities, set_no_new_privs},
};

use crate::backends::containers::{namespaces::IdMap, ownership::User};

/// The capabilities that CRI-O gives a container on OpenShift.
const DEFAULT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::KILL);
/// With this capability a container could make this machine's /usr writable, so no container gets it.
const WITHHELD: CapabilitySet = CapabilitySet::SYS_ADMIN;

pub struct Privileges {
    /// The ID mapping for the container's own user namespace. It is `None` for a container that runs as root, which
    /// stays in the cluster's user namespace. That namespace owns the pod's network, so root's capabilities apply to
    /// the network.
    ids: Option<IdMap>,
    capabilities: CapabilitySet,
    may_escalate: bool,
}

impl Privileges {
    pub fn of(user: &User, context: Option<&SecurityContext>) -> Self {
        Self {
            ids: ((user.uid, user.gid) != (0, 0)).then(|| IdMap::new((user.uid, user.gid), (0, 0))),
            capabilities: capabilities(context),
            may_escalate: context.and_then(|context| context.allow_privilege_escalation) != Some(false),
        }
    }

    pub fn has_own_user_namespace(&self) -> bool {
        self.ids.is_some()
    }

    /// Switches the calling child process to the container's user and group.
    pub fn become_user(&self) -> io::Result<()> {
        self.ids.as_ref().map_or(Ok(()), IdMap::enter_new_namespace)
    }

    /// Drops each capability of the calling child that the container is not granted. Only a root container keeps the
    /// granted capabilities across the exec.
    pub fn restrict(&self) -> io::Result<()> {
        let others = (0..u64::BITS).map(|number| CapabilitySet::from_bits_retain(1 << number));
        for other in others.filter(|it| !self.capabilities.contains(*it)) {
            match remove_capability_from_bounding_set(other) {
                // The number is past the last capability that this kernel knows.
                Err(Errno::INVAL) => break,
                result => result?,
            }
        }
        let (effective, permitted) = (self.capabilities, self.capabilities);
        set_capabilities(None, CapabilitySets { effective, permitted, inheritable: CapabilitySet::empty() })?;
        Ok(if self.may_escalate { Ok(()) } else { set_no_new_privs(true) }?)
    }
}

/// Applies a container's `add` and `drop` lists to the default capabilities as CRI-O does: `ALL` first, then each
/// addition, then each removal.
fn capabilities(context: Option<&SecurityContext>) -> CapabilitySet {
    let lists = context.and_then(|context| context.capabilities.clone()).unwrap_or_default();
    let [added, dropped] = [lists.add, lists.drop].map(Option::unwrap_or_default);
    let has_all = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case("ALL"));
    let named = |names: &[String]| -> CapabilitySet {
        names
            .iter()
            .filter_map(|name| CapabilitySet::from_name(name.to_uppercase().trim_start_matches("CAP_")))
            .collect()
    };
    let known = CapabilitySet::all().iter_names().map(|(_, capability)| capability).collect();
    let granted = match context.and_then(|context| context.privileged) {
        Some(true) => known,
        _ if has_all(&dropped) => named(&added) - named(&dropped),
        _ if has_all(&added) => known - named(&dropped),
        _ => (DEFAULT | named(&added)) - named(&dropped),
    };
    granted - WITHHELD
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_change_the_default_and_nothing_grants_sys_admin() {
        for (context, expected) in [
            ("{}", 0x5fb),
            ("{capabilities: {drop: [ALL], add: [net_bind_service]}}", 0x400),
            ("{capabilities: {drop: [KILL], add: [CAP_NET_RAW, SYS_ADMIN]}}", 0x25db),
            ("{capabilities: {drop: [CHOWN], add: [ALL]}}", 0x1ff_ffdf_fffe),
            ("{privileged: true, capabilities: {drop: [ALL]}}", 0x1ff_ffdf_ffff),
        ] {
            assert_eq!(capabilities(Some(&serde_saphyr::from_str(context).unwrap())).bits(), expected, "{context}");
        }
    }
}
