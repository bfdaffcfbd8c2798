//! Tests rendering: the order of inputs, their merging, the result's name, and failures.

use super::*;

/// Returns the result of merging these specs, in this order, on top of the base configs.
fn merged(specs: &[Value]) -> Value {
    let mut world = World::new();
    specs.iter().enumerate().for_each(|(place, spec)| world.config(&format!("99-z{place}"), "worker", spec.clone()));
    world.remove::<MachineConfigPool>("worker");
    world.put(base::pool("worker"));
    world.settle();
    json!(world.rendered("worker"))
}

fn last(list: &Value) -> &Value {
    list.as_array().unwrap().last().unwrap()
}

#[test]
fn every_supported_version_comes_out_as_the_newest() {
    for version in ["2.2.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0"] {
        let storage = json!({"files": [{"path": "/a", "filesystem": "root"}]});
        let config = &merged(&[json!({"config": {"ignition": {"version": version}, "storage": storage}})])["config"];
        assert_eq!(config["ignition"], json!({"version": "3.5.0"}));
        assert_eq!(last(&config["storage"]["files"]), &json!({"path": "/a", "overwrite": true}));
    }
}

#[test]
fn a_later_file_inherits_what_it_leaves_unset_but_for_compression() {
    let files = [
        json!({"path": "/a", "mode": 384, "contents": {"source": "data:,old", "compression": "gzip"}}),
        json!({"path": "/a", "contents": {"source": "data:,new"}}),
    ];
    let spec = merged(&files.map(|file| sections(json!({"storage": {"files": [file]}}))));
    let contents = json!({"source": "data:,new", "compression": ""});
    let expected = json!({"path": "/a", "mode": 384, "overwrite": true, "contents": contents});
    assert_eq!(last(&spec["config"]["storage"]["files"]), &expected);
}

#[test]
fn units_and_their_dropins_merge_by_name() {
    let dropin = |name, contents| json!({"name": name, "contents": contents});
    let units = [
        json!({"name": "a.service", "contents": "A", "enabled": true, "dropins": [dropin("1.conf", "x"), dropin("2.conf", "x")]}),
        json!({"name": "a.service", "enabled": false, "dropins": [dropin("2.conf", "y")]}),
    ];
    let spec = merged(&units.map(|unit| sections(json!({"systemd": {"units": [unit]}}))));
    let dropins = [dropin("1.conf", "x"), dropin("2.conf", "y")];
    let expected = json!({"name": "a.service", "contents": "A", "enabled": false, "dropins": dropins});
    assert_eq!(last(&spec["config"]["systemd"]["units"]), &expected);
}

#[test]
fn keys_accumulate_and_the_later_password_wins() {
    let core = |keys: &[&str], hash| json!([{"name": "core", "sshAuthorizedKeys": keys, "passwordHash": hash}]);
    let users = [core(&["a", "b"], "old"), core(&["b", "c"], "new")];
    let spec = merged(&users.map(|users| sections(json!({"passwd": {"users": users}}))));
    assert_eq!(spec["config"]["passwd"]["users"], core(&["a", "b", "c"], "new"));
}

#[test]
fn the_other_fields_each_have_their_rule() {
    let base = ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\""];
    for (field, values, expected) in [
        ("kernelArguments", [json!(["b", "a"]), json!(["a"])], json!([base[0], base[1], "b", "a", "a"])),
        ("extensions", [json!(["usbguard"]), json!(["ipsec"])], json!(["usbguard", "ipsec"])),
        ("kernelType", [json!(""), json!("")], json!("default")),
        ("kernelType", [json!("realtime"), json!("default")], json!("realtime")),
        ("kernelType", [json!("realtime"), json!("64k-pages")], json!("64k-pages")),
        ("fips", [json!(true), json!(false)], json!(true)),
        ("osImageURL", [json!("mine"), json!("")], json!("mine")),
        ("baseOSExtensionsContainerImage", [json!("one"), json!("two")], json!("two")),
    ] {
        assert_eq!(merged(&values.map(|value| json!({field: value})))[field], expected);
    }
}

