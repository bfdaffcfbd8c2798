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
        why::{self, Addressing},
    },
    engine::View,
};

const MOST_ROWS: usize = 20;
const MOST_FAULTS: usize = 10;

#[derive(Serialize)]
pub struct Overview {
    /// The emulator's clock, by which the page counts down.
    now: Timestamp,
    cluster: Option<String>,
    tables: Vec<Table>,
    faults: Excerpt<ActiveFault>,
    waits: Excerpt<Card>,
}

#[derive(Serialize)]
struct Table {
    title: &'static str,
    columns: &'static [&'static str],
    /// How many objects are in each state, whatever the filter.
    counts: Vec<Count>,
    rows: Excerpt<Row>,
}

#[derive(Serialize)]
struct Count {
    tone: Tone,
    state: String,
    count: usize,
}

impl Overview {
    /// Builds the overview. `is_from_up` tells whether `fauxmetal up` made the cluster, and only then do the suggested
    /// commands get `--name`.
    pub fn of(view: &View, filter: &str, is_from_up: bool) -> Self {
        let infrastructure = view.named::<Infrastructure>("cluster").and_then(|it| it.status.as_ref());
        let cluster = infrastructure.map(|status| status.infrastructure_name.clone());
        let name = cluster.clone().filter(|name| is_from_up && name != DEFAULT_CLUSTER_NAME);
        let flags = name.into_iter().flat_map(|name| ["--name".to_owned(), name]).collect();

        let (filter, waiting) = (Filter::new(filter), why::explain_waiting(view));
        let listings = rows::listings(view, &waiting);
        let waits = cards(&waiting, &listings, &filter, &Addressing { flags, kubeconfig: None });
        let tables = listings.into_iter().chain(rows::refusals(view)).map(|listing| Table::new(listing, &filter));
        let faults = rows::faults(view).into_iter().filter(|fault| filter.admits(fault.terms())).collect();
        Self { now: view.now(), cluster, tables: tables.collect(), faults: Excerpt::of(faults, MOST_FAULTS), waits }
    }
}

impl Table {
    fn new(Listing { title, columns, mut rows }: Listing, filter: &Filter) -> Self {
        let counts = rows.iter().map(|row| (row.tone, &row.state)).counts().into_iter().sorted();
        let counts = counts.map(|((tone, state), count)| Count { tone, state: state.clone(), count }).collect_vec();
        rows.retain(|row| filter.admits(row.terms()));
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

    /// Builds a table of 1000 Machines, of which 500 lack a host, plus a deleting Machine and one in a rare state.
    fn table(filter: &str) -> Table {
        let workers = (0..1000).map(|number| match number {
            ..500 => row(&format!("worker-{number}"), Tone::Fine, "Running"),
            _ => Row { note: "no host".to_owned(), ..row(&format!("worker-{number}"), Tone::Held, "blocked") },
        });
        let stuck = Row { deleted_at: Some(Timestamp::UNIX_EPOCH), ..row("zulu", Tone::Held, "blocked") };
        let rows = workers.chain([stuck, row("yankee", Tone::Held, "rare")]).collect();
        Table::new(Listing { title: "", columns: &[], rows }, &Filter::new(filter))
    }

    fn names(table: &Table) -> Vec<&str> {
        table.rows.shown.iter().map(|row| row.name.as_str()).collect()
    }

    #[test]
    fn one_stuck_machine_stands_out_among_a_thousand() {
        let table = table("");
        assert_eq!(names(&table)[..3], ["zulu", "yankee", "worker-500"]);
        assert_eq!((table.rows.shown.len(), table.rows.more), (MOST_ROWS, 1002 - MOST_ROWS));
    }

    #[test]
    fn a_filter_reaches_past_the_shown_rows_and_leaves_the_counts() {
        let table = table(" WORKER-987  Host ");
        assert_eq!(names(&table), ["worker-987"]);
        assert_eq!(table.counts.iter().map(|it| it.count).collect_vec(), [501, 1, 500]);
    }
}
