//! What the end-to-end tests share: clusters, ways to run programs, and waits.
//!
//! ```ignore
//! let cluster = TestCluster::up("--workers 1").await;
//! cluster.kubectl("scale machineset worker --replicas=0");
//! gone(&cluster.nodes(), "worker-0").await;
//! ```

mod answers;
mod archive;
mod bare;
mod browser;
mod cluster;
mod denials;
mod golden;
mod holds;
mod http;
mod machines;
mod parts;
mod prerequisites;
mod recorder;
mod run;
mod sandbox;
mod scenarios;
mod shutdown_operator;
mod state;
mod wait;
mod writes;

pub use self::http::{http_builder, http_client};
pub use answers::root_cause;
pub use archive::{docker_archive, tar_of, zip_folder};
pub use bare::BareCluster;
pub use browser::{Browser, WIDTHS};
pub use cluster::TestCluster;
pub use denials::{Denials, Write};
pub use golden::{assert_golden, without_ages};
pub use holds::{HOLDS, Held, Hold};
pub use machines::{condition, machine_set, patch};
pub use prerequisites::{has_skipped, has_tools, is_soak, rounds, skip, upstream_crds};
pub use recorder::Recorder;
pub use run::{Run, Running};
pub use sandbox::Sandbox;
pub(crate) use scenarios::scenarios;
pub use shutdown_operator::ShutdownOperator;
pub use state::State;
#[cfg(feature = "libvirt")]
pub use wait::expect_slow_progress;
pub use wait::{eventually, gone, until, until_it_prints};
