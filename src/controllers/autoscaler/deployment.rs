//! Turns the ClusterAutoscaler into the Deployment of the real autoscaler.

use itertools::Itertools;
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            ConfigMap, Container, ContainerPort, EnvVar, PodSpec, PodTemplateSpec, ResourceRequirements, Toleration,
        },
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{Resource, api::ObjectMeta};

use super::flags;
use crate::{
    api::{
        NAMESPACE,
        autoscaler::{AUTOSCALER, AUTOSCALER_IMAGE, CLUSTER_AUTOSCALER_NAME, ClusterAutoscaler},
        keys,
        meta::{Meta, ObjectKey},
    },
    controllers::links::release,
    engine::{Effect, Event, ObjectId, Plan, View},
    model::{
        image::Bindings,
        reason::{Code, Explain, Reason, Remedy},
        shorthand::{named_in, selecting, string_map, strings},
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
    let (key, mut wanted) = (deployment_key(), deployment(view, autoscaler));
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

/// Whether the Deployment uses fauxmetal's autoscaler image while the user has not bound that image to a program, so
/// that its pod is only simulated. The image is checked because `why` also runs on real clusters, whose operator
/// deploys a different image.
fn runs_nothing(view: &View, deployment: &Deployment) -> bool {
    let bindings = view.get::<ConfigMap>(&Bindings::key()).and_then(|map| Bindings::read(map).ok());
    container(&mut deployment.clone()).is_some_and(|container| container.image.as_deref() == Some(AUTOSCALER_IMAGE))
        && bindings.is_none_or(|bindings| bindings.find(AUTOSCALER_IMAGE).is_none())
}

fn container(deployment: &mut Deployment) -> Option<&mut Container> {
    deployment.spec.as_mut()?.template.spec.as_mut()?.containers.iter_mut().find(|it| it.name == AUTOSCALER)
}

fn deployment(view: &View, autoscaler: &ClusterAutoscaler) -> Deployment {
    let ObjectKey { namespace, name } = deployment_key();
    let labels = string_map(&[(AUTOSCALER, CLUSTER_AUTOSCALER_NAME), ("k8s-app", AUTOSCALER)]);
    let annotations = Some(string_map(&[("release.openshift.io/version", &release::completed(view).to_string())]));
    let of_pods = ObjectMeta { labels: Some(labels.clone()), annotations: annotations.clone(), ..Default::default() };
    let template = PodTemplateSpec { metadata: Some(of_pods), spec: Some(pod(autoscaler)) };
    let spec = Some(DeploymentSpec { replicas: Some(1), selector: selecting(labels), template, ..Default::default() });
    let owner_references = Some(Vec::from_iter(autoscaler.controller_owner_ref(&())));
    let metadata = ObjectMeta { annotations, owner_references, ..named_in(&namespace, name) };
    Deployment { metadata, spec, status: None }
}

fn pod(autoscaler: &ClusterAutoscaler) -> PodSpec {
    let env = [
        ("CAPI_GROUP", "machine.openshift.io"),
        ("CAPI_VERSION", "v1beta1"),
        ("CAPI_SCALE_ZERO_DEFAULT_ARCH", if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }),
    ];
    let env = env.map(|(name, value)| EnvVar { name: name.into(), value: Some(value.into()), value_from: None });
    let requests = [("cpu", "10m"), ("memory", "20Mi")].map(|(name, amount)| (name.into(), Quantity(amount.into())));
    let container = Container {
        name: AUTOSCALER.into(),
        image: Some(AUTOSCALER_IMAGE.into()),
        command: strings(&[AUTOSCALER]),
        args: Some(flags::of(&autoscaler.spec)),
        env: Some(env.into()),
        ports: Some(vec![ContainerPort { name: Some("metrics".into()), container_port: 8085, ..Default::default() }]),
        resources: Some(ResourceRequirements { requests: Some(requests.into()), ..Default::default() }),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    };
    let tolerate =
        |key: &str| Toleration { key: Some(key.into()), operator: Some("Exists".into()), ..Default::default() };
    let on_masters = Toleration { effect: Some("NoSchedule".into()), ..tolerate(keys::ROLE_MASTER) };
    PodSpec {
        service_account_name: Some(AUTOSCALER.into()),
        priority_class_name: Some("system-cluster-critical".into()),
        node_selector: Some(string_map(&[(keys::ROLE_MASTER, ""), ("beta.kubernetes.io/os", "linux")])),
        tolerations: Some(vec![tolerate("CriticalAddonsOnly"), on_masters]),
        containers: vec![container],
        ..PodSpec::default()
    }
}
