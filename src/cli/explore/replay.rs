//! Builds the command line that repeats one trial, which is the test with one particular injected failure.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};

use crate::model::text;

/// The flags that are left out of the command line that repeats a single run of the test. Each takes a value.
const DROPPED: [&str; 4] = ["--replay", "--budget", "--jobs", "-j"];

pub fn parse_id(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "give a trial's ID, or its start, such as kill");
    Ok(text.trim().to_lowercase())
}

/// Rewrites this program's `arguments`, which end in the user's `command`, so that they run the test only with the
/// injected failure that `id` names.
pub fn command_line(arguments: impl IntoIterator<Item = OsString>, command: &[OsString], id: &str) -> String {
    let arguments = arguments.into_iter().map(|word| word.to_string_lossy().into_owned()).collect_vec();
    let (own, command) = arguments.split_at(arguments.len().saturating_sub(command.len()));
    let (mut words, mut kept) = (own.iter().map(String::as_str), Vec::new());
    while let Some(word) = words.next() {
        if DROPPED.contains(&word) {
            words.next();
        } else if word != "--" && !DROPPED.iter().any(|flag| has_value_attached(word, flag)) {
            kept.push(word);
        }
    }
    chain!(kept, ["--replay", id, "--"], command.iter().map(String::as_str)).map(quoted).join(" ")
}

fn has_value_attached(word: &str, flag: &str) -> bool {
    word.strip_prefix(flag).is_some_and(|value| value.starts_with('=') || !flag.starts_with("--"))
}

/// Quotes a word for a shell. Unlike `text::shell_word`, this does not add quotes just for an `=`, as in `IMAGE=PATH`.
/// A shell takes such a word for a variable assignment only at the start of a command.
fn quoted(word: &str) -> String {
    let is_plain = |part: &str| text::shell_word(part) == part;
    if word.split('=').all(is_plain) { word.to_owned() } else { text::shell_word(word).into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_replay_keeps_the_cluster_and_the_command_and_drops_the_rest() {
        let rewrite = |line: &str, command_length: usize| {
            let words = shlex::split(line).unwrap().into_iter().map(OsString::from).collect_vec();
            command_line(words.clone(), &words[words.len() - command_length..], "kill-1")
        };
        assert_eq!(
            rewrite("fauxmetal explore -j4 --image a=b --budget 1m --setup 'make deploy' --replay=x -- make -j 2", 3),
            "fauxmetal explore --image a=b --setup 'make deploy' --replay kill-1 -- make -j 2"
        );
        assert_eq!(rewrite("fauxmetal explore --jobs 2 ./test", 1), "fauxmetal explore --replay kill-1 -- ./test");
    }
}
