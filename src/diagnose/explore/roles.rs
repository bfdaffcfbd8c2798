//! Replaces the parts of names that change from run to run with `*`, so that objects can be matched across runs. The
//! resulting pattern is called the object's *role*.
//!
//! The Machine `worker-x7k2p` has the role `worker-*`, in every run and on every cluster.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::api_request::mask_generated;

/// Tells which words of a name are random, such as those that a test makes up, by comparing the names of several runs.
#[derive(Debug)]
pub struct Roles {
    /// The words and separators that occurred in some name in every run, and so are not random.
    fixed: BTreeSet<String>,
    /// The name patterns, such as `worker-*`, that at least one name matched in every run.
    known: BTreeSet<String>,
}

impl Roles {
    /// Compares the names that each run of the test has used, to find the words that occur in every run.
    pub fn learn(runs: impl IntoIterator<Item = impl IntoIterator<Item = impl AsRef<str>>>) -> Self {
        let runs = runs.into_iter().map(|names| names.into_iter().map(|it| mask_generated(it.as_ref())).collect_vec());
        let runs = runs.collect_vec();
        let pieces_of = |names: &Vec<String>| names.iter().flat_map(|name| pieces(name)).map(String::from).collect();
        let fixed = common(runs.iter().map(pieces_of));
        let known = common(runs.iter().map(|names| names.iter().map(|name| pattern(name, &fixed)).collect()));
        Self { fixed, known }
    }

    /// Returns the role of a name, which is the name with `*` for its random words.
    ///
    /// A word counts as random unless it occurred in every test run that `learn` compared. That would also hide
    /// meaningful words in the name of an object that some of those runs lacked. So if the resulting pattern did not
    /// occur in every run, only UIDs and generated suffixes are replaced (see `mask_generated`), and a report can show
    /// the rest of the name.
    pub fn of(&self, name: &str) -> String {
        let name = mask_generated(name);
        Some(pattern(&name, &self.fixed)).filter(|role| self.known.contains(role)).unwrap_or(name)
    }
}

fn pattern(name: &str, fixed: &BTreeSet<String>) -> String {
    let is_random = |piece: &str| piece.starts_with(char::is_alphanumeric) && !fixed.contains(piece);
    pieces(name).map(|piece| if is_random(piece) { "*" } else { piece }).collect()
}

/// Splits a text into its words and the single characters between them.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let word = text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len());
        let piece;
        (piece, text) = text.split_at(word.max(text.chars().next()?.len_utf8()));
        Some(piece)
    })
}

fn common(sets: impl Iterator<Item = BTreeSet<String>>) -> BTreeSet<String> {
    sets.reduce(|common, set| &common & &set).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_word_that_a_test_makes_up_is_learned_and_a_stranger_keeps_its_name() {
        let roles = Roles::learn([["e2e-a81f", "worker-0"], ["e2e-07be", "worker-0"]]);
        let names = ["e2e-c3d4", "worker-0", "worker-1", "e2e-c3d4-backup"].map(|name| roles.of(name));
        assert_eq!(names, ["e2e-*", "worker-0", "worker-1", "e2e-c3d4-backup"]);
    }

    proptest! {
        #![proptest_config(super::super::fixtures::seeded())]

        #[test]
        fn splitting_loses_nothing_and_a_role_is_its_own_role(text in "\\PC{0,12}(-[b-d2é]{4,6}){0,2}") {
            prop_assert_eq!(String::from_iter(pieces(&text)), text.clone());
            prop_assert_eq!(mask_generated(&mask_generated(&text)), mask_generated(&text));
        }
    }
}
