//! Collects all of one plan's changes to a host's status, so that they go out as a single write.

use std::time::Duration;

use jiff::Timestamp;

use super::{conditions, wait::Wait};
use crate::{
    api::{
        BareMetalHost, BareMetalHostStatus, HostErrorType, HostState, Machine, OperationHistory, OperationSpan,
        OperationalStatus,
        duration::after,
        meta::{Meta, whole_milliseconds},
    },
    controllers::hardware::{self, Command, Failure, Hardware, Response},
    engine::{Effect, Event, Kind, ObjectId, Plan, View},
    model::{power::Chassis, settings::Step},
};

/// The retry delay doubles at most this many times.
const MOST_DOUBLINGS: u32 = 3;

/// Why a plan stops early. The changes that it has made to the host's status up to that point are still written.
pub enum Stop {
    /// The plan ends so that its writes go out. The next step is left to the next plan.
    Yield,
    Wait(Wait),
}

impl From<Wait> for Stop {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

/// The result of one step of a plan. An `Err` ends the plan at that step.
pub type Flow<T = ()> = Result<T, Stop>;

pub struct Draft<'a> {
    pub view: &'a View<'a>,
    pub host: &'a BareMetalHost,
    pub hardware: &'static dyn Hardware,
    pub status: BareMetalHostStatus,
    /// These events are sent only if the status is written.
    announcements: Vec<Event>,
    /// The rest of the plan, apart from the status write.
    plan: Plan<Wait>,
}

impl<'a> Draft<'a> {
    pub fn new(view: &'a View<'a>, host: &'a BareMetalHost) -> Self {
        let status = host.status.clone().unwrap_or_default();
        Self {
            view,
            host,
            hardware: hardware::of_host(view, host),
            status,
            announcements: Vec::new(),
            plan: Plan::idle(),
        }
    }

    pub fn into_plan(mut self, stop: Option<Stop>) -> Plan<Wait> {
        if self.status != self.host.status.clone().unwrap_or_default() {
            conditions::refresh(&mut self.status, self.view.now());
            self.status.last_updated = Some(self.now());
            let write = Effect::patch_status(self.host, |host| host.status = Some(self.status));
            let write = write.map(|write| self.announcements.into_iter().fold(write, Effect::announcing));
            self.plan.effects.splice(..0, write);
        }
        if let Some(Stop::Wait(reason)) = stop {
            self.plan.waiting = Some(reason);
        }
        self.plan
    }

    pub fn state(&self) -> HostState {
        self.status.provisioning.state
    }

    /// Moves the host to another provisioning state, and ends the plan.
    pub fn enter(&mut self, state: HostState) -> Flow {
        let (now, left) = (self.now(), self.state());
        if let Some(span) = span_of(&mut self.status.operation_history, left) {
            span.end = Some(now);
        }
        if let Some(span) = span_of(&mut self.status.operation_history, state) {
            // The new start time is forced to be later than the previous one. An instance's ID is a hash of these start
            // times, so an equal time could give two instances the same ID.
            let start = span.start.map_or(now, |last| now.max(after(last, Duration::from_millis(1))));
            *span = OperationSpan { start: Some(start), end: None };
        }
        self.status.provisioning.state = state;
        Err(Stop::Yield)
    }

    /// If `effect` is `Some`, adds that request to the plan and ends the plan. The host is planned again when the
    /// request is answered.
    pub fn send(&mut self, effect: Option<Effect>) -> Flow {
        let Some(effect) = effect else { return Ok(()) };
        self.plan.effects.push(effect);
        Err(Stop::Yield)
    }

    pub fn remove_annotation(&mut self, key: &str) -> Flow {
        if self.host.annotation(key).is_none() {
            return Ok(());
        }
        self.send(Effect::patch(self.host, |host| host.remove_annotation(key)))
    }

    /// Adds an event that is sent together with the status write.
    pub fn announce(&mut self, reason: &'static str, message: impl ToString) {
        self.announcements.push(self.event(reason, message));
    }

    /// Adds an event about a lasting state, which is reported whether or not the status is written.
    pub fn report(&mut self, reason: &'static str, message: impl ToString) {
        self.plan.events.push(self.event(reason, message));
    }

    /// Builds an event for the host. As in upstream, all of a host's events are `Normal`, errors included.
    fn event(&self, reason: &'static str, message: impl ToString) -> Event {
        let related = self.host.consuming_machine().map(|key| ObjectId { kind: Kind::of::<Machine>(), key });
        Event { related, ..Event::normal(self.host, reason, message) }
    }

    fn now(&self) -> Timestamp {
        whole_milliseconds(self.view.now())
    }
}

