//! The verdict, as text, JSON and JUnit.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::rules::{Evidence, Finding, Need, RULES, RuleName, Severity};
use crate::{
    api::{is_default, meta::whole_milliseconds},
    diagnose::journal::digest::{Digest, Machine},
    model::text::{self, Page},
};

const CLASS: &str = "fauxmetal.check";

/// The options that decide which findings fail a check.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub allowed: &'a [RuleName],
    pub is_strict: bool,
}

/// Why a check neither passed nor failed: it found no failure, but too little is known for a pass.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NoVerdict {
    #[error("no rule has all the objects that it judges; gather them, as with `oc adm inspect co/machine-api`")]
    NoRule,
    #[error("only some of the Machines are known; gather them again")]
    SomeMachines,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub passed: bool,
    findings: Vec<Verdict>,
    rules: Vec<RuleOutcome>,
    journal: Option<Coverage>,
    in_flight: Vec<String>,
    notes: Vec<String>,
    #[serde(skip)]
    pub no_verdict: Option<NoVerdict>,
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
    lack: Option<Need>,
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
    #[serde(skip_serializing_if = "is_default")]
    restores: usize,
    truncated: bool,
    /// Whether the journal is up to date with the cluster's current state.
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

    fn page(&self) -> Page {
        let label = match self.outcome() {
            Outcome::Allowed => "allowed",
            Outcome::Warned => "WARN",
            _ => "FAIL",
        };
        let Finding { rule, at, message, .. } = &self.finding;
        let mut page = Page::from_iter([format!("{label} {rule} at {at:.0}: {message}")]);
        page.append(self.finding.details());
        page
    }
}

impl Report {
    pub fn new(
        findings: Vec<Finding>,
        Terms { allowed, is_strict }: Terms,
        evidence @ Evidence { history, present, known, .. }: &Evidence,
        is_current: bool,
        in_flight: Vec<String>,
    ) -> Self {
        let verdict = |finding: Finding| Verdict {
            severity: finding.rule.severity(),
            allowed: allowed.contains(&finding.rule),
            is_strict,
            finding,
        };
        let findings = findings.into_iter().map(verdict).collect_vec();
        let rules = RULES.iter().map(|rule| {
            let lack = rule.lack(evidence);
            let unfound = if lack.is_some() { Outcome::Skipped } else { Outcome::Passed };
            let found = findings.iter().find(|verdict| verdict.finding.rule == rule.name);
            RuleOutcome { name: rule.name, outcome: found.map_or(unfound, Verdict::outcome), lack }
        });
        let rules = rules.collect_vec();
        let journal = history.stretches().find_map(|stretch| stretch.since).map(|since| Coverage {
            since: whole_milliseconds(since),
            gaps: history.stretches().map(|stretch| stretch.gaps.len()).sum(),
            restores: history.earlier.len(),
            truncated: history.stretches().any(|stretch| stretch.is_truncated),
            current: is_current,
        });
        let has_failed = findings.iter().any(|verdict| verdict.outcome() == Outcome::Failed);
        let no_verdict = match () {
            () if has_failed => None,
            () if !known.has_all(Machine::KIND) && present.machines.iter().next().is_some() => {
                Some(NoVerdict::SomeMachines)
            }
            () => rules.iter().all(|rule| rule.lack.is_some()).then_some(NoVerdict::NoRule),
        };
        Self {
            passed: !has_failed && no_verdict.is_none(),
            no_verdict,
            notes: notes(journal.as_ref(), &rules, &in_flight),
            rules,
            findings,
            journal,
            in_flight,
        }
    }

    /// Gives mutable access to the findings, so that the caller can add details that the rules cannot supply, such as
    /// the explanation from `why`.
    pub fn findings_mut(&mut self) -> Vec<&mut Finding> {
        self.findings.iter_mut().map(|verdict| &mut verdict.finding).collect()
    }

    /// The findings that fail the check.
    pub fn failures(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|verdict| verdict.outcome() == Outcome::Failed).map(|verdict| &verdict.finding)
    }

    /// The report as JUnit XML, with one test case for each rule.
    pub fn junit(&self) -> anyhow::Result<String> {
        let mut suite = TestSuite::new("fauxmetal check");
        for RuleOutcome { name, outcome, lack } in &self.rules {
            let found = self.findings.iter().filter(|verdict| verdict.finding.rule == *name).collect_vec();
            let mut status = match outcome {
                Outcome::Passed | Outcome::Warned => TestCaseStatus::success(),
                Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Outcome::Allowed | Outcome::Skipped => TestCaseStatus::skipped(),
            };
            let details = found.iter().map(|verdict| verdict.page()).join("");
            match (outcome, found.first()) {
                (Outcome::Failed, Some(first)) => {
                    status.set_message(text::one_line(&first.finding.message)).set_description(details.as_str())
                }
                (Outcome::Allowed, _) => status.set_message("found, and allowed by --allow"),
                (Outcome::Skipped, _) => status.set_message(lack.iter().join("")),
                _ => &mut status,
            };
            let mut case = TestCase::new(name.to_string(), status);
            case.set_classname(CLASS);
            if matches!(outcome, Outcome::Warned | Outcome::Allowed) {
                case.set_system_out(details);
            }
            suite.add_test_case(case);
        }
        if let Some(cause) = self.no_verdict {
            // A missing verdict is reported as a test case with an error, because CI would show a pass if there were
            // only skipped cases.
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(cause.to_string());
            let mut case = TestCase::new("verdict", status);
            case.set_classname(CLASS);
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
        Some(Coverage { since, gaps, restores, truncated, current }) => {
            if *truncated {
                notes.push(format!("The journal reached its size limit, and holds nothing from before {since}."));
            }
            if *gaps > 0 {
                notes.push(format!("The journal has {}; nothing is inferred across one.", counted(*gaps, "gap")));
            }
            if *restores > 0 {
                let restores = counted(*restores, "restore");
                notes.push(format!("The journal has {restores}; each stretch between them is judged by itself."));
            }
            if !current {
                notes.push("The journal ends before the present; what led from there to here was not seen.".to_owned());
            }
        }
    }
    let blind = rules.iter().filter_map(|rule| Some((rule.lack.filter(|lack| *lack != Need::Journal)?, rule)));
    for (lack, rules) in blind.into_group_map().into_iter().sorted_by_key(|(lack, _)| *lack) {
        let (skipped, partial): (Vec<_>, Vec<_>) = rules.into_iter().partition(|it| it.outcome == Outcome::Skipped);
        for (extent, rules) in [("Not judged", skipped), ("Judged only in part", partial)] {
            let names = rules.iter().map(|rule| rule.name).join(", ");
            notes.extend((!rules.is_empty()).then(|| format!("{extent}, since {lack}: {names}.")));
        }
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

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|verdict| verdict.page().fmt(f))?;
        Page::from_iter(&self.notes).fmt(f)?;
        let judged = self.rules.iter().filter(|rule| rule.outcome != Outcome::Skipped).count();
        let result = match self.no_verdict {
            Some(_) => "No verdict",
            None if self.passed => "Passed",
            None => "Failed",
        };
        write!(f, "{result}: {} judged", counted(judged, "rule"))?;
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
