//! The main scenarios, with upstream's CRDs in place of ours. The emulator writes with `fieldValidation=Strict`, so a
//! write fails if it has a field that upstream's schema lacks.

use std::{fs, path::Path};

use fauxmetal::api::Phase;
use serde_json::Value;

use crate::{
    harness::{TestCluster, scenarios, until, upstream_crds},
    health::a_power_cycle_by_metal3_template_fences_first,
    profiles::a_profile_takes_one_reboot_and_its_deletion_another,
    scale_down::{a_watcher_sees_every_step_in_order, the_scale_down_example_passes},
};

scenarios! {
    the_controllers_work:
    {
        let Some(folder) = upstream_crds() else { return };
        let cluster = TestCluster::up("").await;
        replace_the_crds_of_pools(&cluster, &folder);
    }
    a_profile_takes_one_reboot_and_its_deletion_another(&cluster).await;
    {
        cluster.use_upstream_crds(&folder).await;
        cluster.fauxmetal("up --pace fast");
    }
    the_scale_down_example_passes(&cluster);
    { cluster.fauxmetal("host add"); }
    a_watcher_sees_every_step_in_order(&cluster).await;
    a_power_cycle_by_metal3_template_fences_first(&cluster).await;
    a_cleared_or_renamed_node_ref_is_put_back(&cluster).await;
    no_write_was_refused(&cluster);
}

fn replace_the_crds_of_pools(cluster: &TestCluster, folder: &Path) {
    for plural in ["machineconfigpools", "machineconfigs", "kubeletconfigs", "performanceprofiles", "tuneds"] {
        let mut crd: Value =
            serde_saphyr::from_str(&fs::read_to_string(folder.join(format!("{plural}.yaml"))).unwrap()).unwrap();
        // The older API versions of PerformanceProfile need a conversion webhook, which this cluster lacks. So only the
        // storage version is kept.
        crd["spec"].as_object_mut().unwrap().remove("conversion");
        crd["spec"]["versions"].as_array_mut().unwrap().retain(|version| version["storage"] == true);
        fs::write(cluster.file("crd.json"), crd.to_string()).unwrap();
        cluster.kubectl(&format!("replace -f '{}'", cluster.file("crd.json").display()));
    }
}

async fn a_cleared_or_renamed_node_ref_is_put_back(cluster: &TestCluster) {
    let node = cluster.lone_machine("wiped").await;
    let linked = cluster.machines().get("wiped").await.unwrap().node_ref().cloned();
    for is_node_gone in [false, true] {
        if is_node_gone {
            cluster.oc(&format!("delete node {node}"));
        }
        for change in ["null", r#"{"name":"master-0"}"#] {
            cluster.oc(&format!(
                r#"patch machine wiped --subresource=status --type=merge -p '{{"status":{{"nodeRef":{change}}}}}'"#
            ));
            let restored =
                until(&cluster.machines(), "wiped", "has its nodeRef", |machine| machine.node_ref() == linked.as_ref())
                    .await;
            assert_eq!(restored.phase(), Some(Phase::Running));
        }
    }
}

fn no_write_was_refused(cluster: &TestCluster) {
    let log = cluster.fauxmetal("logs emulator");
    assert!(!log.contains("request failed"), "upstream's schema refused a write:\n{log}");
}
