//! What the page shows of a [`Snapshot`]: all of the counts, and the rows that most need attention.
//!
//! Its size does not grow with the cluster.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::snapshot::{ActiveFault, Listing, Row, Snapshot};
use crate::{
    diagnose::{
        timeline::Tone,
        why::{self, Addressing, Answer, Subject, SubjectKind},
    },
    engine::View,
};

const MOST_ROWS: usize = 20;
const MOST_FAULTS: usize = 10;
/// The most waiting objects that are explained. Each explanation runs a few planners on the engine's thread.
const MOST_WAITS: usize = 12;
/// If more objects than this have the same state and note, the list of waits shows only one of them.
const MOST_ALIKE: usize = 3;

#[derive(Serialize)]
pub struct Overview {
    /// The emulator's clock, by which the page counts down.
    now: Timestamp,
    cluster: Option<String>,
    tables: Vec<Table>,
    faults: Excerpt<ActiveFault>,
    waits: Excerpt<Wait>,
}

/// The first items that match the filter, and how many more there are.
#[derive(Serialize)]
struct Excerpt<T> {
    shown: Vec<T>,
    more: usize,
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

#[derive(Serialize)]
struct Wait {
    state: String,
    tone: Tone,
    /// How many other objects have the same state and note, and are left out in favour of this object.
    alike: usize,
    why: Answer,
}

/// An overview that still lacks the reasons why its objects are waiting. `explained` gets them from the planners.
pub struct Unexplained {
    cluster: Option<String>,
    tables: Vec<Table>,
    faults: Excerpt<ActiveFault>,
    candidates: Excerpt<Candidate>,
}

/// An object that is probably waiting.
struct Candidate {
    subject: Subject,
    state: String,
    tone: Tone,
    alike: usize,
}

/// The user's search words. A row matches if it contains all of them, in any letter case.
struct Filter(Vec<String>);

impl Overview {
    pub fn unexplained(Snapshot { cluster, mut kinds, faults }: Snapshot, filter: &str) -> Unexplained {
        let filter = Filter(filter.split_whitespace().map(str::to_lowercase).collect());
        let counts = kinds.iter().map(|listing| count(&listing.rows)).collect_vec();
        for (Listing { rows, kind, .. }, counts) in kinds.iter_mut().zip(&counts) {
            let prefix = match kind {
                Some(SubjectKind::Host) => "host".to_owned(),
                Some(SubjectKind::Pool) => "pool".to_owned(),
                Some(SubjectKind::Claim) => "pvc".to_owned(),
                other => other.iter().join(""),
            };
            rows.retain(|row| {
                filter.admits([&format!("{prefix}/{}", row.name), &row.state, &row.note].into_iter().chain(&row.cells))
            });
            rows.sort_by(|a, b| urgency(a, counts).cmp(&urgency(b, counts)));
        }
        let candidates = candidates(&kinds);
        let tables = kinds.into_iter().zip(counts).map(|(Listing { title, columns, rows, .. }, counts)| Table {
            title,
            columns,
            counts,
            rows: Excerpt::of(rows, MOST_ROWS),
        });
        let faults = faults.into_iter().filter(|it| filter.admits([&it.name, &it.type_.to_string(), &it.target]));
        Unexplained {
            cluster,
            tables: tables.collect(),
            faults: Excerpt::of(faults.collect(), MOST_FAULTS),
            candidates,
        }
    }
}

impl Unexplained {
    pub fn explained(self, view: &View, addressing: &Addressing) -> Overview {
        let Self { cluster, tables, faults, candidates } = self;
        let mut told = HashSet::new();
        let waits = candidates.shown.into_iter().filter_map(|Candidate { subject, state, tone, alike }| {
            let why = why::why_in(view, &subject).filter(|why| why.waits().next().is_some())?;
            // An object is left out if its root causes have all been shown already, unless it is a Machine.
            let news = why.waits().filter(|wait| told.insert(why::root_statement(&why.subject, wait))).count();
            (news > 0 || subject.kind == SubjectKind::Machine).then(|| Wait {
                state,
                tone,
                alike,
                why: Answer::new(&why, addressing),
            })
        });
        let waits = Excerpt { shown: waits.collect(), more: candidates.more };
        Overview { now: view.now(), cluster, tables, faults, waits }
    }
}

impl<T> Excerpt<T> {
    fn of(mut items: Vec<T>, most: usize) -> Self {
        let more = items.len().saturating_sub(most);
        items.truncate(most);
        Self { shown: items, more }
    }
}

impl Filter {
    fn admits<'a>(&self, texts: impl IntoIterator<Item = &'a String>) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let text = texts.into_iter().join(" ").to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}

fn count(rows: &[Row]) -> Vec<Count> {
    let counts = rows.iter().map(|row| (row.tone, &row.state)).counts().into_iter().sorted();
    counts.map(|((tone, state), count)| Count { tone, state: state.clone(), count }).collect()
}

