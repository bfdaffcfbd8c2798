//! Tests that every statement which `why` or `status` makes about a partial dump is also made about the whole dump,
//! unless the statement itself says that objects are missing.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;
use itertools::{Itertools, chain};

use super::{Cluster, Omissions};
use crate::{
    diagnose::why::{
        Addressing, explain,
        explanation::{Entry, Explanation},
        upstream, waiting_in,
    },
    engine::{ObjectId, View},
    model::reason::{Code, Reason},
};

/// These reasons claim that some object does not exist. `why` may give one of them for a partial dump only if it also
/// gives it for the whole dump. That holds even if the reason warns that the dump is incomplete.
const OF_ABSENCE: [Code; 7] = {
    use Code::*;
    [ClaimMissing, ConfigMissing, InstanceGone, MachineMissing, NodeGone, NotInPool, VolumeStranded]
};

/// Makes `rounds` partial dumps of a cluster, each without some random objects. Asserts that whatever `why` or `status`
/// says about a partial dump is also said about the whole dump, or else admits that objects are missing. Returns the
/// codes of the reasons that the whole dump gives.
pub fn assert_parts_agree(cluster: &Cluster, rng: &mut Rng, rounds: usize) -> BTreeSet<&'static str> {
    let whole = cluster.dump(&Omissions::default());
    let is_emulated = upstream::is_emulated(&whole.view(cluster.at));
    let whole = statements(cluster, &whole.view(cluster.at));
    assert_eq!(whole.iter().find(|it| it.text.contains("gathered")), None, "the whole dump misses nothing");
    let known: HashSet<_> = whole.iter().map(|it| (&it.subject, &it.text)).collect();
    let codes: BTreeSet<&str> = whole.iter().filter_map(|it| it.code).map(Into::into).collect();

    for _ in 0..rounds {
        let omitted = random_omissions(cluster, rng);
        let part = cluster.dump(&omitted);
        let part = part.view(cluster.at);
        // A partial dump may lack every object that shows the cluster to be emulated. `why` then treats it as a real
        // cluster and words its answers differently, so it is skipped. Real clusters are tested separately.
        if upstream::is_emulated(&part) != is_emulated {
            continue;
        }
        let part = statements(cluster, &part);
        let is_founded = |it: &Statement| {
            let invents_absence =
                it.code.is_some_and(|code| OF_ABSENCE.contains(&code) && !codes.contains(<&str>::from(code)));
            known.contains(&(&it.subject, &it.text)) || (it.says_what_is_missing && !invents_absence)
        };
        if let Some(Statement { subject, text, .. }) = part.iter().find(|it| !is_founded(it)) {
            let truth = whole.iter().filter(|it| it.subject == *subject).map(|it| &it.text).format("\n  ");
            panic!("without {omitted:?}, it is said of {subject}:\n  {text}\nThe whole dump says:\n  {truth}");
        }
    }
    codes
}

fn random_omissions(cluster: &Cluster, rng: &mut Rng) -> Omissions {
    let share = [0.05, 0.2, 0.5][rng.usize(..3)];
    let kinds = cluster.kinds.iter().map(|(kind, _)| kind.plural.to_string()).filter(|_| rng.f64() < share).collect();
    Omissions { kinds, namespaces: cluster.namespaces().into_iter().filter(|_| rng.f64() < share / 2.0).collect() }
}

#[derive(Debug, PartialEq)]
struct Statement {
    subject: String,
    text: String,
    code: Option<Code>,
    says_what_is_missing: bool,
}

impl Statement {
    fn new(subject: &str, text: &str) -> Self {
        let says_what_is_missing = text.contains("gathered") || text.ends_with("its deadline is not known");
        Self { subject: subject.to_owned(), text: text.to_owned(), code: None, says_what_is_missing }
    }
}

fn statements(cluster: &Cluster, view: &View) -> Vec<Statement> {
    let objects = cluster
        .kinds
        .iter()
        .flat_map(|(kind, _)| view.keys(kind).map(move |key| ObjectId { kind: kind.clone(), key: key.clone() }));
    // These kinds are skipped, since they have many objects and none of them ever waits for anything.
    let objects = objects.filter(|it| !["ConfigMap", "Secret", "Event", "MachineConfig"].contains(&&*it.kind.name));
    let of_why = objects.filter_map(|object| explain(view, &object)).flat_map(|it| of_explanation(&it));
    let of_status = waiting_in(view).into_iter().map(|it| {
        let statement = Statement::new(&format!("{} {}", it.kind, it.name), &it.reason);
        // A `Dependency` is exempt here, since the chain of causes behind it is already checked in `of_why`.
        let is_judged = it.code == Code::Dependency;
        Statement {
            says_what_is_missing: statement.says_what_is_missing || quotes_its_controller(it.code) || is_judged,
            ..statement
        }
    });
    of_why.chain(of_status).collect()
}

/// Whether a reason with this code only repeats a controller's own message. `why` gives such a reason when the objects
/// that would tell more are missing.
fn quotes_its_controller(code: Code) -> bool {
    matches!(code, Code::DrainUnfinished | Code::InstanceNotRemoved)
}

fn of_explanation(explanation: &Explanation) -> Vec<Statement> {
    let subject = format!("{} {}", explanation.subject.kind.name, explanation.subject.key.name);
    let say = |text: &str| Statement::new(&subject, text);
    let is_withdrawn = explanation.state == "cannot be judged in full"
        && explanation.waits().any(|it| it.root_cause().code == Code::NotKnown);
    let steps = explanation.entries.iter().flat_map(|entry| match entry {
        Entry::Done(text) | Entry::Forced(text) => vec![say(text)],
        Entry::Next(_) | Entry::Waiting(_) => Vec::new(),
    });
    let links = chain(explanation.waits(), &explanation.later).flat_map(Reason::chain).collect_vec();
    let reasons = links.iter().map(|link| {
        // A `Dependency` only puts an object's name before its cause. That cause is the next item of `links`, and is
        // checked there.
        let is_judged_later = link.code == Code::Dependency;
        let ends_unknown = link.root_cause().code == Code::NotKnown;
        let is_quote = ends_unknown && link.chain().any(|it| quotes_its_controller(it.code));
        let statement = say(&link.message);
        Statement {
            code: Some(link.code),
            says_what_is_missing: statement.says_what_is_missing || is_quote || is_judged_later,
            ..statement
        }
    });
    let cures = links.iter().flat_map(|link| &link.remedies).filter(|it| !it.is_probe() && it.risk().is_none());
    let cures = cures.filter_map(|cure| Addressing::default().line(cure)).map(|line| say(&line));
    chain!((!is_withdrawn).then(|| say(&explanation.state)), steps, reasons, cures).collect()
}
