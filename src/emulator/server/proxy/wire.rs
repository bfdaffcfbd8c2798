//! Reads and writes the few parts of the API's request and response bodies that the proxy needs, in JSON and in
//! protobuf.

use std::iter;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::api_request::{Change, Target};

/// The prefix of an object in protobuf. A `runtime.Unknown` follows, with the object's type in field 1 and the object
/// itself in field 2.
const MAGIC: &[u8] = b"k8s\0";
const VARINT: u64 = 0;
const LENGTH_DELIMITED: u64 = 2;
const EXPIRED: &str = "The resourceVersion for the provided watch is too old.";

/// An object's kind and names.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Head {
    pub kind: Option<String>,
    pub metadata: Names,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Names {
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub namespace: Option<String>,
    pub resource_version: Option<String>,
}

impl Head {
    /// Reads an object's kind and names from a body. Returns `None` for a Status, and for a body that cannot be read.
    pub fn of(body: &[u8]) -> Option<Self> {
        let head = match body.strip_prefix(MAGIC) {
            None => serde_json::from_slice(body).ok()?,
            Some(envelope) => {
                let metadata = field(field(envelope, 2)?, 1)?;
                let [name, generate_name, namespace, resource_version] = [1, 2, 3, 6].map(|it| text(metadata, it));
                let metadata = Names { name, generate_name, namespace, resource_version };
                Self { kind: text(field(envelope, 1)?, 2), metadata }
            }
        };
        Some(head).filter(|head| head.kind.as_deref() != Some("Status"))
    }

    /// Copies this object's kind, name, `generateName` and namespace into `target`, except for those that are empty.
    pub fn describe(self, target: &mut Target) {
        let Names { name, generate_name, namespace, .. } = self.metadata;
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        target.kind = given(self.kind).or(target.kind.take());
        target.name = given(name).or(target.name.take());
        target.generate_name = given(generate_name).or(target.generate_name.take());
        if let Some(namespace) = given(namespace) {
            target.namespace = namespace;
        }
    }
}

/// How a watch's events are encoded.
#[derive(Clone, Copy, Debug)]
pub enum Framing {
    /// Each event is a line.
    Json,
    /// Each event is preceded by its length, in four bytes.
    Protobuf,
    Other,
}

impl Framing {
    pub fn of(content_type: &str) -> Self {
        match content_type.split(';').next() {
            Some("application/json") => Self::Json,
            Some("application/vnd.kubernetes.protobuf") => Self::Protobuf,
            _ => Self::Other,
        }
    }

    /// Returns the length of the first event, or `None` if it has not arrived whole.
    pub fn first_length(self, bytes: &[u8]) -> Option<usize> {
        let length = match self {
            Self::Json => bytes.iter().position(|byte| *byte == b'\n')? + 1,
            Self::Protobuf => usize::try_from(u32::from_be_bytes(*bytes.first_chunk()?)).ok()?.checked_add(4)?,
            Self::Other => bytes.len(),
        };
        (1..=bytes.len()).contains(&length).then_some(length)
    }

    /// Returns what an event reports, and about which object. A bookmark or an error gives `None`.
    pub fn read(self, event: &[u8]) -> Option<(Change, Head)> {
        #[derive(Deserialize)]
        struct Event {
            r#type: String,
            object: Head,
        }
        let Event { r#type, object } = match self {
            Self::Json => serde_json::from_slice(event).ok()?,
            Self::Protobuf => {
                let event = event.get(4..)?;
                Event { r#type: text(event, 1)?, object: Head::of(field(field(event, 2)?, 1)?)? }
            }
            Self::Other => return None,
        };
        match r#type.as_str() {
            "ADDED" => Some((Change::Created, object)),
            "MODIFIED" => Some((Change::Updated([].into()), object)),
            "DELETED" => Some((Change::Deleted, object)),
            _ => None,
        }
    }

    /// Returns the event with which a server ends a watch that has fallen too far behind, so that the client lists
    /// again.
    pub fn expiry(self) -> Vec<u8> {
        match self {
            Self::Json | Self::Other => {
                format!("{}\n", json!({"type": "ERROR", "object": status(410, "Expired", EXPIRED)})).into_bytes()
            }
            Self::Protobuf => {
                let texts = [(1, ""), (2, "Failure"), (3, EXPIRED), (4, "Expired")];
                let texts = texts.map(|(number, text)| delimited(number, text.as_bytes())).concat();
                let status = [texts, varint(6 << 3 | VARINT), varint(410)].concat();
                let kind = [delimited(1, b"v1"), delimited(2, b"Status")].concat();
                let object = [MAGIC.to_vec(), delimited(1, &kind), delimited(2, &status)].concat();
                let event = [delimited(1, b"ERROR"), delimited(2, &delimited(1, &object))].concat();
                [(event.len() as u32).to_be_bytes().to_vec(), event].concat()
            }
        }
    }
}

