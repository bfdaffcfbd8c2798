//! Arranges `why`'s answers as cards, one for each waiting object.
//!
//! This module decides only the order of the cards, and which cards to leave out as repeats. `why` decides what waits,
//! and since when.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim},
    storage::v1::VolumeAttachment,
};
use serde::Serialize;

use super::{
    filter::{Excerpt, Filter, references, terms_of},
    rows::{Listing, Row},
};
use crate::{
    api::{BareMetalHost, Machine, MachineConfigPool, MachineSet},
    diagnose::{
        timeline::Tone,
        why::{self, Addressing, Answer, Explanation},
    },
    engine::Kind,
    model::reason::{Code, Reason},
};

const MOST_CARDS: usize = 12;
/// If more objects of a kind than this have the same root causes, only one of them gets a card.
const MOST_ALIKE: usize = 3;
/// The most other objects that a card names.
const MOST_AFFECTED: usize = 6;

#[derive(Serialize)]
pub struct Card {
    title: String,
    state: String,
    /// When `state` began, if that is known.
    since: Option<Timestamp>,
    tone: Tone,
    /// How many other objects of this kind have the same root causes, and are left out in favour of this object.
    alike: usize,
    /// The other objects that wait for this one, as a pod does for its PersistentVolumeClaim.
    affected: Excerpt<String>,
    why: Answer,
}

/// A waiting object, with its row if its kind has a table.
struct Waiter<'a> {
    why: &'a Explanation,
    row: Option<&'a Row>,
    /// The messages of the object's root causes. They are the same messages by which `why` groups waiting objects when
    /// it explains a whole cluster.
    causes: BTreeSet<String>,
}

pub fn cards(waiting: &[Explanation], listings: &[Listing], filter: &Filter, addressing: &Addressing) -> Excerpt<Card> {
    let rows: HashMap<_, _> = listings.iter().flat_map(|it| &it.rows).map(|row| (&row.object, row)).collect();
    let everyone = waiting.iter().map(|why| Waiter::new(why, rows.get(&why.subject).copied()));
    let everyone = everyone.sorted_by(|a, b| a.urgency().cmp(&b.urgency())).collect_vec();
    let matching = everyone.iter().filter(|waiter| waiter.matches(filter)).collect_vec();

    let mut groups = rarest_first(gather_alike(without_echoes(matching, filter)));
    let more = groups.iter().skip(MOST_CARDS).map(|(_, alike)| 1 + alike).sum();
    groups.truncate(MOST_CARDS);
    let shown = groups.into_iter().map(|(waiter, alike)| waiter.card(alike, &everyone, addressing));
    Excerpt { shown: shown.collect(), more }
}

/// Leaves out an object if all of its root causes are already on the cards of a related kind, which [`speaker_for`]
/// names. For example, a host gets no card if Machines' cards show all of its root causes. An object that the filter
/// names is always kept.
fn without_echoes<'a>(mut waiters: Vec<&'a Waiter<'a>>, filter: &Filter) -> Vec<&'a Waiter<'a>> {
    let told: HashSet<_> =
        waiters.iter().flat_map(|&waiter| waiter.causes.iter().map(move |cause| (waiter.kind(), cause))).collect();
    waiters.retain(|waiter| {
        let is_told_by = |speaker: Kind| waiter.causes.iter().all(|cause| told.contains(&(&speaker, cause)));
        !speaker_for(waiter.kind()).is_some_and(is_told_by) || filter.names(&waiter.why.subject)
    });
    waiters
}

/// Returns the kind whose cards are preferred to this kind's when both show the same root causes. Users look at a
/// Machine rather than at its host, Node, set or pool, and at a PersistentVolumeClaim rather than at its
/// VolumeAttachment.
fn speaker_for(kind: &Kind) -> Option<Kind> {
    if kind.is::<BareMetalHost>() || kind.is::<Node>() || kind.is::<MachineSet>() || kind.is::<MachineConfigPool>() {
        Some(Kind::of::<Machine>())
    } else {
        kind.is::<VolumeAttachment>().then(Kind::of::<PersistentVolumeClaim>)
    }
}

/// If more than `MOST_ALIKE` objects have the same kind and root causes, keeps only the first of them. Each object that
/// is kept is returned with the number of such objects that were dropped in its favour.
fn gather_alike<'a>(waiters: Vec<&'a Waiter<'a>>) -> Vec<(&'a Waiter<'a>, usize)> {
    let likeness = |waiter: &'a Waiter<'a>| (waiter.kind(), &waiter.causes);
    let mut sizes = waiters.iter().copied().counts_by(likeness);
    let gather = |waiter| match *sizes.get(&likeness(waiter))? {
        ..=MOST_ALIKE => Some((waiter, 0)),
        size => sizes.remove(&likeness(waiter)).map(|_| (waiter, size - 1)),
    };
    waiters.into_iter().filter_map(gather).collect()
}

/// Among cards with the same kind and root-cause codes, moves all but the first `MOST_ALIKE` to the end, so that many
/// similar cards do not hide a rare one.
fn rarest_first<'a>(groups: Vec<(&'a Waiter<'a>, usize)>) -> Vec<(&'a Waiter<'a>, usize)> {
    let mut seen = HashMap::<_, usize>::new();
    let (first, rest): (Vec<_>, Vec<_>) = groups.into_iter().partition(|&(waiter, _)| {
        let codes = waiter.why.waits().map(|wait| <&str>::from(wait.root_cause().code)).collect_vec();
        let count = seen.entry((waiter.kind(), codes)).or_default();
        *count += 1;
        *count <= MOST_ALIKE
    });
    [first, rest].concat()
}

