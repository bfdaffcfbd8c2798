//! Defines `ClusterName`, and checks that a cluster's name is valid.

use std::{fmt, str::FromStr};

use anyhow::{Result, ensure};
use uuid::Uuid;

use crate::api::identity::Digest;

/// A cluster's name: a DNS label, since it names a folder and is the value of Kubernetes labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterName(String);

impl ClusterName {
    pub const DEFAULT: &str = crate::api::DEFAULT_CLUSTER_NAME;

    /// A random name for a throw-away cluster.
    pub fn random(prefix: &'static str) -> Self {
        Self(format!("{prefix}-{}", Digest(Uuid::new_v4().as_u128()).name_suffix()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ClusterName {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        ensure!(
            (1..=63).contains(&name.len()) && name.chars().all(allowed) && name.trim_matches('-') == name,
            "a cluster's name is 1 to 63 lower-case letters, digits and inner hyphens"
        );
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_dns_label() {
        for good in ["a", "ci-42", &"x".repeat(63)] {
            assert!(good.parse::<ClusterName>().is_ok(), "{good}");
        }
        for bad in ["", "..", "a/b", "Dev", "-a", "a-", "a b", &"x".repeat(64)] {
            assert!(bad.parse::<ClusterName>().is_err(), "{bad}");
        }
    }
}
