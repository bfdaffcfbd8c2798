//! The versions of OpenShift that a cluster can run, and everything that depends on the version.

use semver::Version;
use serde::{Deserialize, Serialize};

/// A minor version of OpenShift.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::VariantArray,
)]
#[non_exhaustive]
pub enum OpenShift {
    /// OpenShift 4.20, on Kubernetes 1.33
    #[serde(rename = "4.20")]
    #[value(name = "4.20")]
    V4_20,
    /// OpenShift 4.21, on Kubernetes 1.34
    #[default]
    #[serde(rename = "4.21")]
    #[value(name = "4.21")]
    V4_21,
}

impl OpenShift {
    /// The exact release, such as 4.21.0, that a new cluster of this version starts on.
    pub(crate) fn first_release(self) -> Version {
        match self {
            Self::V4_20 => Version::new(4, 20, 0),
            Self::V4_21 => Version::new(4, 21, 0),
        }
    }

    /// The version of the control plane's programs, which the kubelets report too.
    pub(crate) fn kubernetes(self) -> Version {
        match self {
            Self::V4_20 => Version::new(1, 33, 4),
            Self::V4_21 => Version::new(1, 34, 3),
        }
    }

    /// The kernel version that Nodes report, without its architecture suffix such as `.x86_64`.
    pub(crate) fn kernel(self) -> &'static str {
        match self {
            Self::V4_20 => "5.14.0-570.49.1.el9_6",
            Self::V4_21 => "5.14.0-570.62.1.el9_6",
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied()
    }

    pub(crate) fn next(self) -> Option<Self> {
        Self::all().find(|later| *later > self)
    }

    /// The minor version that a release such as 4.21.5 belongs to.
    pub(crate) fn of_release(release: &Version) -> Option<Self> {
        Self::all().find(|it| has_same_minor(&it.first_release(), release))
    }

    pub(crate) fn on_kubernetes(version: &Version) -> Option<Self> {
        Self::all().find(|it| has_same_minor(&it.kubernetes(), version))
    }

    /// The name of the update channel that offers this version, such as `stable-4.21`.
    pub(crate) fn channel(self) -> String {
        format!("stable-{self}")
    }
}

impl std::fmt::Display for OpenShift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Version { major, minor, .. } = self.first_release();
        write!(f, "{major}.{minor}")
    }
}

pub fn has_same_minor(one: &Version, other: &Version) -> bool {
    (one.major, one.minor) == (other.major, other.minor)
}

/// The name of a release's container image. No such image exists, and nothing pulls it.
pub fn release_image(release: &Version) -> String {
    format!("fauxmetal.test/openshift-release:{release}")
}
