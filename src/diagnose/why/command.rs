//! Turns a remedy into a command line.

use std::path::PathBuf;

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;

use crate::{
    engine::{Kind, ObjectId},
    model::{reason::Remedy, text},
};

/// The arguments that a suggested command needs in order to reach the cluster that the user asked about.
#[derive(Clone, Debug, Default)]
pub struct Addressing {
    /// The flags to add to fauxmetal's own commands.
    pub flags: Vec<String>,
    /// The kubeconfig to give to kubectl and oc, or `None` if they find the cluster by themselves.
    pub kubeconfig: Option<PathBuf>,
}

impl Addressing {
    /// The command line for a remedy, quoted so that each word stays one word, whatever users have put in it. Returns
    /// `None` if a word holds a NUL, which no shell can pass on.
    pub fn line(&self, remedy: &Remedy) -> Option<String> {
        let on = |verb, object, rest: &[&str]| self.kubectl(verb, object, rest);
        let words = match remedy {
            Remedy::Override { remedy, .. } => return self.line(remedy),
            Remedy::Edit(object) => on("edit", object, &[]),
            Remedy::Delete(object) if may_get_a_namesake(&object.kind) => {
                return without_waiting(&on("delete", object, &[]));
            }
            Remedy::Delete(object) => on("delete", object, &[]),
            Remedy::ForceDelete(pod) => return without_waiting(&on("delete", pod, &["--force"])),
            Remedy::Patch(object, patch) => on("patch", object, &["--type", "merge", "-p", &printable(patch)]),
            Remedy::RemoveEntry { object, path, entry } => {
                let patch = json!([{"op": "test", "path": path, "value": entry}, {"op": "remove", "path": path}]);
                on("patch", object, &["--type", "json", "-p", &printable(&patch)])
            }
            Remedy::Scale { workload, replicas } => on("scale", workload, &["--replicas", &replicas.to_string()]),
            Remedy::Label { object, key, value } => on("label", object, &[&format!("{key}={value}")]),
            Remedy::Annotate { object, key, value } if value.is_empty() => {
                on("annotate", object, &[&format!("{key}=")])
            }
            Remedy::Annotate { object, key, value } => {
                on("annotate", object, &["--overwrite", &format!("{key}={value}")])
            }
            Remedy::RemoveAnnotation { object, key } => on("annotate", object, &[&format!("{key}-")]),
            Remedy::ReadLog { pod: ObjectId { key, .. }, container } => {
                self.client("kubectl", &key.namespace, &["logs", &key.name, "-c", container])
            }
            Remedy::Describe(object) => on("describe", object, &[]),
            Remedy::ListFinalizers { namespace, resource } => {
                let columns = "custom-columns=NAME:.metadata.name,FINALIZERS:.metadata.finalizers";
                self.client("kubectl", namespace, &["get", resource, "-o", columns])
            }
            Remedy::RemoveAllFinalizers { namespace, resource } => {
                let patch = printable(&json!({"metadata": {"finalizers": null}}));
                let names = join(&self.client("kubectl", namespace, &["get", resource, "-o", "name"]))?;
                let start = join(&self.client("kubectl", namespace, &["patch", "--type", "merge", "-p", &patch]))?;
                return Some(format!("{start} $({names})"));
            }
            Remedy::CreateAccount(key) => {
                self.client("kubectl", &key.namespace, &["create", "serviceaccount", &key.name])
            }
            Remedy::GrantScc { scc, account } => {
                self.client("oc", &account.namespace, &["adm", "policy", "add-scc-to-user", scc, "-z", &account.name])
            }
            Remedy::Uncordon { node } => self.client("kubectl", "", &["uncordon", node]),
            Remedy::Taint { node, taint } => self.client("kubectl", "", &["taint", "nodes", node, taint]),
            Remedy::Inspect { namespace, resource } => {
                self.client("oc", namespace.unwrap_or_default(), &["adm", "inspect", resource])
            }
            Remedy::List { namespace, resource } => self.client("kubectl", namespace, &["get", resource, "-o", "yaml"]),
            Remedy::ApproveCertificate { request } => self.client("kubectl", "", &["certificate", "approve", request]),
            Remedy::AddHost { labels } => {
                let labels = labels.iter().flat_map(|(key, value)| ["--label".to_owned(), format!("{key}={value}")]);
                self.fauxmetal(&["host", "add"], labels)
            }
            Remedy::AddStorage => self.fauxmetal(&["up", "--storage"], []),
            Remedy::BindImage { image, program } => {
                let start = join(&self.fauxmetal(&["image", "bind", image], []))?;
                return Some(format!("{start} \"$(command -v {program})\""));
            }
        };
        join(&words)
    }

    fn kubectl(&self, verb: &str, ObjectId { kind, key }: &ObjectId, rest: &[&str]) -> Vec<String> {
        self.client("kubectl", &key.namespace, &[&[verb, &resource(kind), &key.name], rest].concat())
    }

    fn client(&self, program: &str, namespace: &str, words: &[&str]) -> Vec<String> {
        let namespace = ["-n", namespace].into_iter().filter(|_| !namespace.is_empty());
        let kubeconfig =
            self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".to_owned(), path.display().to_string()]);
        chain!([program], namespace, words.iter().copied()).map(String::from).chain(kubeconfig).collect()
    }

    fn fauxmetal(&self, command: &[&str], rest: impl IntoIterator<Item = String>) -> Vec<String> {
        chain!(["fauxmetal"].iter().chain(command).map(ToString::to_string), rest, self.flags.clone()).collect()
    }
}

/// Whether a StatefulSet may at once recreate a deleted object of this kind under the same name. `kubectl delete`,
/// which waits until the object is gone, could then mistake the new object for the old one and wait for ever.
fn may_get_a_namesake(kind: &Kind) -> bool {
    kind.is::<Pod>() || kind.is::<PersistentVolumeClaim>()
}

/// Joins the words into a command line, and appends `--wait=false`. The flag is added after the words are quoted,
/// because it would otherwise be put in quotes for containing `=`.
fn without_waiting(words: &[String]) -> Option<String> {
    Some(join(words)? + " --wait=false")
}

fn join(words: &[String]) -> Option<String> {
    let has_nul = words.iter().any(|word| word.contains('\0'));
    (!has_nul).then(|| words.iter().map(|word| text::shell_word(word)).join(" "))
}

/// Formats a patch with JSON escapes for unprintable characters, so that plain quotes are enough in any shell.
fn printable(patch: &serde_json::Value) -> String {
    text::printable_json(&patch.to_string())
}

/// The kind's plural with its API group, since `machines` alone may also mean Cluster API's Machines.
pub(super) fn resource(kind: &Kind) -> String {
    match kind.api_version.split_once('/') {
        Some((group, _)) => format!("{}.{group}", kind.plural),
        None => kind.plural.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_one_word_and_our_own_command_chooses_the_cluster() {
        let remedy = Remedy::AddHost { labels: [("rack".to_owned(), "$(reboot) 1".to_owned())].into() };
        let line =
            Addressing { flags: vec!["--name".to_owned(), "lab".to_owned()], kubeconfig: None }.line(&remedy).unwrap();
        assert_eq!(
            shlex::split(&line).unwrap(),
            ["fauxmetal", "host", "add", "--label", "rack=$(reboot) 1", "--name", "lab"]
        );
    }
}
