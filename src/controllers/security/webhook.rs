//! Admission by SecurityContextConstraints. In OpenShift it is a part of the API server.

use k8s_openapi::api::core::v1::Pod;

use super::webhook::{Denial, Request};
use crate::{
    engine::View,
    security::{self, Account, Refusal},
};

pub fn admit(view: &View, request: &Request, pod: &mut Pod) -> Result<(), Denial> {
    let user = request.user_info.clone();
    let creator = Account { name: user.username.unwrap_or_default(), groups: user.groups.unwrap_or_default() };
    security::admit(view, creator, request.namespace.as_deref().unwrap_or_default(), pod).map_err(|refusal| {
        let name = pod.metadata.name.as_deref().or(pod.metadata.generate_name.as_deref()).unwrap_or_default();
        let message = format!("pods {name:?} is forbidden: {refusal}");
        if refusal == Refusal::NotAllotted { Denial::NotYet(message) } else { Denial::Forbidden(vec![message]) }
    })
}
