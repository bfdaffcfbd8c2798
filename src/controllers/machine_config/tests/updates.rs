//! Tests how much a change disrupts a Node, and which changes cannot be made.

use super::*;
use crate::{controllers::machine_config::update::disruption::Disruption, model::node::NodeExt};

/// Returns what a Node must go through, such as a reboot, when one extra MachineConfig is replaced with another.
fn cost(old: Value, new: Value) -> Disruption {
    let mut world = World::new();
    let [old, new] = [old, new].map(|spec| {
        world.config("99-z", "worker", spec);
        world.settle();
        assert_eq!(world.says("worker", "RenderDegraded"), None);
        world.rendered("worker")
    });
    Disruption::between(&old, &new)
}

fn annotation(world: &World, key: &str) -> String {
    world.get::<Node>("n").annotation(key).unwrap().to_owned()
}

#[test]
fn each_change_has_its_cost() {
    use Disruption::*;
    let core = json!({"name": "core", "sshAuthorizedKeys": ["key"], "passwordHash": "hash"});
    let two_files = json!({"files": [{"path": "/etc/containers/policy.json"}, {"path": "/etc/motd"}]});
    for (spec, expected) in [
        (json!({}), None),
        (sections(json!({"passwd": {"users": [core]}})), None),
        (file("/var/lib/kubelet/config.json", ""), None),
        (file("/etc/nmstate/openshift/a.yml", ""), None),
        (file("/etc/containers/policy.json", ""), ReloadRuntime),
        (file("/etc/machine-config-daemon/no-reboot/containers-gpg.pub", ""), ReloadRuntime),
        (file("/etc/containers/registries.d/a", ""), ReloadRuntime),
        (file("/etc/crio/policies/a", ""), ReloadRuntime),
        (file("/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt", ""), RestartRuntime),
        (file("/etc/kubernetes/credential-providers/a", ""), RestartKubelet),
        (file("/etc/containers/policy.json.old", ""), Reboot),
        (sections(json!({"storage": two_files})), Reboot),
        (sections(json!({"systemd": {"units": [{"name": "a.service"}]}})), Reboot),
        (json!({"osImageURL": "mine"}), Reboot),
        (json!({"kernelArguments": ["a"]}), Reboot),
        (json!({"kernelType": "realtime"}), Reboot),
        (json!({"extensions": ["usbguard"]}), Reboot),
    ] {
        assert_eq!([cost(json!({}), spec.clone()), cost(spec.clone(), json!({}))], [expected; 2], "{spec}");
    }
    assert_eq!(cost(json!({"kernelArguments": ["a", "b"]}), json!({"kernelArguments": ["b", "a"]})), Reboot);
}

#[test]
fn a_change_of_registries_drains_unless_it_only_adds() {
    let search = |list| format!("unqualified-search-registries = {list}\n");
    let mirror = |mode| {
        format!("[[registry]]\nlocation = 'a'\n[[registry.mirror]]\nlocation = 'm'\npull-from-mirror = '{mode}'")
    };
    for (old, new, drains) in [
        (search("['a']"), search("['a', 'b']"), false),
        (search("['a']"), search("['b', 'a']"), true),
        (String::new(), mirror("digest-only"), false),
        (String::new(), mirror("tag-only"), true),
        (mirror("digest-only"), String::new(), true),
        (String::new(), "[[registry]]\nlocation = 'a'\nblocked = true".into(), true),
        (String::new(), "not TOML".into(), true),
    ] {
        let expected = if drains { Disruption::DrainAndReloadRuntime } else { Disruption::ReloadRuntime };
        assert_eq!(cost(file(base::REGISTRIES_CONF, &old), file(base::REGISTRIES_CONF, &new)), expected, "{new}");
    }
}

