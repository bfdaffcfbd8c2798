//! Names and IDs that look random but are hashes of their inputs, so that planners stay pure functions.

use std::{fmt, str::FromStr};

use sha2::{Digest as _, Sha256};
use uuid::Uuid;

/// A hash of 128 bits. The same inputs give the same digest in every release of fauxmetal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub u128);

impl Digest {
    pub fn of(parts: &[&dyn fmt::Display]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update(format!("{part}\0"));
        }
        Self(hash.finalize().iter().take(16).fold(0, |bits, byte| bits << 8 | u128::from(*byte)))
    }

    pub fn uuid(self) -> Uuid {
        uuid::Builder::from_random_bytes(self.0.to_be_bytes()).into_uuid()
    }

    /// Derives a suffix of five characters for a name, from the alphabet that the API server uses for `generateName`.
    pub fn name_suffix(self) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let base = ALPHABET.len() as u128;
        (0..5).map(|place| char::from(ALPHABET[(self.0 / base.pow(place) % base) as usize])).collect()
    }

    /// Maps the digest to a number that is at least 0 and less than 1.
    pub fn fraction(self) -> f64 {
        f64::from(self.0 as u32) / (f64::from(u32::MAX) + 1.0)
    }
}

/// Identifies an instance: one installation on a host, from its provisioning until its disk is wiped. Successive
/// instances of a host have the same name and providerID, so only this ID tells them apart.
///
/// The instance's Node reports it as `nodeInfo.machineID`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId(pub Digest);

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0.0)
    }
}

impl FromStr for InstanceId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(|bits| Self(Digest(bits)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_do_not_run_together() {
        assert_ne!(Digest::of(&[&"ab", &"c"]), Digest::of(&[&"a", &"bc"]));
    }

    #[test]
    fn an_instance_id_has_the_form_of_a_machine_id() {
        let id = InstanceId(Digest(0xabc));
        assert_eq!(id.to_string(), "00000000000000000000000000000abc");
        assert_eq!(id.to_string().parse(), Ok(id));
    }
}
