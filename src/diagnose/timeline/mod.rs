//! The timeline, which shows what happened in a cluster, in order and with durations.
//!
//! It reads only the journal, so it also works on a cluster that is stopped.

mod chart;
mod clock;
mod episodes;
mod event;
mod focus;
pub mod html;
mod narration;
mod requests;
mod steps;
#[cfg(test)]
mod tests;

use std::{fmt, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

pub use self::{
    chart::Chart,
    event::Event,
    focus::{Focus, NotInJournal},
    steps::Tone,
};
use self::{event::Span, focus::Scope, narration::Narrated};
use super::journal::{
    digest::{Node, Pod},
    history::{History, Life, Lives, State},
};
use crate::{
    api::{duration, meta::whole_milliseconds},
    model::text::Page,
};

/// The column of object names is at most this wide. A longer name, such as that of an operator's pod, shifts the rest
/// of its own line to the right, and no other line.
const WIDEST_COLUMN: usize = 56;

#[derive(Serialize)]
pub struct Timeline {
    /// When the journal begins.
    pub since: Option<Timestamp>,
    pub truncated: bool,
    pub events: Vec<Event>,
}

impl Timeline {
    /// Builds the timeline from the parts into which snapshot restores divide the history, one after another. With a
    /// `focus`, only the parts in which the focused object was seen are included.
    pub fn of(history: &History, focus: Option<&Focus>) -> Result<Self, NotInJournal> {
        let earlier = history.earlier.iter().flat_map(|stretch| Self::of_stretch(stretch, focus));
        let earlier = earlier.reduce(Self::followed_by);
        let all = match (earlier, Self::of_stretch(history, focus)) {
            (Some(earlier), last) => last.into_iter().fold(earlier, Self::followed_by),
            (None, last) => last?,
        };
        Ok(Self { events: requests::add_to(all.events, history, focus), ..all })
    }

    fn followed_by(mut self, next: Self) -> Self {
        self.events.extend(next.events);
        self
    }

    fn of_stretch(history: &History, focus: Option<&Focus>) -> Result<Self, NotInJournal> {
        let scope = focus.map_or(Ok(Scope::Everything), |focus| focus.scope(history))?;
        // Pods come and go all the time, so a pod is shown only when it restarts or while its Node is cordoned.
        let nodes = history.nodes.iter().into_group_map_by(|node| node.key.name.as_str());
        let is_pod_shown = |life: &Life<Pod>, state: &State<Pod>| {
            let before = life.states.iter().rfind(|before| before.from < state.from);
            let has_restarted = before.is_some_and(|before| before.digest.restarts < state.digest.restarts);
            let is_it = |node: &&Life<Node>| {
                node.at(state.from).is_some_and(|it| it.cordoned || has_restarted)
                    && [&node.uid, &life.uid].iter().any(|uid| scope.has(uid, state.from))
            };
            nodes.get(state.digest.node.as_str()).is_some_and(|nodes| nodes.iter().any(is_it))
        };

        let mut events = Vec::new();
        events.extend(events_of(&history.sets, |life, state| scope.has(&life.uid, state.from)));
        events.extend(events_of(&history.machines, |life, state| scope.has(&life.uid, state.from)));
        events.extend(events_of(&history.hosts, |life, state| scope.has(&life.uid, state.from)));
        events.extend(events_of(&history.nodes, |life, state| scope.has(&life.uid, state.from)));
        events.extend(events_of(&history.faults, |life, state| scope.has(&life.uid, state.from)));
        events.extend(events_of(&history.pods, is_pod_shown));
        events.extend(events_of(&history.claims, |life, state| scope.has(&life.uid, state.from)));
        events.extend(events_of(&history.etcd, |life, state| scope.has(&life.uid, state.from)));
        events.extend(events_of(&history.attachments, |life, state| {
            let mut namesakes = nodes.get(state.digest.node.as_str()).into_iter().flatten();
            let is_it = |node: &&Life<Node>| node.at(state.from).is_some() && scope.has(&node.uid, state.from);
            scope.has(&life.uid, state.from) || namesakes.any(is_it)
        }));
        let first = events.iter().map(|event| event.order.0).min().unwrap_or_default();
        let last = match scope {
            Scope::Everything => history.gaps.len(),
            Scope::Objects(_) => events.iter().map(|event| event.order.0).max().unwrap_or_default(),
        };
        events.extend(history.gaps.iter().enumerate().take(last).skip(first).map(Event::gap));
        events.sort_by_key(|event| event.order);

        // This makes the times agree with the events' order. Because a watch may lag, an event may have been seen later
        // than the event that follows it. The earlier event then takes the time of the following event.
        let mut latest = Timestamp::MAX;
        for event in events.iter_mut().rev() {
            latest = latest.min(event.at);
            event.at = latest;
        }
        if let Some((snapshot, at)) = history.restored.as_ref().zip(history.since) {
            // The objects that the restore has brought back get no events for appearing, since the timeline already
            // shows their history in the part that leads up to the saving of the snapshot.
            events.retain(|event| event.witnessed || event.order.0 > 0);
            events.insert(0, Event::of_journal(at, format!("restored to snapshot {snapshot}"), 0));
        }
        Ok(Self { since: history.since.map(whole_milliseconds), truncated: history.is_truncated, events })
    }
}

fn events_of<D: Narrated>(lives: &Lives<D>, is_shown: impl Fn(&Life<D>, &State<D>) -> bool) -> Vec<Event> {
    let mut events = Vec::new();
    for life in lives.iter() {
        let mut before: Option<&D> = None;
        let mut entered = None;
        for state in &life.states {
            let label = if state.is_gone { "gone".to_owned() } else { state.digest.label() };
            let mut ended = None;
            if before.is_none_or(|before| before.label() != label) {
                let start = std::mem::replace(&mut entered, state.is_witnessed.then_some(state.seen.at));
                ended = before.zip(start).filter(|_| state.is_witnessed).map(|(before, start)| Span {
                    state: before.label(),
                    milliseconds: duration::between(start, state.seen.at).as_millis().try_into().unwrap_or(u64::MAX),
                });
            }
            let message = narration::describe(before, state);
            if !message.is_empty() && is_shown(life, state) {
                events.push(Event {
                    at: state.seen.at,
                    object: Some(life.subject()),
                    resource_version: Some(state.from).filter(|_| state.is_witnessed || !state.is_gone),
                    message,
                    state: Some(label).filter(|label| !label.is_empty()),
                    ended: ended.filter(|span| !span.state.is_empty()),
                    witnessed: state.is_witnessed,
                    is_request: false,
                    order: (state.seen.gaps, state.from),
                });
            }
            before = Some(&state.digest);
        }
    }
    events
}

/// Formats a duration with less precision the longer it is: `40ms`, `1.5s`, `3m10s`.
fn brief(elapsed: Duration) -> String {
    match elapsed.as_millis() {
        milliseconds @ ..1_000 => format!("{milliseconds}ms"),
        ..60_000 => format!("{:.1}s", elapsed.as_secs_f64()),
        _ => duration::format(Duration::from_secs(elapsed.as_secs())),
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(since) = self.since.filter(|_| self.truncated) {
            writeln!(f, "The journal reached its size limit, and holds nothing from before {since}.")?;
        }
        let Some(start) = self.events.first().map(|event| event.at) else {
            return writeln!(f, "Nothing has happened.");
        };
        let widths = self.events.iter().map(|event| event.object_name().len());
        let width = widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or_default();
        let mut page = Page::default();
        page.line(format_args!("{:12}   {:>9}   {:width$}   EVENT", "TIME (UTC)", "ELAPSED", "OBJECT"));
        for event in &self.events {
            let (time, elapsed) = (event.at.strftime("%H:%M:%S%.3f"), brief(duration::between(start, event.at)));
            let remark = match &event.ended {
                Some(span) => format!(" (after {} {})", brief(Duration::from_millis(span.milliseconds)), span.state),
                None if event.object.is_some() && !event.witnessed => " (as found)".to_owned(),
                None => String::new(),
            };
            let (object, message) = (event.object_name(), &event.message);
            page.line(format_args!("{time}   {elapsed:>9}   {object:width$}   {message}{remark}"));
        }
        page.fmt(f)
    }
}