/// Returns the Status with which a real server might fail a request. It is always JSON, since clients that use protobuf
/// can read that too.
pub fn failure(code: u16, target: &Target) -> Value {
    if code != 409 {
        return status(code, "InternalError", "Internal error occurred: etcdserver: request timed out");
    }
    let (resource, name) = (&target.resource, target.name.as_deref().unwrap_or_default());
    let message = format!(
        "Operation cannot be fulfilled on {resource} {name:?}: the object has been modified; please apply your changes to \
         the latest version and try again"
    );
    status(code, "Conflict", &message)
}

fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "message": message, "reason": reason, "code": code,
    })
}

/// Finds a length-delimited field of a protobuf message. The API's messages have only such fields and varints.
fn field(mut message: &[u8], number: u64) -> Option<&[u8]> {
    loop {
        let (tag, value) = (take_varint(&mut message)?, take_varint(&mut message)?);
        match tag & 7 {
            VARINT => {}
            LENGTH_DELIMITED => {
                let content = message.split_off(..usize::try_from(value).ok()?)?;
                if tag >> 3 == number {
                    return Some(content);
                }
            }
            _ => return None,
        }
    }
}

fn text(message: &[u8], number: u64) -> Option<String> {
    String::from_utf8(field(message, number)?.to_vec()).ok().filter(|text| !text.is_empty())
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn varint(value: u64) -> Vec<u8> {
    let rests = iter::successors(Some(value), |rest| Some(rest >> 7).filter(|rest| *rest > 0));
    rests.map(|rest| (rest & 0x7f) as u8 | if rest > 0x7f { 0x80 } else { 0 }).collect()
}

fn delimited(number: u64, content: &[u8]) -> Vec<u8> {
    [&varint(number << 3 | LENGTH_DELIMITED), &varint(content.len() as u64), content].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn protobuf_event() -> Vec<u8> {
        let names = [delimited(1, b"a"), delimited(2, b""), delimited(3, b"shop"), varint(7 << 3), varint(300)];
        let pod = delimited(1, &[names.concat(), delimited(6, b"12")].concat());
        let object = [MAGIC.to_vec(), delimited(1, &delimited(2, b"Pod")), delimited(2, &pod)].concat();
        let event = [delimited(1, b"DELETED"), delimited(2, &delimited(1, &object))].concat();
        [(event.len() as u32).to_be_bytes().to_vec(), event].concat()
    }

    fn json_event() -> Vec<u8> {
        let pod = json!({"kind": "Pod", "metadata": {"name": "a", "namespace": "shop", "resourceVersion": "12"}});
        format!("{}\n", json!({"type": "DELETED", "object": pod})).into_bytes()
    }

    #[test]
    fn an_event_reads_the_same_in_both_encodings() {
        let (change, head) = Framing::Protobuf.read(&protobuf_event()).unwrap();
        assert_eq!((&change, head.metadata.resource_version.as_deref()), (&Change::Deleted, Some("12")));
        assert_eq!(Framing::Json.read(&json_event()), Some((change, head)));
    }

    #[test]
    fn an_event_is_taken_only_once_it_is_whole() {
        for (framing, event) in [(Framing::Json, json_event()), (Framing::Protobuf, protobuf_event())] {
            let stream = [event.clone(), framing.expiry()].concat();
            for arrived in 0..=stream.len() {
                assert_eq!(framing.first_length(&stream[..arrived]), Some(event.len()).filter(|it| *it <= arrived));
            }
            assert_eq!(framing.first_length(&framing.expiry()), Some(framing.expiry().len()));
            assert_eq!(framing.read(&framing.expiry()), None);
        }
    }

    #[test]
    fn a_damaged_event_is_read_as_its_own_type_or_not_at_all() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut event = protobuf_event();
            let place = random.usize(..event.len());
            event[place] = random.u8(..);
            assert!(Framing::Protobuf.read(&event).is_none_or(|(change, _)| change == Change::Deleted));
        }
    }
}
