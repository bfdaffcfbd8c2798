//! The ways in which a run can go wrong, and which of them count as the same.

use std::{collections::HashSet, fmt, time::Duration};

use super::{comparison::Difference, end::Fact, trial::describe};
use crate::{
    api::{duration, meta::ObjectKey},
    diagnose::check::RuleName,
    model::api_request::{ApiRequest, Resource, Role},
};

#[derive(Clone, Debug)]
pub enum Symptom {
    Panic {
        pod: ObjectKey,
        line: String,
    },
    /// The test command has failed. The text says how it ended, such as `exit status: 1`.
    CommandFailed(String),
    CommandHung(Duration),
    BrokenRule {
        rule: RuleName,
        message: String,
    },
    /// The operator was still working when the wait for it to go idle timed out. This was its last request.
    Restless(Box<ApiRequest>),
    Differs(Difference),
}

/// One thing that went wrong (a [`Symptom`]), without the details that change from run to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Panic(Role),
    Command,
    Rule(RuleName),
    Restless(Resource),
    Fact(Fact),
}

impl Symptom {
    pub(super) fn sign(&self) -> Sign {
        match self {
            Self::Panic { pod, .. } => Sign::Panic(Role::of(pod)),
            Self::CommandFailed(_) | Self::CommandHung(_) => Sign::Command,
            Self::BrokenRule { rule, .. } => Sign::Rule(*rule),
            Self::Restless(request) => Sign::Restless(request.target.resource.clone()),
            Self::Differs(difference) => Sign::Fact(difference.fact.clone()),
        }
    }

    pub fn is_of_the_command(&self) -> bool {
        self.sign() == Sign::Command
    }

    /// Whether the symptom is permanent, so that waiting for the operator cannot make it go away.
    pub fn is_final(&self) -> bool {
        matches!(self.sign(), Sign::Command | Sign::Panic(_))
    }

    /// Whether this symptom can be judged only against the runs without an injected failure, which show how the
    /// cluster's final state should look and which writes the operator always repeats.
    pub fn is_relative(&self) -> bool {
        matches!(self, Self::Restless(_) | Self::Differs(_))
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panic { pod, line } => write!(f, "pod {pod} panicked: {line}"),
            Self::CommandFailed(status) => write!(f, "the command failed ({status})"),
            Self::CommandHung(limit) => write!(f, "the command did not end within {}", duration::format(*limit)),
            Self::BrokenRule { rule, message } => write!(f, "check failed on {rule}: {message}"),
            Self::Restless(request) => write!(f, "the operator never comes to rest: {}", describe(request)),
            Self::Differs(difference) => difference.fmt(f),
        }
    }
}

pub(super) fn signs(symptoms: &[Symptom]) -> HashSet<Sign> {
    symptoms.iter().map(Symptom::sign).collect()
}

/// Keeps the symptoms that an earlier run has had too.
pub fn recurring(mut symptoms: Vec<Symptom>, earlier: &[Symptom]) -> Vec<Symptom> {
    let earlier = signs(earlier);
    symptoms.retain(|symptom| earlier.contains(&symptom.sign()));
    symptoms
}

/// Finds the line of a log that reports a panic in Go or Rust, even a panic that was recovered. Python prints a
/// traceback for handled errors too, so a traceback counts only if the program `has_failed`.
pub fn panic_in(log: &str, has_failed: bool) -> Option<&str> {
    let is_panic = |line: &&str| {
        ["panic: ", "fatal error: "].iter().any(|start| line.starts_with(start))
            || ["Observed a panic", "panicked at "].iter().any(|words| line.contains(words))
    };
    let exception = || {
        let (_, traceback) = log.rsplit_once("Traceback (most recent call last):\n").filter(|_| has_failed)?;
        traceback.lines().find(|line| !line.starts_with(' '))
    };
    log.lines().find(is_panic).or_else(exception)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_found_in_each_language_and_a_handled_error_is_none() {
        let traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'status'\n";
        let recovered = r#"ERROR Observed a panic {"controller": "widget"}"#;
        assert_eq!(panic_in("started\npanic: nil map\n\ngoroutine 1", true), Some("panic: nil map"));
        assert_eq!(panic_in(recovered, false), Some(recovered));
        assert_eq!(panic_in(traceback, true), Some("KeyError: 'status'"));
        assert_eq!(panic_in(traceback, false), None);
        assert_eq!(panic_in("ERROR leader election lost; do not panic: it restarts", true), None);
    }
}