/// These methods read and command the host's hardware.
impl Draft<'_> {
    pub fn chassis(&self) -> Chassis {
        Chassis::read(&self.status)
    }

    /// Stores hardware changes that no command caused, such as a power loss. This is done even for a
    /// paused or detached host.
    pub fn notice_chassis(&mut self) {
        self.store(self.hardware.chassis(self.view, self.host));
    }

    /// Gives the hardware a command, and lets the plan continue only once the command is done.
    ///
    /// A failure that persists is written to the status, and counted in `status.errorCount`, only once per retry delay.
    /// The command is still tried on every plan, so it goes ahead as soon as the cause of the failure is gone.
    pub fn run(&mut self, command: Command) -> Flow {
        match self.ask(command) {
            Response::Done(chassis) => {
                self.store(chassis);
                self.status.powered_on = chassis.is_on();
                Ok(())
            }
            Response::Pending(effects) => {
                self.plan.effects.extend(effects);
                Err(Wait::Hardware(command).into())
            }
            Response::Stalled { fault } => Err(Wait::Stalled { command, fault }.into()),
            Response::Failed(failure) => Err(self.fail_and_retry(failure)),
        }
    }

    /// Returns the response that [`Self::run`] would get, without changing the host's status or the plan.
    pub fn ask(&self, command: Command) -> Response {
        let history = &self.status.operation_history;
        let stored_start = match command {
            Command::Inspect => history.inspect.start,
            Command::Install(_) => history.provision.start,
            Command::Wipe => history.deprovision.start,
            _ => None,
        };
        let since = stored_start.unwrap_or_else(|| self.view.first_seen(std::mem::discriminant(&command)));
        self.hardware.run(self.view, self.host, command, since)
    }

    fn store(&mut self, chassis: Chassis) {
        if chassis != self.chassis() {
            chassis.write(&mut self.status);
        }
    }
}

/// These methods set and clear the error fields of the host's status. An error does not change the host's provisioning
/// state.
impl Draft<'_> {
    pub fn has_error(&self, kind: HostErrorType) -> bool {
        self.status.error_type == Some(kind)
    }

    /// Puts a failure that only a user's edit can fix into the status's error fields, unless they show it already. No
    /// retry is scheduled.
    pub fn fail(&mut self, reason: &'static str, failure: Failure) -> Stop {
        if !self.shows(&failure) {
            self.record(reason, &failure);
        }
        Wait::Failed(failure).into()
    }

    /// Puts a failure into the status's error fields. If they show it already, `status.errorCount` rises and the event
    /// is sent again only once the retry delay has passed.
    pub fn fail_and_retry(&mut self, failure: Failure) -> Stop {
        if !self.shows(&failure) || self.is_retry_due() {
            self.record(event_reason(failure.kind), &failure);
        }
        Wait::Failed(failure).into()
    }

    pub fn is_retry_due(&self) -> bool {
        let doublings = self.status.error_count.saturating_sub(1).min(MOST_DOUBLINGS);
        // The delay is at least 10 ms, so that a lasting failure cannot cause a busy loop.
        let first = self.view.settings().delay(Step::Retry, self.host.id()).max(Duration::from_millis(10));
        self.view.has_elapsed(self.status.last_updated.unwrap_or_default(), first * 2u32.pow(doublings))
    }

    /// Clears the host's error after an operation has finished or been given up. A registration error is kept, because
    /// only a successful registration may clear it.
    pub fn clear_work_error(&mut self) {
        if !self.has_error(HostErrorType::Registration) {
            self.clear_error();
        }
    }

    pub fn clear_error(&mut self) {
        self.status.operational_status = OperationalStatus::Ok;
        self.status.error_type = None;
        self.status.error_message.clear();
        self.status.error_count = 0;
    }

    fn shows(&self, failure: &Failure) -> bool {
        self.has_error(failure.kind) && self.status.error_message == failure.message
    }

    fn record(&mut self, reason: &'static str, failure: &Failure) {
        self.status.operational_status = OperationalStatus::Error;
        self.status.error_type = Some(failure.kind);
        self.status.error_message.clone_from(&failure.message);
        self.status.error_count = self.status.error_count.saturating_add(1);
        self.announce(reason, &failure.message);
    }
}

pub fn event_reason(kind: HostErrorType) -> &'static str {
    match kind {
        HostErrorType::Registration => "RegistrationError",
        HostErrorType::ProvisionedRegistration => "ProvisionedRegistrationError",
        HostErrorType::Inspection => "InspectionError",
        HostErrorType::Preparation => "PreparationError",
        HostErrorType::Provisioning => "ProvisioningError",
        HostErrorType::PowerManagement => "PowerManagementError",
        HostErrorType::Servicing => "ServicingError",
    }
}

fn span_of(history: &mut OperationHistory, state: HostState) -> Option<&mut OperationSpan> {
    match state {
        HostState::Registering => Some(&mut history.register),
        HostState::Inspecting => Some(&mut history.inspect),
        HostState::Provisioning => Some(&mut history.provision),
        HostState::Deprovisioning => Some(&mut history.deprovision),
        _ => None,
    }
}
