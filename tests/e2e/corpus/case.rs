//! The YAML format of a case, and the Kubernetes objects that are built from it.

use std::{collections::BTreeMap, fmt, fs, path::Path};

use itertools::Itertools;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{corpus_folder, image};

/// The name of each case's pod, whose outcome on a stub Node is compared with its outcome under a real kubelet. The
/// pod's namespace is named after the case.
pub const POD: &str = "demo";
pub const MAIN_CONTAINER: &str = "main";

/// One test case: a pod, the steps to run on it, and the condition that ends the case.
///
/// Any container may have a `script` in place of its `command`, and one of [`image`]'s short names as its `image`. Each
/// container mounts the pod's emptyDir at `/shared`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    pub topic: String,
    pub name: String,
    /// What the main container runs.
    script: Option<String>,
    /// More fields of the main container.
    #[serde(default)]
    container: Map<String, Value>,
    /// The init containers.
    #[serde(default)]
    init: Vec<Value>,
    /// The containers that follow the main one.
    #[serde(default)]
    beside: Vec<Value>,
    /// A merge patch for the pod's metadata.
    #[serde(default)]
    metadata: Map<String, Value>,
    /// A merge patch for the pod's spec, whose defaults are in [`complete_object`].
    #[serde(default)]
    spec: Map<String, Value>,
    /// These are created before the pod. Their `apiVersion` is `v1` unless they give one.
    #[serde(default)]
    pub objects: Vec<Value>,
    #[serde(default)]
    pub steps: Vec<Step>,
    /// After the steps, the case waits for this condition, and reads the outcome while the condition is true.
    #[serde(default)]
    pub until: Condition,
    /// Whether the case spends most of its time waiting for a timer of the real kubelet. Such a case needs little CPU,
    /// so it runs alongside all the others.
    #[serde(default)]
    pub slow: bool,
    /// JSON pointers to the parts of the outcome that are not compared, since they depend on timing even under a real
    /// kubelet. A comment in the case's YAML says why.
    #[serde(default)]
    pub ignore: Vec<String>,
    pub differs: Option<Difference>,
}

/// An intended difference between a case's outcome on a stub and on a VM.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Difference {
    pub because: String,
    pub source: String,
    /// A merge patch that turns the VM's outcome into the stub's.
    pub stub: Value,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum Step {
    Wait(Condition),
    /// Waits for the condition, and adds the pod's status at that moment to the outcome.
    Note(Condition),
    /// Runs a script in the main container, and adds its output and exit code to the outcome.
    Exec(String),
    /// Runs kubectl with `input` on its stdin, and adds its output and exit code to the outcome.
    Kubectl {
        args: String,
        #[serde(default)]
        input: String,
    },
    Create(Value),
    /// Applies a strategic merge patch. The patch's own `kind` and `metadata.name` say which object to patch.
    Patch(Value),
    /// Adds an ephemeral container.
    Debug(Value),
    /// Deletes the pod with this grace period, and follows its logs to their end. Before it deletes the pod, this step
    /// waits for the first line of each container's log, so each container must print a line.
    Delete(u32),
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Condition {
    /// The pod has succeeded or failed.
    #[default]
    Finished,
    Ready,
    /// The pod is ready, and its containers have been restarted this often in all.
    Restarts(i32),
    /// A container is waiting with this reason.
    Waiting(String),
    /// The main container's log has this line.
    Log(String),
    /// The kubelet has sent an event with this reason.
    Event(String),
    /// The pod's status has these values at these JSON pointers.
    Status(BTreeMap<String, Value>),
}

impl Case {
    pub fn is_named(&self, word: &str) -> bool {
        word == self.topic || word == self.name
    }

    /// The pod, which [`complete_object`] has yet to fill in.
    pub fn pod(&self) -> Value {
        let mut main = self.container.clone();
        main.insert("name".into(), MAIN_CONTAINER.into());
        main.extend(self.script.iter().map(|script| ("script".into(), script.as_str().into())));
        let containers = [Value::Object(main)].into_iter().chain(self.beside.clone()).collect_vec();
        let mut pod = json!({"kind": "Pod", "metadata": self.metadata, "spec": self.spec});
        pod["metadata"]["name"] = POD.into();
        // The finalizer keeps the last status of a deleted pod readable.
        pod["metadata"]["finalizers"] = json!(["example.test/corpus"]);
        pod["spec"]["containers"] = containers.into();
        pod["spec"]["initContainers"] = self.init.clone().into();
        pod
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.topic, self.name)
    }
}

/// Fills in what a case may leave out of an object. A pod is labelled `pod=NAME`, and bound to the Node.
pub fn complete_object(sketch: &Value, node: &str) -> Value {
    let mut object = json!({"apiVersion": "v1"});
    let is_pod = sketch["kind"] == "Pod";
    if is_pod {
        object["metadata"] = json!({"labels": {"pod": sketch["metadata"]["name"]}});
        object["spec"] = json!({
            "nodeName": node,
            "restartPolicy": "Never",
            "enableServiceLinks": false,
            "automountServiceAccountToken": false,
        });
    }
    json_patch::merge(&mut object, sketch);
    if is_pod {
        push(&mut object["spec"]["volumes"], json!({"name": "shared", "emptyDir": {}}));
        for list in ["initContainers", "containers"] {
            for container in object["spec"][list].as_array_mut().into_iter().flatten() {
                *container = complete_container(container);
            }
        }
    }
    object
}

pub fn complete_container(sketch: &Value) -> Value {
    let mut container = sketch.clone();
    container["image"] = image::full_name(sketch["image"].as_str().unwrap_or(image::PLAIN)).into();
    if let Some(Value::String(script)) = container.as_object_mut().unwrap().remove("script") {
        // The kubelet expands `$(…)` and `$$` in a command, so each `$` is escaped to reach the shell unchanged.
        container["command"] = json!(shell_command(&script.replace('$', "$$")));
    }
    push(&mut container["volumeMounts"], json!({"name": "shared", "mountPath": "/shared"}));
    container
}

pub fn shell_command(script: &str) -> [String; 3] {
    ["sh".into(), "-c".into(), format!(". {}; {script}", image::PRELUDE)]
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

/// Every case, by topic and then in the order of its file.
pub fn read_all() -> Vec<Case> {
    let files = fs::read_dir(corpus_folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let topics = files.filter_map(|file| Some(file.strip_suffix(".yaml")?.to_owned()));
    let of_topic = |topic: String| {
        let cases: Vec<Case> = read_yaml(&corpus_folder().join(format!("{topic}.yaml")));
        cases.into_iter().map(move |case| Case { topic: topic.clone(), ..case })
    };
    let cases = topics.filter(|topic| !topic.ends_with(".golden")).sorted().flat_map(of_topic).collect_vec();
    let repeated = cases.iter().map(|case| &case.name).duplicates().collect_vec();
    assert!(repeated.is_empty(), "each case needs a name of its own: {repeated:?}");
    cases
}

/// Reads a file as kubectl would, with `0644` as an octal number.
pub fn read_yaml<T: DeserializeOwned>(path: &Path) -> T {
    let read = || {
        let options = serde_saphyr::options! { legacy_octal_numbers: true, strict_booleans: true };
        let value: Value = serde_saphyr::from_str_with_options(&fs::read_to_string(path)?, options)?;
        anyhow::Ok(serde_path_to_error::deserialize(value)?)
    };
    read().unwrap_or_else(|error| panic!("cannot read {}: {error:#}", path.display()))
}
