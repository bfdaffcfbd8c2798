//! The object that `why` is asked about.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim, Pod},
    storage::v1::VolumeAttachment,
};

use crate::{
    api,
    model::{
        object::Kind,
        reference::{Kinds, Reference, ReferenceError},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum SubjectKind {
    #[strum(to_string = "Machine", serialize = "machines")]
    Machine,
    #[strum(to_string = "MachineSet", serialize = "machinesets")]
    MachineSet,
    #[strum(to_string = "BareMetalHost", serialize = "baremetalhosts", serialize = "bmh", serialize = "bmhost")]
    #[strum(serialize = "host", serialize = "hosts")]
    Host,
    #[strum(to_string = "Node", serialize = "nodes", serialize = "no")]
    Node,
    #[strum(to_string = "MachineConfigPool", serialize = "machineconfigpools", serialize = "mcp")]
    #[strum(serialize = "pool", serialize = "pools")]
    Pool,
    #[strum(to_string = "PerformanceProfile", serialize = "performanceprofiles")]
    #[strum(serialize = "profile", serialize = "profiles")]
    Profile,
    #[strum(to_string = "KubeletConfig", serialize = "kubeletconfigs")]
    KubeletConfig,
    #[strum(to_string = "MachineHealthCheck", serialize = "machinehealthchecks", serialize = "mhc")]
    #[strum(serialize = "healthcheck", serialize = "healthchecks")]
    HealthCheck,
    #[strum(to_string = "Metal3Remediation", serialize = "metal3remediations", serialize = "m3r")]
    #[strum(serialize = "remediation", serialize = "remediations")]
    Remediation,
    #[strum(to_string = "Fault", serialize = "faults")]
    Fault,
    #[strum(to_string = "Pod", serialize = "pods", serialize = "po")]
    Pod,
    #[strum(to_string = "ClusterAutoscaler", serialize = "clusterautoscalers", serialize = "ca")]
    ClusterAutoscaler,
    #[strum(to_string = "MachineAutoscaler", serialize = "machineautoscalers", serialize = "ma")]
    MachineAutoscaler,
    #[strum(to_string = "ContainerRuntimeConfig", serialize = "containerruntimeconfigs", serialize = "ctrcfg")]
    ContainerRuntimeConfig,
    #[strum(to_string = "PersistentVolumeClaim", serialize = "persistentvolumeclaims", serialize = "pvc")]
    #[strum(serialize = "claim", serialize = "claims")]
    Claim,
    #[strum(to_string = "VolumeAttachment", serialize = "volumeattachments")]
    Attachment,
}

impl SubjectKind {
    pub(super) fn is_cluster_scoped(self) -> bool {
        use SubjectKind::*;
        matches!(
            self,
            Node | Pool | Profile | KubeletConfig | ContainerRuntimeConfig | Fault | ClusterAutoscaler | Attachment
        )
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Machine => Kind::of::<api::Machine>(),
            Self::MachineSet => Kind::of::<api::MachineSet>(),
            Self::Host => Kind::of::<api::BareMetalHost>(),
            Self::Node => Kind::of::<Node>(),
            Self::Pool => Kind::of::<api::MachineConfigPool>(),
            Self::Profile => Kind::of::<api::PerformanceProfile>(),
            Self::KubeletConfig => Kind::of::<api::KubeletConfig>(),
            Self::HealthCheck => Kind::of::<api::MachineHealthCheck>(),
            Self::Remediation => Kind::of::<api::Metal3Remediation>(),
            Self::ClusterAutoscaler => Kind::of::<api::autoscaler::ClusterAutoscaler>(),
            Self::MachineAutoscaler => Kind::of::<api::autoscaler::MachineAutoscaler>(),
            Self::ContainerRuntimeConfig => Kind::of::<api::container_runtime_config::ContainerRuntimeConfig>(),
            Self::Claim => Kind::of::<PersistentVolumeClaim>(),
            Self::Attachment => Kind::of::<VolumeAttachment>(),
            Self::Pod => Kind::of::<Pod>(),
            Self::Fault => Kind::of::<api::Fault>(),
        }
    }
}

impl Kinds for SubjectKind {
    const CHOICES: &str = "machine, machineset, host, node, pool, profile, kubeletconfig, containerruntimeconfig, \
         healthcheck, remediation, clusterautoscaler, machineautoscaler, fault, pod, pvc or volumeattachment";

    fn needs_namespace(&self) -> bool {
        matches!(self, Self::Pod | Self::Claim)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub kind: SubjectKind,
    /// The namespace, which is given only for a pod or a claim.
    pub namespace: Option<String>,
    pub name: String,
}

impl Subject {
    /// The name may begin with a namespace and a slash.
    pub fn new(kind: SubjectKind, name: &str) -> Self {
        let (namespace, name) = name.split_once('/').map_or((None, name), |(space, name)| (Some(space.into()), name));
        Self { kind, namespace, name: name.to_owned() }
    }
}

impl FromStr for Subject {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Reference { kind, name } = text.parse()?;
        Ok(Self::new(kind.unwrap_or(SubjectKind::Machine), &name))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.namespace.iter().chain([&self.name]).format("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_read_as_people_type_it() {
        for text in ["x", "machine/x", "Machines/X", "machine.machine.openshift.io/x", " x\r"] {
            assert_eq!(text.parse(), Ok(Subject::new(SubjectKind::Machine, "x")));
        }
        assert_eq!("BMH/a.b".parse(), Ok(Subject::new(SubjectKind::Host, "a.b")));
        let other_kind = ReferenceError::Kind { given: "job".into(), choices: SubjectKind::CHOICES };
        assert_eq!("job/x".parse::<Subject>(), Err(other_kind));
        assert_eq!("Pods/Shop/db".parse::<Subject>().unwrap().to_string(), "Pod shop/db");
        assert!("pvc/db".parse::<Subject>().unwrap_err().to_string().ends_with("as in pvc/default/db"));
        assert_eq!("node/a/b".parse::<Subject>(), Err(ReferenceError::Name("a/b".into())));
    }

    #[test]
    fn a_subject_is_a_machine_unless_it_says_otherwise() {
        for (text, kind) in [("x", SubjectKind::Machine), ("MCP/x", SubjectKind::Pool), ("bmh/x", SubjectKind::Host)] {
            assert_eq!(text.parse(), Ok(Subject::new(kind, "x")));
        }
    }
}
