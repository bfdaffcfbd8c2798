//! For every reason code, `why`, `status`, the dashboard and `why --from` a dump give the same root cause.
//!
//! A *stage* is a script in `tests/stuck/` that leaves some objects stuck. The stages run on a cluster one after
//! another. After each, the reports are compared on every waiting object, and the dashboard is checked for each object
//! that the script names.

use std::{
    collections::{BTreeSet, HashMap},
    fs, iter,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{TestCluster, eventually, http_client, root_cause, without_ages};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stuck");
const STAGES: [&str; 4] = ["1-held.sh", "2-slow.sh", "3-still.sh", "4-upstream.sh"];
/// This script has a cluster of its own, since an upgrade would disturb the other scripts.
const LIFECYCLE: &str = "lifecycle.sh";
/// These reason codes say that `why` could not read the pods. The dashboard never shows them, since the emulator, which
/// serves it, cannot run without reading pods. So these codes are tested without the dashboard.
const FOR_UNREAD_PODS: [&str; 2] = ["DrainUnfinished", "NotKnown"];

/// An object that one of the scripts in `tests/stuck/` has left waiting.
#[derive(Debug)]
struct Case {
    kind: String,
    name: String,
    /// The reason codes along one chain of causes that `why` should give for the object, with the root cause last.
    codes: Vec<String>,
}

/// One root cause of one object.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Root {
    kind: String,
    name: String,
    code: String,
    message: String,
}

#[test]
fn every_code_has_a_case() {
    // The codes are read from the manual. A unit test checks that its list matches the enum `Code`.
    let manual = include_str!("../../docs/reference/reasons.md").split_once("## Codes").unwrap().1;
    let codes = manual.lines().filter_map(|line| Some(line.strip_prefix("- `")?.split_once('`')?.0.to_owned()));
    let scripts =
        STAGES.iter().chain([&LIFECYCLE]).map(|it| fs::read_to_string(format!("{FOLDER}/{it}")).unwrap()).join("");
    let with_case = cases_in(&scripts).into_iter().flat_map(|case| case.codes).chain(FOR_UNREAD_PODS.map(String::from));
    let (codes, with_case) = (BTreeSet::from_iter(codes), BTreeSet::from_iter(with_case));
    assert_eq!(codes.symmetric_difference(&with_case).join(" "), "", "each code needs a line `waits` in {FOLDER}");
}

