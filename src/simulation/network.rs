//! Simulates the network between the emulator and the API server, which delays, reorders and loses messages.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    time::Duration,
};

use fastrand::Rng;
use jiff::Timestamp;

use super::{
    api_server::{ApiServer, at_version},
    delivered::Delivered,
    emulated,
    history::Write,
};
use crate::{
    api::meta::Meta,
    engine::{Action, Change, Effect, Input, Kind, ObjectId, Outcome, Refusal, Watch},
};

/// The longest that a message takes on a healthy network.
const HEALTHY_DELAY_MS: u64 = 4;

/// A period in which messages are late and requests fail.
#[derive(Clone, Copy, Debug)]
pub struct NetworkTrouble {
    /// The seed for this period's random delays and failures. It is separate from the scenario's seed, so that the
    /// network behaves much the same when steps are removed to shrink a failing scenario.
    pub seed: u64,
    pub lasts: Duration,
    /// The most that a watch falls behind. Each kind is given its own lag.
    pub watch_lag_ms: u64,
    /// The longest that a request or a reply takes.
    pub delay_ms: u64,
    /// The share of requests that meet a [`RequestFailure`].
    pub failure_percent: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestFailure {
    RequestLost,
    ReplyLost,
    /// The emulator sees the connection reset at once, but the request still reaches the API server later.
    LandsAfterReset,
    Throttled,
    /// Someone else writes the same object just before the request arrives.
    ConcurrentWrite,
}

pub struct Request {
    pub effect: Effect,
    /// The engine's number for the request, or `None` if nobody awaits the reply any more.
    pub number: Option<u64>,
    /// The resourceVersions that had reached the emulator when it sent this request.
    pub delivered: Rc<Delivered>,
    pub failure: Option<RequestFailure>,
}

pub enum Message {
    ToServer(Box<Request>),
    ToEmulator(Input),
}

/// What a reply tells the emulator about the cluster.
struct ReplyContent {
    kind: Kind,
    /// The objects that the reply shows, or `None` if it shows every object of the kind.
    objects: Option<Vec<ObjectId>>,
    version: u64,
    /// How many times the kind's watch had listed the kind before the request was sent.
    lists: u64,
}

/// The event stream of one watch. Its events may arrive late, but never out of order.
struct Stream {
    watch: Watch,
    lag_ms: u64,
    /// The changes still to be reported, each with its due time and the resourceVersion that it brings the watch to.
    pending: VecDeque<(Timestamp, u64, Change)>,
}

pub struct Network {
    rng: Rng,
    /// The most recent period in which messages are delayed and requests fail, with the time at which it ends.
    trouble: Option<(NetworkTrouble, Timestamp)>,
    streams: Vec<Stream>,
    in_transit: BTreeMap<(Timestamp, u64), (Message, Option<ReplyContent>)>,
    serial: u64,
    is_connected: bool,
    delivered: Rc<Delivered>,
    /// The time from which no message is lost or late.
    pub healthy_from: Timestamp,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let stream = |watch| Stream { watch, lag_ms: 0, pending: VecDeque::new() };
        Self {
            rng: Rng::with_seed(seed),
            trouble: None,
            streams: emulated::watches().into_iter().map(stream).collect(),
            in_transit: BTreeMap::new(),
            serial: 0,
            is_connected: false,
            delivered: Rc::default(),
            healthy_from: Timestamp::MIN,
        }
    }

    pub fn start_trouble(&mut self, trouble: NetworkTrouble, now: Timestamp) {
        self.rng = Rng::with_seed(trouble.seed);
        self.trouble = Some((trouble, now + trouble.lasts));
        for stream in &mut self.streams {
            stream.lag_ms = if self.rng.bool() { self.rng.u64(0..=trouble.watch_lag_ms) } else { 0 };
        }
        let last_messages = Duration::from_millis(trouble.watch_lag_ms + 2 * trouble.delay_ms);
        self.healthy_from = self.healthy_from.max(now + trouble.lasts + last_messages);
    }