#[test]
fn only_a_users_os_image_overrides_the_releases() {
    let mut world = World::new();
    let is_overridden = |world: &World| {
        let rendered = world.get::<MachineConfig>(world.pool("worker").target().unwrap());
        rendered.annotation("machineconfiguration.openshift.io/os-image-url-overridden") == Some("true")
    };
    world.patch::<MachineConfig>("00-worker", json!({"spec": {"osImageURL": "generated"}}));
    world.settle();
    assert!(!is_overridden(&world));
    world.config("50-image", "worker", json!({"osImageURL": "mine"}));
    world.settle();
    assert!(is_overridden(&world));
}

#[test]
fn a_custom_pools_configs_come_after_the_workers() {
    let mut world = World::new();
    world.custom_pool("infra");
    world.config("00-infra", "infra", file("/a", "infra"));
    world.config("99-worker-x", "worker", file("/a", "worker"));
    world.settle();
    assert_eq!(ignition::text(&ignition::of(&world.rendered("infra")), "/a").unwrap(), "infra");
}

#[test]
fn the_name_follows_from_the_content_alone() {
    let mut world = World::new();
    let first = world.pool("worker").spec.configuration;
    world.custom_pool("infra");
    world.config("50-nothing", "worker", sections(json!({"storage": {"files": []}, "passwd": {}})));
    world.remove::<MachineConfig>(&first.name);
    world.settle();
    let second = world.pool("worker").spec.configuration;
    assert_eq!((&second.name, second.source.len()), (&first.name, first.source.len() + 1));
    assert_eq!(world.pool("infra").spec.configuration.name, first.name.replace("worker", "infra"));
    assert_eq!(world.rendered("worker"), world.rendered("infra"));
}

#[test]
fn a_broken_config_degrades_the_pool_until_it_is_mended() {
    let version = |version| json!({"config": {"ignition": {"version": version}}});
    let with_file = |file| sections(json!({"storage": {"files": [file]}}));
    for (spec, error) in [
        (json!({"kernelType": "fast"}), "kernelType=fast is invalid"),
        (json!({"extensions": ["a", "ipsec", "b"], "config": {}}), "invalid extensions found: [a b]"),
        (json!({"extensions": ["kernel-devel"], "kernelType": "realtime"}), "not supported with kernelType: realtime"),
        (version("9.0.0"), "parsing Ignition config failed: unknown version. Supported spec versions: 2.2, 3.0"),
        (version("3.2"), "parsing Ignition config failed: invalid version."),
        (with_file(json!({"path": "etc/a"})), "\nReport: error at $.storage.files.0.path: path not absolute"),
        (with_file(json!({"path": "/a", "mode": "0644"})), "error at $.storage.files[0].mode: invalid type"),
        (with_file(json!({"path": "/a", "contents": {"source": "data:;base64,!"}})), "source: invalid data URL"),
        (sections(json!({"systemd": {"units": [{"name": "a"}]}})), "invalid systemd unit extension"),
    ] {
        let mut world = World::new();
        let target = world.pool("worker").spec.configuration;
        world.config("50-broken", "worker", spec);
        world.settle();
        let message = world.says("worker", "RenderDegraded").unwrap();
        let start = "Failed to render configuration for pool worker: could not generate rendered MachineConfig: ";
        assert!(message.starts_with(start) && message.contains(error), "{message}");
        assert!(world.says("worker", "Degraded").is_some() && world.pool("worker").is_updated());
        assert_eq!(world.pool("worker").spec.configuration, target);
        world.remove::<MachineConfig>("50-broken");
        world.settle();
        assert_eq!(world.says("worker", "Degraded"), None);
    }
}

#[test]
fn a_pool_that_selects_nothing_has_no_counts() {
    let mut world = World::new();
    world.put(base::pool("other"));
    world.settle();
    let message = world.says("other", "RenderDegraded").unwrap();
    assert!(
        message.ends_with("no MachineConfigs found matching selector machineconfiguration.openshift.io/role=other")
    );
    assert_eq!(world.pool("other").status.unwrap().machine_count, None);
}
