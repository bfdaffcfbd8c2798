//! Ranges of versions, as `olm.skipRange` and a bundle's dependencies write them: `>=1.2.0 <2.0.0 || 2.1.x`.
//!
//! `semver::VersionReq` cannot be used for these. Its syntax has other separators, and an ordinary range of it does not
//! match a pre-release such as `1.2.0-7`.

use std::cmp::Ordering;

use semver::Version;

/// Reads a version, which may begin with `v`.
pub fn version(text: &str) -> Option<Version> {
    text.trim().trim_start_matches('v').parse().ok()
}

/// Whether a range includes a version. Returns `None` if the range is malformed.
pub fn includes(range: &str, version: &Version) -> Option<bool> {
    let alternatives: Option<Vec<_>> = range.split("||").map(|terms| meets_all(terms, version)).collect();
    Some(alternatives?.contains(&true))
}

fn meets_all(terms: &str, version: &Version) -> Option<bool> {
    let (mut rest, mut verdicts) = (terms.trim(), Vec::new());
    while !rest.is_empty() {
        let (operator, after) = rest.split_at(rest.find(|c| !"<>=!".contains(c))?);
        let (bound, after) = after.trim_start().split_once(' ').unwrap_or((after.trim_start(), ""));
        let order = compare(version, bound)?;
        verdicts.push(match operator {
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            ">=" => order.is_ge(),
            "" | "=" | "==" => order.is_eq(),
            "!" | "!=" => order.is_ne(),
            _ => return None,
        });
        rest = after.trim_start();
    }
    (!verdicts.is_empty()).then(|| !verdicts.contains(&false))
}

/// Compares a version with a bound. A bound such as `1.2.x` is equal to every version that begins with its numbers.
fn compare(version: &Version, bound: &str) -> Option<Ordering> {
    if !bound.ends_with(".x") {
        return Some(version.cmp_precedence(&bound.parse().ok()?));
    }
    let numbers = bound.split('.').take_while(|part| *part != "x").map(|part| part.parse().ok());
    let numbers: Vec<u64> = numbers.collect::<Option<_>>()?;
    Some([version.major, version.minor].get(..numbers.len())?.cmp(&numbers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_includes_what_olm_says() {
        for (range, text, expected) in [
            (">=0.1.0 <0.3.0", "0.2.9", Some(true)),
            (">=0.1.0 <0.3.0", "0.3.0", Some(false)),
            (">= 4.20.0-0 < 4.21.0", "4.20.0-202601", Some(true)),
            ("<1.0.0 || >=2.0.0 !2.0.1", "2.0.1", Some(false)),
            ("<1.0.0 || >=2.0.0 !2.0.1", "0.9.0", Some(true)),
            ("1.2.x", "1.2.7+build", Some(true)),
            (">1.x", "1.9.0", Some(false)),
            ("1.2.3", "1.2.3+build", Some(true)),
            ("~1.2.3", "1.2.3", None),
            (">=1.2", "1.2.3", None),
            (">=", "1.2.3", None),
            ("", "1.2.3", None),
        ] {
            assert_eq!(includes(range, &version(text).unwrap()), expected, "{range} {text}");
        }
    }
}