fn unreconcilable_changes() -> Vec<(Value, &'static str)> {
    let storage = |name: &str, entry| sections(json!({"storage": {name: [entry]}}));
    let passwd = |name: &str, entry| sections(json!({"passwd": {name: [entry]}}));
    vec![
        (storage("disks", json!({"device": "/dev/sdb"})), "ignition disks section contains changes"),
        (storage("filesystems", json!({"device": "/dev/sdb"})), "ignition filesystems section contains changes"),
        (storage("raid", json!({"name": "md"})), "ignition raid section contains changes"),
        (storage("directories", json!({"path": "/a"})), "ignition directories section contains changes"),
        (storage("links", json!({"path": "/a", "target": "/b"})), "ignition links section contains changes"),
        (sections(json!({"kernelArguments": {"shouldExist": ["a"]}})), "ignition kargs section contains changes"),
        (
            storage("files", json!({"path": "/a", "append": [{"source": "data:,a"}]})),
            "ignition file /a includes append",
        ),
        (file("/run/machine-config-daemon-force", ""), "cannot create /run/machine-config-daemon-force via Ignition"),
        (json!({"fips": true}), "detected change to FIPS flag; refusing to modify FIPS on a running cluster"),
        (
            passwd("groups", json!({"name": "a"})),
            "invalid passwd change(s): ignition Passwd Groups section contains changes",
        ),
        (
            passwd("users", json!({"name": "a"})),
            "invalid passwd change(s): ignition passwd user section contains unsupported changes: non-core user",
        ),
        (
            passwd("users", json!({"name": "core", "uid": 7})),
            "invalid passwd change(s): SSH keys and password hash are not reconcilable",
        ),
    ]
}

#[test]
fn the_renderer_refuses_an_unreconcilable_change() {
    for (spec, reason) in unreconcilable_changes() {
        let mut world = World::new();
        let old = world.pool("worker").spec.configuration.name;
        world.config("50-it", "worker", spec);
        world.settle();
        let message = world.says("worker", "RenderDegraded").unwrap();
        let end = format!(r#"reconciliation failed between current config "{old}" and base config "50-it": {reason}"#);
        assert!(message.ends_with(&end), "{message}");
        assert_eq!(world.pool("worker").target(), Some(old.as_str()));
    }
}

#[test]
fn a_node_that_moves_into_an_unreconcilable_pool_says_so_until_it_moves_back() {
    for (spec, reason) in unreconcilable_changes() {
        let mut world = World::new();
        world.config("50-it", "infra", spec);
        world.custom_pool("infra");
        world.node("n", &["worker"]);
        world.set_role("n", "infra", true);
        world.settle_with_updates();
        let [old, new] = ["worker", "infra"].map(|pool| world.pool(pool).spec.configuration.name);
        let reason = format!("can't reconcile config {old} with {new}: {reason}");
        assert_eq!(annotation(&world, keys::CONFIG_STATE), "Unreconcilable");
        assert_eq!(world.says("infra", "NodeDegraded"), Some(format!("Node n is reporting: \"{reason}\"")));
        assert!(!world.get::<Node>("n").is_cordoned());

        world.set_role("n", "infra", false);
        world.settle_with_updates();
        assert_eq!([annotation(&world, keys::CONFIG_STATE), annotation(&world, keys::CONFIG_REASON)], ["Done", ""]);
    }
}

#[test]
fn links_may_all_be_taken_away() {
    let spec = |json| serde_json::from_value::<MachineConfigSpec>(json).unwrap();
    let with_link = spec(sections(json!({"storage": {"links": [{"path": "/a"}]}})));
    assert_eq!(render::reconcilable::check(&with_link, &spec(sections(json!({})))), Ok(()));
}

#[test]
fn a_node_whose_config_is_gone_is_degraded() {
    let mut world = World::new();
    world.node("n", &["worker"]);
    world.patch::<Node>("n", json!({"metadata": {"annotations": {keys::CURRENT_CONFIG: "gone"}}}));
    world.settle_with_updates();
    assert_eq!(annotation(&world, keys::CONFIG_STATE), "Degraded");
    assert_eq!(
        annotation(&world, keys::CONFIG_REASON),
        r#"machineconfig.machineconfiguration.openshift.io "gone" not found"#
    );
}

#[test]
fn an_update_lifts_only_its_own_cordon() {
    for user_cordons in [false, true] {
        let mut world = World::new();
        world.node("n", &["worker"]);
        world.config("99-z", "worker", file(base::REGISTRIES_CONF, "not TOML"));
        world.settle();
        world.patch::<Node>("n", json!({"spec": {"unschedulable": user_cordons}}));
        world.settle_with_updates();
        assert_eq!(annotation(&world, keys::CURRENT_CONFIG), world.pool("worker").spec.configuration.name);
        assert_eq!(world.get::<Node>("n").is_cordoned(), user_cordons);
    }
}
