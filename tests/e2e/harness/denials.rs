//! Has the API server deny chosen writes of the emulator, as a user's admission policy would.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, PostParams};
use serde_json::{Value, json};

use super::{TestCluster, eventually, patch};

const NAME: &str = "denials";

/// A verb and a resource, as RBAC has them: `("patch", "machines/status")`.
pub type Write = (&'static str, &'static str);

impl TestCluster {
    /// Adds a policy and its binding, both with this name. It takes a moment to come into force.
    pub fn add_policy(&self, name: &str, rule: Value, validation: Value) {
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
            let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": name}));
            self.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}).to_string());
        }
    }
}

/// A `ValidatingAdmissionPolicy` that denies the writes listed in its parameter, a ConfigMap. A change to the parameter
/// takes effect much sooner than a new policy would.
pub struct Denials<'a> {
    cluster: &'a TestCluster,
    changes: AtomicUsize,
}

impl<'a> Denials<'a> {
    /// What the API server says to a denied write, before the name of its object.
    pub const MESSAGE: &'static str = "the test says no to ";

    pub fn install(cluster: &'a TestCluster) -> Self {
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
        let subresource = "(has(request.subResource) ? request.subResource : '')";
        let write = format!(
            "request.operation + '.' + request.resource.resource + '.' + {subresource} + '.' + request.name + '_'"
        );
        // The emulator creates each CSR as the kubelet that it is for, and not as its own user. So every write of a CSR
        // counts as the emulator's.
        let is_emulator = "request.userInfo.username == 'system:fauxmetal' || request.resource.resource == 'certificatesigningrequests'";
        let policy = json!({
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "matchConstraints": {"resourceRules": [rule]},
            "matchConditions": [{
                "name": "emulator-or-probe",
                "expression": format!("has(request.name) && ({is_emulator} || request.dryRun)"),
            }],
            "variables": [{"name": "write", "expression": write}],
            "validations": [{
                "expression": "!params.data.exists(prefix, variables.write.startsWith(prefix))",
                "messageExpression": format!("'{}' + request.name", Self::MESSAGE),
                "reason": "Forbidden",
            }],
        });
        let parameter =
            json!({"name": NAME, "namespace": fauxmetal::api::NAMESPACE, "parameterNotFoundAction": "Allow"});
        let binding = json!({"policyName": NAME, "paramRef": parameter, "validationActions": ["Deny"]});
        let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": NAME}));
        let items = json!([
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"nothing": ""}},
            {"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": policy},
            {"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": binding},
        ]);
        cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        Self { cluster, changes: AtomicUsize::new(0) }
    }

    /// Denies a write to the objects with these names, and returns once that is in force. A name that ends in `-` is a
    /// prefix.
    pub async fn deny(&self, (verb, resource): Write, names: &[impl AsRef<str>]) {
        let operation = if verb == "patch" { "UPDATE".to_owned() } else { verb.to_uppercase() };
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let keys = names.iter().map(AsRef::as_ref).map(|name| {
            let end = if name.ends_with('-') { "" } else { "_" };
            (format!("{operation}.{resource}.{subresource}.{name}{end}"), json!(""))
        });
        self.change(keys.collect()).await;
    }

    pub async fn lift_all(&self) {
        let denied = self.cluster.api::<ConfigMap>().get(NAME).await.unwrap().data.unwrap();
        self.change(denied.into_keys().map(|key| (key, Value::Null)).collect()).await;
    }

    /// Patches the list of denied writes, and waits until the change is in force. To tell when that is, the same patch
    /// denies creating a ConfigMap with a new name, and a dry run of that creation is repeated until it is denied.
    async fn change(&self, mut keys: serde_json::Map<String, Value>) {
        let probe = format!("probe-{}", self.changes.fetch_add(1, Ordering::Relaxed));
        keys.insert(format!("CREATE.configmaps..{probe}_"), json!(""));
        let maps = self.cluster.api::<ConfigMap>();
        patch(&maps, NAME, json!({"data": keys})).await;
        let probe = serde_json::from_value(json!({"metadata": {"name": probe}})).unwrap();
        eventually("the denial is in force", async || {
            let outcome = maps.create(&PostParams { dry_run: true, field_manager: None }, &probe).await;
            ensure!(outcome.as_ref().is_err_and(|error| error.to_string().contains(Self::MESSAGE)), "{outcome:?}");
            Ok(())
        })
        .await;
    }

    /// Returns the refusals that the emulator has published as ConfigMaps. Each gets the field `published`, with the
    /// creation time of its ConfigMap.
    pub async fn published(&self) -> Vec<Value> {
        let maps = self.cluster.all::<ConfigMap>().list(&ListParams::default().labels("fauxmetal.test/refusal")).await;
        let read = |map: ConfigMap| {
            let mut refusal: Value = serde_json::from_str(&map.data.unwrap()["refusal.json"]).unwrap();
            refusal["published"] = json!(map.metadata.creation_timestamp);
            refusal
        };
        maps.unwrap().into_iter().map(read).collect()
    }

    /// Waits until `why` quotes the denial of a write to an object with this name or prefix, and gives its answer.
    pub async fn until_explained(&self, subject: &str, name: &str) -> Value {
        let quote = format!("{}{name}", Self::MESSAGE);
        eventually(&format!("the refusal of {name} is published"), async || {
            let published = json!(self.published().await).to_string();
            ensure!(published.contains(&quote), "there are {published}");
            Ok(())
        })
        .await;
        let why: Value = self.cluster.run(&format!("fauxmetal why {subject} -o json")).json();
        let quotes = |step: &Value| step["state"] == "waiting" && step["message"].as_str().unwrap().contains(&quote);
        assert!(why["steps"].as_array().unwrap().iter().any(quotes), "`why {subject}` lacks {quote:?}: {why:#}");
        why
    }

    /// Waits until the denial of this very write is published. Another write to an object with the same name or prefix
    /// may have been denied before.
    pub async fn until_published(&self, (verb, resource): Write, name: &str) {
        let (quote, resource) = (format!("{}{name}", Self::MESSAGE), resource.split('/').next());
        let is_it = |refusal: &Value| {
            refusal["target"]["resource"].as_str() == resource
                && refusal["message"].as_str().unwrap().contains(&quote)
                && (verb != "create" || ["create", "apply", "evict"].contains(&refusal["verb"].as_str().unwrap()))
        };
        eventually(&format!("the refusal of {name} is published"), async || {
            let published = self.published().await;
            ensure!(published.iter().any(is_it), "there are {published:#?}");
            Ok(())
        })
        .await;
    }

    /// Asserts that `status` and `why` list the denial of a write to the object with this name.
    pub fn assert_listed(&self, name: &str) {
        let quote = format!("{}{name}", Self::MESSAGE);
        for command in ["status", "why"] {
            let report = self.cluster.run(&format!("fauxmetal {command} -o json")).stdout;
            assert!(report.contains(&quote), "`{command}` lacks {quote:?}: {report}");
        }
    }

    pub async fn until_none_is_published(&self) {
        eventually("no refusal is published", async || {
            let published = self.published().await;
            ensure!(published.is_empty(), "there are {published:#?}");
            Ok(())
        })
        .await;
    }
}
