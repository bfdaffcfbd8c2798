//! Why a pool's MachineConfigs cannot be rendered.

use super::{parse::InvalidConfig, reconcilable::Unreconcilable};
use crate::{
    api::selector::{Selector, SelectorError},
    engine::Refusal,
};

/// In upstream's words.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RenderError {
    #[error("invalid label selector in spec.{0}: {1}")]
    BadSelector(&'static str, SelectorError),
    #[error("no MachineConfigs found matching selector {0}")]
    NoInputs(Selector),
    #[error("could not generate rendered MachineConfig: {cause}")]
    Invalid { config: String, cause: InvalidConfig },
    #[error(
        "could not generate rendered MachineConfig: reconciliation failed between current config {current:?} \
         and base config {config:?}: {cause}"
    )]
    Unreconcilable { current: String, config: String, cause: Unreconcilable },
    #[error("{0}")]
    Refused(Refusal),
}

impl RenderError {
    /// The MachineConfig to mend.
    pub fn culprit(&self) -> Option<&str> {
        match self {
            Self::Invalid { config, .. } | Self::Unreconcilable { config, .. } => Some(config),
            Self::BadSelector(..) | Self::NoInputs(_) | Self::Refused(_) => None,
        }
    }
}