    pub fn connect(&mut self, server: &ApiServer, now: Timestamp) {
        self.is_connected = true;
        self.relist(|_| true, server, now);
    }

    /// Opens one more watch.
    pub fn watch(&mut self, watch: Watch, server: &ApiServer, now: Timestamp) {
        let kind = watch.kind.clone();
        // Any older watch of this kind is dropped. It is left over from an emulator that has crashed.
        self.streams.retain(|stream| stream.watch.kind != kind);
        self.streams.push(Stream { watch, lag_ms: 0, pending: VecDeque::new() });
        self.relist(|watch| watch.kind == kind, server, now);
    }

    /// Disconnects a killed emulator. The requests that it has already sent may still land.
    pub fn disconnect(&mut self) {
        (self.is_connected, self.delivered) = (false, Rc::default());
        self.streams.iter_mut().for_each(|stream| stream.pending.clear());
        self.in_transit.retain(|_, (message, _)| match message {
            Message::ToServer(request) => {
                request.number = None;
                true
            }
            Message::ToEmulator(_) => false,
        });
    }

    /// Makes each open watch that `is_chosen` accepts drop its pending events and list its kind again.
    pub fn relist(&mut self, mut is_chosen: impl FnMut(&Watch) -> bool, server: &ApiServer, now: Timestamp) {
        for index in 0..self.streams.len() {
            let Stream { watch, pending, .. } = &mut self.streams[index];
            if is_chosen(watch) {
                pending.clear();
                let list = Change::Listed(server.list(&watch.kind, watch.namespace, ""));
                self.report(index, server.history.version(), list, now);
            }
        }
    }

    /// Queues a write on the watch that covers its object.
    pub fn publish(&mut self, write: &Write) {
        let is_watching = |Stream { watch, .. }: &Stream| {
            watch.kind == write.id.kind && watch.namespace.is_none_or(|only| only == write.id.key.namespace)
        };
        let Some(index) = self.streams.iter().position(is_watching) else { return };
        let change = match (&write.before, &write.after) {
            (_, Some(after)) => Change::Applied(after.raw.clone()),
            (last, None) => Change::Deleted(at_version(last.as_ref().unwrap().json.clone(), write.version).raw.clone()),
        };
        self.report(index, write.version, change, write.at);
    }

    fn report(&mut self, index: usize, version: u64, change: Change, now: Timestamp) {
        let lag_ms = self.trouble_at(now).map_or(0, |_| self.streams[index].lag_ms);
        let due = now + Duration::from_millis(lag_ms + self.rng.u64(1..=HEALTHY_DELAY_MS));
        if self.is_connected {
            let pending = &mut self.streams[index].pending;
            pending.push_back((pending.back().map_or(due, |(last, ..)| due.max(*last)), version, change));
        }
    }

    pub fn send(&mut self, number: u64, effect: Effect, now: Timestamp) {
        use RequestFailure::*;
        let fails = self.trouble_at(now).is_some_and(|trouble| self.rng.u8(0..100) < trouble.failure_percent);
        let failure =
            self.rng.choice([RequestLost, ReplyLost, LandsAfterReset, Throttled, ConcurrentWrite]).filter(|_| fails);
        let mut request = Request { effect, number: Some(number), delivered: self.delivered.clone(), failure };
        match failure {
            Some(RequestLost) => return self.answer(number, connection_reset(), None, now),
            Some(Throttled) => return self.answer(number, too_many_requests(), None, now),
            Some(LandsAfterReset) => {
                self.answer(number, connection_reset(), None, now);
                request.number = None;
            }
            Some(ReplyLost | ConcurrentWrite) | None => {}
        }
        self.post(Message::ToServer(Box::new(request)), None, now);
    }

