//! Durations as Go writes them: `90s`, `1h30m`.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{
    SignedDuration, Timestamp,
    fmt::friendly::{Spacing, SpanPrinter},
};

/// The longest duration that Go can hold.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 500ms, 90s or 1h30m")]
pub struct DurationError(String);

pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let duration = match text.trim() {
        "0" => Some(Duration::ZERO),
        text => text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok()),
    };
    duration.filter(|duration| *duration <= LONGEST).ok_or_else(|| DurationError(text.to_owned()))
}

pub fn format(duration: Duration) -> String {
    SpanPrinter::new().spacing(Spacing::None).unsigned_duration_to_string(&duration)
}

/// Adds `wait` to `start`. If that overflows, the result is the latest time that a timestamp can hold.
pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// The time from `start` to `end`, or zero if `end` comes first.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    start.duration_until(end).try_into().unwrap_or_default()
}

/// A duration, or `never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    After(Duration),
    Never,
}

impl Limit {
    /// When the limit is reached, counting from `start`.
    pub fn counted_from(self, start: Timestamp) -> Option<Timestamp> {
        match self {
            Self::After(wait) => Some(after(start, wait)),
            Self::Never => None,
        }
    }
}

impl FromStr for Limit {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().eq_ignore_ascii_case("never") { Ok(Self::Never) } else { parse(text).map(Self::After) }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(wait) => f.write_str(&format(*wait)),
            Self::Never => f.write_str("never"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_written_as_in_go() {
        for (text, milliseconds) in [("0s", 0), ("500ms", 500), ("1h30m", 5_400_000), ("9m18s", 558_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(milliseconds)));
            assert_eq!(format(Duration::from_millis(milliseconds)), text);
        }
        assert_eq!(parse("0"), Ok(Duration::ZERO));
        assert_eq!(parse(" 1.5s\r\n"), Ok(Duration::from_millis(1500)));
        assert_eq!("Never".parse(), Ok(Limit::Never));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "10", "-1s", "soon", "9999999999h"] {
            assert_eq!(parse(text), Err(DurationError(text.into())));
        }
    }
}
