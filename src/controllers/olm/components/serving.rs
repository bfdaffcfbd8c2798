//! Builds what OLM adds for a Deployment that the API server calls: a Service, a certificate, webhook configurations
//! and APIServices.

use itertools::{Itertools, chain};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{ServiceReference, WebhookClientConfig},
        core::v1::{
            KeyToPath, PodSpec, Secret, SecretVolumeSource, Service, ServicePort, ServiceSpec, Volume, VolumeMount,
        },
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
        util::intstr::IntOrString,
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIServiceSpec,
};
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    component::{Component, untyped},
    rbac,
};
use crate::{
    api::{
        meta::ObjectKey,
        olm::{CsvSpec, DeploymentDefinition, WebhookDefinition, WebhookType, https_port},
    },
    controllers::olm::groups::Group,
    model::{
        certificate::CertificateRequest,
        network::CLUSTER_DOMAIN,
        shorthand::{api_service, named_in},
    },
};

/// The volumes in which the certificate is mounted. Each entry is the volume's name, its mount path, and the stem of
/// its `.crt` and `.key` files.
const MOUNTS: [(&str, &str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
];

pub struct Serving<'a> {
    pub spec: &'a CsvSpec,
    pub namespace: &'a str,
    /// The CA certificate with which the API server verifies the operator's serving certificate.
    pub authority: &'a str,
}

pub fn service_name(deployment: &str) -> String {
    format!("{}-service", deployment.replace('.', "-"))
}

impl Serving<'_> {
    /// The names of the Services through which the API server calls the operator.
    pub fn services(&self) -> impl Iterator<Item = String> {
        let of_apis = self.spec.api_services.owned.iter().map(|api| &api.deployment_name);
        chain(self.spec.webhooks.iter().map(|webhook| &webhook.deployment_name), of_apis).map(|name| service_name(name))
    }

    /// Mounts a serving certificate in a Deployment that has webhooks or APIs, and returns the objects that such a
    /// Deployment needs, such as its Service.
    pub fn add_serving_certificate(
        &self,
        DeploymentDefinition { name, spec, .. }: &mut DeploymentDefinition,
    ) -> Vec<Component> {
        let webhooks = self.spec.webhooks.iter().filter(|it| it.deployment_name == *name);
        let apis = self.spec.api_services.owned.iter().filter(|it| it.deployment_name == *name);
        let ports = chain(
            webhooks
                .map(|it| (it.container_port, it.target_port.clone().unwrap_or(IntOrString::Int(it.container_port)))),
            apis.map(|it| (https_port(), IntOrString::Int(it.container_port.unwrap_or_else(https_port)))),
        );
        let ports = ports.unique_by(|(port, _)| *port).map(|(port, target)| ServicePort {
            name: Some(port.to_string()),
            port,
            target_port: Some(target),
            ..ServicePort::default()
        });
        let ports = ports.collect_vec();
        let Some(pod) = spec.template.spec.as_mut().filter(|_| !ports.is_empty()) else { return Vec::new() };

        let (service, namespace) = (service_name(name), self.namespace);
        let (host, secret) = (format!("{service}.{namespace}"), format!("{service}-cert"));
        mount_certificate(pod, &secret);
        let request =
            CertificateRequest::for_server(vec![format!("{host}.svc"), format!("{host}.svc.{CLUSTER_DOMAIN}"), host]);
        let data = [("tls.crt", ""), ("tls.key", ""), ("olmCAKey", self.authority)];
        let data = Some(data.map(|(name, pem)| (name.into(), ByteString(pem.into()))).into());
        let secret = Secret {
            metadata: named_in(namespace, secret),
            type_: Some("kubernetes.io/tls".into()),
            data,
            ..Secret::default()
        };

        let bindings = rbac::delegation(&service, namespace, pod.service_account_name.as_deref().unwrap_or("default"));
        let selector = spec.selector.match_labels.clone();
        let spec = Some(ServiceSpec { selector, ports: Some(ports), ..ServiceSpec::default() });
        let service = untyped(Service { metadata: named_in(namespace, service), spec, status: None });
        chain(
            [Component::Certificate(untyped(secret), Box::new(request))],
            chain([service], bindings).map(Component::Plain),
        )
        .collect()
    }

    /// The admission webhooks' configurations, and the APIServices.
    pub fn configurations(&self, group: &Group) -> Vec<DynamicObject> {
        let apis = self.spec.api_services.owned.iter().map(|api| {
            let service = ObjectKey::new(self.namespace, service_name(&api.deployment_name));
            let rest = APIServiceSpec { group_priority_minimum: 2000, ca_bundle: self.bundle(), ..Default::default() };
            untyped(api_service(&api.group, &api.version, service, rest))
        });
        self.spec.webhooks.iter().filter_map(|webhook| self.admission(webhook, group)).chain(apis).collect()
    }

    /// The `spec.conversion` of a CRD, if a webhook converts its objects.
    pub fn conversion(&self, crd: &str) -> Option<Value> {
        let converts = |it: &&WebhookDefinition| {
            it.type_ == WebhookType::Conversion && it.conversion_crds.iter().any(|name| name == crd)
        };
        let webhook = self.spec.webhooks.iter().find(converts)?;
        let call = json!({"clientConfig": self.client_config(webhook), "conversionReviewVersions": webhook.admission_review_versions});
        Some(json!({"strategy": "Webhook", "webhook": call}))
    }

    /// Builds the configuration object of an admission webhook, or returns `None` for a conversion webhook. The result
    /// is untyped JSON, so that no field from the bundle is dropped before the API server validates it.
    fn admission(&self, definition: &WebhookDefinition, group: &Group) -> Option<DynamicObject> {
        let (kind, mut webhook) = match definition.type_ {
            WebhookType::Validating => ("ValidatingWebhookConfiguration", json!(definition.admission)),
            WebhookType::Mutating => ("MutatingWebhookConfiguration", json!(definition.admission)),
            WebhookType::Conversion => return None,
        };
        let mut name = definition.generate_name.trim_end_matches('-').to_owned();
        webhook["name"] = json!(name);
        webhook["rules"] = json!(definition.rules);
        webhook["admissionReviewVersions"] = json!(definition.admission_review_versions);
        webhook["clientConfig"] = json!(self.client_config(definition));
        if let Some(targets) = group.targets.clone() {
            let (key, operator) = ("kubernetes.io/metadata.name".to_owned(), "In".to_owned());
            let in_targets = LabelSelectorRequirement { key, operator, values: Some(targets) };
            webhook["namespaceSelector"] =
                json!(LabelSelector { match_expressions: Some(vec![in_targets]), match_labels: None });
            // An operator that watches only some namespaces can be installed several times, and each install needs its
            // own webhook configuration. So the name includes the operator's namespace.
            name = format!("{name}-{}", self.namespace);
        }
        let api_version = "admissionregistration.k8s.io/v1";
        Some(untyped(
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "webhooks": [webhook]}),
        ))
    }

    fn client_config(&self, webhook: &WebhookDefinition) -> WebhookClientConfig {
        let service = ServiceReference {
            namespace: self.namespace.into(),
            name: service_name(&webhook.deployment_name),
            port: Some(webhook.container_port),
            path: Some(webhook.webhook_path.as_deref().unwrap_or("/").into()),
        };
        WebhookClientConfig { service: Some(service), ca_bundle: self.bundle(), url: None }
    }

    fn bundle(&self) -> Option<ByteString> {
        Some(ByteString(self.authority.into()))
    }
}

/// Mounts the certificate in every container, replacing any volume or mount that has the same name or path.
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