    /// Sends the reply to a request. `version` is the API server's resourceVersion just after it served the request.
    pub fn reply(&mut self, request: &Request, outcome: Outcome, version: u64, now: Timestamp) {
        let Some(number) = request.number else { return };
        if request.failure == Some(RequestFailure::ReplyLost) {
            self.answer(number, connection_reset(), None, now);
        } else {
            let content = ReplyContent::of(request, &outcome, version);
            self.answer(number, outcome, content, now);
        }
    }

    fn answer(&mut self, number: u64, outcome: Outcome, content: Option<ReplyContent>, now: Timestamp) {
        self.post(Message::ToEmulator(Input::Answered(number, outcome)), content, now);
    }

    fn post(&mut self, message: Message, content: Option<ReplyContent>, now: Timestamp) {
        // Only some messages are slow, since that reorders more of them than slowing every message would.
        let is_slow =
            self.rng.u8(0..4) == 0 || matches!(&message, Message::ToServer(request) if request.number.is_none());
        let slowest = self.trouble_at(now).filter(|_| is_slow).map_or(0, |trouble| trouble.delay_ms);
        let delay = Duration::from_millis(self.rng.u64(1..=slowest.max(HEALTHY_DELAY_MS)));
        self.serial += 1;
        self.in_transit.insert((now + delay, self.serial), (message, content));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        let reports = self.streams.iter().filter_map(|stream| stream.pending.front()).map(|(due, ..)| *due);
        reports.chain(self.in_transit.keys().next().map(|(due, _)| *due)).min()
    }

    pub fn take_due(&mut self, now: Timestamp) -> Option<Message> {
        if let Some(first) = self.in_transit.first_entry().filter(|first| first.key().0 <= now) {
            let (message, content) = first.remove();
            if let Some(content) = content {
                content.add_to(Rc::make_mut(&mut self.delivered));
            }
            return Some(message);
        }
        self.streams.iter_mut().find_map(|Stream { watch, pending, .. }| {
            let (_, version, change) = pending.pop_front_if(|(due, ..)| *due <= now)?;
            let delivered = Rc::make_mut(&mut self.delivered);
            delivered.advance_kind(&watch.kind, version);
            if let Change::Listed(_) = change {
                delivered.count_list(&watch.kind);
            }
            Some(Message::ToEmulator(Input::Watched(watch.kind.clone(), change)))
        })
    }

    fn trouble_at(&self, now: Timestamp) -> Option<NetworkTrouble> {
        self.trouble.filter(|(_, end)| now < *end).map(|(trouble, _)| trouble)
    }
}

impl ReplyContent {
    fn of(request: &Request, outcome: &Outcome, version: u64) -> Option<Self> {
        let Effect { target, action, .. } = &request.effect;
        let kind = target.kind.clone();
        let objects = match (outcome, action) {
            (_, Action::DryRun(_)) => return None,
            (Outcome::Object(_) | Outcome::NotFound, _) | (Outcome::Accepted, Action::Delete { .. }) => {
                Some(vec![target.clone()])
            }
            (Outcome::Listed { .. }, Action::List { fields, .. }) if fields.is_empty() => None,
            (Outcome::Listed { objects, .. }, _) => {
                Some(objects.iter().map(|object| ObjectId { kind: kind.clone(), key: object.key() }).collect())
            }
            _ => return None,
        };
        Some(Self { lists: request.delivered.lists_of(&kind), kind, objects, version })
    }

    fn add_to(self, delivered: &mut Delivered) {
        match self.objects {
            // The kind was relisted since the request. The emulator may ignore this reply as stale, so it does not
            // count as delivered.
            _ if delivered.lists_of(&self.kind) != self.lists => {}
            Some(objects) => objects.into_iter().for_each(|id| delivered.advance_object(id, self.version)),
            None => delivered.advance_kind(&self.kind, self.version),
        }
    }
}

fn connection_reset() -> Outcome {
    Outcome::Unknown(Refusal("connection reset".into()))
}

fn too_many_requests() -> Outcome {
    Outcome::Throttled(Refusal("too many requests".into()))
}
