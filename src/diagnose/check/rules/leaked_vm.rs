//! A VM or its disk still exists after its Machine or host is gone, or after its host was wiped or provisioned again.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::meta::Meta,
    diagnose::journal::subject::Subject,
    model::domain::{Domain, OwnerKind},
};

/// Finds leaks from the `Domain` objects, of which fauxmetal keeps one for each VM. A `Domain` is removed only after
/// the VM and its disk, so a leaked VM and a leaked disk both leave one behind.
pub fn judge(Evidence { present, vms, .. }: &Evidence) -> Vec<Finding> {
    let cause = |vm: &Domain| {
        let (owner, name) = (&vm.spec.owner, &vm.spec.owner.name);
        match (owner.kind, present.hosts.get(&owner.uid)) {
            (OwnerKind::Machine, _) => {
                present.machines.get(&owner.uid).is_none().then(|| format!("Machine {name} is gone"))
            }
            (OwnerKind::BareMetalHost, None) => Some(format!("host {name} is gone")),
            (OwnerKind::BareMetalHost, Some(host)) => (host.last().digest.instance.as_deref() != Some(vm.short_name()))
                .then(|| format!("host {name} no longer holds its instance")),
        }
    };
    let leaks = vms.unwrap_or_default().iter().filter_map(|vm| {
        let status = vm.observed();
        let message = format!("VM {} is still there, and {}", status.name, cause(vm)?);
        let subject = Subject { kind: "Domain".into(), namespace: String::new(), name: status.name, uid: status.uuid };
        Some(Finding::new(RuleName::LeakedVm, status.booted_at, [subject], message))
    });
    leaks.map(Finding::transient).collect()
}
