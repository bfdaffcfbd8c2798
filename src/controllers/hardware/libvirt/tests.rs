//! Tests how a host's commands become power actions in its VM's spec.

use serde_json::{from_value, json};

use super::*;
use crate::{
    api::identity::Digest,
    controllers::hardware,
    engine::{Action, Snapshot},
    model::{
        Settings,
        domain::{DomainState, DomainStatus},
        settings::Pace,
    },
};

const INSTANCE: InstanceId = InstanceId(Digest(7));

/// A host whose VM booted at second 100.
struct Bench {
    cluster: Snapshot,
    host: BareMetalHost,
    domain: Domain,
}

impl Bench {
    fn new(state: DomainState) -> Self {
        let host = json!({"metadata": {"name": "a", "namespace": "n", "uid": "u"}, "spec": {"online": true}});
        let mut host: BareMetalHost = from_value(host).unwrap();
        let chassis =
            Chassis { instance: Some(INSTANCE), is_new: false, boot: Some(Boot::first_of(INSTANCE)), since: at(100) };
        chassis.write(host.status.get_or_insert_default());
        let mut domain =
            Domain::new(&INSTANCE.to_string(), DomainSpec::new(Owner::new(OwnerKind::BareMetalHost, &host)));
        domain.status = Some(DomainStatus { state, boots: 1, booted_at: at(100), ..DomainStatus::default() });
        let mut cluster = Snapshot::default();
        cluster.put(Settings { pace: Pace::Instant, ..Settings::default() }.to_config_map());
        Self { cluster, host, domain }
    }

    fn run(&mut self, command: Command, second: i64) -> Response {
        let view = self.cluster.put(self.domain.clone()).view(at(second));
        hardware::of_host(&view, &self.host).run(&view, &self.host, command, at(200))
    }

    /// Runs a command, stores the power action that it requests in the VM's spec, and returns that action.
    fn order(&mut self, command: Command, second: i64) -> Option<PowerAction> {
        let Response::Pending(effects) = self.run(command, second) else { panic!("{command} is not under way") };
        self.domain = effects.first()?.applied_to(&self.domain);
        self.domain.spec.order.map(|order| order.action)
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

#[test]
fn a_guest_that_ignores_its_power_button_has_its_power_cut() {
    let mut bench = Bench::new(DomainState::Running);
    let orders = [200, 229, 230].map(|second| bench.order(Command::PowerOff { hard: false }, second));
    assert_eq!(orders, [Some(PowerAction::ShutDown), None, Some(PowerAction::CutPower)]);
}

#[test]
fn a_reboot_happens_once_and_is_a_new_boot() {
    let mut bench = Bench::new(DomainState::Running);
    assert_eq!(bench.order(Command::Reboot, 200), Some(PowerAction::Boot));
    bench.domain.status = Some(DomainStatus { boots: 2, booted_at: at(201), ..bench.domain.observed() });
    let Response::Done(chassis) = bench.run(Command::Reboot, 202) else { panic!("it reboots again") };
    assert!(chassis.is_on() && chassis.boot != Chassis::of(&bench.host).boot);
}

#[test]
fn an_order_that_failed_is_shown_and_then_given_again() {
    let mut bench = Bench::new(DomainState::Undefined);
    assert_eq!(bench.order(Command::PowerOn, 200), Some(PowerAction::Boot));
    bench.domain.status.as_mut().unwrap().failure = Some("no".into());
    assert_eq!(bench.run(Command::PowerOn, 201), Response::Failed(Failure::new(HostErrorType::PowerManagement, "no")));
    assert_eq!(bench.order(Command::PowerOn, 203), Some(PowerAction::Boot));
}

#[test]
fn a_wipe_removes_the_domain_only_once_the_host_shows_that_it_is_off() {
    assert_eq!(Bench::new(DomainState::Running).order(Command::Wipe, 200), Some(PowerAction::CutPower));
    let mut bench = Bench::new(DomainState::Shutoff);
    assert_eq!(bench.order(Command::Wipe, 200), None);
    Libvirt.chassis(&bench.cluster.view(at(200)), &bench.host).write(bench.host.status.as_mut().unwrap());
    assert_eq!(bench.run(Command::Wipe, 200), Response::Pending(vec![Effect::delete(&bench.domain)]));
}

#[test]
fn a_vm_goes_with_its_host_and_does_not_pass_to_a_namesake() {
    let Bench { mut cluster, mut host, domain } = Bench::new(DomainState::Running);
    assert!(upkeep::plan(&cluster.put(host.clone()).view(at(200)), &domain).is_done());
    host.metadata.uid = Some("another".into());
    let plan = upkeep::plan(&cluster.put(host).view(at(200)), &domain);
    assert!(matches!(plan.effects[..], [Effect { action: Action::Delete { .. }, .. }]));
}
