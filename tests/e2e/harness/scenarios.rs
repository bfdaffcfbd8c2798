//! Tests that take turns on one cluster, because starting a cluster costs more than most of them do.

/// Declares a test whose scenarios run in the order written, each on what the earlier ones left.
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
/// The test is named `FILE::scaling`, and prints each scenario's name as it starts. Braces hold statements that set up
/// the scenarios after them. Those statements may return early only after calling `skip` to report a missing
/// prerequisite. Any other early return fails the test.
macro_rules! scenarios {
    ($(#[$attribute:meta])* $group:ident: $($({ $($set_up:tt)* })? $scenario:ident $arguments:tt $(.$await:tt)?;)+) => {
        $(#[$attribute])*
        #[tokio::test(flavor = "multi_thread")]
        async fn $group() {
            let (started, mut has_finished) = (std::time::Instant::now(), false);
            async {
                $(
                    $($($set_up)*)?
                    eprintln!("--- {}, after {:.1?}", stringify!($scenario), started.elapsed());
                    $scenario $arguments $(.$await)?;
                )+
                has_finished = true;
            }
            .await;
            assert!(has_finished || $crate::harness::has_skipped(), "it returned early, and named no missing prerequisite");
        }
    };
}
pub(crate) use scenarios;

mod tests {
    fn fails(message: &str) {
        panic!("{message}");
    }

    scenarios! {
        #[should_panic(expected = "the first")]
        a_group_stops_at_the_first_scenario_that_fails:
        fails("the first");
        fails("the second");
    }

    scenarios! {
        #[should_panic(expected = "named no missing prerequisite")]
        a_silent_early_return_is_a_failure:
        {
            if std::hint::black_box(true) {
                return;
            }
        }
        fails("it went on");
    }
}
