//! Admission by SecurityContextConstraints. In OpenShift it is a part of the API server.

use k8s_openapi::api::core::v1::Pod;

use super::{
    access::Account,
    admission::{self, Refusal},
};
use crate::{
    controllers::descriptor::webhook::{Denial, Request, Webhook},
    engine::View,
};

pub fn webhook() -> Webhook {
    let webhook = Webhook::admitting("fauxmetal", "scc.security.openshift.io", admit);
    Webhook { is_mandatory: true, ..webhook.only_on_create() }
}

fn admit(view: &View, request: &Request, pod: &mut Pod) -> Result<(), Denial> {
    let user = request.user_info.clone();
    let creator = Account { name: user.username.unwrap_or_default(), groups: user.groups.unwrap_or_default() };
    admission::admit(view, creator, request.namespace.as_deref().unwrap_or_default(), pod).map_err(|refusal| {
        let name = pod.metadata.name.as_deref().or(pod.metadata.generate_name.as_deref()).unwrap_or_default();
        let message = format!("pods {name:?} is forbidden: {refusal}");
        if refusal == Refusal::NotAllotted { Denial::NotYet(message) } else { Denial::Forbidden(vec![message]) }
    })
}
