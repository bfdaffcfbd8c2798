//! Tests that our CRDs have the same names and columns as upstream's, and that an object keeps every field that
//! upstream's schema defines.

use std::{fs, path::Path};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::harness::{TestCluster, until, upstream_crds};

/// Pairs each of our CRDs with upstream's CRD of the same name, which is read from `folder`. A CRD that upstream lacks
/// is left out.
pub fn pairs(folder: &Path) -> Vec<(Crd, Crd)> {
    let upstream = |ours: &Crd| fs::read_to_string(folder.join(format!("{}.yaml", ours.spec.names.plural))).ok();
    let crds = fauxmetal::api::crds().into_iter();
    crds.filter_map(|ours| upstream(&ours).map(|yaml| (ours, serde_saphyr::from_str(&yaml).unwrap()))).collect()
}

fn stored_version(crd: &Crd) -> Value {
    json!(crd.spec.versions.iter().find(|version| version.storage))
}

pub fn spec_schema(crd: &Crd) -> Value {
    stored_version(crd)["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
}

#[test]
fn names_columns_and_subresources_are_upstreams() {
    let Some(folder) = upstream_crds() else { return };
    let outline = |crd: &Crd| {
        let version = stored_version(crd);
        let columns = version["additionalPrinterColumns"].as_array().cloned().unwrap_or_default();
        let columns: Vec<_> = columns
            .iter()
            .map(|column| json!([column["name"], column["type"], column["jsonPath"], column["priority"]]))
            .collect();
        let short_names = crd.spec.names.short_names.clone().unwrap_or_default();
        let subresources = ["status", "scale"].map(|name| &version["subresources"][name]);
        json!([
            crd.name_any(),
            crd.spec.names.kind,
            crd.spec.scope,
            short_names,
            version["name"],
            subresources,
            columns
        ])
    };
    let pairs = pairs(&folder);
    assert!(pairs.len() >= 6);
    for (ours, theirs) in pairs {
        assert_eq!(outline(&ours), outline(&theirs));
    }
}

/// With `additionalProperties: true` the API server accepts any field, but prunes whatever is nested in it.
#[test]
fn no_schema_has_a_bare_additional_properties() {
    for crd in fauxmetal::api::crds() {
        assert!(!json!(crd).to_string().contains(r#""additionalProperties":true"#), "{}", crd.name_any());
    }
}

/// A value with every field that the schema knows.
fn fill(schema: &Value) -> Value {
    let words = schema["enum"].as_array().into_iter().flatten();
    if let Some(word) = words.rev().find(|word| *word != "") {
        return word.clone();
    }
    match schema["type"].as_str() {
        Some("object") if schema["properties"].is_object() => {
            schema["properties"].as_object().unwrap().iter().map(|(name, field)| (name.clone(), fill(field))).collect()
        }
        Some("object") if schema["additionalProperties"].is_object() => {
            json!({"key": fill(&schema["additionalProperties"])})
        }
        Some("object") if schema["x-kubernetes-preserve-unknown-fields"] == true => json!({"free": {"form": 1}}),
        Some("object") => json!({}),
        Some("array") => json!(vec![fill(&schema["items"]); schema["minItems"].as_u64().unwrap_or(1).max(1) as usize]),
        Some("boolean") => json!(true),
        Some("string") if schema["format"] == "date-time" => json!("2020-01-02T03:04:05Z"),
        Some("string") if schema["format"] == "byte" => json!("dGV4dA=="),
        Some("string") => match schema["pattern"].as_str().unwrap_or_default() {
            mac if mac.contains("{5}") => json!("02:00:00:00:00:99"),
            duration if duration.contains("|ms|") => json!("300s"),
            state if state.contains("Managed") => json!("Managed"),
            _ => json!("text"),
        },
        _ => json!(1),
    }
}

/// The paths of what `sent` has and `stored` lacks.
fn losses(sent: &Value, stored: &Value, path: &str) -> Vec<String> {
    match sent {
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, value)| losses(value, &stored[name], &format!("{path}.{name}"))).collect()
        }
        Value::Array(items) => {
            let is_kept =
                |item| stored.as_array().into_iter().flatten().any(|kept| losses(item, kept, path).is_empty());
            items.iter().filter(|item| !is_kept(item)).map(|item| format!("{path}[{item}]")).collect()
        }
        _ if sent == stored => Vec::new(),
        _ => vec![path.to_owned()],
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_that_fills_upstreams_schema_loses_no_field() {
    let Some(folder) = upstream_crds() else { return };
    let cluster = TestCluster::up("--masters 0 --workers 0 --spare-hosts 1").await;
    cluster.kill("emulator").await;
    let stored = |plural: &str| -> Value { cluster.run(&format!("kubectl get {plural} full -o json")).json() };

    let mut objects = std::collections::BTreeMap::new();
    for (ours, theirs) in pairs(&folder) {
        let (version, plural) = (stored_version(&theirs), ours.spec.names.plural);
        let mut object = fill(&version["schema"]["openAPIV3Schema"]);
        object["apiVersion"] = json!(format!("{}/{}", ours.spec.group, version["name"].as_str().unwrap()));
        object["kind"] = json!(ours.spec.names.kind);
        object["metadata"] =
            json!({"name": "full", "labels": {"machine.openshift.io/cluster-api-cluster": "fauxmetal"}});
        match plural.as_str() {
            // These objects are made valid enough for their controllers to write to them.
            "machinesets" => {
                object["spec"]["selector"]["matchExpressions"][0] =
                    json!({"key": "key", "operator": "In", "values": ["text"]})
            }
            "machineconfigpools" => {
                object["spec"]["machineConfigSelector"]["matchLabels"][fauxmetal::api::keys::CONFIG_ROLE] =
                    json!("worker")
            }
            "clusterversions" => object["spec"]["desiredUpdate"]["image"] = json!(""),
            "baremetalhosts" => object["status"]["provisioning"]["state"] = json!("available"),
            _ => {}
        }
        let file = cluster.file("full.json");
        fs::write(&file, object.to_string()).unwrap();
        cluster.oc(&format!("create --validate=strict -f '{}'", file.display()));
        if version["subresources"]["status"].is_object() {
            fs::write(&file, json!({"status": object["status"]}).to_string()).unwrap();
            cluster.kubectl(&format!(
                "patch {plural} full --subresource=status --type=merge --patch-file='{}'",
                file.display()
            ));
        }
        assert_eq!(losses(&object, &stored(&plural), &plural), [""; 0]);
        objects.insert(plural, object);
    }

    cluster.restart();
    let is_written = |metadata: &kube::api::ObjectMeta| {
        let mut writers = metadata.managed_fields.iter().flatten();
        writers.any(|entry| {
            entry.manager.as_deref() == Some("fauxmetal") && entry.subresource.as_deref() == Some("status")
        })
    };
    until(&cluster.machines(), "full", "was written", |machine| is_written(&machine.metadata)).await;
    until(&cluster.machine_sets(), "full", "was written", |set| is_written(&set.metadata)).await;
    until(&cluster.hosts(), "full", "was written", |host| is_written(&host.metadata)).await;
    let not_ours: [(_, &[_]); 3] = [
        (
            "machines",
            &["/spec", "/status/conditions", "/status/lastOperation", "/status/providerStatus", "/status/nodeRef"],
        ),
        ("machinesets", &["/spec", "/status/conditions"]),
        ("baremetalhosts", &["/spec", "/status/conditions", "/status/hardware"]),
    ];
    for (plural, paths) in not_ours {
        let now = stored(plural);
        for path in paths {
            assert_eq!(
                losses(objects[plural].pointer(path).unwrap(), now.pointer(path).unwrap(), path),
                [""; 0],
                "{plural}"
            );
        }
    }
    let made = cluster.run("kubectl get machines -l key=text -o json").json::<Value>()["items"][0]["spec"].take();
    assert_eq!(losses(&objects["machinesets"]["spec"]["template"]["spec"], &made, "template"), [""; 0]);
}
