//! Asks another controller to remediate a Machine, by creating a request object from the check's template.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Resource, ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use serde::Deserialize;

use crate::{
    api::{
        Condition, Extra, Machine, MachineHealthCheck, NAMESPACE,
        health_check_condition::{REQUEST_AVAILABLE, TEMPLATE_AVAILABLE},
        keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Discovery, DynamicKind, Effect, Plan, Refusal, View},
};

/// Why no remediation request can be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TemplateError {
    #[error("spec.remediationTemplate needs an apiVersion, a name, and a kind that ends in Template")]
    BadReference,
    #[error("{kind} of {api_version} cannot be used: {refusal}")]
    NotServed { api_version: String, kind: String, refusal: Refusal },
    #[error("{kind} {key} does not exist")]
    Missing { kind: String, key: ObjectKey },
    #[error("spec.template of the remediation template cannot be read: {0}")]
    Unreadable(String),
    #[error("the API server refused a remediation request: {0}")]
    Refused(Refusal),
    /// The error that an earlier plan wrote into a condition of the MachineHealthCheck. It is reported in place of a
    /// fresh result until API discovery has found the template's kind.
    #[error("{}", .0.message.as_deref().unwrap_or_default())]
    Recorded(Box<Condition>),
}

impl TemplateError {
    /// Returns the error in the MachineHealthCheck's condition `ExternalRemediationTemplateAvailable` or
    /// `ExternalRemediationRequestAvailable`. A report such as `why` cannot discover the template's kind, so it has
    /// only these conditions to go by.
    pub fn recorded(check: &MachineHealthCheck) -> Option<Self> {
        let conditions = &check.status.as_ref()?.conditions;
        let mut recorded =
            [TEMPLATE_AVAILABLE, REQUEST_AVAILABLE].into_iter().filter_map(|type_| conditions.get(type_));
        recorded.find(|it| !it.is_true()).map(|it| Self::Recorded(Box::new(it.clone())))
    }

    pub fn condition(&self) -> Condition {
        let (type_, reason) = match self {
            Self::Recorded(condition) => return *condition.clone(),
            Self::Refused(_) => (REQUEST_AVAILABLE, "ExternalRemediationRequestCreationFailed"),
            _ => (TEMPLATE_AVAILABLE, "ExternalRemediationTemplateNotFound"),
        };
        Condition::new(type_, false).with_reason(reason).with_message(self).warning()
    }
}

/// The template's `spec.template`, which is copied into each remediation request.
#[derive(Deserialize)]
struct Content {
    #[serde(default)]
    metadata: ObjectMeta,
    #[serde(flatten)]
    fields: Extra,
}

/// A remediation template, and the existing request objects of the kind that it creates.
pub struct Template<'a> {
    requests: DynamicKind<'a>,
    /// The request object built from the template, still without its Machine's name and owner reference.
    pub blank: Result<DynamicObject, TemplateError>,
}

impl<'a> Template<'a> {
    /// Looks up the remediation template that `reference` names. This needs API discovery of two kinds: the template's,
    /// such as `Metal3RemediationTemplate`, and that of the objects made from it, such as `Metal3Remediation`. If
    /// either kind has not been discovered yet, or the reference is invalid, `Err` holds the plan that the caller
    /// should return instead.
    pub fn find(view: &'a View<'a>, reference: &ObjectReference) -> Result<Self, Box<Plan<TemplateError>>> {
        let [api_version, kind, name] =
            [&reference.api_version, &reference.kind, &reference.name].map(|part| part.as_deref().unwrap_or_default());
        let request_kind = kind.strip_suffix("Template").unwrap_or_default();
        if [api_version, request_kind, name].contains(&"") {
            return Err(Plan::wait(TemplateError::BadReference).into());
        }
        let discover = |kind: &str| match view.discover(api_version, kind, Some(NAMESPACE)) {
            Discovery::Done(objects) => Ok(objects),
            Discovery::Pending => Err(Box::new(Plan::idle())),
            Discovery::Due(request) => {
                let (api_version, kind) = (api_version.to_owned(), kind.to_owned());
                let waiting = view.refusal(&request).cloned().map(|refusal| TemplateError::NotServed {
                    api_version,
                    kind,
                    refusal,
                });
                Err(Box::new(Plan { waiting, ..Plan::of(*request) }))
            }
        };
        let (templates, requests) = (discover(kind)?, discover(request_kind)?);

        let key = ObjectKey::new(NAMESPACE, name);
        let template = templates.get(&key).ok_or_else(|| TemplateError::Missing { kind: kind.to_owned(), key });
        let group_kind = api_version.split_once('/').map_or(kind.to_owned(), |(group, _)| format!("{kind}.{group}"));
        Ok(Self { requests, blank: template.and_then(|template| blank_request(&template, &group_kind)) })
    }

    /// Returns the write that creates a Machine's remediation request, unless that request exists already.
    pub fn request(&self, machine: &Machine) -> Option<Effect> {
        let mut request = self.blank.as_ref().ok().filter(|_| self.requests.get(&machine.key()).is_none())?.clone();
        (request.metadata.namespace, request.metadata.name) = (machine.namespace(), Some(machine.name_any()));
        request.owner_references_mut().extend(machine.owner_ref(&()));
        Some(self.requests.create(&request))
    }

    /// Deletes a Machine's remediation request, such as a Metal3Remediation. An object that has the Machine's name but
    /// is not owned by it is left alone.
    pub fn withdraw(&self, machine: &Machine) -> Option<Effect> {
        let request = self.requests.get(&machine.key())?;
        let is_request = request.owner_references().iter().any(|owner| owner.uid == machine.id());
        (is_request && !request.is_deleting()).then(|| self.requests.delete(&request.metadata))
    }
}

fn blank_request(template: &DynamicObject, group_kind: &str) -> Result<DynamicObject, TemplateError> {
    let Content { metadata, fields } = Content::deserialize(&template.data["spec"]["template"])
        .map_err(|error| TemplateError::Unreadable(error.to_string()))?;
    let metadata = ObjectMeta { labels: metadata.labels, annotations: metadata.annotations, ..ObjectMeta::default() };
    let mut request = DynamicObject { types: None, metadata, data: fields.into_iter().collect() };
    request.annotate(keys::CLONED_FROM_NAME, template.short_name());
    request.annotate(keys::CLONED_FROM_GROUP_KIND, group_kind);
    Ok(request)
}
