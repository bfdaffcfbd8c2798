//! Builds the answer of `why` when no object is named: all objects in the cluster that wait for something, grouped by
//! root cause.

use std::{cmp::Reverse, fmt};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    answer::{Remedies, labelled},
    command::Addressing,
    explanation::{Explanation, MOST_LISTED, title},
};
use crate::{
    engine::ObjectId,
    model::{
        reason::{Code, Reason},
        text::Page,
    },
};

/// The answer about a whole cluster. Its fields are the output of `why -o json` when no object is named.
#[derive(Serialize)]
pub struct Survey {
    causes: Vec<Group>,
    /// The objects that were not read. They are given only if `causes` is empty, which would otherwise suggest that
    /// nothing waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown: Option<Unread>,
}

#[derive(Serialize)]
struct Unread {
    message: String,
    #[serde(flatten)]
    remedies: Remedies,
}

#[derive(Serialize)]
struct Group {
    code: Code,
    message: String,
    since: Option<Timestamp>,
    waiting: Vec<Waiter>,
    #[serde(flatten)]
    remedies: Remedies,
}

#[derive(Serialize)]
struct Waiter {
    #[serde(flatten)]
    object: ObjectId,
    /// The object's own reason for waiting, which may be far from the root cause.
    message: String,
}

impl Survey {
    pub(super) fn new(explanations: &[Explanation], missing: Option<Reason>, addressing: &Addressing) -> Self {
        let waits = explanations
            .iter()
            .flat_map(|it| it.waits().map(move |wait| (root_statement(&it.subject, wait), (it, wait))));
        let groups = waits.filter(|(_, (_, wait))| wait.root_cause().code != Code::More).into_group_map();
        let causes = groups.into_iter().map(|(message, waits)| {
            let waits = waits.into_iter().unique_by(|(it, _)| &it.subject).collect_vec();
            Group {
                code: waits[0].1.root_cause().code,
                message,
                since: waits.iter().filter_map(|(it, wait)| wait.since.or(it.since)).min(),
                remedies: Remedies::of(waits.iter().map(|(_, wait)| *wait).take(MOST_LISTED), addressing),
                waiting: waits
                    .iter()
                    .map(|(it, wait)| Waiter { object: it.subject.clone(), message: wait.message.clone() })
                    .collect(),
            }
        });
        let causes = causes.sorted_by_key(|group| (Reverse(group.waiting.len()), group.message.clone())).collect_vec();
        let unread = |it: Reason| Unread { remedies: Remedies::of([&it], addressing), message: it.message };
        Self { unknown: missing.filter(|_| causes.is_empty()).map(unread), causes }
    }
}

/// The root cause as a sentence that stands alone, and is the same for every object that waits for it.
pub fn root_statement(subject: &ObjectId, wait: &Reason) -> String {
    let root = wait.root_cause();
    let is_shared = matches!(
        root.code,
        Code::NoHost
            | Code::NoStorage
            | Code::ImageNotBound
            | Code::NotKnown
            | Code::PreDrainHook
            | Code::PreTerminateHook
    );
    let is_of_other = |link: &&Reason| {
        matches!(
            link.code,
            Code::Dependency | Code::PodUnhealthy | Code::ClaimUnbound | Code::VolumeAttaching | Code::ControllerDown
        )
    };
    let owner = wait.chain().filter(is_of_other).filter_map(|link| link.objects.first()).last().unwrap_or(subject);
    if is_shared || !root.objects.is_empty() {
        root.message.clone()
    } else {
        format!("{}: {}", title(owner), root.message)
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Unread { message, remedies }) = &self.unknown {
            let mut page = Page::from_iter([format!("Nothing that was read is waiting, but {message}.")]);
            page.append(remedies.page());
            return page.fmt(f);
        }
        if self.causes.is_empty() {
            return writeln!(f, "Nothing is waiting.");
        }
        let groups = self.causes.iter().map(|Group { message, waiting, remedies, .. }| {
            let mut page = Page::from_iter([format!("Cause: {message}")]);
            page.extend(waiting.iter().take(MOST_LISTED).map(|it| labelled("holds", &title(&it.object))));
            if let more @ 1.. = waiting.len().saturating_sub(MOST_LISTED) {
                page.line(labelled("holds", &format!("{more} more")));
            }
            page.append(remedies.page());
            page
        });
        write!(f, "{}", groups.format("\n"))
    }
}
