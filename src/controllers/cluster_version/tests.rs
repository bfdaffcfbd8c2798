//! Tests which requests for an upgrade are accepted, and what the operators wait for.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use semver::Version;
use serde_json::{Value, from_value, json};

use super::{
    operators, status,
    wait::{Refusal, Wait},
};
use crate::{
    api::{ClusterOperator, ClusterVersion, Condition, MachineConfig, UPGRADEABLE, VERSION_NAME, keys},
    controllers::{machine_config::base, trimmed::ADMIN_GATES},
    engine::{Plan, Snapshot},
    model::{
        Settings,
        openshift::{OpenShift, release_image},
        program_switch::{ProgramSwitch, ProgramSwitchSpec, SwitchStatus},
        settings::Pace,
    },
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const OLD: Version = Version::new(4, 20, 0);
const NEW: Version = Version::new(4, 21, 0);
const OPERATORS: [&str; 3] = ["kube-apiserver", "machine-api", "machine-config"];

struct Cluster(Snapshot);

impl Cluster {
    /// A cluster at 4.20.0 whose `spec.desiredUpdate` is `update`.
    fn asking_for(update: Value) -> Self {
        let release = json!({"version": OLD, "image": release_image(&OLD)});
        let history = json!([{"state": "Completed", "version": OLD, "image": release_image(&OLD), "verified": true}]);
        let version = json!({
            "metadata": {"name": VERSION_NAME},
            "spec": {"clusterID": "1", "channel": "stable-4.21", "desiredUpdate": update},
            "status": {"desired": release, "history": history, "observedGeneration": 1, "versionHash": ""},
        });
        let mut objects = Snapshot::default();
        objects.put(from_value::<ClusterVersion>(version).unwrap());
        objects.put(Settings { pace: Pace::Instant, ..Settings::default() }.to_config_map());
        for name in OPERATORS {
            let status = json!({"versions": [{"name": "operator", "version": OLD}]});
            let operator = json!({"metadata": {"name": name}, "spec": {}, "status": status});
            objects.put(from_value::<ClusterOperator>(operator).unwrap());
        }
        Self(objects)
    }

    fn version(&self) -> ClusterVersion {
        self.0.view(NOW).named::<ClusterVersion>(VERSION_NAME).unwrap().clone()
    }

    fn operator(&self, name: &str) -> ClusterOperator {
        self.0.view(NOW).named::<ClusterOperator>(name).unwrap().clone()
    }

    fn operator_plan(&self, name: &str) -> Plan<Wait> {
        operators::plan(&self.0.view(NOW), &self.operator(name))
    }

    fn set_condition(&mut self, name: &str, condition: Condition) {
        let mut operator = self.operator(name);
        operator.status.get_or_insert_default().conditions.set(condition, NOW);
        self.0.put(operator);
    }

    fn report_switch(&mut self, status: SwitchStatus) {
        let switch = self.0.view(NOW).all::<ProgramSwitch>()[0].clone();
        self.0.put(ProgramSwitch { status: Some(status), ..switch });
    }

    /// Carries out the plans until none writes any more, and returns what the ClusterVersion then waits for.
    fn settle(&mut self) -> Option<Wait> {
        for _ in 0..20 {
            let Plan { mut effects, waiting, .. } = status::plan(&self.0.view(NOW), &self.version());
            effects.extend(OPERATORS.iter().flat_map(|name| self.operator_plan(name).effects));
            let Some(write) = effects.first() else { return waiting };
            if write.target.kind.is::<ClusterVersion>() {
                self.0.put(write.applied_to(&self.version()));
            } else if write.target.kind.is::<ClusterOperator>() {
                self.0.put(write.applied_to(&self.operator(&write.target.key.name)));
            } else {
                self.0.put(write.applied_to(&ProgramSwitch::new("", ProgramSwitchSpec { to: OpenShift::V4_20 })));
            }
        }
        panic!("the planners keep writing");
    }

    /// Runs the planners until they stop writing. If a failed precondition then blocks the requested upgrade, returns
    /// that precondition's `reason`.
    fn objection(&mut self) -> Option<String> {
        let Wait::Refused(Refusal::Precondition { objection, .. }) = self.settle()? else { return None };
        Some(objection.reason)
    }
}

fn updating(operator: &str) -> Wait {
    Wait::Operators(vec![operator.to_owned()])
}

#[test]
fn an_upgrade_waits_for_the_control_plane_then_for_each_operator_and_last_for_the_masters() {
    let (mut cluster, mut masters) = (Cluster::asking_for(json!({"version": NEW})), base::pool("master"));
    cluster.0.put(masters.clone());
    assert_eq!(cluster.settle(), Some(updating("kube-apiserver")));
    assert_eq!(cluster.operator_plan("kube-apiserver"), Plan::wait(Wait::Switching(OpenShift::V4_21)));
    assert_eq!(cluster.operator("machine-api").own_version(), Some("4.20.0"));

    cluster.set_condition("machine-api", Condition::new("Degraded", true));
    cluster.report_switch(SwitchStatus { is_done: true, failure: None });
    assert_eq!(cluster.settle(), Some(updating("machine-api")));

    cluster.set_condition("machine-api", Condition::new("Degraded", false));
    assert_eq!(cluster.settle(), Some(updating("machine-config")));
    assert_eq!(cluster.operator_plan("machine-config"), Plan::wait(Wait::Pools(vec!["master".into()])));
    assert_eq!(cluster.version().completed_release(), Some(OLD));

    let rendered = json!({"metadata": {"name": "new", "annotations": {keys::RELEASE_VERSION: NEW}}, "spec": {}});
    masters.status.get_or_insert_default().configuration.name = "new".into();
    cluster.0.put(from_value::<MachineConfig>(rendered).unwrap()).put(masters).put(base::pool("worker"));
    assert_eq!((cluster.settle(), cluster.version().completed_release()), (None, Some(NEW)));
}

#[test]
fn a_failed_switch_degrades_the_api_servers_operator_until_it_succeeds() {
    let mut cluster = Cluster::asking_for(json!({"version": NEW}));
    cluster.settle();
    cluster.report_switch(SwitchStatus { is_done: false, failure: Some("the disk is full".into()) });
    assert_eq!(cluster.settle(), Some(updating("kube-apiserver")));
    let message = "it is degraded: the disk is full".to_owned();
    assert_eq!(cluster.operator_plan("kube-apiserver").waiting, Some(Wait::Unhealthy { message }));
    cluster.report_switch(SwitchStatus { is_done: true, failure: None });
    assert_eq!((cluster.settle(), cluster.version().completed_release()), (None, Some(NEW)));
}

#[test]
fn a_release_that_is_unlisted_unsigned_or_unknown_is_refused() {
    let cases = [
        (json!({"version": "4.21.7"}), Refusal::Unlisted("4.21.7".into())),
        (json!({"image": "example.com/release:4.21.7"}), Refusal::Unverified("example.com/release:4.21.7".into())),
        (json!({"image": "example.com/release:4.22.0", "force": true}), Refusal::Unknown(Version::new(4, 22, 0))),
    ];
    for (update, refusal) in cases {
        let mut cluster = Cluster::asking_for(update);
        assert_eq!(cluster.settle(), Some(Wait::Refused(refusal)));
        assert_eq!(cluster.version().status.unwrap().history.len(), 1);
    }
}

#[test]
fn an_operator_that_is_not_upgradeable_holds_only_an_unforced_minor_upgrade() {
    let cases = [
        (json!({"version": NEW}), Some("TooOld")),
        (json!({"version": NEW, "force": true}), None),
        (json!({"image": release_image(&Version::new(4, 20, 1))}), None),
    ];
    for (update, objection) in cases {
        let mut cluster = Cluster::asking_for(update);
        cluster.set_condition("machine-api", Condition::new(UPGRADEABLE, false).with_reason("TooOld"));
        assert_eq!(cluster.objection().as_deref(), objection);
        assert_eq!(cluster.version().status.unwrap().is_updating(), objection.is_none());
    }
}

#[test]
fn only_an_admin_gate_of_the_present_version_needs_an_answer() {
    for (gate, objection) in [("ack-4.20-removals", Some("AdminAckRequired")), ("ack-4.19-removals", None)] {
        let mut cluster = Cluster::asking_for(json!({"version": NEW}));
        let gates =
            json!({"metadata": {"namespace": ADMIN_GATES.0, "name": ADMIN_GATES.1}, "data": {gate: "Read it."}});
        cluster.0.put(from_value::<ConfigMap>(gates).unwrap());
        assert_eq!(cluster.objection().as_deref(), objection);
    }
}

#[test]
fn an_upgrade_cannot_go_back_to_the_previous_minor_version() {
    let mut cluster = Cluster::asking_for(json!({"version": NEW}));
    cluster.settle();
    let back = Cluster::asking_for(json!({"version": OLD})).version().spec;
    cluster.0.put(ClusterVersion { spec: back, ..cluster.version() });
    assert_eq!(cluster.objection().as_deref(), Some("LowDesiredVersion"));
}
