//! Tests that take turns on one cluster, because starting a cluster costs more than most of them do.

use std::{
    env, mem,
    ops::ControlFlow,
    panic,
    process::Command,
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use super::{diagnostics, prerequisites};

/// Declares a group of scenarios that run in the order written, each on what the earlier ones left.
///
/// ```ignore
/// scenarios! {
///     scaling:
///     { let cluster = TestCluster::up("").await; }
///     a_set_grows(&cluster).await;
///     a_set_shrinks(&cluster).await;
/// }
/// ```
///
/// Each call becomes a test, such as `FILE::scaling::a_set_shrinks`. Braces hold statements that set up
/// the scenarios after them. The group runs once, up to the last scenario that the command line selects.
macro_rules! scenarios {
    ($group:ident: $($({ $($set_up:tt)* })? $scenario:ident $arguments:tt $(.$await:tt)?;)+) => {
        async fn $group(progress: &mut $crate::harness::Progress) {
            $(
                $($($set_up)*)?
                $scenario $arguments $(.$await)?;
                if progress.pass().is_break() {
                    return;
                }
            )+
        }

        mod $group {
            static GROUP: $crate::harness::Group = $crate::harness::Group::new(
                module_path!(),
                &[$(stringify!($scenario)),+],
                |progress| tokio::runtime::Runtime::new().unwrap().block_on(super::$group(progress)),
            );
            $(
                #[test]
                fn $scenario() {
                    GROUP.assert_passed(stringify!($scenario));
                }
            )+
        }
    };
}
pub(crate) use scenarios;

/// The scenarios of one [`scenarios!`]. The first of their tests to start runs them, and each then reports its own result.
pub struct Group {
    module_path: &'static str,
    scenarios: &'static [&'static str],
    body: fn(&mut Progress),
    outcome: OnceLock<Outcome>,
}

struct Outcome {
    /// How long each scenario that passed took, with its set-up.
    passed: Vec<Duration>,
    remainder: Remainder,
}

/// What became of the scenarios after those that passed.
#[derive(Debug, PartialEq)]
enum Remainder {
    NotSelected,
    /// A prerequisite is missing, and the user has been told.
    Skipped,
    /// The first of them failed with this report, or the clean-up did if there are none.
    Failed(String),
}

impl Group {
    pub const fn new(module_path: &'static str, scenarios: &'static [&'static str], body: fn(&mut Progress)) -> Self {
        Self { module_path, scenarios, body, outcome: OnceLock::new() }
    }

    pub fn assert_passed(&self, scenario: &str) {
        let position = self.scenarios.iter().position(|name| *name == scenario).unwrap();
        let wanted = self.count_up_to_last_selected();
        assert!(position < wanted, "{scenario} runs, but `--list` does not select it");
        let Outcome { passed, remainder } = self.outcome.get_or_init(|| self.run(wanted));
        if let Some(duration) = passed.get(position) {
            eprintln!("{scenario} took {duration:.1?}");
        }
        let Remainder::Failed(report) = remainder else { return };
        let failed = passed.len().min(wanted - 1);
        assert!(position != failed, "scenario {scenario} failed\n{report}");
        // The report is long, so it is repeated only if the failed scenario has no test in this run.
        let report = if self.is_selected(failed) { "" } else { report };
        assert!(position < failed, "not run, because the earlier scenario {} failed\n{report}", self.scenarios[failed]);
    }

    /// As the test runner names it, without the crate.
    fn name(&self) -> &str {
        self.module_path.split_once("::").unwrap().1
    }

    fn is_selected(&self, position: usize) -> bool {
        let line = format!("{}::{}: test", self.name(), self.scenarios[position]);
        selected_tests().lines().any(|selected| selected == line)
    }

    fn count_up_to_last_selected(&self) -> usize {
        (0..self.scenarios.len()).rfind(|position| self.is_selected(*position)).map_or(0, |last| last + 1)
    }

    /// Runs the first `wanted` scenarios on a thread that is named after the group, since messages quote that name.
    fn run(&self, wanted: usize) -> Outcome {
        let run = || {
            let mut progress = Progress { wanted, passed: Vec::new(), since: Instant::now() };
            let result = diagnostics::collect(panic::AssertUnwindSafe(|| (self.body)(&mut progress)));
            let remainder = match result {
                Err(report) => Remainder::Failed(report),
                Ok(()) if progress.passed.len() == wanted => Remainder::NotSelected,
                Ok(()) if prerequisites::has_skipped() => Remainder::Skipped,
                Ok(()) => Remainder::Failed("its set-up returned early, and named no missing prerequisite".into()),
            };
            Outcome { passed: progress.passed, remainder }
        };
        let thread = thread::Builder::new().name(self.name().into());
        thread::scope(|scope| thread.spawn_scoped(scope, run).unwrap().join().unwrap())
    }
}

/// How far a running group has come.
pub struct Progress {
    wanted: usize,
    passed: Vec<Duration>,
    since: Instant,
}

impl Progress {
    /// Records that a scenario has passed, and says whether another is wanted.
    pub fn pass(&mut self) -> ControlFlow<()> {
        self.passed.push(mem::replace(&mut self.since, Instant::now()).elapsed());
        if self.passed.len() < self.wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

/// The tests that this run's command line selects. libtest tells that only through `--list`.
fn selected_tests() -> &'static str {
    static LIST: OnceLock<String> = OnceLock::new();
    LIST.get_or_init(|| {
        let list = Command::new(env::current_exe().unwrap()).arg("--list").args(env::args_os().skip(1)).output();
        String::from_utf8(list.unwrap().stdout).unwrap()
    })
}

mod tests {
    use super::*;

    fn run(wanted: usize, body: fn(&mut Progress)) -> Outcome {
        Group::new("e2e::group", &["first", "second", "third"], body).run(wanted)
    }

    #[test]
    fn a_failure_is_reported_with_its_place_after_the_scenarios_that_passed() {
        let outcome = run(3, |progress| {
            let _ = progress.pass();
            diagnostics::add("the log");
            panic!("the second failed");
        });
        let Remainder::Failed(report) = outcome.remainder else { panic!("the group did not fail") };
        assert_eq!(outcome.passed.len(), 1);
        assert!(["the second failed", file!(), "the log"].iter().all(|part| report.contains(part)), "{report}");
    }

    #[test]
    fn a_group_stops_after_the_last_scenario_that_is_wanted() {
        let outcome = run(2, |progress| while progress.pass().is_continue() {});
        assert_eq!((outcome.passed.len(), outcome.remainder), (2, Remainder::NotSelected));
    }

    #[test]
    fn a_silent_early_return_is_a_failure() {
        assert!(matches!(run(3, |_| {}).remainder, Remainder::Failed(_)));
    }
}
