//! Lists the reasons why a KubeletConfig or a ContainerRuntimeConfig has no effect.

use crate::{
    api::selector::SelectorError,
    engine::Refusal,
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

/// Why a config was not applied. Upstream's message is used wherever upstream has the same error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("Error: KubeletConfiguration: {field} is not allowed to be set, but contains: {value}")]
    Forbidden { field: &'static str, value: String },
    #[error("Error: KubeletConfiguration: autoSizingReserved and systemdReserved cannot be set together")]
    TwoReservations,
    #[error("Error: KubeletConfig's LogLevel is not valid [0,10]: {0}")]
    LogLevel(i32),
    #[error("Error: KubeletConfig could not be unmarshalled, err: {0}")]
    Malformed(String),
    #[error("Error: invalid label selector: {0}")]
    BadSelector(#[from] SelectorError),
    #[error("Error: could not find any MachineConfigPool set for {kind}")]
    NoPool { kind: String },
    #[error("Error: invalid {field} {value}, must be {rule}")]
    Invalid { field: &'static str, value: String, rule: String },
    #[error(
        "could not get {program} config key: max number of supported {program} config (10) has been reached. \
         Please delete old {program} configs before retrying"
    )]
    TooMany { program: &'static str },
    #[error("Error: MachineConfig {config} belongs to {kind} {owner}; create this one anew, without annotations")]
    NameTaken { config: String, kind: String, owner: String },
    #[error("Error: {0}")]
    Refused(Refusal),
}

impl Explain for Failure {
    fn explain(&self, config: &ObjectId) -> Reason {
        Reason::new(Code::KubeletConfigFailed, self).with_remedy(Remedy::Edit(config.clone()))
    }
}
