//! What fauxmetal reads from a pod.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerStatus, Pod, PodCondition, PodSecurityContext, Taint, Toleration, Volume,
};
use kube::ResourceExt;

/// Where a pod is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// The policy that decides whether a container is restarted after it exits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

/// Accessors and predicates for a pod.
pub trait PodExt {
    /// The Node that the pod is bound to.
    fn node_name(&self) -> Option<&str>;
    fn phase(&self) -> PodPhase;
    fn condition(&self, type_: &str) -> Option<&PodCondition>;
    fn restart_policy(&self) -> RestartPolicy;
    /// The name of the ServiceAccount that the pod runs as.
    fn service_account(&self) -> &str;
    /// When a kubelet admitted the pod.
    fn admitted_at(&self) -> Option<Timestamp>;
    /// Whether the pod's grace period is over and only finalizers hold it, so that deleting it again would change
    /// nothing.
    ///
    /// A pod whose grace period is over and that has no finalizer does need deleting again. The API server deletes a
    /// pod in two steps: it ends the grace period, and then removes the pod. If the client disconnects in between, the
    /// pod stays.
    fn awaits_finalizers(&self) -> bool;
    fn tolerates(&self, taint: &Taint) -> bool;
    fn uses_host_network(&self) -> bool;
    /// The pod's containers, init containers first and without ephemeral ones.
    fn containers(&self) -> impl Iterator<Item = &Container>;
    /// The statuses of the pod's containers, including init containers but not ephemeral ones.
    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus>;
    fn volumes(&self) -> impl Iterator<Item = &Volume>;
    fn security_context(&self) -> Option<&PodSecurityContext>;

    fn fs_group(&self) -> Option<i64> {
        self.security_context()?.fs_group
    }

    fn is_finished(&self) -> bool {
        matches!(self.phase(), PodPhase::Succeeded | PodPhase::Failed)
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }
}

impl PodExt for Pod {
    fn node_name(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty())
    }

    fn phase(&self) -> PodPhase {
        self.status.as_ref().and_then(|status| status.phase.as_ref()?.parse().ok()).unwrap_or_default()
    }

    fn condition(&self, type_: &str) -> Option<&PodCondition> {
        self.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == type_)
    }

    fn restart_policy(&self) -> RestartPolicy {
        self.spec.as_ref().and_then(|spec| spec.restart_policy.as_ref()?.parse().ok()).unwrap_or_default()
    }

    fn service_account(&self) -> &str {
        let named = self.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref());
        named.filter(|name| !name.is_empty()).unwrap_or("default")
    }

    fn admitted_at(&self) -> Option<Timestamp> {
        Some(self.status.as_ref()?.start_time.as_ref()?.0)
    }

    fn awaits_finalizers(&self) -> bool {
        self.metadata.deletion_grace_period_seconds == Some(0) && !self.finalizers().is_empty()
    }

    fn uses_host_network(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true))
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers))
    }

    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.iter().flat_map(|it| it.init_container_statuses.iter().chain(&it.container_statuses).flatten())
    }

    fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.spec.iter().flat_map(|spec| spec.volumes.iter().flatten())
    }

    fn security_context(&self) -> Option<&PodSecurityContext> {
        self.spec.as_ref()?.security_context.as_ref()
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        let covers =
            |field: &Option<String>, value: &str| field.as_ref().is_none_or(|set| set.is_empty() || set == value);
        let matches = |toleration: &Toleration| {
            let has_value = toleration.operator.as_deref() == Some("Exists")
                || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
            covers(&toleration.key, &taint.key) && covers(&toleration.effect, &taint.effect) && has_value
        };
        self.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten()).any(matches)
    }
}

/// Whether an init container keeps running beside the pod's other containers.
pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}
