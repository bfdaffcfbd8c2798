//! The API server's admission configuration: OpenShift's Pod Security levels, and its token for the emulator's
//! webhooks.
//!
//! The API server reads only one such file. So if the user's arguments name another file, its content is merged into
//! ours.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kube::config::{AuthInfo, Kubeconfig, NamedAuthInfo};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    pki,
    ports::{Ports, loopback},
};
use crate::{
    cluster::folder::paths::ADMISSION_FILE,
    model::json,
    system::{durable, yaml},
};

const FLAG: &str = "--admission-control-config-file";
const POD_SECURITY: &str = "PodSecurity";
/// The plugins that call webhooks, each with the path of the kubeconfig that holds its credentials.
const WEBHOOK_PLUGINS: [(&str, &str); 2] = [
    ("MutatingAdmissionWebhook", "pki/mutating-webhooks.kubeconfig"),
    ("ValidatingAdmissionWebhook", "pki/validating-webhooks.kubeconfig"),
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<T> {
    api_version: String,
    kind: String,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize, Deserialize)]
struct Plugins {
    #[serde(default)]
    plugins: Vec<Plugin>,
}

#[derive(Serialize, Deserialize)]
struct Plugin {
    name: String,
    /// The file that holds the plugin's configuration, if `configuration` does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    configuration: Option<Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WebhookAdmission {
    kube_config_file: Option<PathBuf>,
}

/// Writes the API server's admission configuration file into the cluster's folder, and returns the
/// `--admission-control-config-file` argument that names it. Put that argument after `users_arguments`, since they may
/// name a file too and the API server uses the last one.
pub fn configure(folder: &Path, ports: Ports, users_arguments: &[String]) -> Result<String> {
    let mut plugins = match named_in(users_arguments) {
        Some(file) => read_plugins(&folder.join(file)).with_context(|| format!("cannot use {FLAG}"))?,
        None => Vec::new(),
    };
    if plugins.iter().all(|plugin| plugin.name != POD_SECURITY) {
        plugins.push(Plugin::new(POD_SECURITY, pod_security())?);
    }
    // When it calls a webhook, the API server uses the credentials of the kubeconfig user whose name is that webhook's
    // address. This user is named after the emulator's address, so no other webhook is sent the token.
    let emulator = NamedAuthInfo {
        name: loopback(ports.https).to_string(),
        auth_info: Some(AuthInfo { token: Some(pki::webhook_token(folder)?.into()), ..AuthInfo::default() }),
        ..NamedAuthInfo::default()
    };
    for (name, file) in WEBHOOK_PLUGINS {
        let users = plugins.extract_if(.., |plugin| plugin.name == name).next().map(Plugin::kubeconfig).transpose();
        let mut kubeconfig = users.with_context(|| format!("cannot use {name} of {FLAG}"))?.unwrap_or_default();
        kubeconfig.auth_infos.push(emulator.clone());
        let file = folder.join(file);
        durable::write(&file, serde_json::to_vec(&kubeconfig)?)?;
        let content = WebhookAdmission { kube_config_file: Some(file) };
        plugins.push(Plugin::new(name, Document::new("WebhookAdmissionConfiguration", content))?);
    }
    let configuration = Document::new("AdmissionConfiguration", Plugins { plugins });
    durable::write(&folder.join(ADMISSION_FILE), serde_json::to_vec(&configuration)?)?;
    Ok(format!("{FLAG}={ADMISSION_FILE}"))
}

/// Returns the admission configuration file that these arguments name. If they name several, the last counts, as it
/// does for the API server.
fn named_in(arguments: &[String]) -> Option<&str> {
    let mut values =
        arguments.iter().enumerate().filter_map(|(place, argument)| match argument.strip_prefix(FLAG)? {
            "" => arguments.get(place + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        });
    values.next_back().filter(|file| !file.is_empty())
}

fn read_plugins(file: &Path) -> Result<Vec<Plugin>> {
    let Plugins { mut plugins } = read::<Document<Plugins>>(file)?.content;
    for path in plugins.iter_mut().filter_map(|plugin| plugin.path.as_mut()) {
        // A plugin's `path` is relative to the user's file. The folder of that file is prepended, because the merged
        // configuration is written to another folder.
        *path = file.with_file_name("").join(&*path);
    }
    Ok(plugins)
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let parse = || {
        let documents = yaml::documents(&yaml::text(fs::File::open(file)?)?)?;
        anyhow::Ok(json::decode(documents.first().context("it is empty")?)?)
    };
    parse().with_context(|| format!("cannot read {}", file.display()))
}

/// The Pod Security configuration, with the levels that OpenShift gives a namespace without labels.
fn pod_security() -> Value {
    json!({
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": "privileged", "audit": "restricted", "warn": "restricted"},
    })
}

impl<T> Document<T> {
    fn new(kind: &str, content: T) -> Self {
        Self { api_version: "apiserver.config.k8s.io/v1".to_owned(), kind: kind.to_owned(), content }
    }
}

impl Plugin {
    fn new(name: &str, configuration: impl Serialize) -> Result<Self> {
        Ok(Self { name: name.to_owned(), path: None, configuration: Some(serde_json::to_value(configuration)?) })
    }

    /// The credentials of a plugin that calls webhooks.
    fn kubeconfig(self) -> Result<Kubeconfig> {
        let WebhookAdmission { kube_config_file } = match (self.configuration, self.path) {
            (Some(configuration), _) => serde_json::from_value(configuration)?,
            (None, Some(path)) => read(&path)?,
            (None, None) => WebhookAdmission::default(),
        };
        let file = kube_config_file.filter(|file| !file.as_os_str().is_empty());
        Ok(file.map(Kubeconfig::read_from).transpose()?.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_file_counts_in_either_spelling() {
        let named = |line: String| named_in(&Vec::from_iter(line.split(' ').map(str::to_owned))).map(str::to_owned);
        assert_eq!(named(format!("{FLAG}=a --v=2 {FLAG} b")).as_deref(), Some("b"));
        assert_eq!(named(format!("{FLAG} a {FLAG}=b {FLAG}s=c")).as_deref(), Some("b"));
        assert_eq!(named(format!("{FLAG}=a {FLAG}=")), None);
    }
}
