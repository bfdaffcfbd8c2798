//! Runs the plugins that judge pods, in OpenShift's order. They share one webhook, since each webhook call slows down
//! the creation of a pod.

use std::fmt::Display;

use k8s_openapi::api::core::v1::{Namespace, Pod};

use super::{node_selector, volumes, workload};
use crate::{
    api::meta::ObjectKey,
    controllers::{
        descriptor::webhook::{self, Denial, Handler, Request, Webhook},
        security::{self, Account, Changeable, Refusal},
    },
    engine::View,
};

/// Selects new pods, new ephemeral containers, and updates of pods that an SCC admitted. As in OpenShift, an update of
/// only finalizers or owner references is not selected, so garbage collection works even while the emulator is down.
const IS_JUDGED: &str = "request.operation == 'CREATE' || has(request.subResource) \
    || oldObject.metadata.?annotations[?'openshift.io/scc'].hasValue() && (object.spec != oldObject.spec \
    || object.metadata.?labels != oldObject.metadata.?labels \
    || object.metadata.?annotations != oldObject.metadata.?annotations)";

/// Says whether the controllers `security` and `service-ca` are running. The admission of pods depends on both.
#[derive(Clone, Copy)]
pub struct Running {
    pub has_sccs: bool,
    pub has_service_ca: bool,
}

pub fn writes(running: Running) -> Webhook {
    let admit = move |view: &View, request: &Request, pod: &mut Pod| admit(view, request, pod, running);
    Webhook {
        endpoints: &["", "/ephemeralcontainers"],
        condition: Some(IS_JUDGED),
        ..Webhook::admitting("fauxmetal", "scc.security.openshift.io", admit)
    }
}

/// Returns the webhook that allows `exec` and `attach` only if the user's SCCs would admit the pod. Members of
/// `system:masters` are exempt.
pub fn exec() -> Webhook {
    let decide = Handler::Decide(Box::new(|view, request| may_enter(view, request).map(|()| Default::default())));
    Webhook {
        operations: &["CONNECT"],
        endpoints: &["/exec", "/attach"],
        condition: Some("!('system:masters' in request.userInfo.?groups.orValue([]))"),
        ..Webhook::new::<Pod>("fauxmetal", "exec.scc.security.openshift.io", false, decide)
    }
}

fn admit(view: &View, request: &Request, pod: &mut Pod, running: Running) -> Result<(), Denial> {
    let name = pod.metadata.name.clone().or(pod.metadata.generate_name.clone()).unwrap_or_default();
    let refuse = |cause: String| Denial::Forbidden(vec![forbidden(&name, cause)]);
    let namespace = namespace_of(view, request)?;
    let stored = request.old_object.as_ref().map(webhook::decode::<Pod>).transpose()?;
    let changeable = match &stored {
        None => Changeable::Everything,
        Some(_) if request.sub_resource.is_some() => Changeable::EphemeralContainers,
        Some(stored) => Changeable::Nothing(stored),
    };
    if stored.is_none() {
        volumes::project_service_ca(pod, running.has_service_ca);
        workload::strip_annotations(pod).map_err(refuse)?;
        node_selector::apply(view, namespace, pod).map_err(refuse)?;
        volumes::fill_in_change_policies(namespace, pod);
    }
    if running.has_sccs {
        security::admit(view, &user_of(request), namespace, pod, changeable).map_err(|refusal| match refusal {
            Refusal::NotAllotted => Denial::NotYet(forbidden(&name, refusal)),
            _ => refuse(refusal.to_string()),
        })?;
    }
    if stored.is_none() {
        volumes::check_inline(view, namespace, pod).map_err(refuse)?;
    }
    Ok(())
}

fn may_enter(view: &View, request: &Request) -> Result<(), Denial> {
    let name = &request.name;
    let key = ObjectKey::new(request.namespace.as_deref().unwrap_or_default(), name);
    // If the pod does not exist, the API server gives its own error.
    let Some(pod) = view.get::<Pod>(&key) else { return Ok(()) };
    let namespace = namespace_of(view, request)?;
    security::admit(view, &user_of(request), namespace, &mut pod.clone(), Changeable::Everything).map_err(|refusal| {
        let (operation, cause) = (request.sub_resource.as_deref().unwrap_or_default(), forbidden(name, refusal));
        let message = format!(
            "{operation} operation is not allowed because the pod's security context exceeds your permissions: {cause}"
        );
        Denial::Forbidden(vec![forbidden(name, message)])
    })
}

fn namespace_of<'a>(view: &View<'a>, request: &Request) -> Result<&'a Namespace, Denial> {
    let name = request.namespace.as_deref().unwrap_or_default();
    view.named(name).ok_or_else(|| Denial::NotYet(format!("namespace {name:?} not found")))
}

fn user_of(request: &Request) -> Account {
    let user = request.user_info.clone();
    Account { name: user.username.unwrap_or_default(), groups: user.groups.unwrap_or_default() }
}

fn forbidden(pod: &str, cause: impl Display) -> String {
    format!("pods {pod:?} is forbidden: {cause}")
}
