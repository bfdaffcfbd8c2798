//! Tunes the Go runtime of the control plane's programs. Go's defaults assume that each program has a large server to
//! itself, but here they all share the user's machine.

use std::num::NonZero;

use serde::{Deserialize, Serialize};

use super::process::Program;

/// The API server's memory limit grows by `MEBIBYTES_PER_STEP` for every this many hosts. It grows in large steps,
/// since each change of the limit needs a restart of the API server.
const HOSTS_PER_STEP: usize = 1250;
const MEBIBYTES_PER_STEP: usize = 1500;
/// Each program other than the API server gets one core for every this many cores of the machine, since the API server
/// does three quarters of the control plane's work.
const CORES_PER_SHARE: usize = 4;

/// The API server's memory limit. The limit is soft: near it, Go collects garbage more often, and nothing fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoryLimit {
    mebibytes: usize,
}

impl MemoryLimit {
    pub fn for_hosts(hosts: usize) -> Self {
        Self { mebibytes: hosts.div_ceil(HOSTS_PER_STEP).max(1) * MEBIBYTES_PER_STEP }
    }
}

impl Default for MemoryLimit {
    fn default() -> Self {
        Self::for_hosts(0)
    }
}

/// Returns the environment variables for a program on a machine with this many cores.
pub fn variables(program: Program, limit: MemoryLimit, cores: NonZero<usize>) -> [(&'static str, String); 3] {
    // Go samples allocations for its heap profile by default. That costs time and memory, so it is turned off.
    let no_sampling = ("GODEBUG", "memprofilerate=0".to_owned());
    match program {
        // The API server makes much garbage, so it collects only when the heap has grown sevenfold or nears the limit.
        Program::KubeApiserver => {
            [("GOGC", "600".to_owned()), ("GOMEMLIMIT", format!("{}MiB", limit.mebibytes)), no_sampling]
        }
        // `GOMAXPROCS` is lowered, because the idle threads of a Go program spin while they look for work, which takes
        // CPU time from the API server.
        _ => {
            [("GOGC", "100".to_owned()), ("GOMAXPROCS", cores.get().div_ceil(CORES_PER_SHARE).to_string()), no_sampling]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_grows_in_steps_and_the_first_holds_a_thousand_nodes() {
        let limits = [0, 15, 1250, 1251, 5003].map(|hosts| MemoryLimit::for_hosts(hosts).mebibytes);
        assert_eq!(limits, [1500, 1500, 1500, 3000, 7500]);
    }

    #[test]
    fn a_small_program_gets_a_quarter_of_the_cores_and_at_least_one() {
        let threads = |cores| variables(Program::Etcd, MemoryLimit::default(), NonZero::new(cores).unwrap())[1].clone();
        assert_eq!([1, 2, 5, 64].map(threads), ["1", "1", "2", "16"].map(|count| ("GOMAXPROCS", count.to_owned())));
    }
}
