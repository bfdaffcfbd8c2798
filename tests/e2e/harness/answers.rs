//! Helpers that run `why` on a live cluster, and on dumps of it.

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::Value;

use super::{TestCluster, eventually};

/// Takes the first waiting step in an answer of `why -o json`, and returns the last link in its chain of causes.
pub fn root_cause(answer: &Value) -> &Value {
    let wait = answer["steps"].as_array().unwrap().iter().find(|step| step["state"] == "waiting");
    let causes = std::iter::successors(wait, |reason| Some(&reason["cause"]).filter(|cause| !cause.is_null()));
    causes.last().unwrap_or(&Value::Null)
}

impl TestCluster {
    #[track_caller]
    pub fn why(&self, arguments: &str) -> Value {
        self.run(&format!("fauxmetal why -o json {arguments}")).json()
    }

    /// Waits until `why` traces an object's wait to a reason with this code, and gives its answer.
    pub async fn until_caused_by(&self, subject: &str, code: &str) -> Value {
        eventually(&format!("{subject} waits for {code}"), async || {
            let run = self.run(&format!("fauxmetal why -o json {subject}"));
            ensure!(run.code == Some(0), "{}", run.stderr);
            let answer: Value = serde_json::from_str(&run.stdout)?;
            ensure!(root_cause(&answer)["code"] == code, "{answer:#}");
            Ok(answer)
        })
        .await
    }

    /// Runs the real `oc adm inspect` once for each entry of `resources`, into one new folder, and returns that folder.
    #[track_caller]
    pub fn inspect(&self, folder: &str, resources: &[&str]) -> PathBuf {
        let folder = self.file(folder);
        for (place, resources) in resources.iter().enumerate() {
            // The exit code is ignored. `oc` exits with 1 if the cluster lacks one of OpenShift's kinds, such as
            // builds, but still gathers the rest.
            let run = self.run(&format!("oc adm inspect --dest-dir '{}/{place}' {resources}", folder.display()));
            assert!(run.stdout.contains("Wrote inspect data"), "{run:?}");
        }
        folder
    }
}
