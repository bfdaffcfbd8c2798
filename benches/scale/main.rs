//! Measures the speed and the memory use of a release build, at `--pace instant`.
//!
//! `cargo bench` runs every scenario; `cargo bench --bench scale -- --help` shows how to pick some.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

#[expect(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;

mod containers;
mod dumps;
mod explore;
mod floor;
mod proxy;
mod report;
mod round_trip;
mod scenarios;
mod snapshots;
mod usage;
mod variant;
mod volumes;

use std::{fs, path::PathBuf};

use clap::{Parser, ValueEnum};

use self::{report::Report, variant::Variant};

#[derive(Parser)]
struct Args {
    /// What to measure [default: all]
    #[arg(value_enum)]
    scenarios: Vec<Scenario>,
    /// How often to measure each thing; the median is reported
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// How many Machines `round-trip` scales to
    #[arg(long, value_delimiter = ',', default_value = "1,10,100,1000")]
    sizes: Vec<usize>,
    /// The Nodes of `restore-among`
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(10..))]
    nodes: u16,
    /// The rounds of `restore-rounds`
    #[arg(long, default_value_t = 200)]
    rounds: usize,
    /// The least number of trials in `trials`
    #[arg(long, default_value_t = 500)]
    trials: usize,
    /// Another build of fauxmetal, such as the last release, to measure beside this one
    #[arg(long, value_name = "PROGRAM", value_parser = |path: &str| fs::canonicalize(path))]
    baseline: Option<PathBuf>,
    /// Also write every sample to this file
    #[arg(long, value_name = "FILE", default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/scale.json"))]
    json: PathBuf,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// A warm `up`, beside a bare etcd and API server
    Up,
    /// Scaling a set from 0 to N and back, compared with a plain client that makes as many writes
    RoundTrip,
    /// The emulator's memory over ten round trips, each from 0 to 100 Machines and back
    Growth,
    /// A scale-down of 100 Nodes with 1,000 pods
    Drain,
    /// A pool rollout over 100 Nodes
    Rollout,
    /// Each kind of hold on a deletion, from its release until the Machine is gone
    Release,
    /// How soon a bound pod's process runs, and the memory that 50 such pods use
    Containers,
    /// The time that the proxy adds to a bound pod's read and write
    Proxy,
    /// What the proxy costs a cluster that binds nothing, compared with a cluster that has a bound pod
    Unbound,
    /// 100 and 1,000 pods with a claim each: their start, and their drain
    Volumes,
    /// `why --from` on a must-gather of 100 MB, and on one with ten times the logs
    Dumps,
    /// A restore after a scale-down, without and with a bound operator, beside `up`
    Restore,
    /// A restore of 10 Nodes among 1,000, compared with a restore of the default cluster
    RestoreAmong,
    /// 200 rounds of `chaos` and a restore, with the memory and disk that they leave
    RestoreRounds,
    /// 500 trials of `explore` on a sound operator, and what one costs
    Trials,
    /// Five planted flaws, each found by `explore` and replayed ten times
    Flaws,
    /// 1,000 Nodes: a small scale-down during the scale-up, and then at rest
    Thousand,
    /// 5,000 Nodes at rest for ten minutes, and then one scale-down
    FiveThousand,
}

#[tokio::main]
async fn main() {
    let args = Args::parse();
    let scenarios = if args.scenarios.is_empty() { Scenario::value_variants() } else { &args.scenarios };
    let (mut report, variants) = (Report::default(), Variant::all(args.baseline));
    for scenario in scenarios {
        match scenario {
            Scenario::Up => scenarios::up(&mut report, &variants, args.runs).await,
            Scenario::RoundTrip => {
                for size in &args.sizes {
                    round_trip::beside_the_floor(&mut report, &variants, *size, args.runs).await;
                }
            }
            Scenario::Growth => scenarios::growth(&mut report).await,
            Scenario::Drain => scenarios::drain(&mut report, &variants, args.runs).await,
            Scenario::Rollout => scenarios::rollout(&mut report, &variants, args.runs).await,
            Scenario::Release => {
                for variant in &variants {
                    scenarios::release(&mut report, variant, args.runs).await;
                }
            }
            Scenario::Containers => containers::measure(&mut report).await,
            Scenario::Proxy => proxy::measure(&mut report, &variants, args.runs).await,
            Scenario::Unbound => proxy::unbound(&mut report, args.runs).await,
            Scenario::Volumes => volumes::measure(&mut report, args.runs).await,
            Scenario::Dumps => dumps::measure(&mut report, args.runs).await,
            Scenario::Restore => snapshots::beside_up(&mut report, args.runs).await,
            Scenario::RestoreAmong => snapshots::among(&mut report, args.nodes.into(), args.runs).await,
            Scenario::RestoreRounds => snapshots::rounds(&mut report, args.rounds).await,
            Scenario::Trials => explore::sound(&mut report, args.trials),
            Scenario::Flaws => explore::flaws(&mut report),
            Scenario::Thousand => {
                for variant in &variants {
                    scenarios::thousand(&mut report, variant).await;
                }
            }
            Scenario::FiveThousand => scenarios::five_thousand(&mut report).await,
        }
        fs::write(&args.json, serde_json::to_string_pretty(&report).unwrap()).unwrap();
    }
    println!("{report}\nEvery sample is in {}", args.json.display());
}
