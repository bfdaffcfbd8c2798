//! CPU lists, as Linux and the kubelet write them: `0-3,8`.

use std::{collections::BTreeSet, fmt, str::FromStr};

use itertools::Itertools;

/// The most CPUs that a kernel is built for.
pub const MAX_CPUS: u32 = 8192;

/// A set of CPU numbers. It prints in canonical form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuSet(pub BTreeSet<u32>);

/// Why a CPU list cannot be parsed. The messages are Kubernetes' own, where Kubernetes has the same error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CpuSetError {
    #[error("strconv.Atoi: parsing {0:?}: invalid syntax")]
    NotANumber(String),
    #[error("invalid range \"{0}-{1}\" ({0} > {1})")]
    Backwards(u32, u32),
    #[error("CPU {0} is past the limit of {MAX_CPUS} CPUs")]
    TooHigh(String),
}

impl CpuSet {
    /// Counts the CPUs of this set that exist on a machine with `cpus` CPUs.
    pub fn count_below(&self, cpus: u32) -> u32 {
        self.0.range(..cpus).count() as u32
    }

    /// Formats the set as the kernel's CPU mask: words of 32 bits in hexadecimal, the highest first.
    pub fn mask(&self) -> String {
        let word =
            |index: u32| self.0.range(index * 32..(index + 1) * 32).fold(0u32, |bits, cpu| bits | 1 << (cpu % 32));
        (0..=self.0.last().map_or(0, |last| last / 32)).rev().map(|index| format!("{:08x}", word(index))).join(",")
    }
}

impl FromStr for CpuSet {
    type Err = CpuSetError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut ranges = Vec::new();
        for range in text.split(',').filter(|_| !text.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (number(first)?, number(last)?) {
                (first, last) if first > last => return Err(CpuSetError::Backwards(first, last)),
                range => ranges.push(range),
            }
        }
        // Overlapping ranges are joined before they are expanded, so that many wide ranges stay cheap.
        ranges.sort_unstable();
        let joined = ranges.into_iter().coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
        Ok(Self(joined.flat_map(|(first, last)| first..=last).collect()))
    }
}

fn number(text: &str) -> Result<u32, CpuSetError> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(CpuSetError::NotANumber(text.to_owned()));
    }
    text.parse().ok().filter(|cpu| *cpu < MAX_CPUS).ok_or_else(|| CpuSetError::TooHigh(text.to_owned()))
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let singles = self.0.iter().map(|cpu| (*cpu, *cpu));
        let ranges = singles.coalesce(|a, b| if a.1 + 1 == b.0 { Ok((a.0, b.1)) } else { Err((a, b)) });
        let words =
            ranges.map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") });
        words.format(",").fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_list_is_printed_in_canonical_form() {
        for (text, canonical) in [("", ""), ("3,1,2", "1-3"), ("8,0-3,2-4", "0-4,8"), ("5-5", "5")] {
            assert_eq!(text.parse::<CpuSet>().unwrap().to_string(), canonical);
        }
        assert_eq!("0-1,13-15,32".parse::<CpuSet>().unwrap().mask(), "00000001,0000e003");
    }

    #[test]
    fn a_broken_list_is_told_what_is_wrong() {
        for (text, error) in [
            ("0-x", r#"strconv.Atoi: parsing "x": invalid syntax"#),
            ("1,,2", r#"strconv.Atoi: parsing "": invalid syntax"#),
            ("1, 2", r#"strconv.Atoi: parsing " 2": invalid syntax"#),
            ("3-1", r#"invalid range "3-1" (3 > 1)"#),
            ("0-99999999999", "CPU 99999999999 is past the limit of 8192 CPUs"),
        ] {
            assert_eq!(text.parse::<CpuSet>().unwrap_err().to_string(), error);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_set_reads_back_as_printed(cpus in prop::collection::btree_set(0..80u32, 0..60)) {
            let set = CpuSet(cpus);
            prop_assert_eq!(set.to_string().parse(), Ok(set));
        }

        #[test]
        fn a_list_is_the_union_of_its_ranges(ranges in prop::collection::vec((0..60u32, 0..12u32), 0..8)) {
            let text = ranges.iter().map(|(first, more)| format!("{first}-{}", first + more)).join(",");
            let union = ranges.iter().flat_map(|(first, more)| *first..=first + more).collect();
            prop_assert_eq!(text.parse(), Ok(CpuSet(union)));
        }

        #[test]
        fn no_text_panics(text in "[-0-9, +x]{0,24}") {
            let _ = text.parse::<CpuSet>().map(|set| set.mask());
        }
    }
}
