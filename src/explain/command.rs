//! A remedy as a command line.

use crate::{
    api::reason::Remedy,
    engine::{Kind, ObjectId},
};

/// Each word stays one word, whatever users have put in it. None if one holds a NUL, which no shell can pass on.
///
/// `cluster_flags` are those with which fauxmetal's own commands choose the cluster.
pub fn line(remedy: &Remedy, cluster_flags: &[String]) -> Option<String> {
    let words = match remedy {
        Remedy::Edit(object) => kubectl("edit", object, &[]),
        Remedy::Delete(object) => kubectl("delete", object, &[]),
        Remedy::ForceDelete(pod) => kubectl("delete", pod, &["--force"]),
        Remedy::Patch(object, patch) => kubectl("patch", object, &["--type", "merge", "-p", &patch.to_string()]),
        Remedy::Label { object, key, value } => kubectl("label", object, &[&format!("{key}={value}")]),
        Remedy::Annotate { object, key, value } if value.is_empty() => {
            kubectl("annotate", object, &[&format!("{key}=")])
        }
        Remedy::Annotate { object, key, value } => {
            kubectl("annotate", object, &["--overwrite", &format!("{key}={value}")])
        }
        Remedy::RemoveAnnotation { object, key } => kubectl("annotate", object, &[&format!("{key}-")]),
        Remedy::ReadLog { pod: ObjectId { key, .. }, container } => {
            ["kubectl", "-n", &key.namespace, "logs", &key.name, "-c", container].map(String::from).into()
        }
        Remedy::Uncordon { node } => ["kubectl", "uncordon", node].map(String::from).into(),
        Remedy::AddHost { labels } => {
            let labels = labels.iter().flat_map(|(key, value)| ["--label".to_owned(), format!("{key}={value}")]);
            ["fauxmetal", "host", "add"]
                .map(String::from)
                .into_iter()
                .chain(labels)
                .chain(cluster_flags.to_vec())
                .collect()
        }
        Remedy::AddStorage => {
            ["fauxmetal", "up", "--storage"].map(String::from).into_iter().chain(cluster_flags.to_vec()).collect()
        }
        Remedy::Taint { node, taint } => ["kubectl", "taint", "node", node, taint].map(String::from).into(),
        Remedy::BindImage { image, program } => {
            let flags = shlex::try_join(cluster_flags.iter().map(String::as_str)).ok()?;
            return Some(format!("fauxmetal image bind {image} \"$(command -v {program})\" {flags}").trim_end().into());
        }
    };
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

fn kubectl(verb: &str, ObjectId { kind, key }: &ObjectId, rest: &[&str]) -> Vec<String> {
    let namespace = ["-n", &key.namespace].into_iter().filter(|_| !key.namespace.is_empty());
    let words = ["kubectl"].into_iter().chain(namespace).map(String::from);
    words
        .chain([verb.to_owned(), short_name(kind), key.name.clone()])
        .chain(rest.iter().map(|word| (*word).to_owned()))
        .collect()
}

fn short_name(kind: &Kind) -> String {
    match kind.name.as_ref() {
        "BareMetalHost" => "bmh".to_owned(),
        "MachineConfigPool" => "mcp".to_owned(),
        "PodDisruptionBudget" => "pdb".to_owned(),
        name => name.to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_one_word_and_our_own_command_chooses_the_cluster() {
        let remedy = Remedy::AddHost { labels: [("rack".to_owned(), "$(reboot) 1".to_owned())].into() };
        let line = line(&remedy, &["--name".to_owned(), "lab".to_owned()]).unwrap();
        assert_eq!(
            shlex::split(&line).unwrap(),
            ["fauxmetal", "host", "add", "--label", "rack=$(reboot) 1", "--name", "lab"]
        );
    }
}
