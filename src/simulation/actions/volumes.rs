//! Users run pods that each have a PersistentVolumeClaim, and delete them so that they move to other Nodes.

use std::rc::Rc;

use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    core::v1::{PersistentVolumeClaim, Pod},
    storage::v1::StorageClass,
};
use serde_json::json;

use crate::{
    api::{keys, meta::Meta},
    engine::Effect,
    model::storage::{DEFAULT_CLASS, DRIVER},
    simulation::{
        action::{Action, ActionGroup, InitialCluster},
        objects::{SHOP, from_json, is_alive},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup =
    ActionGroup { set_up, weights: [1, 1, 1, 3], ..ActionGroup::new(|rng| Rc::new(DeleteDatabase(rng.nth()))) };

/// Deletes a pod that has a claim. Its replacement is created at once, often on another Node.
#[derive(Debug)]
struct DeleteDatabase(Nth);

impl Action for DeleteDatabase {
    fn perform(&self, world: &mut World) {
        world.delete(self.0, |pod: &Pod| is_alive(pod) && pod.label("app") == Some("db"));
    }
}

fn set_up(world: &mut World, initial: &InitialCluster) {
    world.write(Effect::create::<StorageClass>(&from_json(
        json!({"metadata": {"name": DEFAULT_CLASS}, "provisioner": DRIVER}),
    )));
    for name in (0..initial.databases).map(|number| format!("db-{number}")) {
        let metadata = json!({"namespace": SHOP, "name": name, "annotations": {"volume.kubernetes.io/storage-provisioner": DRIVER}});
        let claim = json!({"storageClassName": DEFAULT_CLASS, "resources": {"requests": {"storage": "1Gi"}}});
        world.write(Effect::create::<PersistentVolumeClaim>(&from_json(json!({"metadata": metadata, "spec": claim}))));
        let pod = json!({
            "containers": [{"name": "db", "image": "db"}],
            "tolerations": [{"key": keys::ROLE_MASTER}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
        });
        let spec =
            json!({"replicas": 1, "selector": {}, "template": {"metadata": {"labels": {"app": "db"}}, "spec": pod}});
        world.write(Effect::create::<ReplicaSet>(&from_json(
            json!({"metadata": {"namespace": SHOP, "name": name}, "spec": spec}),
        )));
    }
}
