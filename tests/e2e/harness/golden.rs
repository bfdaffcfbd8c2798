//! Compares whole outputs with the files in `tests/golden/`. `UPDATE_EXPECT=1` records them.

use expect_test::expect_file;
use itertools::Itertools;
use jiff::SignedDuration;

/// Asserts that an output is what a golden file holds. `names` pairs each name that differs between runs with the word
/// that stands for it in the file, so the output must still have the right name in each place.
pub fn assert_golden(file: &str, output: &str, names: &[(&str, &str)]) {
    let output = replace_words(output, |word| names.iter().find(|(name, _)| *name == word).map(|(_, alias)| *alias));
    expect_file![format!("{}/tests/golden/{file}", env!("CARGO_MANIFEST_DIR"))].assert_eq(&output);
}

/// Replaces each duration, such as `9m58s`, with `AGE`.
pub fn without_ages(output: &str) -> String {
    let is_age =
        |word: &str| word.starts_with(|it: char| it.is_ascii_digit()) && word.parse::<SignedDuration>().is_ok();
    replace_words(output, |word| is_age(word).then_some("AGE"))
}

/// Replaces whole words only, so that `worker-1` is not found in `worker-10`.
fn replace_words<'a>(text: &str, replacement: impl Fn(&str) -> Option<&'a str>) -> String {
    let runs = text.chars().chunk_by(|it| it.is_alphanumeric() || *it == '-');
    let runs = runs.into_iter().map(|(_, run)| String::from_iter(run));
    runs.map(|run| replacement(&run).map_or(run, str::to_owned)).collect()
}

#[test]
fn only_whole_durations_are_taken_for_ages() {
    let text = "worker-5s has waited for 9m58s; 1 of 20 is ready after 0s.\n";
    assert_eq!(without_ages(text), "worker-5s has waited for AGE; 1 of 20 is ready after AGE.\n");
}
