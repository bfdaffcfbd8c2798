//! Defines the options for installing an operator from its OLM bundle.

use std::time::Duration;

use crate::cluster::{bindings::BindRequest, manifests::MissingKinds};

#[derive(Clone, Debug)]
pub struct InstallOptions {
    pub namespace: Option<String>,
    pub missing_kinds: MissingKinds,
    /// The images whose containers should really run (`--image`). They are bound only after the bundle has passed the
    /// preflight checks, so that a refused install changes nothing.
    pub images: Vec<BindRequest>,
    /// How long to wait for each Deployment.
    pub timeout: Duration,
}

impl Default for InstallOptions {
    fn default() -> Self {
        Self {
            namespace: None,
            missing_kinds: MissingKinds::Refuse,
            images: Vec::new(),
            timeout: Duration::from_mins(3),
        }
    }
}
