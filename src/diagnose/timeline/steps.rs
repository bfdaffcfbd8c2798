//! One step in a Machine's life, such as its drain: how long it took, and what held it up for how long.

use itertools::Itertools;
use serde::Serialize;

use super::clock::{Clock, Length, Pause, Period};

/// How a state is coloured. The tones that most need attention sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Failed,
    Held,
    Leaving,
    Busy,
    Fine,
    Idle,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub name: &'static str,
    #[serde(flatten)]
    pub period: Period,
    pub tone: Tone,
    pub length: Length,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<Pause>,
    /// What held the step up. The HTML page picks and shows the cause that lasted longest. That cannot be done here,
    /// since the duration of a cause that still applies keeps growing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub note: String,
    pub length: Length,
    /// Whether the deletion's deadline overrode this cause. The timeline's HTML page normally names only the cause that
    /// lasted longest, but it always names one that was overridden.
    pub is_forced: bool,
}

/// A period during which one cause was reported as holding a step up.
#[derive(Clone)]
pub struct Spell {
    /// Identifies the cause, so that all periods with the same cause can be grouped. `note` cannot serve for that,
    /// since its text may change while the cause stays the same, as a disruption budget's counts of pods do.
    pub cause: String,
    pub note: String,
    pub period: Period,
    pub is_forced: bool,
}

impl Step {
    pub fn new(name: &'static str, period: Period, tone: Tone, spells: Vec<Spell>, clock: Clock) -> Self {
        let length_of = |spell: &Spell| spell.period.overlap(period).map(|it| clock.length(it)).unwrap_or_default();
        let causes = spells.iter().map(|spell| &spell.cause).unique().filter_map(|cause| {
            let spells = || spells.iter().filter(move |spell| spell.cause == *cause);
            // A cause may have held the step up during several periods (spells), each with its own note. The note that
            // is shown comes from the spell with `is_forced` if there is one, else from the spell that has not ended,
            // else from the longest spell.
            let telling = spells().max_by_key(|spell| {
                let length = length_of(spell);
                (spell.is_forced, length.growing_since, length.milliseconds)
            })?;
            Some(Cause {
                note: telling.note.clone(),
                length: spells().map(length_of).sum(),
                is_forced: telling.is_forced,
            })
        });
        Self {
            name,
            period,
            tone,
            length: clock.length(period),
            pauses: clock.pauses(period),
            causes: causes.collect(),
        }
    }
}

impl Spell {
    /// Makes a `Spell`, a period in which one cause held a step up. The text `note` also serves to identify the cause.
    pub fn new(note: String, period: Period) -> Self {
        Self { cause: note.clone(), note, period, is_forced: false }
    }
}
