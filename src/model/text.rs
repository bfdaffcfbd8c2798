//! Escapes users' text, so that it cannot control the terminal or other program that displays it.
//!
//! Names, messages and logs come from API objects, dumps and containers, so they may hold anything. Every report is
//! built as a [`Page`], which escapes all text that is added to it. Unprintable characters become visible escape
//! sequences, so nothing is lost.

use std::{
    borrow::Cow,
    fmt::{self, Display, Write},
};

use itertools::Itertools;
use serde::Serialize;

/// Whether a character could send a command to a terminal, begin a new line, reorder the text around it, or make XML
/// malformed.
fn is_unprintable(c: char) -> bool {
    let is_separator = matches!(c, '\u{2028}' | '\u{2029}');
    let sets_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\t') || is_separator || sets_direction || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Turns any text into a single line, by writing each unprintable character as an escape such as `\n` or `\u{1b}`.
pub fn one_line(text: impl Display) -> String {
    let mut line = String::new();
    for c in text.to_string().chars() {
        if is_unprintable(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// Works like [`one_line`] but keeps line breaks. Use it for text whose line breaks come from fauxmetal itself.
pub fn keeping_lines(text: &str) -> String {
    text.split('\n').map(one_line).join("\n")
}

/// The lines of a report. Their unprintable characters have been escaped, so they are safe to print.
#[derive(Clone, Debug, Default)]
pub struct Page(Vec<String>);

impl Page {
    /// Adds exactly one line, whatever the text holds.
    pub fn line(&mut self, text: impl Display) {
        self.0.push(one_line(text));
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Adds a blank line, a title and the indented body, unless the body is empty.
    pub fn section(&mut self, title: &str, body: Self) {
        if !body.0.is_empty() {
            self.extend(["", title]);
            self.append(body.indented("  "));
        }
    }

    #[must_use]
    pub fn indented(self, margin: &'static str) -> Self {
        Self(self.0.into_iter().map(|line| format!("{margin}{line}")).collect())
    }

    /// Builds a page from the rows of a table, with the columns aligned as kubectl prints them.
    pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let rows = rows.into_iter().map(|row| row.map(one_line)).collect_vec();
        let widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let padded =
            |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).join("   ");
        Self(rows.iter().map(|row| padded(row).trim_end().to_owned()).collect())
    }
}

impl<T: Display> Extend<T> for Page {
    fn extend<I: IntoIterator<Item = T>>(&mut self, lines: I) {
        lines.into_iter().for_each(|line| self.line(line));
    }
}

impl<T: Display> FromIterator<T> for Page {
    fn from_iter<I: IntoIterator<Item = T>>(lines: I) -> Self {
        Self(lines.into_iter().map(one_line).collect())
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

/// Escapes the unprintable characters in JSON text without changing its value. serde_json escapes only ASCII's control
/// characters.
pub fn printable_json(json: &str) -> String {
    let mut printable = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unprintable(c) && c != '\n' {
            let _ = write!(printable, "\\u{:04x}", u32::from(c));
        } else {
            printable.push(c);
        }
    }
    printable
}

pub fn pretty_json(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(printable_json(&serde_json::to_string_pretty(value)?))
}

/// Quotes one word of a shell command that we print. The result has no line break, and a shell reads it back as the
/// same word, up to the first NUL character.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    // Tabs are escaped too, since a pasted tab would trigger the shell's completion.
    let needs_escape = |c: char| is_unprintable(c) || c == '\t';
    if let Some(quoted) = shlex::try_quote(word).ok().filter(|_| !word.contains(needs_escape)) {
        return quoted;
    }
    let escaped = word.chars().map(|c| match c {
        _ if needs_escape(c) || "\\'!".contains(c) => c.to_string().bytes().map(|it| format!("\\{it:03o}")).join(""),
        _ => c.to_string(),
    });
    format!("$'{}'", String::from_iter(escaped)).into()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const ODD: &str = "a\u{1b}[2J\nb\r\u{9b}\u{202e}\u{fffe} é'\\7!$(id)";

    #[test]
    fn a_line_stays_one_line_and_loses_nothing() {
        assert_eq!(Page::from_iter([ODD]).to_string(), "a\\u{1b}[2J\\nb\\r\\u{9b}\\u{202e}\\u{fffe} é'\\7!$(id)\n");
        assert_eq!(one_line(one_line(ODD)), one_line(ODD));
    }

    #[test]
    fn a_table_is_aligned_by_what_is_printed() {
        let rows = [["a\nb", "1"], ["c", "2"]].map(|row| row.map(String::from));
        assert_eq!(Page::table(rows).to_string(), "a\\nb   1\nc      2\n");
    }

    #[test]
    fn json_keeps_its_value() {
        let json = pretty_json(&ODD).unwrap();
        assert!(!json.contains(is_unprintable), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), ODD);
    }

    #[test]
    fn a_shell_reads_a_word_back_exactly() {
        for word in [ODD, "", "a b", "a\tb"] {
            let quoted = shell_word(word);
            assert!(!quoted.contains(is_unprintable), "{quoted}");
            let printed = Command::new("bash").arg("-c").arg(format!("printf %s. {quoted}")).output().unwrap();
            assert_eq!(String::from_utf8(printed.stdout).unwrap(), format!("{word}."));
        }
    }
}
