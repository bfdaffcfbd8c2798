//! Emulates a host's BMC: carries out accepted reset requests, and clears a one-time boot override after use.

use super::{
    backend::{Command, Failure, Progress, Response},
    select::of_host,
};
use crate::{
    api::{
        BareMetalHost,
        meta::{Meta, whole_milliseconds},
    },
    engine::{Effect, Plan, Planner, View},
    model::{
        bmc::{BmcState, BootOverride, BootPersistence, BootTarget, Reset, ResetType},
        object::ObjectId,
        reason::{Code, Explain, Reason},
        settings::Step,
    },
};

pub fn planner() -> Planner {
    Planner::for_each(plan)
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Wait {
    #[error("the BMC's reset {0} is under way")]
    UnderWay(ResetType),
    #[error("the host controller notices the BMC's reset {0} at its next poll (--delay {step})", step = Step::PowerPoll)]
    Poll(ResetType),
}

impl Explain for Wait {
    fn explain(&self, _: &ObjectId) -> Reason {
        match self {
            Self::UnderWay(_) => Reason::new(Code::HostBusy, self),
            Self::Poll(_) => Reason::new(Code::PowerPoll, self),
        }
    }
}

/// Returns the ID of the host's current boot, or `None` while the host is off.
pub fn present_boot(view: &View, host: &BareMetalHost) -> Option<String> {
    of_host(view, host).chassis(view, host).boot.map(|boot| boot.id.to_string())
}

/// Stores a reset request in `state.reset`, if the BMC accepts it. This module's planner carries it out later.
pub fn reset(view: &View, host: &BareMetalHost, state: &mut BmcState, type_: ResetType) -> Result<(), Failure> {
    state.reset = accept(view, host, type_)?.or(state.reset.take());
    Ok(())
}

/// Sets the boot device, either for the next boot only or for every boot.
pub fn override_boot(view: &View, host: &BareMetalHost, state: &mut BmcState, boot: BootOverride) {
    let set_during = present_boot(view, host).filter(|_| boot.enabled == BootPersistence::Once);
    state.boot = BootOverride { set_during, ..boot };
}

/// Returns the reset to carry out, or `None` if the BMC accepts the request but does nothing. If the host is off, a
/// restart request becomes a power-on.
fn accept(view: &View, host: &BareMetalHost, type_: ResetType) -> Result<Option<Reset>, Failure> {
    let during = present_boot(view, host);
    let type_ = if during.is_none() && command(type_) == Some(Command::Reboot) { ResetType::On } else { type_ };
    let Some(command) = command(type_) else { return Ok(None) };
    let at = whole_milliseconds(view.now());
    let reset = Reset { type_, at, during, generation: host.metadata.generation };
    match of_host(view, host).run(view, host, command, at) {
        Response::Failed(failure) => Err(failure),
        Response::Stalled { .. } => Ok(None),
        Response::Done(_) | Response::Pending(_) => Ok(Some(reset)),
    }
}

/// Translates a reset into a hardware command. A non-maskable interrupt needs no command, since the host keeps running.
fn command(type_: ResetType) -> Option<Command> {
    match type_ {
        ResetType::On | ResetType::ForceOn => Some(Command::PowerOn),
        ResetType::ForceOff => Some(Command::PowerOff { hard: true }),
        ResetType::GracefulShutdown => Some(Command::PowerOff { hard: false }),
        ResetType::GracefulRestart | ResetType::ForceRestart => Some(Command::Reboot),
        ResetType::Nmi => None,
    }
}

fn plan(view: &View, host: &BareMetalHost) -> Plan<Wait> {
    let stored = BmcState::of(host);
    let mut state = stored.clone();
    if state.boot.enabled == BootPersistence::Once
        && present_boot(view, host).is_some_and(|boot| Some(boot) != state.boot.set_during)
    {
        state.boot = BootOverride {
            target: BootTarget::None,
            enabled: BootPersistence::Disabled,
            set_during: None,
            ..state.boot
        };
    }
    let plan = state.reset.as_ref().map_or_else(Plan::idle, |reset| carry_out(view, host, reset));
    if plan.is_done() {
        state.reset = None;
    }
    if state == stored { plan } else { plan.and(Effect::patch(host, |host| state.write(host))) }
}

/// Plans the next step of a reset. The plan is idle once nothing is left to do or to wait for.
fn carry_out(view: &View, host: &BareMetalHost, reset: &Reset) -> Plan<Wait> {
    let Some(command) = command(reset.type_) else { return Plan::idle() };
    let hardware = of_host(view, host);
    let chassis = hardware.chassis(view, host);
    let is_due = present_boot(view, host) == reset.during && chassis.is_on() != (command == Command::PowerOn);
    if is_due {
        let plan = Plan::wait(Wait::UnderWay(reset.type_));
        return match hardware.run(view, host, command, reset.at).stored_on(host) {
            Progress::Done => plan,
            Progress::UnderWay(effects) => plan.and_all(effects),
            // A fault began after the BMC accepted the request, so the request is dropped.
            Progress::Stalled { .. } | Progress::Failed(_) => Plan::idle(),
        };
    }
    let poll = view.settings().delay(Step::PowerPoll, host.id());
    let is_as_wanted = chassis.is_on() == host.spec.online;
    if is_as_wanted || Reset::unnoticed(host).is_none() || view.has_elapsed(reset.at.max(chassis.since), poll) {
        return Plan::idle();
    }
    Plan::wait(Wait::Poll(reset.type_))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{
        api::identity::{Digest, InstanceId},
        engine::Snapshot,
        model::{
            Settings,
            power::{Boot, Chassis},
            settings::Pace,
        },
    };

    /// A running host that was told to reset at second 100.
    struct Bench {
        cluster: Snapshot,
        host: BareMetalHost,
    }

    impl Bench {
        fn new(pace: Pace, type_: ResetType) -> Self {
            let (mut cluster, mut host) = (Snapshot::default(), BareMetalHost::default());
            cluster.put(Settings { pace, ..Settings::default() }.to_config_map());
            host.spec.online = true;
            let boot = Some(Boot::first_of(InstanceId(Digest(1))));
            Chassis { boot, ..Chassis::default() }.write(host.status.get_or_insert_default());
            let reset = accept(&cluster.view(Timestamp::from_second(100).unwrap()), &host, type_).unwrap();
            BmcState { reset, ..BmcState::default() }.write(&mut host);
            Self { cluster, host }
        }

        /// Runs the planner until it writes nothing, and returns what it then waits for.
        fn settle(&mut self, second: i64) -> Option<Wait> {
            let plan = plan(&self.cluster.view(Timestamp::from_second(second).unwrap()), &self.host);
            let Some(write) = plan.effects.first() else { return plan.waiting };
            self.host = write.applied_to(&self.host);
            self.settle(second)
        }
    }

    #[test]
    fn a_power_off_goes_unnoticed_for_long_enough_to_be_seen_at_every_pace() {
        for pace in [Pace::Instant, Pace::Fast, Pace::Real] {
            let mut bench = Bench::new(pace, ResetType::ForceOff);
            for second in [115, 124] {
                assert_eq!(bench.settle(second), Some(Wait::Poll(ResetType::ForceOff)), "{pace}");
                assert!(!Chassis::of(&bench.host).is_on() && Reset::unnoticed(&bench.host).is_some());
            }
            assert_eq!((bench.settle(200), BmcState::of(&bench.host)), (None, BmcState::default()));
        }
    }

    #[test]
    fn an_edit_of_the_spec_ends_the_wait() {
        let mut bench = Bench::new(Pace::Instant, ResetType::ForceOff);
        bench.settle(100);
        bench.host.metadata.generation = Some(2);
        assert_eq!((Reset::unnoticed(&bench.host), bench.settle(100)), (None, None));
    }

    #[test]
    fn a_restart_takes_its_time_and_happens_once() {
        let mut bench = Bench::new(Pace::Real, ResetType::ForceRestart);
        let first = Chassis::of(&bench.host).boot;
        assert_eq!(bench.settle(105), Some(Wait::UnderWay(ResetType::ForceRestart)));
        assert_eq!(Chassis::of(&bench.host).boot, first);
        assert_eq!(bench.settle(115), None);
        assert!(Chassis::of(&bench.host).boot.is_some_and(|boot| Some(boot) != first));
    }
}
