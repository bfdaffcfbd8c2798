//! Adds to the timeline the requests of bound pods that explain what happened: their writes, and any request that
//! failed.

use std::collections::HashMap;

use itertools::Itertools;

use super::{event::Event, focus::Focus};
use crate::{
    api::meta::whole_milliseconds,
    diagnose::journal::{
        digest::{Digest, Pod},
        history::History,
        subject::Subject,
    },
    model::api_request::ApiRequest,
};

/// Puts the requests among the events, by their times. An operator may repeat a request many times a second, so repeats
/// with no event between them become one line with a count.
pub(super) fn add_to(events: Vec<Event>, history: &History, focus: Option<&Focus>) -> Vec<Event> {
    let shown = history.requests.iter().filter(|it| is_telling(it) && focus.is_none_or(|focus| focus.concerns(it)));
    let mut shown = shown.sorted_by_key(|request| request.at).peekable();
    let uids: HashMap<_, _> = history.pods.iter().map(|pod| (&pod.key, &pod.uid)).collect();
    let mut all = Vec::new();
    for event in events.into_iter().map(Some).chain([None]) {
        let is_earlier = |it: &&ApiRequest| event.as_ref().is_none_or(|event| whole_milliseconds(it.at) <= event.at);
        let earlier = shown.peeking_take_while(is_earlier).map(|it| ((&it.pod, message(it)), it)).collect_vec();
        let mut counts = earlier.iter().map(|(key, _)| key).counts();
        for (key @ (pod, message), request) in &earlier {
            let Some(count) = counts.remove(key) else { continue };
            let (namespace, name) = (pod.namespace.clone(), pod.name.clone());
            let uid = uids.get(pod).map(ToString::to_string).unwrap_or_default();
            all.push(Event {
                at: whole_milliseconds(request.at),
                object: Some(Subject { kind: Pod::KIND.into(), namespace, name, uid }),
                resource_version: None,
                message: if count > 1 { format!("{message} ({count} times)") } else { message.clone() },
                state: None,
                ended: None,
                witnessed: true,
                is_request: true,
                order: (0, 0),
            });
        }
        all.extend(event);
    }
    all
}

fn is_telling(request: &ApiRequest) -> bool {
    let has_failed = request.status.is_none_or(|status| matches!(status, 401 | 403 | 429 | 500..));
    has_failed || (request.verb.is_write() && !request.target.resource.is_bookkeeping())
}

fn message(ApiRequest { verb, target, status, is_disturbed, .. }: &ApiRequest) -> String {
    let status = status.map_or("no answer".to_owned(), |status| status.to_string());
    format!("{verb} {target}: {status}{}", if *is_disturbed { ", disturbed on purpose" } else { "" })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{
        api::meta::ObjectKey,
        diagnose::journal::history::{Gap, GapCause},
        model::api_request::{Resource, Target, Verb},
    };

    #[test]
    fn writes_and_failures_are_told_in_order_and_repeats_once() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let requests = [
            (1, Verb::List, "nodes", 200),
            (2, Verb::Patch, "nodes", 409),
            (3, Verb::Create, "events", 201),
            (4, Verb::Get, "secrets", 403),
            (5, Verb::Patch, "nodes", 409),
            (7, Verb::Patch, "nodes", 409),
        ];
        let mut history = History::default();
        history.requests.extend(requests.map(|(second, verb, plural, status)| ApiRequest {
            at: at(second),
            pod: ObjectKey::new("shop", "operator"),
            account: "default".into(),
            verb,
            target: Target { resource: Resource::new("", plural), name: Some(plural[..1].into()), ..Target::default() },
            status: Some(status),
            change: None,
            is_disturbed: false,
        }));
        let told = |focus: Option<&str>| {
            let gap = Event::gap((0, &Gap { ended: at(6), cause: GapCause::EmulatorDown }));
            let events = add_to(vec![gap], &history, focus.map(|it| it.parse().unwrap()).as_ref());
            events.into_iter().map(|event| event.message).collect_vec()
        };
        let all =
            ["patch nodes n: 409 (2 times)", "get secrets s: 403", "gap: the emulator was down", "patch nodes n: 409"];
        assert_eq!([told(None), told(Some("pod/shop/operator"))], [all; 2]);
        assert_eq!(told(Some("node/n")), [all[0], all[2], all[3]]);
    }
}