impl<'a> Waiter<'a> {
    fn new(why: &'a Explanation, row: Option<&'a Row>) -> Self {
        let waits = why.waits().filter(|wait| wait.root_cause().code != Code::More);
        Self { why, row, causes: waits.map(|wait| why::root_statement(&why.subject, wait)).collect() }
    }

    fn kind(&self) -> &'a Kind {
        &self.why.subject.kind
    }

    fn tone(&self) -> Tone {
        self.row.map_or(Tone::Held, |row| row.tone)
    }

    /// The sort key: Machines come first, then the objects whose state most needs attention, and then the oldest
    /// deletions. Objects with the same causes stay together.
    fn urgency(&self) -> impl Ord {
        let deleted_at = self.row.and_then(|row| row.deleted_at).unwrap_or(Timestamp::MAX);
        (!self.kind().is::<Machine>(), self.tone(), deleted_at, &self.causes)
    }

    fn matches(&self, filter: &Filter) -> bool {
        match self.row {
            Some(row) => filter.admits(row.terms()),
            None => {
                let own = references(&self.why.subject).into_iter().chain([self.why.state.clone()]);
                filter.admits(own.chain(terms_of(self.why)))
            }
        }
    }

    fn waits_for(&self, other: &Self) -> bool {
        let mut named = self.why.waits().flat_map(Reason::chain).flat_map(|reason| &reason.objects);
        self.why.subject != other.why.subject
            && !self.causes.is_disjoint(&other.causes)
            && named.contains(&other.why.subject)
    }

    fn card(&self, alike: usize, everyone: &[Self], addressing: &Addressing) -> Card {
        let affected = everyone.iter().filter(|other| other.waits_for(self));
        // The card prefers the state that the object's table row shows. It then shows no start time, since `why.since`
        // tells when `why.state` began, and the row's state may be a different one.
        let (state, since) = self.row.map_or((&self.why.state, self.why.since), |row| (&row.state, None));
        Card {
            title: why::title(&self.why.subject),
            state: state.clone(),
            since,
            tone: self.tone(),
            alike,
            affected: Excerpt::of(affected.map(|it| why::title(&it.why.subject)).collect(), MOST_AFFECTED),
            why: Answer::new(self.why, addressing),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;
    use crate::{
        api::meta::ObjectKey,
        engine::{Object, ObjectId},
    };

    fn waiting<K: Object>(name: &str, code: Code, cause: &str) -> Explanation {
        let mut why = Explanation::new(ObjectId::keyed::<K>(&ObjectKey::new("shop", name)), "is waiting");
        why.add_waits([Reason::new(code, cause).naming([ObjectId::named::<Node>("any")])]);
        why
    }

    /// Returns each card's title with the number of objects like it, and the number of objects that have no card.
    fn titles(waiting: &[Explanation], filter: &str) -> (Vec<String>, usize) {
        let Excerpt { shown, more } = cards(waiting, &[], &Filter::new(filter), &Addressing::default());
        (shown.iter().map(|card| format!("{} +{}", card.title, card.alike)).collect(), more)
    }

    #[test]
    fn one_stuck_machine_stands_out_among_a_thousand() {
        let crowd = (0..1000).map(|number| match number {
            ..500 => waiting::<Machine>(&format!("worker-{number}"), Code::HostBusy, &format!("a wipe of {number}")),
            _ => waiting::<Machine>(&format!("worker-{number}"), Code::NoHost, "no host"),
        });
        let all = crowd.chain([waiting::<Machine>("zulu", Code::DisruptionBudget, "the budget")]).collect_vec();
        let (shown, more) = titles(&all, "");
        assert_eq!(shown[MOST_ALIKE..][..2], ["Machine worker-500 +499", "Machine zulu +0"]);
        assert_eq!((shown.len(), more), (MOST_CARDS, 500 - (MOST_CARDS - 2)));
        assert_eq!(titles(&all, " WORKER-987  Host ").0, ["Machine worker-987 +0"]);
    }

    #[test]
    fn a_machine_speaks_for_its_host_but_not_for_a_claim_or_a_workload() {
        let all = [
            waiting::<BareMetalHost>("a", Code::HostFault, "no power"),
            waiting::<BareMetalHost>("b", Code::HostPaused, "a pause"),
            waiting::<PersistentVolumeClaim>("data", Code::HostFault, "no power"),
            waiting::<VolumeAttachment>("csi", Code::HostFault, "no power"),
            waiting::<Deployment>("web", Code::HostFault, "no power"),
            waiting::<Machine>("m", Code::HostFault, "no power"),
        ];
        let (shown, _) = titles(&all, "");
        assert_eq!(shown[..3], ["Machine m +0", "host b +0", "claim shop/data +0"]);
        assert!(shown.len() == 4 && shown[3].starts_with("Deployment "), "{shown:?}");
        assert_eq!(titles(&all, "host/a").0, ["host a +0"]);
    }
}
