//! Derives a host's six conditions from the rest of its status.

use jiff::Timestamp;

use crate::api::{
    BareMetalHostStatus, Condition, ConditionStatus, HostErrorType, HostState as State, OperationalStatus,
};

pub fn refresh(status: &mut BareMetalHostStatus, now: Timestamp) {
    let state = status.provisioning.state;
    let in_state = format!("{state:?}");
    let is_provisioned = matches!(state, State::Provisioned | State::ExternallyProvisioned);
    let is_steady = is_provisioned || matches!(state, State::New | State::Unmanaged | State::Available);

    let manageable = match (state, status.error_type) {
        (_, Some(HostErrorType::Registration | HostErrorType::ProvisionedRegistration)) => {
            (false, "RegistrationFailed")
        }
        (State::New | State::Unmanaged, _) => (false, "NotManaged"),
        (State::Registering, _) => (false, "Registering"),
        (_, Some(HostErrorType::PowerManagement)) => (false, "PowerFailure"),
        _ => (true, "Manageable"),
    };
    let available = if state == State::Available { (true, "Available") } else { (false, "NotAvailable") };
    let provisioned = if is_provisioned { (true, in_state.as_str()) } else { (false, "NotProvisioned") };
    let ready = match status.operational_status {
        OperationalStatus::Error if is_provisioned => (false, "Error"),
        OperationalStatus::Servicing if is_provisioned => (false, "Servicing"),
        OperationalStatus::Detached if is_provisioned => (false, "Detached"),
        _ => provisioned,
    };
    let progressing = if is_steady { (false, "NotProgressing") } else { (true, in_state.as_str()) };
    let healthy = if manageable.0 { (ConditionStatus::True, "Healthy") } else { (ConditionStatus::Unknown, "Unknown") };

    let plain = [
        ("Manageable", manageable),
        ("AvailableForProvisioning", available),
        ("Provisioned", provisioned),
        ("Ready", ready),
        ("Progressing", progressing),
    ];
    let plain = plain.map(|(type_, (holds, reason))| (type_, (holds.into(), reason)));
    for (type_, (holds, reason)) in plain.into_iter().chain([("Healthy", healthy)]) {
        // Upstream's schema requires a message, even if it is empty.
        status.conditions.set_keeping_time(Condition::new(type_, holds).with_reason(reason).with_message(""), now);
    }
}
