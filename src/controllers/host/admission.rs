//! Limits the number of hosts that the controller manages. A host within the limit is admitted by being given the host
//! finalizer.

use std::convert::Infallible;

use super::wait::Wait;
use crate::{
    api::{BareMetalHost, HostErrorType, HostState, MAX_MACHINES, OperationalStatus, keys, meta::Meta},
    engine::{Effect, Event, Index, Plan, View},
};

#[derive(Hash)]
enum Admission {
    Admitted,
    Pending,
    Ignored,
}

const BY_ADMISSION: Index<BareMetalHost, Admission> = Index::new("admission", |host| {
    let admission = match is_admitted(host) {
        true => Admission::Admitted,
        false if host.is_deleting() || host.annotation(keys::PAUSED).is_some() => Admission::Ignored,
        false => Admission::Pending,
    };
    vec![admission]
});

pub fn is_admitted(host: &BareMetalHost) -> bool {
    host.has_finalizer(keys::HOST_FINALIZER)
}

pub fn is_refused(host: &BareMetalHost) -> bool {
    host.state() == HostState::New && host.status.as_ref().is_some_and(|status| status.error_type.is_some())
}

pub fn plan(view: &View) -> Plan<Infallible> {
    let pending = view.find(&BY_ADMISSION, &Admission::Pending);
    if pending.is_empty() {
        return Plan::idle();
    }
    let room = MAX_MACHINES.saturating_sub(view.count(&BY_ADMISSION, &Admission::Admitted));
    let decisions = pending.into_iter().enumerate().filter_map(|(place, host)| match place < room {
        true => Effect::patch(host, |host| host.add_finalizer(keys::HOST_FINALIZER)),
        false => refuse(host),
    });
    Plan::from_iter(view.batch(decisions))
}

fn refuse(host: &BareMetalHost) -> Option<Effect> {
    let write = Effect::patch_status(host, |host| {
        let status = host.status.get_or_insert_default();
        status.operational_status = OperationalStatus::Error;
        status.error_type = Some(HostErrorType::Registration);
        status.error_message = Wait::OverLimit.to_string();
    });
    Some(write?.announcing(Event::normal(host, "RegistrationError", Wait::OverLimit)))
}
