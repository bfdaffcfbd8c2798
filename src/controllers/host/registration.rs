//! Logs in to a host's BMC when the host is new, and again whenever its Secret changes.

use k8s_openapi::api::core::v1::Secret;

use super::{
    credentials::{self, Problem},
    draft::{Draft, Flow},
    provisioning,
};
use crate::{
    api::{
        BmcDriver, HostErrorType, HostState, OperationSpan,
        identity::Digest,
        meta::{Meta, whole_milliseconds},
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
            // A Secret that was created together with its host may not be in the cache yet, so it is read live before
            // it is reported as missing.
            if let (Problem::Missing(key), false) = (&problem, draft.has_error(HostErrorType::Registration)) {
                draft.send(view.confirm::<Secret>(key, "missing"))?;
            }
            return Err(draft.fail("BMCCredentialError", failure(problem)));
        }
    };

    let has_failed = draft.has_error(HostErrorType::Registration);
    if !has_failed && draft.status.good_credentials == credentials {
        return Ok(());
    }
    draft.status.tried_credentials = credentials.clone();
    draft.hardware.reach_bmc(view, host).map_err(|failure| draft.fail_and_retry(failure))?;
    draft.status.good_credentials = credentials;
    if draft.state() != HostState::Registering {
        let now = Some(whole_milliseconds(view.now()));
        draft.status.operation_history.register = OperationSpan { start: now, end: now };
    }
    if has_failed {
        draft.clear_error();
    }
    if draft.status.provisioning.id.is_empty() {
        enrol(draft, driver);
    }
    draft.announce("BMCAccessValidated", "Verified access to BMC");
    Ok(())
}

fn enrol(draft: &mut Draft, driver: BmcDriver) {
    let profile = if driver == BmcDriver::Libvirt { provisioning::LIBVIRT_PROFILE } else { "unknown" };
    draft.status.provisioning.id = Digest::of(&[&draft.host.id(), &"backend"]).uuid().to_string();
    draft.status.hardware_profile = Some(profile.to_owned());
    provisioning::record_settings(draft);
    draft.announce("Registered", "Registered new host");
    draft.announce("ProfileSet", format!("Hardware profile set: {profile}"));
}

/// Whether the host is being torn down. Teardown needs no credentials, so deleting the Secret first cannot block it.
fn is_being_torn_down(draft: &Draft) -> bool {
    draft.host.is_deleting()
        || match draft.state() {
            HostState::Provisioning | HostState::Provisioned => provisioning::is_withdrawn(draft),
            state => state == HostState::Deprovisioning,
        }
}

/// Whether an externally provisioned host is being powered off because its Machine is being deleted or is gone. Such a
/// host's teardown is only a power-off, so only the Machine shows that a teardown is under way.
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
