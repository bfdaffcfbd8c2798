//! What a snapshot may be called.

use std::{fmt, str::FromStr};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// A snapshot's name, which is safe as a part of a file's name. Letter case does not matter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SnapshotName(String);

impl FromStr for SnapshotName {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        ensure!(
            name.len() <= 63 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed),
            "a snapshot's name is a letter or a digit, and then up to 62 letters, digits, hyphens, underscores or dots"
        );
        Ok(Self(name.to_ascii_lowercase()))
    }
}

impl TryFrom<String> for SnapshotName {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl fmt::Display for SnapshotName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_no_path() {
        assert_eq!("Clean_v1.2".parse::<SnapshotName>().unwrap().to_string(), "clean_v1.2");
        for bad in ["", "..", ".a", "a/b", "-a", "a b", "é", &"x".repeat(64)] {
            assert!(bad.parse::<SnapshotName>().is_err(), "{bad}");
            assert!(serde_json::from_value::<SnapshotName>(bad.into()).is_err(), "{bad}");
        }
    }
}
