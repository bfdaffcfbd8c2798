//! Logs in to a host's BMC when the host is new, and again whenever its Secret changes.

use k8s_openapi::api::core::v1::Secret;

use super::{
    config_secrets,
    credentials::{self, Problem},
    draft::{Draft, Flow},
    enrolment, provisioning,
};
use crate::{
    api::{
        HostErrorType, HostState, OperationSpan,
        meta::{Meta, ObjectKey, whole_milliseconds},
    },
    controllers::{hardware::Failure, links},
};

pub fn ensure(draft: &mut Draft) -> Flow {
    if matches!(draft.state(), HostState::New | HostState::Unmanaged) || is_being_torn_down(draft) {
        return Ok(());
    }
    let (view, host) = (draft.view, draft.host);
    let login = host.bmc_driver().map(|driver| (driver, credentials::current(view, host)));
    let (driver, credentials) = match login {
        Ok((driver, Ok(credentials))) => (driver, credentials),
        _ if has_departing_machine(draft) => return Ok(()),
        Err(complaint) => return Err(draft.fail("RegistrationError", failure(complaint))),
        Ok((_, Err(problem))) => {
            if let Problem::Missing(key) = &problem {
                confirm_missing(draft, key)?;
            }
            return Err(draft.fail("BMCCredentialError", failure(problem)));
        }
    };
    if !has_departing_machine(draft) {
        check_network_data(draft)?;
    }

    let has_failed = draft.has_error(HostErrorType::Registration);
    if !has_failed && draft.status.good_credentials == credentials {
        return Ok(());
    }
    draft.status.tried_credentials = credentials.clone();
    let is_new = !enrolment::is_enrolled(host);
    if is_new && let Some(obstacle) = enrolment::obstacle(view, host, driver) {
        return Err(draft.fail("RegistrationError", failure(obstacle)));
    }
    draft.hardware.reach_bmc(view, host).map_err(|failure| draft.fail_and_retry(failure))?;
    draft.status.good_credentials = credentials;
    if draft.state() != HostState::Registering {
        let now = Some(whole_milliseconds(view.now()));
        draft.status.operation_history.register = OperationSpan { start: now, end: now };
    }
    if has_failed {
        draft.clear_error();
    }
    if is_new {
        enrolment::enrol(draft, driver);
        provisioning::record_settings(draft);
    }
    draft.announce("BMCAccessValidated", "Verified access to BMC");
    Ok(())
}

/// Fails if the Secret of `spec.preprovisioningNetworkDataName` is missing.
fn check_network_data(draft: &mut Draft) -> Flow {
    let Some(problem) = config_secrets::for_registration(draft.view, draft.host) else { return Ok(()) };
    if let config_secrets::Problem::Missing(key) = &problem {
        confirm_missing(draft, key)?;
    }
    Err(draft.fail("RegistrationError", failure(format!("failed to read preprovisioningNetworkData: {problem}"))))
}

/// Reads a Secret live before it is first reported as missing, since one that was created together with its host may
/// not be in the cache yet.
fn confirm_missing(draft: &mut Draft, secret: &ObjectKey) -> Flow {
    if draft.has_error(HostErrorType::Registration) {
        return Ok(());
    }
    draft.send(draft.view.confirm::<Secret>(secret, "missing"))
}

/// Whether the host is being deleted or deprovisioned. Such a host skips the BMC login, so that its teardown is not
/// blocked if its BMC Secret has already been deleted.
fn is_being_torn_down(draft: &Draft) -> bool {
    draft.host.is_deleting()
        || match draft.state() {
            HostState::Provisioning | HostState::Provisioned => provisioning::is_withdrawn(draft),
            state => state == HostState::Deprovisioning,
        }
}

/// Whether an externally provisioned host is being powered off because its Machine is being deleted or is gone. Such a
/// host is never deprovisioned, only powered off, so its own state does not show that it is being torn down.
fn has_departing_machine(draft: &Draft) -> bool {
    draft.state() == HostState::ExternallyProvisioned
        && !draft.host.spec.online
        && draft.status.powered_on
        && draft.host.consuming_machine().is_some()
        && links::machine_of_host(draft.view, draft.host).is_none_or(Meta::is_deleting)
}

fn failure(cause: impl ToString) -> Failure {
    Failure::new(HostErrorType::Registration, cause)
}
