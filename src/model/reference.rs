//! Parses a command-line argument that names an object, such as `worker-0` or `machine/worker-0`.

use std::str::FromStr;

use crate::api::TargetKind;

/// The kinds of object that a command-line argument accepts. `FromStr` parses every spelling of each kind.
pub trait Kinds: FromStr {
    /// The list of accepted kinds, for the error message about a wrong kind.
    const CHOICES: &str;

    /// Whether an object of this kind is named `NAMESPACE/NAME`.
    fn needs_namespace(&self) -> bool {
        false
    }

    /// Whether an object of this kind may be named `NAMESPACE/NAME`.
    fn takes_namespace(&self) -> bool {
        self.needs_namespace()
    }
}

impl Kinds for TargetKind {
    const CHOICES: &str = "machine, machineset, host, node, pvc, pod or sa";

    fn needs_namespace(&self) -> bool {
        matches!(self, Self::Claim | Self::Pod | Self::ServiceAccount)
    }
}

/// An argument of the form `NAME` or `KIND/NAME`, in any letter case. The kind may have its API group, as
/// `oc get -o name` prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference<K> {
    pub kind: Option<K>,
    /// The object's name. It may have the form `NAMESPACE/NAME` if `Kinds::takes_namespace` is true of the kind.
    pub name: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReferenceError {
    #[error("the kind {given:?} is not {choices}")]
    Kind { given: String, choices: &'static str },
    #[error("{0:?} is not the name of an object")]
    Name(String),
    #[error("name its namespace too, as in {kind}/default/{name}")]
    NoNamespace { kind: String, name: String },
}

impl<K: Kinds> FromStr for Reference<K> {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        let (typed, kind) = (kind.unwrap_or_default(), kind.map(parse_kind::<K>).transpose()?);
        let parts = match name.split_once('/') {
            Some((namespace, name)) if kind.as_ref().is_some_and(K::takes_namespace) => vec![namespace, name],
            None if kind.as_ref().is_some_and(K::needs_namespace) => {
                return Err(ReferenceError::NoNamespace { kind: typed.to_owned(), name: name.to_owned() });
            }
            _ => vec![name],
        };
        let is_name =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        if !parts.into_iter().all(is_name) {
            return Err(ReferenceError::Name(name.to_owned()));
        }
        Ok(Self { kind, name: name.to_ascii_lowercase() })
    }
}

fn parse_kind<K: Kinds>(text: &str) -> Result<K, ReferenceError> {
    let without_group = text.split_once('.').map_or(text, |(kind, _group)| kind);
    let kind = without_group.to_ascii_lowercase().parse();
    kind.map_err(|_| ReferenceError::Kind { given: text.to_owned(), choices: K::CHOICES })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<(Option<TargetKind>, String), String> {
        text.parse().map(|Reference { kind, name }| (kind, name)).map_err(|error: ReferenceError| error.to_string())
    }

    #[test]
    fn a_reference_is_read_as_people_type_it() {
        for text in ["host/a.b", "Hosts/A.B", "BMH/a.b", "baremetalhost.metal3.io/a.b", " host/a.b\r"] {
            assert_eq!(read(text), Ok((Some(TargetKind::Host), "a.b".into())), "{text}");
        }
        assert_eq!(read("Worker-0\r\n"), Ok((None, "worker-0".into())));
    }

    #[test]
    fn the_error_names_the_part_that_is_wrong() {
        assert_eq!(read("pvc/db").unwrap_err(), "name its namespace too, as in pvc/default/db");
        assert_eq!(
            read("job/a").unwrap_err(),
            r#"the kind "job" is not machine, machineset, host, node, pvc, pod or sa"#
        );
        for name in ["", "a/b", "a,b=c", "a b"] {
            assert_eq!(read(&format!("node/{name}")).unwrap_err(), format!("{name:?} is not the name of an object"));
        }
    }
}
