//! Measures how long something lasted while the cluster ran, leaving out the times for which it was stopped.

use std::iter::Sum;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::duration,
    diagnose::journal::history::{Stop, StopKind},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Period {
    pub from: Timestamp,
    /// When the period ended, or `None` while it lasts.
    pub until: Option<Timestamp>,
}

/// A length of time that may still be growing. The HTML page adds the time since `growing_since`, so that it can keep
/// counting without reading the journal again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Length {
    pub milliseconds: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growing_since: Option<Timestamp>,
}

/// One stop of the emulator that falls within a measured period.
#[derive(Debug, PartialEq, Serialize)]
pub struct Pause {
    /// How many milliseconds of the period had been counted when the stop began.
    pub after: u64,
    pub kind: StopKind,
    pub length: Length,
}

/// Measures periods without the times for which the emulator was stopped. It holds those stops, the earliest first.
#[derive(Clone, Copy)]
pub struct Clock<'a>(pub &'a [Stop]);

impl Period {
    /// The time that is in both periods, or `None` if there is none.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let (from, until) = (self.from.max(other.from), self.until.into_iter().chain(other.until).min());
        until.is_none_or(|until| from < until).then_some(Self { from, until })
    }

    pub fn contains(self, time: Timestamp) -> bool {
        self.from <= time && self.until.is_none_or(|until| time < until)
    }

    /// The period's whole length, including any time for which the emulator was stopped.
    fn length(self) -> Length {
        let elapsed = self.until.map(|until| duration::between(self.from, until)).unwrap_or_default();
        let milliseconds = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
        Length { milliseconds, growing_since: self.until.is_none().then_some(self.from) }
    }
}

/// Adds up the lengths of periods that follow each other, of which only the last can be growing.
impl Sum for Length {
    fn sum<I: Iterator<Item = Self>>(lengths: I) -> Self {
        lengths.fold(Self::default(), |sum, next| Self {
            milliseconds: sum.milliseconds.saturating_add(next.milliseconds),
            growing_since: next.growing_since.or(sum.growing_since),
        })
    }
}

impl Clock<'_> {
    /// How long the cluster ran within a period.
    pub fn length(self, period: Period) -> Length {
        let (mut runs, mut resumed) = (Vec::new(), Some(period.from));
        for (_, stop) in self.stops_within(period) {
            runs.extend(resumed.map(|from| Period { from, until: Some(stop.from) }));
            resumed = stop.until;
        }
        runs.extend(resumed.map(|from| Period { from, ..period }));
        runs.into_iter().map(Period::length).sum()
    }

    pub fn pauses(self, period: Period) -> Vec<Pause> {
        let pause = |(kind, stop): (StopKind, Period)| {
            let after = self.length(Period { until: Some(stop.from), ..period }).milliseconds;
            Pause { after, kind, length: stop.length() }
        };
        self.stops_within(period).map(pause).collect()
    }

    fn stops_within(self, period: Period) -> impl Iterator<Item = (StopKind, Period)> {
        self.0
            .iter()
            .filter_map(move |&Stop { from, until, kind }| Some((kind, period.overlap(Period { from, until })?)))
    }
}
