//! Chooses which Machines a scale-down deletes.

use itertools::Itertools;

use crate::api::{DeletePolicy, Machine, meta::Meta};

/// The deletion priorities that apply before `deletePolicy`. Upstream ranks `Annotated` and `Errored` equally, so
/// upstream may delete an errored Machine and keep an annotated one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Annotated,
    Errored,
    Ordinary,
}

/// Sorts the Machines in the order of deletion. Ties are broken by name, so even the policy `Random` is deterministic,
/// as it is upstream.
pub fn in_order<'a>(members: &[&'a Machine], policy: DeletePolicy) -> Vec<&'a Machine> {
    let by_policy = |machine: &Machine| match policy {
        DeletePolicy::Random => machine.node_ref().is_some().into(),
        DeletePolicy::Oldest => machine.created_at().as_second(),
        DeletePolicy::Newest => -machine.created_at().as_second(),
    };
    let order = |machine: &&'a Machine| (priority(machine), by_policy(machine), machine.short_name());
    members.iter().copied().sorted_by_cached_key(order).collect()
}

fn priority(machine: &Machine) -> Priority {
    let status = machine.status.as_ref();
    if machine.is_marked_for_deletion() {
        Priority::Annotated
    } else if status.is_some_and(|status| status.error_reason.is_some() || status.error_message.is_some()) {
        Priority::Errored
    } else {
        Priority::Ordinary
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::keys;

    fn machine(name: &str, year: u32, annotations: serde_json::Value, status: serde_json::Value) -> Machine {
        let created = format!("{year}-01-01T00:00:00Z");
        let metadata = json!({"name": name, "creationTimestamp": created, "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap()
    }

    #[test]
    fn the_annotated_go_first_then_the_errored_then_by_policy() {
        let linked = json!({"nodeRef": {"name": "node"}});
        for key in keys::DELETE_MACHINE {
            let machines = [
                machine("a-old", 2001, json!({key: ""}), linked.clone()),
                machine("b-new", 2009, json!({}), linked.clone()),
                machine("c-unlinked", 2005, json!({}), json!({})),
                machine("d-errored", 2004, json!({}), json!({"errorMessage": "broken"})),
                machine("e-annotated", 2006, json!({key: "false"}), linked.clone()),
            ];
            let order = |policy| in_order(&machines.each_ref(), policy).iter().map(|m| &m.short_name()[..1]).join("");
            assert_eq!(order(DeletePolicy::Random), "edcab");
            assert_eq!(order(DeletePolicy::Oldest), "edacb");
            assert_eq!(order(DeletePolicy::Newest), "edbca");
        }
    }
}
