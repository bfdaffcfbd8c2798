//! Tests how a host depends on its BMC Secret.

use kube::ResourceExt;

use super::*;

#[test]
fn a_missing_secret_is_reported_once_and_forgotten_when_it_appears() {
    let mut world = World::new();
    world.cluster.remove(&secret("1"));
    assert_eq!(world.run(), [Registering]);
    assert_eq!(world.events, ["BMCCredentialError"]);
    world.after(1000 * SECOND);
    assert_eq!(world.error(), (Some(HostErrorType::Registration), 1));

    world.cluster.put(secret("2"));
    assert_eq!(world.run(), [Inspecting, Preparing, Available]);
    assert_eq!(world.error(), (None, 0));
}

#[test]
fn a_blank_password_is_named() {
    let mut world = World::new();
    world.cluster.put(object::<Secret>("bmc", json!({"data": {"username": "YQ==", "password": "IAo="}})));
    world.run();
    assert!(world.status().error_message.contains("'password'"));
}

#[test]
fn an_edited_secret_registers_again_in_the_same_state() {
    let mut world = World::provisioned();
    world.cluster.put(secret("2"));
    world.run();
    assert_eq!(world.writes, [Provisioned]);
    assert_eq!(world.status().good_credentials.credentials_version.as_deref(), Some("2"));
}

#[test]
fn a_secret_that_is_gone_holds_up_no_teardown() {
    let without_secret = |mut world: World| {
        world.cluster.remove(&secret("1"));
        world.run();
        world
    };
    let mut world = without_secret(World::provisioned());
    assert_eq!(world.edit(withdrawn()), [Deprovisioning, Available]);
    assert_eq!((world.writes.len(), world.status().error_type), (2, Some(HostErrorType::Registration)));

    let mut world = without_secret(World::provisioned());
    assert_eq!(world.edit(deleted()), [Deprovisioning, PoweringOffBeforeDelete, Deleting]);

    let mut world = without_secret(World::externally_provisioned());
    world.edit(withdrawn());
    assert!(world.status().powered_on);
    world.claim_by_departing_machine();
    assert!(!world.status().powered_on);
}

#[test]
fn a_shared_secret_keeps_its_finalizer_until_the_last_host_is_gone() {
    let mut cluster = Snapshot::default();
    let planned = |cluster: &Snapshot, secret: &Secret| {
        let plan = crate::controllers::host::credentials::plan(&cluster.view(Timestamp::UNIX_EPOCH), secret);
        plan.effects.first().map(|effect| effect.applied_to(secret))
    };
    assert_eq!(planned(&cluster, &secret("1")), None);

    let hosts = ["a", "b"].map(|name| {
        let mut host = new_host(name);
        host.add_finalizer(keys::HOST_FINALIZER);
        cluster.put(host.clone());
        host
    });
    let held = planned(&cluster, &secret("1")).unwrap();
    assert_eq!((held.owner_references().len(), held.controller()), (2, None));
    assert_eq!(held.label(keys::SECRET_ENVIRONMENT), Some("baremetal"));
    assert_eq!(held.finalizers(), [keys::SECRET_FINALIZER]);

    assert_eq!(planned(cluster.remove(&hosts[0]), &held), None);
    assert!(planned(cluster.remove(&hosts[1]), &held).unwrap().finalizers().is_empty());
}
