//! Turns the ClusterAutoscaler into the Deployment of the real autoscaler.

use itertools::Itertools;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Container},
};
use kube::Resource;
use serde_json::json;

use super::flags;
use crate::{
    api::{
        NAMESPACE, OPENSHIFT_VERSION,
        autoscaler::{AUTOSCALER, AUTOSCALER_IMAGE, CLUSTER_AUTOSCALER_NAME, ClusterAutoscaler},
        keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Effect, Event, ObjectId, Plan, View},
    model::{
        image::Bindings,
        reason::{Code, Explain, Reason, Remedy},
    },
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("ClusterAutoscaler validation error: {0}")]
    Invalid(String),
    #[error("nothing scales until the image {AUTOSCALER_IMAGE} is bound to the real {AUTOSCALER}")]
    Unbound,
}

impl Explain for Wait {
    fn explain(&self, autoscaler: &ObjectId) -> Reason {
        match self {
            Self::Invalid(_) => Reason::new(Code::InvalidSpec, self).with_remedy(Remedy::Edit(autoscaler.clone())),
            Self::Unbound => Reason::new(Code::ImageNotBound, self)
                .with_remedy(Remedy::BindImage { image: AUTOSCALER_IMAGE, program: AUTOSCALER }),
        }
    }
}

pub fn deployment_key() -> ObjectKey {
    ObjectKey::new(NAMESPACE, format!("{AUTOSCALER}-{CLUSTER_AUTOSCALER_NAME}"))
}

/// Creates or updates the Deployment. The garbage collector removes it when its owner, the ClusterAutoscaler, goes.
pub fn plan(view: &View, autoscaler: &ClusterAutoscaler) -> Plan<Wait> {
    if autoscaler.is_deleting() {
        return Plan::idle();
    }
    let complaints = autoscaler.complaints();
    if !complaints.is_empty() {
        let invalid = Wait::Invalid(complaints.iter().join(", "));
        return Plan::wait(invalid.clone()).reporting(Event::warning(autoscaler, "FailedValidation", invalid));
    }
    let (key, mut wanted) = (deployment_key(), deployment(autoscaler));
    let announce =
        |reason, verb| Event::normal(autoscaler, reason, format!("{verb} ClusterAutoscaler deployment: {key}"));
    let Some(existing) = view.get::<Deployment>(&key) else {
        return Plan::of(Effect::create(&wanted).announcing(announce("SuccessfulCreate", "Created")));
    };
    // Only these fields are set, because the API server has filled in defaults for others, which must not be undone.
    let update = Effect::patch(existing, |existing| {
        if let Some((container, wanted)) = container(existing).zip(container(&mut wanted)) {
            (container.image, container.args, container.env) =
                (wanted.image.take(), wanted.args.take(), wanted.env.take());
        }
    });
    let update = update.filter(|_| !existing.is_deleting());
    let plan = if runs_nothing(view, existing) { Plan::wait(Wait::Unbound) } else { Plan::idle() };
    plan.and(update.map(|write| write.announcing(announce("SuccessfulUpdate", "Updated"))))
}

/// Whether the Deployment uses fauxmetal's autoscaler image while no program is bound to that image. The image is
/// checked because `why` also runs on real clusters, whose operator deploys a different image.
fn runs_nothing(view: &View, deployment: &Deployment) -> bool {
    let bindings = view.get::<ConfigMap>(&Bindings::key()).and_then(|map| Bindings::read(map).ok());
    container(&mut deployment.clone()).is_some_and(|container| container.image.as_deref() == Some(AUTOSCALER_IMAGE))
        && !view.may_lack::<ConfigMap>(&Bindings::key().namespace)
        && bindings.is_none_or(|bindings| bindings.find(AUTOSCALER_IMAGE).is_none())
}

fn container(deployment: &mut Deployment) -> Option<&mut Container> {
    deployment.spec.as_mut()?.template.spec.as_mut()?.containers.iter_mut().find(|it| it.name == AUTOSCALER)
}

fn deployment(autoscaler: &ClusterAutoscaler) -> Deployment {
    let ObjectKey { namespace, name } = deployment_key();
    let labels = json!({AUTOSCALER: CLUSTER_AUTOSCALER_NAME, "k8s-app": AUTOSCALER});
    let annotations = json!({"release.openshift.io/version": OPENSHIFT_VERSION});
    let container = json!({
        "name": AUTOSCALER,
        "image": AUTOSCALER_IMAGE,
        "command": [AUTOSCALER],
        "args": flags::of(&autoscaler.spec),
        "env": [
            {"name": "CAPI_GROUP", "value": "machine.openshift.io"},
            {"name": "CAPI_VERSION", "value": "v1beta1"},
            {"name": "CAPI_SCALE_ZERO_DEFAULT_ARCH", "value": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }},
        ],
        "ports": [{"name": "metrics", "containerPort": 8085}],
        "resources": {"requests": {"cpu": "10m", "memory": "20Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    let pod = json!({
        "serviceAccountName": AUTOSCALER,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {keys::ROLE_MASTER: "", "beta.kubernetes.io/os": "linux"},
        "tolerations": [
            {"key": "CriticalAddonsOnly", "operator": "Exists"},
            {"key": keys::ROLE_MASTER, "operator": "Exists", "effect": "NoSchedule"},
        ],
        "containers": [container],
    });
    let owners = Vec::from_iter(autoscaler.controller_owner_ref(&()));
    let deployment = json!({
        "metadata": {"namespace": namespace, "name": name, "annotations": annotations, "ownerReferences": owners},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod},
        },
    });
    serde_json::from_value(deployment).expect("it is a Deployment")
}
