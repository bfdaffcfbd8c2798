//! Keeps the `credentialsVersion` in a BareMetalHost's status equal to its BMC Secret's resourceVersion across a
//! restore.
//!
//! A host's `status.triedCredentials` holds the name and the resourceVersion of the Secret with which the host
//! controller last tried to log in to the BMC. A restored Secret gets a new resourceVersion, so the controller would
//! conclude that the Secret has changed, and register the host again.

use anyhow::Result;
use serde_json::Value;

const TRIED: &str = "/status/triedCredentials";
const GOOD: &str = "/status/goodCredentials";
const VERSION: &str = "credentialsVersion";

/// If the object is a BareMetalHost whose `status.triedCredentials` names a Secret, returns that Secret's key in etcd.
pub fn secret_of(object: &Value) -> Option<String> {
    let secret = &object.pointer(TRIED).filter(|_| object["kind"] == "BareMetalHost")?["credentials"];
    Some(format!("/registry/secrets/{}/{}", secret["namespace"].as_str()?, secret["name"].as_str()?))
}

/// Sets `status.triedCredentials.credentialsVersion` to `version` in `host`, which is a BareMetalHost's JSON as etcd
/// stores it. If `status.goodCredentials` was equal to `status.triedCredentials`, its `credentialsVersion` is set too.
pub fn with_version(host: Vec<u8>, version: u64) -> Result<Vec<u8>> {
    let (mut object, version) = (serde_json::from_slice::<Value>(&host)?, Value::from(version.to_string()));
    let Some(tried) = object.pointer(TRIED).filter(|tried| tried[VERSION] != version).cloned() else { return Ok(host) };
    for path in [TRIED, GOOD] {
        if let Some(Value::Object(credentials)) = object.pointer_mut(path).filter(|it| **it == tried) {
            credentials.insert(VERSION.to_owned(), version.clone());
        }
    }
    Ok(serde_json::to_vec(&object)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn host(tried: &str, good: &str) -> Value {
        let of = |version| json!({"credentials": {"namespace": "a", "name": "bmc"}, "credentialsVersion": version});
        json!({"kind": "BareMetalHost", "status": {"triedCredentials": of(tried), "goodCredentials": of(good)}})
    }

    #[test]
    fn credentials_that_were_refused_do_not_become_good() {
        let renewed = |host: Value| with_version(host.to_string().into(), 9).unwrap();
        assert_eq!(secret_of(&host("5", "5")).unwrap(), "/registry/secrets/a/bmc");
        assert_eq!(renewed(host("5", "5")), host("9", "9").to_string().as_bytes());
        assert_eq!(renewed(host("5", "4")), host("9", "4").to_string().as_bytes());
    }
}
