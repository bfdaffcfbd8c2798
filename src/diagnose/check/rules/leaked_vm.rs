//! A domain or volume outlived its Machine, or its tenancy of a host.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::{
        domain::{Domain, OwnerKind},
        meta::Meta,
    },
    audit::subject::Subject,
};

/// A VM's record goes only after its domain and its volume, so it stands for both.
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
    let leaks = vms.iter().filter_map(|vm| {
        let status = vm.observed();
        let message = format!("VM {} is still there, and {}", status.name, cause(vm)?);
        let subject = Subject { kind: "Domain".into(), namespace: String::new(), name: status.name, uid: status.uuid };
        Some(Finding::new(RuleName::LeakedVm, status.booted_at, [subject], message))
    });
    leaks.map(Finding::transient).collect()
}
