//! Runs the power cycles that a Metal3Remediation asks for. Their progress is kept in its `status.phase`.

use std::time::Duration;

use kube::ResourceExt;

use super::{
    backup,
    cycle::{Cycle, is_curable},
    wait::Wait,
};
use crate::{
    api::{
        Machine, Metal3Remediation, Metal3RemediationStatus,
        RemediationPhase::{self, DeletingMachine, Failed, Running, Unrecognized, Waiting},
        RemediationStrategy, duration, keys,
        meta::{Meta, whole_seconds},
    },
    engine::{Effect, Event, Plan, View},
};

/// Returns the UID of the Machine whose host this remediation wants powered off, if it wants that now.
pub fn wants_host_off(remediation: &Metal3Remediation) -> Option<&str> {
    owner(remediation)
        .filter(|_| remediation.phase() == Some(Running) && !remediation.is_deleting())
        .map(|(_, uid)| uid)
}

pub fn plan(view: &View, remediation: &Metal3Remediation) -> Plan<Wait> {
    let machine = owner(remediation).and_then(|(name, uid)| {
        view.get::<Machine>(&remediation.key().sibling(name)).filter(|machine| machine.id() == uid)
    });
    let Some(machine) = machine.filter(|machine| is_curable(machine)) else {
        let waiting =
            machine.map_or(Some(Wait::NoMachine), |machine| (!machine.is_deleting()).then_some(Wait::Incurable));
        return Plan { waiting, ..Plan::of(let_go(remediation)) };
    };
    let cycle = Cycle::of(view, machine, format!("{}{}", keys::FENCED_FOR_REMEDIATION, remediation.id()));
    let mut plan = match (cycle, timeout(&remediation.spec.strategy)) {
        (Some(cycle), Ok(timeout)) => Attempt { view, remediation, cycle, timeout }.plan(),
        (None, _) => Plan::wait(Wait::Host),
        (_, Err(invalid)) => {
            let event = Event::warning(remediation, "InvalidStrategy", &invalid);
            Plan::wait(invalid).reporting(event)
        }
    };
    // A deleted remediation keeps its finalizer only while the Machine's Node can still return, so that the Node's
    // saved labels and annotations can be restored.
    if remediation.is_deleting() && !matches!(plan.waiting, None | Some(Wait::PowerOn(_) | Wait::Node(_))) {
        plan = Plan::of(let_go(remediation));
    }
    plan
}

/// Returns the name and UID of the Machine that owns the remediation.
fn owner(remediation: &Metal3Remediation) -> Option<(&str, &str)> {
    let owner = remediation.owner_references().iter().find(|owner| owner.kind == "Machine")?;
    Some((&owner.name, &owner.uid))
}

fn timeout(strategy: &RemediationStrategy) -> Result<Duration, Wait> {
    if strategy.type_ != RemediationStrategy::REBOOT {
        return Err(Wait::UnknownStrategy(strategy.type_.clone()));
    }
    duration::parse(&strategy.timeout).map_err(Wait::BadTimeout)
}

fn let_go(remediation: &Metal3Remediation) -> Option<Effect> {
    Effect::patch(remediation, |remediation| {
        backup::discard(remediation);
        remediation.remove_finalizer(keys::REMEDIATION_FINALIZER);
    })
}

/// A valid remediation of a Machine that has a host.
struct Attempt<'a> {
    view: &'a View<'a>,
    remediation: &'a Metal3Remediation,
    cycle: Cycle<'a>,
    timeout: Duration,
}

impl Attempt<'_> {
    fn plan(&self) -> Plan<Wait> {
        match self.remediation.phase() {
            _ if self.remediation.is_deleting() => self.wind_up(),
            Some(Failed | Unrecognized) => self.restore(),
            Some(DeletingMachine) => self.cycle.replace().map_or_else(|| self.restore(), Plan::of),
            _ if !self.cycle.host.spec.online => self.enter(Failed, |_| {}),
            None => self.begin(0),
            Some(Running) => self.fence(),
            Some(Waiting) => self.wait(),
        }
    }

    fn begin(&self, retries: i32) -> Plan<Wait> {
        self.enter(Running, |status| {
            status.retry_count = retries;
            status.last_remediated = Some(whole_seconds(self.view.now()).into());
        })
    }

    fn fence(&self) -> Plan<Wait> {
        let hold = |remediation: &mut Metal3Remediation| remediation.add_finalizer(keys::REMEDIATION_FINALIZER);
        let fencing =
            Effect::patch(self.remediation, hold).map_or_else(|| self.cycle.fence(self.remediation), Plan::of);
        if fencing.is_done() { self.enter(Waiting, |_| {}) } else { fencing }
    }

    /// Waits for the Node to return, and retries or gives up at the timeout. As in upstream, the timeout is not checked
    /// before the host is on.
    fn wait(&self) -> Plan<Wait> {
        let restoring = self.restore();
        if !restoring.effects.is_empty() || matches!(restoring.waiting, Some(Wait::PowerOn(_))) {
            return restoring;
        }
        if !self.has_timed_out() {
            return Plan::wait(restoring.waiting.unwrap_or(Wait::Verdict));
        }
        let retries = self.remediation.status.as_ref().map_or(0, |status| status.retry_count);
        if retries < self.remediation.spec.strategy.retry_limit {
            return self.begin(retries + 1);
        }
        Effect::patch(self.cycle.host, |host| host.annotate(keys::UNHEALTHY_HOST, "capm3/UnhealthyNode"))
            .map_or_else(|| self.enter(DeletingMachine, |_| {}), Plan::of)
    }

    /// Finishes a deleted remediation. A health check deletes the remediation as soon as the Node is back, which may be
    /// before the Node's labels and annotations are restored.
    fn wind_up(&self) -> Plan<Wait> {
        let restoring = self.restore();
        let is_pointless = restoring.waiting.is_some() && (!backup::exists(self.remediation) || self.has_timed_out());
        if is_pointless { Plan::of(let_go(self.remediation)) } else { restoring }
    }

    fn restore(&self) -> Plan<Wait> {
        match self.cycle.returned_node() {
            Ok(node) => Plan::of(backup::restore(node, self.remediation).or_else(|| let_go(self.remediation))),
            Err(wait) => Plan::wait(wait),
        }
    }

    fn has_timed_out(&self) -> bool {
        let began = self.remediation.status.as_ref().and_then(|status| status.last_remediated.as_ref());
        self.view.has_elapsed(began.map_or(self.remediation.created_at(), |time| time.0), self.timeout)
    }

    fn enter(&self, phase: RemediationPhase, change: impl FnOnce(&mut Metal3RemediationStatus)) -> Plan<Wait> {
        Plan::of(Effect::patch_status(self.remediation, |remediation| {
            let status = remediation.status.get_or_insert_default();
            status.phase = Some(phase);
            change(status);
        }))
    }
}