/// The sort key of a row. Problems come first, then the oldest deletions, and then the rarest states, so that many
/// similar rows do not hide a rare one. Names sort by number: `worker-2` comes before `worker-10`.
fn urgency<'a>(row: &'a Row, counts: &[Count]) -> impl Ord + use<'a> {
    let crowd = counts.iter().find(|it| it.state == row.state).map(|it| it.count);
    let stem = row.name.trim_end_matches(|c: char| c.is_ascii_digit());
    (row.tone, row.deleted_at.unwrap_or(Timestamp::MAX), crowd, stem, row.name.len(), &row.name)
}

/// Picks the objects whose waits are explained. A host or Node is left out if its Machine is picked, since the
/// Machine's explanation covers it. A MachineSet that is merely busy is left out, since its Machines explain its wait.
fn candidates(kinds: &[Listing]) -> Excerpt<Candidate> {
    let is_unsettled = |row: &&Row| row.tone < Tone::Fine;
    let machines = kinds.iter().filter(|listing| listing.kind == Some(SubjectKind::Machine)).flat_map(|it| &it.rows);
    let told: HashSet<_> = machines.filter(is_unsettled).map(|row| &row.name).collect();

    let mut candidates = Vec::new();
    for Listing { kind, rows, .. } in kinds {
        let Some(kind) = kind else { continue };
        let rows = rows.iter().filter(is_unsettled).filter(|row| match &row.machine {
            Some(machine) => !told.contains(machine),
            None => *kind != SubjectKind::MachineSet || row.tone != Tone::Busy,
        });
        let mut groups = rows.clone().counts_by(|row| (&row.state, &row.note));
        for row in rows {
            let group = (&row.state, &row.note);
            let Some(&size) = groups.get(&group) else { continue };
            let alike = if size > MOST_ALIKE { size - 1 } else { 0 };
            if alike > 0 {
                groups.remove(&group);
            }
            let subject = Subject::new(*kind, &row.name);
            candidates.push(Candidate { subject, state: row.state.clone(), tone: row.tone, alike });
        }
    }
    candidates.sort_by_key(|candidate| (candidate.subject.kind != SubjectKind::Machine, candidate.tone));
    let more = candidates.iter().skip(MOST_WAITS).map(|candidate| 1 + candidate.alike).sum();
    Excerpt { more, ..Excerpt::of(candidates, MOST_WAITS) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(name: String, tone: Tone, note: &str) -> Row {
        let state = format!("{tone:?}");
        Row { name, state, tone, cells: Vec::new(), note: note.to_owned(), machine: None, deleted_at: None }
    }

    /// Builds an overview of 1000 Machines, of which 500 lack a host, plus a deleting Machine and one in a rare state.
    fn unexplained(filter: &str) -> Unexplained {
        let workers = (0..1000).map(|number| match number {
            ..500 => row(format!("worker-{number}"), Tone::Fine, ""),
            _ => row(format!("worker-{number}"), Tone::Held, "no host"),
        });
        let stuck = Row { deleted_at: Some(Timestamp::UNIX_EPOCH), ..row("zulu".to_owned(), Tone::Held, "a budget") };
        let rare = Row { state: "rare".to_owned(), ..row("yankee".to_owned(), Tone::Held, "") };
        let its_host = Row { machine: Some("zulu".to_owned()), ..row("host-1".to_owned(), Tone::Leaving, "") };
        let listing = |kind, rows| Listing { kind: Some(kind), title: "", columns: &[], rows };
        let kinds = vec![
            listing(SubjectKind::Machine, workers.chain([stuck, rare]).collect()),
            listing(SubjectKind::Host, vec![its_host]),
        ];
        Overview::unexplained(Snapshot { cluster: None, kinds, faults: Vec::new() }, filter)
    }

    fn candidates(unexplained: &Unexplained) -> Vec<(&str, usize)> {
        unexplained.candidates.shown.iter().map(|it| (it.subject.name.as_str(), it.alike)).collect()
    }

    #[test]
    fn one_stuck_machine_stands_out_among_a_thousand() {
        let unexplained = unexplained("");
        let Excerpt { shown, more } = &unexplained.tables[0].rows;
        assert_eq!((shown[0].name.as_str(), shown.len(), *more), ("zulu", MOST_ROWS, 1002 - MOST_ROWS));
        assert_eq!(candidates(&unexplained), [("zulu", 0), ("yankee", 0), ("worker-500", 499)]);
    }

    #[test]
    fn a_filter_reaches_past_the_shown_rows_and_leaves_the_counts() {
        let unexplained = unexplained(" WORKER-987  Host ");
        assert_eq!(candidates(&unexplained), [("worker-987", 0)]);
        assert_eq!(unexplained.tables[0].rows.shown.len(), 1);
        assert_eq!(unexplained.tables[0].counts.iter().map(|it| it.count).collect_vec(), [501, 1, 500]);
    }
}
