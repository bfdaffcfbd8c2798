//! Tells which object a value in etcd is. The API server stores its own kinds as protobuf, and the others as JSON.

use serde::Deserialize;

use crate::api::meta::ObjectKey;

const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub group: String,
    pub kind: String,
    pub key: ObjectKey,
    pub uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    api_version: String,
    kind: String,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
}

impl Identity {
    /// Reads the identity from a value in protobuf or JSON. Returns `None` for any other value, such as an encrypted
    /// one.
    pub fn of(value: &[u8]) -> Option<Self> {
        let Head { api_version, kind, metadata } = match value.strip_prefix(PROTOBUF_MAGIC) {
            Some(envelope) => head_in(envelope)?,
            None => serde_json::from_slice(value).ok()?,
        };
        let group = api_version.split_once('/').map_or("", |(group, _)| group).to_owned();
        Some(Self { group, kind, key: ObjectKey::new(metadata.namespace, metadata.name), uid: metadata.uid })
    }
}

/// Reads a `runtime.Unknown`, which holds a `TypeMeta` and then the object. Every object's first field is its metadata.
fn head_in(envelope: &[u8]) -> Option<Head> {
    let (type_, metadata) = (field(envelope, 1)?, field(field(envelope, 2)?, 1)?);
    let text = |message, number| String::from_utf8_lossy(field(message, number).unwrap_or_default()).into_owned();
    let metadata = Metadata { name: text(metadata, 1), namespace: text(metadata, 3), uid: text(metadata, 5) };
    Some(Head { api_version: text(type_, 1), kind: text(type_, 2), metadata })
}

/// Finds a string or a nested message among the fields of a protobuf message. The search gives up at a field of any
/// other type, since no such field comes before the fields that this module reads.
fn field(mut message: &[u8], number: usize) -> Option<&[u8]> {
    const LENGTH_DELIMITED: usize = 2;
    loop {
        let tag = varint(&mut message).filter(|tag| tag & 7 == LENGTH_DELIMITED)?;
        let length = varint(&mut message)?;
        let content = message.split_off(..length)?;
        if tag >> 3 == number {
            return Some(content);
        }
    }
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes.iter().take(4).position(|byte| byte & 0x80 == 0)?;
    Some(bytes.split_off(..=last)?.iter().rfold(0, |higher, byte| higher << 7 | usize::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_the_same_identity_and_no_part_of_one_gives_a_wrong_one() {
        let metadata = b"\x0a\x02db\x12\x00\x1a\x04shop\x22\x00\x2a\x01u\x32\x00\x38\x01";
        let object = [b"\x0a\x15", &metadata[..], b"\x12\x80\x01", &[0; 128]].concat();
        let protobuf = [b"k8s\0\x0a\x16\x0a\x07apps/v1\x12\x0bStatefulSet\x12\x9a\x01", &object[..]].concat();
        let json =
            br#"{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"db","namespace":"shop","uid":"u"}}"#;
        let key = ObjectKey::new("shop", "db");
        let expected = Identity { group: "apps".into(), kind: "StatefulSet".into(), key, uid: "u".into() };
        for value in [&protobuf[..], json] {
            assert_eq!(Identity::of(value), Some(expected.clone()));
            assert!((0..value.len()).all(|length| Identity::of(&value[..length]).is_none()));
        }
        assert_eq!(Identity::of(b"k8s:enc:aescbc:v1:key:..."), None);
    }
}
