//! Lists the reasons why a pool's MachineConfigs cannot be rendered.

use super::{parse::InvalidConfig, reconcilable::Unreconcilable};
use crate::{
    api::selector::{Selector, SelectorError},
    engine::Refusal,
};

/// Why rendering failed. The messages are upstream's.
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
    /// Returns the name of the MachineConfig that causes the error, if a single one does.
    pub fn culprit(&self) -> Option<&str> {
        match self {
            Self::Invalid { config, .. } | Self::Unreconcilable { config, .. } => Some(config),
            Self::BadSelector(..) | Self::NoInputs(_) | Self::Refused(_) => None,
        }
    }
}
