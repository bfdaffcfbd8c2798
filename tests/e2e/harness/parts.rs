//! Dumps a live cluster, and checks that reports on random subsets of the dump say nothing that the whole dump does
//! not.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use fastrand::Rng;
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::TestCluster;

const KINDS: &str = "machines,machinesets,baremetalhosts,nodes,faults,pods,poddisruptionbudgets,daemonsets,configmaps,\
    persistentvolumeclaims,persistentvolumes,volumeattachments,storageclasses,machineconfigpools,infrastructures";
const ROUNDS: usize = 5;
/// The words with which a report admits that it lacks objects.
const ADMISSIONS: [&str; 3] = ["gathered", "not known", "cannot be judged in full"];

/// One list in the layout of `oc adm inspect`.
struct List {
    kind: String,
    namespace: Option<String>,
    path: PathBuf,
    text: String,
}

impl TestCluster {
    /// Removes kinds and namespaces from a dump at random. Each sentence and count of `why`, `status` and `check` must
    /// then be one that the whole dump gives too, or say what is missing.
    pub fn assert_parts_of_a_dump_agree(&self, subjects: &[&str]) {
        let (lists, rng) = (self.lists(), &mut Rng::with_seed(1));
        let whole = self.statements(&self.write_dump("whole", lists.iter()), subjects);
        assert!(whole.iter().any(|it| it.contains("is still Deleting")), "{whole:#?}");

        for round in 0..ROUNDS {
            let names = lists.iter().flat_map(|list| chain([&list.kind], &list.namespace)).unique();
            let omitted = names.filter(|_| rng.u8(..4) == 0).collect_vec();
            let is_kept = |list: &&List| !chain([&list.kind], &list.namespace).any(|name| omitted.contains(&name));
            let asked = rng.choose_multiple(subjects.iter().copied(), 2);
            let part =
                self.statements(&self.write_dump(&format!("part-{round}"), lists.iter().filter(is_kept)), &asked);
            let invented = part.difference(&whole).filter(|it| !ADMISSIONS.iter().any(|words| it.contains(words)));
            assert_eq!(invented.collect_vec(), [""; 0], "without {omitted:?}; the whole dump says {whole:#?}");
        }
    }

    /// Saves the artifacts of the running cluster, as the process that cleans up after `exec --keep` does.
    pub fn save_artifacts(&self, name: &str) -> PathBuf {
        let folder = self.file(name);
        fs::create_dir_all(folder.join("logs")).unwrap();
        self.fauxmetal(&format!("exec-cleanup --id {} --keep --artifacts '{}'", fastrand::u64(..), folder.display()));
        folder
    }

    fn lists(&self) -> Vec<List> {
        let saved: Value = self.run(&format!("kubectl get {KINDS} -A -o json")).json();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let place = |it: &&Value| (text(&it["apiVersion"]), text(&it["kind"]), text(&it["metadata"]["namespace"]));
        let groups = saved["items"].as_array().unwrap().iter().into_group_map_by(place);
        let lists =
            groups.into_iter().sorted_by_key(|(place, _)| place.clone()).map(|((version, kind, namespace), items)| {
                let (version, kind) = (version.unwrap(), kind.unwrap());
                let plural =
                    KINDS.split(',').filter(|it| it.starts_with(&kind.to_lowercase())).min_by_key(|it| it.len());
                let group = version.split_once('/').map_or("core", |(group, _)| group);
                let base =
                    namespace.as_ref().map_or("cluster-scoped-resources".to_owned(), |it| format!("namespaces/{it}"));
                let path = format!("{base}/{group}/{}.yaml", plural.unwrap()).into();
                let text =
                    format!("{}\n", json!({"apiVersion": version, "items": items, "kind": format!("{kind}List")}));
                List { kind, namespace, path, text }
            });
        lists.collect()
    }

    fn write_dump<'a>(&self, name: &str, lists: impl Iterator<Item = &'a List>) -> PathBuf {
        let folder = self.file(name);
        for List { path, text, .. } in lists {
            fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
            fs::write(folder.join(path), text).unwrap();
        }
        // Every dump gets the same timestamp, so that the reports on all of them show the same ages.
        fs::write(folder.join("timestamp"), "2100-01-01 00:00:00 +0000 UTC\n").unwrap();
        folder
    }

    fn statements(&self, dump: &Path, subjects: &[&str]) -> BTreeSet<String> {
        let commands = chain(["status".to_owned(), "check".to_owned()], subjects.iter().map(|it| format!("why {it}")));
        let mut statements = BTreeSet::new();
        for command in commands {
            let run = self.run(&format!("fauxmetal {command} -o json --from '{}'", dump.display()));
            match serde_json::from_str::<Value>(&run.stdout) {
                Ok(report) => collect(&report, &mut statements),
                Err(_) => _ = statements.insert(run.stderr),
            }
        }
        statements
    }
}

/// Whether a reason only repeats what a controller recorded. That happens when a partial dump lacks the objects that
/// would show the cause. The report on the complete dump gives the cause in other words, so such a reason is left out
/// when the two reports are compared.
fn is_quote(reason: &Value) -> bool {
    match reason["code"].as_str() {
        Some("Dependency") => is_quote(&reason["cause"]) || reason["rootCause"]["code"] == "NotKnown",
        code => matches!(code, Some("DrainUnfinished" | "InstanceNotRemoved")),
    }
}

fn collect(value: &Value, into: &mut BTreeSet<String>) {
    if is_quote(value) || value["state"] == "next" {
        return;
    }
    let is_whole = |counts: &str| value["partial"].as_array().is_none_or(|partial| !partial.contains(&json!(counts)));
    for (name, field) in value.as_object().into_iter().flatten() {
        match (name.as_str(), field) {
            ("summary" | "message", Value::String(text)) => _ = into.insert(text.clone()),
            ("reason", Value::String(text)) if value["code"].is_string() => _ = into.insert(text.clone()),
            ("machines" | "hosts" | "nodes", counts) if is_whole(name) => _ = into.insert(format!("{name}: {counts}")),
            _ => collect(field, into),
        }
    }
    value.as_array().into_iter().flatten().for_each(|item| collect(item, into));
}
