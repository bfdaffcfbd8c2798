//! The clusters that are measured side by side.

use std::{fmt, path::PathBuf};

use crate::harness::{Sandbox, TestCluster};

#[derive(Clone)]
pub enum Variant {
    Plain,
    Lean,
    /// Another build of fauxmetal, without `--lean`.
    Baseline(PathBuf),
}

impl Variant {
    /// Returns the variants to measure, with `Plain` first.
    pub fn all(baseline: Option<PathBuf>) -> Vec<Self> {
        [Self::Plain, Self::Lean].into_iter().chain(baseline.map(Self::Baseline)).collect()
    }

    pub async fn up(&self, flags: &str) -> TestCluster {
        match self {
            Self::Plain => TestCluster::up(flags).await,
            Self::Lean => TestCluster::up(&format!("{flags} --lean")).await,
            Self::Baseline(program) => TestCluster::up_in(Sandbox::with_program(program), flags).await,
        }
    }

    /// A cluster with no workers, and this many available hosts.
    pub async fn with_hosts(&self, count: usize) -> TestCluster {
        let cluster = self.up("--masters 3 --workers 0 --spare-hosts 0").await;
        // Hosts are added 1,000 at a time, since the harness fails any command that runs for more than a few minutes.
        for start in (0..count).step_by(1000) {
            cluster.fauxmetal(&format!("host add --count {}", (count - start).min(1000)));
        }
        cluster
    }
}

/// Formats the variant as a suffix for a scenario's name.
impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "",
            Self::Lean => ", lean",
            Self::Baseline(_) => ", baseline",
        })
    }
}

/// Starts one cluster for each variant (plain, `--lean` or another build). Measurements can then alternate between the
/// clusters, so that a change in the computer's speed affects all variants alike.
pub async fn each_with_hosts(variants: &[Variant], count: usize) -> Vec<(&Variant, TestCluster)> {
    let mut clusters = Vec::new();
    for variant in variants {
        clusters.push((variant, variant.with_hosts(count).await));
    }
    clusters
}