#[tokio::test(flavor = "multi_thread")]
async fn all_reports_give_the_same_root_cause() {
    let cluster = TestCluster::up("--masters 3 --workers 0 --spare-hosts 42 --storage --deletion-deadline 10h").await;
    for stage in STAGES {
        all_agree_on(&cluster, stage).await;
        if stage == STAGES[0] {
            without_pods_all_say_so(&cluster).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn all_reports_agree_on_operators_and_upgrades_and_the_cures_work() {
    let cluster = TestCluster::up("--workers 0 --spare-hosts 0 --cert-manager").await;
    all_agree_on(&cluster, LIFECYCLE).await;

    let survey = cluster.why("");
    let (mut cured, mut codes) = (BTreeSet::new(), BTreeSet::new());
    for cause in items(&survey["causes"]) {
        let overrides = items(&cause["overrides"]).iter().map(|it| &it["command"]);
        // `kubectl edit` is interactive, so those commands are skipped.
        let commands = items(&cause["cures"]).iter().chain(overrides).map(text).filter(|it| !it.contains(" edit "));
        for command in commands {
            cluster.run(&command).success();
            cured.extend(items(&cause["waiting"]).iter().map(|object| Root::new(object, cause)));
            codes.insert(text(&cause["code"]));
        }
    }
    let expected = "ApprovalRequired InstallPlanFailed OperatorNotUpgradeable ResolutionFailed UpgradeRefused";
    assert_eq!(codes.iter().join(" "), expected);
    for (namespace, version) in [("manual", "1.0.0"), ("failed", "1.0.0"), ("busy", "2.0.0")] {
        let wait = format!("-n {namespace} wait csv/{namespace}.v{version} --timeout=90s");
        cluster.kubectl(&format!("{wait} --for=create"));
        cluster.kubectl(&format!("{wait} --for=jsonpath={{.status.phase}}=Succeeded"));
    }
    eventually("the cured waits have ended", async || {
        let roots = by_why(&cluster, "");
        ensure!(roots.is_disjoint(&cured), "{:#?}", roots.intersection(&cured));
        Ok(())
    })
    .await;
}

/// Runs the script `stage` of `tests/stuck/`, which leaves some objects stuck, and compares what each report says about
/// them.
async fn all_agree_on(cluster: &TestCluster, stage: &str) {
    let dashboard = cluster.status()["urls"]["dashboard"].as_str().unwrap().to_owned();
    let cases = cases_in(&cluster.run(&format!("bash '{FOLDER}/{stage}'")).success());
    eventually(&format!("`why` and `status` agree on {stage}"), async || {
        let roots = by_status(cluster, "");
        let stuck_otherwise = cases.iter().filter(|case| !case.is_among(&roots));
        let found = stuck_otherwise.map(|case| format!("{case:?} has {:?}", case.own(&roots).collect_vec()));
        let found = found.collect_vec();
        ensure!(found.is_empty(), "{}", found.join("\n"));
        compare(&roots, &by_why(cluster, ""))
    })
    .await;
    eventually(&format!("a dump of {stage} agrees"), async || {
        let dump = cluster.save_artifacts(stage.trim_end_matches(".sh"));
        compare(&by_why(cluster, &format!("--from '{}'", dump.display())), &by_why(cluster, ""))
    })
    .await;
    eventually(&format!("the dashboard agrees on {stage}"), async || {
        let (roots, mut disagreements) = (by_why(cluster, ""), Vec::new());
        let mut pages = Dashboard { url: &dashboard, by_filter: HashMap::new() };
        for case in &cases {
            disagreements.extend(pages.compare(case, &roots).await.err().map(|it| format!("{case:?}: {it:#}")));
        }
        ensure!(disagreements.is_empty(), "{}", disagreements.join("\n"));
        Ok(())
    })
    .await;
}

/// Asks why a budget blocks the drain of the Machine `tight`, in two cases where no pod can be read: as a user who may
/// not list pods, and from a dump that has none.
async fn without_pods_all_say_so(cluster: &TestCluster) {
    let kinds = "machines,baremetalhosts,nodes";
    cluster.kubectl(&format!("create clusterrole reader --verb get,list --resource {kinds},crds,configmaps"));
    cluster.kubectl("create clusterrolebinding reader --clusterrole reader --user reader");
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.file("kubeconfig")).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = json!("reader");
    fs::write(cluster.file("reader"), kubeconfig.to_string()).unwrap();
    fs::write(cluster.file("podless.json"), cluster.kubectl(&format!("get {kinds} -o json"))).unwrap();

    for (flag, file) in [("--kubeconfig", "reader"), ("--from", "podless.json")] {
        let source = format!("{flag} '{}'", cluster.file(file).display());
        let answer = cluster.until_caused_by(&format!("tight {source}"), "NotKnown").await;
        assert_eq!(chains(&answer)[0].iter().map(|link| text(&link["code"])).collect_vec(), FOR_UNREAD_PODS);
        let (by_why, by_status) = (by_why(cluster, &source), by_status(cluster, &source));
        compare(&by_why, &by_status).unwrap();
        let message = text(&root_cause(&answer)["message"]);
        assert!(by_why.iter().any(|root| root.name == "tight" && root.message == message), "{by_why:#?}");
    }
}

/// Reads each line of the form `waits KIND NAME CODE...`.
fn cases_in(text: &str) -> Vec<Case> {
    let case = |line: &str| {
        let mut words = line.strip_prefix("waits ")?.split(' ').map(String::from);
        Some(Case { kind: words.next()?, name: words.next()?, codes: words.collect() })
    };
    text.lines().filter_map(case).collect()
}

impl Case {
    fn own<'a>(&'a self, roots: &'a BTreeSet<Root>) -> impl Iterator<Item = &'a Root> {
        roots.iter().filter(|root| root.kind == self.kind && root.name == self.name)
    }

    /// Whether `roots` includes the root cause that this case expects for its object.
    ///
    /// If the case expects the code `More`, any root cause of the object will do. `More` only says that more objects
    /// wait than are listed, so `roots` never has it. The test looks for it only on the dashboard.
    fn is_among(&self, roots: &BTreeSet<Root>) -> bool {
        self.own(roots).any(|root| self.codes.last().is_some_and(|code| *code == root.code || code == "More"))
    }
}

impl Root {
    fn new(object: &Value, cause: &Value) -> Self {
        // ", placed by …" is cut off. It names who added a hook or a finalizer, which only the live API server knows:
        // the emulator's cache and the artifacts leave out `managedFields`.
        let message = text(&cause["message"]);
        let message = message.split(", placed by ").next().unwrap();
        // The scheduler's counts of unsuitable Nodes are cut off too. They change whenever a lost Node is tainted,
        // which goes on for minutes.
        let message = without_ages(message.split(" nodes are available: ").next().unwrap());
        Self { kind: text(&object["kind"]), name: text(&object["name"]), code: text(&cause["code"]), message }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

fn by_why(cluster: &TestCluster, source: &str) -> BTreeSet<Root> {
    let survey = cluster.why(source);
    let causes = items(&survey["causes"]).iter();
    causes.flat_map(|cause| items(&cause["waiting"]).iter().map(move |object| Root::new(object, cause))).collect()
}

fn by_status(cluster: &TestCluster, source: &str) -> BTreeSet<Root> {
    let status: Value = cluster.run(&format!("fauxmetal status -o json {source}")).json();
    let roots = items(&status["waiting"]).iter().map(|wait| Root::new(wait, &wait["rootCause"]));
    roots.filter(|root| root.code != "More").collect()
}

fn compare(one: &BTreeSet<Root>, other: &BTreeSet<Root>) -> Result<()> {
    let [only_one, only_other] = [one.difference(other), other.difference(one)].map(|mut only| {
        only.by_ref().map(|Root { kind, name, code, message }| format!("  {kind} {name}: {code}: {message}")).join("\n")
    });
    ensure!(one == other, "only the first has\n{only_one}\nand only the second has\n{only_other}");
    Ok(())
}

/// For each thing that an answer of `why` waits for, returns the chain of reasons from that wait to its root cause.
fn chains(answer: &Value) -> Vec<Vec<&Value>> {
    let waits = items(&answer["steps"]).iter().filter(|step| step["state"] == "waiting");
    waits
        .map(|wait| iter::successors(Some(wait), |link| Some(&link["cause"]).filter(|it| !it.is_null())).collect())
        .collect()
}

struct Dashboard<'a> {
    url: &'a str,
    by_filter: HashMap<String, Value>,
}

impl Dashboard<'_> {
    async fn compare(&mut self, case: &Case, roots: &BTreeSet<Root>) -> Result<()> {
        let answer = self.answer(case).await.context("it has no card")?;
        let chains = chains(&answer);
        let has_codes =
            |chain: &Vec<&Value>| case.codes.iter().all(|code| chain.iter().any(|link| link["code"] == *code));
        ensure!(chains.iter().any(has_codes), "no wait has these codes: {}", answer["steps"]);

        // `why` without an argument (the survey) may put an object's name before a root cause's message, so only the
        // ends of the messages are compared.
        let shown = chains.iter().map(|chain| Root::new(&answer, chain.last().unwrap()));
        let shown = shown.filter(|root| root.code != "More").collect_vec();
        let surveyed = case.own(roots).collect_vec();
        let is_same =
            |shown: &Root, surveyed: &Root| shown.code == surveyed.code && surveyed.message.ends_with(&shown.message);
        let is_all_surveyed = shown.iter().all(|shown| surveyed.iter().any(|surveyed| is_same(shown, surveyed)));
        let is_all_shown = surveyed.iter().all(|surveyed| shown.iter().any(|shown| is_same(shown, surveyed)));
        ensure!(is_all_surveyed && is_all_shown, "it shows {shown:?}, and `why` gives {surveyed:?}");
        Ok(())
    }

    /// Finds the answer of `why` that the dashboard shows on an object's card. A page shows only a few cards, so a
    /// narrow filter may be needed. Requests are slow, since the dashboard pauses after each. So this function keeps
    /// the pages that it has fetched, and tries a narrower filter only if none of them has the card.
    async fn answer(&mut self, Case { kind, name, .. }: &Case) -> Option<Value> {
        for filter in [format!("{kind}/"), format!("{kind}/{}", &name[..1]), format!("{kind}/{name}")] {
            if !self.by_filter.contains_key(&filter) {
                let url = format!("{}dashboard/overview.json?filter={filter}", self.url);
                let page = http_client().get(url).send().await.unwrap().json().await.unwrap();
                self.by_filter.insert(filter, page);
            }
            let mut cards = self.by_filter.values().flat_map(|page| items(&page["waits"]["shown"]));
            if let Some(card) = cards.find(|card| card["why"]["kind"] == *kind && card["why"]["name"] == *name) {
                return Some(card["why"].clone());
            }
        }
        None
    }
}
