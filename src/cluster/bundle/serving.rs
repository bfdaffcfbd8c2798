//! Builds what OLM adds for a Deployment that the API server calls: a Service, a certificate, webhook configurations
//! and APIServices.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::{Itertools, chain};
use k8s_openapi::{
    api::core::v1::{KeyToPath, PodSpec, SecretVolumeSource, Volume, VolumeMount},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::{Value, json};

use super::{
    csv::{CsvSpec, DeploymentDefinition, WebhookDefinition, WebhookType, https_port},
    rbac,
};
use crate::{controllers::descriptor::Authority, model::network::CLUSTER_DOMAIN};

/// The volumes in which the certificate is mounted. Each entry is the volume's name, its mount path, and the stem of
/// its `.crt` and `.key` files.
const MOUNTS: [(&str, &str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
];

pub struct Serving<'a> {
    pub csv: &'a CsvSpec,
    pub namespace: &'a str,
    pub authority: &'a dyn Authority,
}

pub fn service_name(deployment: &str) -> String {
    format!("{}-service", deployment.replace('.', "-"))
}

impl Serving<'_> {
    /// Mounts a serving certificate in a Deployment that has webhooks or APIs, and returns the objects that such a
    /// Deployment needs, such as its Service.
    pub fn add_serving_certificate(
        &self,
        DeploymentDefinition { name, spec, .. }: &mut DeploymentDefinition,
    ) -> Result<Vec<Value>> {
        let webhooks = self.csv.webhooks.iter().filter(|it| it.deployment_name == *name);
        let apis = self.csv.api_services.owned.iter().filter(|it| it.deployment_name == *name);
        let ports = chain(
            webhooks
                .map(|it| (it.container_port, it.target_port.clone().unwrap_or(IntOrString::Int(it.container_port)))),
            apis.map(|it| (https_port(), IntOrString::Int(it.container_port.unwrap_or_else(https_port)))),
        );
        let ports = ports.unique_by(|(port, _)| *port);
        let ports = ports
            .map(|(port, target)| json!({"name": port.to_string(), "port": port, "targetPort": target}))
            .collect_vec();
        let Some(pod) = spec.template.spec.as_mut().filter(|_| !ports.is_empty()) else { return Ok(Vec::new()) };

        let (service, namespace) = (service_name(name), self.namespace);
        let (host, secret) = (format!("{service}.{namespace}"), format!("{service}-cert"));
        mount_certificate(pod, &secret);
        let (certificate, key) =
            self.authority.issue(&[format!("{host}.svc"), format!("{host}.svc.{CLUSTER_DOMAIN}"), host])?;
        let data = json!({"tls.crt": BASE64_STANDARD.encode(certificate), "tls.key": BASE64_STANDARD.encode(key), "olmCAKey": self.bundle()});
        let service_spec = json!({"selector": spec.selector.match_labels, "ports": ports});
        let own = [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "type": "kubernetes.io/tls", "data": data}),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": service}, "spec": service_spec}),
        ];
        Ok(chain(own, rbac::delegation(&service, namespace, pod.service_account_name.as_deref().unwrap_or("default")))
            .collect())
    }

    /// The admission webhooks' configurations, and the APIServices.
    pub fn configurations(&self) -> Vec<Value> {
        let apis = self.csv.api_services.owned.iter().map(|api| {
            let spec = json!({
                "group": api.group,
                "version": api.version,
                "groupPriorityMinimum": 2000,
                "versionPriority": 15,
                "service": {"namespace": self.namespace, "name": service_name(&api.deployment_name)},
                "caBundle": self.bundle(),
            });
            let metadata = json!({"name": format!("{}.{}", api.version, api.group)});
            json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec})
        });
        self.csv.webhooks.iter().filter_map(|webhook| self.admission(webhook)).chain(apis).collect()
    }

    /// The `spec.conversion` of a CRD, if a webhook converts its objects.
    pub fn conversion(&self, crd: &str) -> Option<Value> {
        let converts = |it: &&WebhookDefinition| {
            it.type_ == WebhookType::Conversion && it.conversion_crds.iter().any(|name| name == crd)
        };
        let webhook = self.csv.webhooks.iter().find(converts)?;
        let call = json!({"clientConfig": self.client_config(webhook), "conversionReviewVersions": webhook.admission_review_versions});
        Some(json!({"strategy": "Webhook", "webhook": call}))
    }

    fn admission(&self, definition: &WebhookDefinition) -> Option<Value> {
        let (kind, mut webhook) = match definition.type_ {
            WebhookType::Validating => ("ValidatingWebhookConfiguration", json!(definition.admission)),
            WebhookType::Mutating => ("MutatingWebhookConfiguration", json!(definition.admission)),
            WebhookType::Conversion => return None,
        };
        let name = definition.generate_name.trim_end_matches('-');
        webhook["name"] = name.into();
        webhook["admissionReviewVersions"] = json!(definition.admission_review_versions);
        webhook["clientConfig"] = self.client_config(definition);
        if !self.csv.watches_all_namespaces() {
            webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        }
        Some(
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "webhooks": [webhook]}),
        )
    }

    fn client_config(&self, webhook: &WebhookDefinition) -> Value {
        let service = json!({
            "namespace": self.namespace,
            "name": service_name(&webhook.deployment_name),
            "port": webhook.container_port,
            "path": webhook.webhook_path.as_deref().unwrap_or("/"),
        });
        json!({"service": service, "caBundle": self.bundle()})
    }

    fn bundle(&self) -> String {
        BASE64_STANDARD.encode(self.authority.certificate())
    }
}

/// Mounts the certificate in every container, in place of what the operator's own manifests mount there.
fn mount_certificate(pod: &mut PodSpec, secret: &str) {
    for (name, folder, stem) in MOUNTS {
        let items = ["crt", "key"].map(|ending| KeyToPath {
            key: format!("tls.{ending}"),
            path: format!("{stem}.{ending}"),
            mode: None,
        });
        let source = SecretVolumeSource {
            secret_name: Some(secret.into()),
            items: Some(items.into()),
            ..SecretVolumeSource::default()
        };
        let volumes = pod.volumes.get_or_insert_default();
        volumes.retain(|volume| volume.name != name);
        volumes.push(Volume { name: name.into(), secret: Some(source), ..Volume::default() });
        for mounts in pod.containers.iter_mut().map(|container| container.volume_mounts.get_or_insert_default()) {
            mounts.retain(|mount| mount.name != name && mount.mount_path.trim_end_matches('/') != folder);
            mounts.push(VolumeMount { name: name.into(), mount_path: folder.into(), ..VolumeMount::default() });
        }
    }
}
