//! What the page shows of the cluster: all of the counts, and the cards, rows and faults that most need attention.
//!
//! The overview's size does not grow with the cluster.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    cards::{Card, cards},
    filter::{Excerpt, Filter},
    rows::{self, ActiveFault, Listing, Row},
};
use crate::{
    api::{DEFAULT_CLUSTER_NAME, Infrastructure},
    diagnose::{
        timeline::Tone,
        why::{self, Addressing, Explanation},
    },
    engine::View,
};

const MOST_ROWS: usize = 20;
const MOST_FAULTS: usize = 10;

/// The cluster's state at one moment, as the dashboard shows it, before the user's search filter is applied.
pub struct Reading {
    cluster: Option<String>,
    addressing: Addressing,
    waiting: Vec<Explanation>,
    listings: Vec<Listing>,
    refusals: Option<Listing>,
    faults: Vec<ActiveFault>,
}

#[derive(Serialize)]
pub struct Overview<'a> {
    /// The emulator's current time, which the page uses for its countdowns.
    now: Timestamp,
    cluster: Option<&'a str>,
    tables: Vec<Table<'a>>,
    faults: Excerpt<&'a ActiveFault>,
    waits: Excerpt<Card>,
}

#[derive(Serialize)]
struct Table<'a> {
    title: &'static str,
    columns: &'static [&'static str],
    /// How many objects are in each state, whatever the filter.
    counts: Vec<Count>,
    rows: Excerpt<&'a Row>,
}

#[derive(Serialize)]
struct Count {
    tone: Tone,
    state: String,
    count: usize,
}

impl Reading {
    /// Reads the cluster's state from `view`. `is_from_up` tells whether `fauxmetal up` made the cluster. Only for such
    /// a cluster do the commands that the page suggests include `--name`.
    pub fn of(view: &View, is_from_up: bool) -> Self {
        let infrastructure = view.named::<Infrastructure>("cluster").and_then(|it| it.status.as_ref());
        let cluster = infrastructure.map(|status| status.infrastructure_name.clone());
        let name = cluster.clone().filter(|name| is_from_up && name != DEFAULT_CLUSTER_NAME);
        let flags = name.into_iter().flat_map(|name| ["--name".to_owned(), name]).collect();
        let waiting = why::explain_waiting(view);
        Self {
            cluster,
            addressing: Addressing { flags, kubeconfig: None },
            listings: rows::listings(view, &waiting),
            waiting,
            refusals: rows::refusals(view),
            faults: rows::faults(view),
        }
    }

    pub fn overview(&self, filter: &str, now: Timestamp) -> Overview<'_> {
        let filter = Filter::new(filter);
        let faults = self.faults.iter().filter(|fault| filter.admits(fault.terms())).collect();
        Overview {
            now,
            cluster: self.cluster.as_deref(),
            tables: self.listings.iter().chain(&self.refusals).map(|listing| Table::new(listing, &filter)).collect(),
            faults: Excerpt::of(faults, MOST_FAULTS),
            waits: cards(&self.waiting, &self.listings, &filter, &self.addressing),
        }
    }
}

impl<'a> Table<'a> {
    fn new(Listing { title, columns, rows }: &'a Listing, filter: &Filter) -> Self {
        let counts = rows.iter().map(|row| (row.tone, &row.state)).counts().into_iter().sorted();
        let counts = counts.map(|((tone, state), count)| Count { tone, state: state.clone(), count }).collect_vec();
        let mut rows = rows.iter().filter(|row| filter.admits(row.terms())).collect_vec();
        rows.sort_by(|a, b| urgency(a, &counts).cmp(&urgency(b, &counts)));
        Self { title, columns, counts, rows: Excerpt::of(rows, MOST_ROWS) }
    }
}

/// The sort key of a row. Problems come first, then the oldest deletions, and then the rarest states, so that many
/// similar rows do not hide a rare one. Names sort by number: `worker-2` comes before `worker-10`.
fn urgency<'a>(row: &'a Row, counts: &[Count]) -> impl Ord + use<'a> {
    let crowd = counts.iter().find(|it| it.state == row.state).map(|it| it.count);
    let stem = row.name.trim_end_matches(|c: char| c.is_ascii_digit());
    (row.tone, row.deleted_at.unwrap_or(Timestamp::MAX), crowd, stem, row.name.len(), &row.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Machine, engine::ObjectId};

    fn row(name: &str, tone: Tone, state: &str) -> Row {
        Row::new(ObjectId::named::<Machine>(name), tone, state, Vec::new())
    }

    /// Lists 1000 Machines, of which 500 lack a host, plus a deleting Machine and one in a rare state.
    fn machines() -> Listing {
        let workers = (0..1000).map(|number| match number {
            ..500 => row(&format!("worker-{number}"), Tone::Fine, "Running"),
            _ => Row { note: "no host".to_owned(), ..row(&format!("worker-{number}"), Tone::Held, "blocked") },
        });
        let stuck = Row { deleted_at: Some(Timestamp::UNIX_EPOCH), ..row("zulu", Tone::Held, "blocked") };
        let rows = workers.chain([stuck, row("yankee", Tone::Held, "rare")]).collect();
        Listing { title: "", columns: &[], rows }
    }

    fn names<'a>(table: &Table<'a>) -> Vec<&'a str> {
        table.rows.shown.iter().map(|row| row.name.as_str()).collect()
    }

    #[test]
    fn one_stuck_machine_stands_out_among_a_thousand() {
        let machines = machines();
        let table = Table::new(&machines, &Filter::new(""));
        assert_eq!(names(&table)[..3], ["zulu", "yankee", "worker-500"]);
        assert_eq!((table.rows.shown.len(), table.rows.more), (MOST_ROWS, 1002 - MOST_ROWS));
    }

    #[test]
    fn a_filter_reaches_past_the_shown_rows_and_leaves_the_counts() {
        let machines = machines();
        let table = Table::new(&machines, &Filter::new(" WORKER-987  Host "));
        assert_eq!(names(&table), ["worker-987"]);
        assert_eq!(table.counts.iter().map(|it| it.count).collect_vec(), [501, 1, 500]);
    }
}
