//! The verdict, as text, JSON and JUnit.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::{
    history::History,
    rules::{Excuse, Finding, RULES, RuleName, Severity, Terms},
};
use crate::api::{NAMESPACE, meta::whole_milliseconds};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub passed: bool,
    findings: Vec<Verdict>,
    rules: Vec<RuleOutcome>,
    journal: Option<Coverage>,
    in_flight: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Verdict {
    #[serde(flatten)]
    finding: Finding,
    severity: Severity,
    allowed: bool,
    #[serde(skip)]
    is_strict: bool,
}

#[derive(Serialize)]
struct RuleOutcome {
    name: RuleName,
    outcome: Outcome,
    #[serde(skip)]
    excuse: Option<Excuse>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Passed,
    Failed,
    Warned,
    Allowed,
    Skipped,
}

#[derive(Serialize)]
struct Coverage {
    since: Timestamp,
    gaps: usize,
    truncated: bool,
    /// Whether it reaches the present.
    current: bool,
}

impl Verdict {
    fn outcome(&self) -> Outcome {
        match self.severity {
            _ if self.allowed => Outcome::Allowed,
            Severity::Warning if !self.is_strict => Outcome::Warned,
            Severity::Warning | Severity::Error => Outcome::Failed,
        }
    }
}

impl Report {
    pub(super) fn new(
        findings: Vec<Finding>,
        allowed: &[RuleName],
        terms: &Terms,
        history: &History,
        is_current: bool,
        in_flight: Vec<String>,
    ) -> Self {
        let verdict = |finding: Finding| Verdict {
            severity: finding.rule.severity(),
            allowed: allowed.contains(&finding.rule),
            is_strict: terms.is_strict,
            finding,
        };
        let findings = findings.into_iter().map(verdict).collect_vec();
        let rules = RULES.iter().map(|rule| {
            let excuse = rule.excuse(terms);
            let unfound = if excuse.is_some() { Outcome::Skipped } else { Outcome::Passed };
            let found = findings.iter().find(|verdict| verdict.finding.rule == rule.name);
            RuleOutcome { name: rule.name, outcome: found.map_or(unfound, Verdict::outcome), excuse }
        });
        let rules = rules.collect_vec();
        let journal = history.since.map(|since| Coverage {
            since: whole_milliseconds(since),
            gaps: history.gaps.len(),
            truncated: history.is_truncated,
            current: is_current,
        });
        Self {
            passed: findings.iter().all(|verdict| verdict.outcome() != Outcome::Failed),
            notes: notes(journal.as_ref(), &rules, &in_flight),
            rules,
            findings,
            journal,
            in_flight,
        }
    }

    pub fn has_stuck_machines(&self) -> bool {
        self.findings.iter().any(|verdict| verdict.finding.rule == RuleName::StuckDeleting)
    }

    /// Gives each stuck Machine the answer that `why` has for its name.
    pub fn explain_stuck_machines(&mut self, why: impl Fn(&str) -> Option<String>) {
        let findings = self.findings.iter_mut().map(|verdict| &mut verdict.finding);
        for finding in findings.filter(|finding| finding.rule == RuleName::StuckDeleting) {
            finding.why = finding
                .objects
                .first()
                .filter(|machine| machine.namespace == NAMESPACE)
                .and_then(|machine| why(&machine.name))
                .or(finding.why.take());
        }
    }

    /// One test case for each rule.
    pub fn junit(&self) -> anyhow::Result<String> {
        let mut suite = TestSuite::new("fauxmetal check");
        for RuleOutcome { name, outcome, excuse } in &self.rules {
            let found = self.findings.iter().filter(|verdict| verdict.finding.rule == *name).collect_vec();
            let mut status = match outcome {
                Outcome::Passed | Outcome::Warned => TestCaseStatus::success(),
                Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Outcome::Allowed | Outcome::Skipped => TestCaseStatus::skipped(),
            };
            let details = found.iter().join("");
            match (outcome, found.first()) {
                (Outcome::Failed, Some(first)) => {
                    status.set_message(first.finding.message.as_str()).set_description(details.as_str())
                }
                (Outcome::Allowed, _) => status.set_message("found, and allowed by --allow"),
                (Outcome::Skipped, _) => status.set_message(excuse.iter().join("")),
                _ => &mut status,
            };
            let mut case = TestCase::new(name.to_string(), status);
            case.set_classname("fauxmetal.check");
            if matches!(outcome, Outcome::Warned | Outcome::Allowed) {
                case.set_system_out(details);
            }
            suite.add_test_case(case);
        }
        let mut report = quick_junit::Report::new("fauxmetal");
        report.add_test_suite(suite);
        Ok(report.to_string()?)
    }
}

fn notes(journal: Option<&Coverage>, rules: &[RuleOutcome], in_flight: &[String]) -> Vec<String> {
    let mut notes = Vec::new();
    match journal {
        None => notes.push("There is no journal, so only the present state was judged.".to_owned()),
        Some(Coverage { since, gaps, truncated, current }) => {
            if *truncated {
                notes.push(format!("The journal reached its size limit, and holds nothing from before {since}."));
            }
            if *gaps > 0 {
                notes.push(format!("The journal has {}; nothing is inferred across one.", counted(*gaps, "gap")));
            }
            if !current {
                notes.push("The journal ends before the present; what led from there to here was not seen.".to_owned());
            }
        }
    }
    let blind = rules.iter().filter_map(|rule| match rule.excuse? {
        Excuse::Unknown(kind) => Some((kind, rule.name)),
        Excuse::NotStrict | Excuse::NoJournal => None,
    });
    for (kind, rules) in blind.into_group_map().into_iter().sorted_by_key(|(kind, _)| *kind) {
        notes.push(format!("Not judged, since {}: {}.", Excuse::Unknown(kind), rules.iter().join(", ")));
    }
    match in_flight {
        [] => {}
        [work] => notes.push(format!("Still in flight: {work}.")),
        [work, rest @ ..] => notes.push(format!("Still in flight: {work}, and {} more.", rest.len())),
    }
    notes
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.outcome() {
            Outcome::Allowed => "allowed",
            Outcome::Warned => "WARN",
            _ => "FAIL",
        };
        let Finding { rule, at, message, why, .. } = &self.finding;
        writeln!(f, "{label} {rule} at {at:.0}: {message}")?;
        why.iter().flat_map(|why| why.lines()).try_for_each(|line| writeln!(f, "    {line}"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|verdict| verdict.fmt(f))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        let judged = self.rules.iter().filter(|rule| rule.outcome != Outcome::Skipped).count();
        write!(f, "{}: {} judged", if self.passed { "Passed" } else { "Failed" }, counted(judged, "rule"))?;
        for (outcome, noun) in
            [(Outcome::Failed, "failure"), (Outcome::Warned, "warning"), (Outcome::Allowed, "allowed finding")]
        {
            match self.findings.iter().filter(|verdict| verdict.outcome() == outcome).count() {
                0 => {}
                count => write!(f, ", {}", counted(count, noun))?,
            }
        }
        writeln!(f, ".")
    }
}
