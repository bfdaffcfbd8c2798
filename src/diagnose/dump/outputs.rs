//! Finds where one command's output ends and the next begins, in a text that people have put together with `>>`, `cat`
//! or `jq`. It looks only at how lines begin, so it also works on a text that does not parse.

/// The length in bytes of the first command's output in `text`, if that output is YAML. The first line always belongs
/// to it.
pub fn yaml_length(text: &str) -> usize {
    let (mut first_key, mut has_version) = (None, false);
    length_until(text, |line| {
        let key = top_key(line);
        // Nothing separates the outputs of two `oc get` commands, so the second is recognized when the first key or
        // `apiVersion` comes again.
        let is_repeated = key.is_some() && key == first_key || key == Some("apiVersion") && has_version;
        first_key = first_key.or(key);
        has_version |= key == Some("apiVersion");
        is_repeated || begins_document(line)
    })
}

/// Returns the length in bytes of the JSON at the start of `text`, which may be followed by the output of other
/// commands. It looks only at how lines begin, so it can be used for broken JSON, whose end a parser cannot find.
pub fn json_length(text: &str) -> usize {
    length_until(text, |line| top_key(line) == Some("apiVersion") || begins_document(line))
}

/// Splits a YAML list into the text of each item. Each item comes with whether more text follows it.
pub fn yaml_items(list: &str) -> Vec<(&str, bool)> {
    let is_entry = |line: &str| line.trim_start().starts_with("- ");
    let items = if is_entry(list) { 0 } else { length_until(list, |line| top_key(line) == Some("items")) };
    let mut rest = &list[items..];
    if !is_entry(rest) {
        rest = &rest[length_until(rest, is_entry)..];
    }
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let (depth, mut found) = (indent(rest), Vec::new());
    while is_entry(rest) {
        let item;
        (item, rest) = rest.split_at(length_until(rest, |line| indent(line) <= depth && !line.trim().is_empty()));
        found.push((item, !rest.is_empty()));
    }
    found
}

/// Whether this is a complete line of terminal noise, such as a prompt or "No resources found", and not part of an
/// object.
pub fn is_chatter(line: &str) -> bool {
    let is_json =
        line.starts_with('{') || line.strip_prefix('[').is_some_and(|it| !it.starts_with(char::is_alphabetic));
    let is_yaml = line.starts_with([' ', '\t', '-', '#', '"', '\'', '}', ']']) || top_key(line).is_some();
    line.ends_with('\n') && line.contains(' ') && !is_json && !is_yaml
}

fn begins_document(line: &str) -> bool {
    line.starts_with("---") || line.starts_with(['{', '[', '\u{feff}']) || is_chatter(line)
}

/// Returns the YAML key with which a line begins, unless the line is indented.
fn top_key(line: &str) -> Option<&str> {
    line.split_once(':').map(|(key, _)| key).filter(|key| !key.is_empty() && !key.contains(char::is_whitespace))
}

/// The length of the text before the first line that `is_end` accepts. `is_end` is called for the text's own first line
/// too, but its answer for that line is ignored.
fn length_until<'a>(text: &'a str, mut is_end: impl FnMut(&'a str) -> bool) -> usize {
    let lines = text.split_inclusive('\n').enumerate();
    lines.take_while(|(number, line)| !is_end(line) || *number == 0).map(|(_, line)| line.len()).sum()
}
