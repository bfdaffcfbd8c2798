//! The object that `why` is asked about.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{Namespace, Node, PersistentVolumeClaim, Pod},
    storage::v1::VolumeAttachment,
};

use crate::{
    api,
    engine::View,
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
    #[strum(to_string = "Deployment", serialize = "deployments", serialize = "deploy")]
    Deployment,
    #[strum(to_string = "StatefulSet", serialize = "statefulsets", serialize = "sts")]
    StatefulSet,
    #[strum(to_string = "DaemonSet", serialize = "daemonsets", serialize = "ds")]
    DaemonSet,
    #[strum(to_string = "Job", serialize = "jobs")]
    Job,
    #[strum(to_string = "Namespace", serialize = "namespaces", serialize = "ns")]
    #[strum(serialize = "project", serialize = "projects")]
    Namespace,
    #[strum(to_string = "ClusterVersion", serialize = "clusterversions")]
    ClusterVersion,
    #[strum(to_string = "ClusterOperator", serialize = "clusteroperators", serialize = "co")]
    ClusterOperator,
    #[strum(to_string = "Subscription", serialize = "subscriptions", serialize = "sub", serialize = "subs")]
    Subscription,
    #[strum(to_string = "InstallPlan", serialize = "installplans", serialize = "ip")]
    InstallPlan,
    #[strum(to_string = "ClusterServiceVersion", serialize = "clusterserviceversions", serialize = "csv")]
    #[strum(serialize = "csvs")]
    Csv,
    #[strum(to_string = "Certificate", serialize = "certificates", serialize = "cert", serialize = "certs")]
    Certificate,
    #[strum(to_string = "Issuer", serialize = "issuers")]
    Issuer,
    #[strum(to_string = "ClusterIssuer", serialize = "clusterissuers")]
    ClusterIssuer,
}

impl SubjectKind {
    pub(super) fn is_cluster_scoped(self) -> bool {
        use SubjectKind::*;
        matches!(
            self,
            Node | Pool
                | Profile
                | KubeletConfig
                | ContainerRuntimeConfig
                | Fault
                | ClusterAutoscaler
                | Attachment
                | Namespace
                | ClusterVersion
                | ClusterOperator
                | ClusterIssuer
        )
    }

    /// Whether users keep objects of this kind in namespaces of their own.
    pub(super) fn is_in_any_namespace(self) -> bool {
        use SubjectKind::*;
        matches!(
            self,
            Pod | Claim
                | Deployment
                | StatefulSet
                | DaemonSet
                | Job
                | Subscription
                | InstallPlan
                | Csv
                | Certificate
                | Issuer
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
            Self::Deployment => Kind::of::<Deployment>(),
            Self::StatefulSet => Kind::of::<StatefulSet>(),
            Self::DaemonSet => Kind::of::<DaemonSet>(),
            Self::Job => Kind::of::<Job>(),
            Self::Namespace => Kind::of::<Namespace>(),
            Self::Pod => Kind::of::<Pod>(),
            Self::Fault => Kind::of::<api::Fault>(),
            Self::ClusterVersion => Kind::of::<api::ClusterVersion>(),
            Self::ClusterOperator => Kind::of::<api::ClusterOperator>(),
            Self::Subscription => Kind::of::<api::olm::Subscription>(),
            Self::InstallPlan => Kind::of::<api::olm::InstallPlan>(),
            Self::Csv => Kind::of::<api::olm::Csv>(),
            Self::Certificate => Kind::of::<api::cert_manager::Certificate>(),
            Self::Issuer => Kind::of::<api::cert_manager::Issuer>(),
            Self::ClusterIssuer => Kind::of::<api::cert_manager::ClusterIssuer>(),
        }
    }
}

impl Kinds for SubjectKind {
    const CHOICES: &str = "machine, machineset, host, node, pool, profile, kubeletconfig, containerruntimeconfig, \
         healthcheck, remediation, clusterautoscaler, machineautoscaler, fault, pod, deployment, statefulset, \
         daemonset, job, namespace, pvc, volumeattachment, clusterversion, clusteroperator, subscription, \
         installplan, csv, certificate, issuer or clusterissuer";

    fn takes_namespace(&self) -> bool {
        self.is_in_any_namespace()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub kind: SubjectKind,
    /// The namespace, if the user has given one.
    pub namespace: Option<String>,
    pub name: String,
}

impl Subject {
    /// The name may begin with a namespace and a slash.
    pub fn new(kind: SubjectKind, name: &str) -> Self {
        let (namespace, name) = name.split_once('/').map_or((None, name), |(space, name)| (Some(space.into()), name));
        Self { kind, namespace, name: name.to_owned() }
    }

    /// Applies the flag `--namespace`. As in kubectl, it means nothing for a cluster-scoped kind.
    pub fn within(self, namespace: Option<String>) -> Result<Self, NamespaceError> {
        match (&self.namespace, namespace.filter(|_| !self.kind.is_cluster_scoped())) {
            (Some(own), Some(flag)) if *own != flag => Err(NamespaceError::Contradicted { subject: self, flag }),
            (Some(_), _) => Ok(self),
            (None, namespace) => Ok(Self { namespace, ..self }),
        }
    }

    /// Fills in the namespace of a pod, claim or workload that was named without one. It is an error if several
    /// namespaces have an object of that kind and name.
    pub fn located(self, view: &View) -> Result<Self, NamespaceError> {
        if self.namespace.is_some() || !self.kind.is_in_any_namespace() {
            return Ok(self);
        }
        let namesakes = view.keys(&self.kind.kind()).filter(|key| key.name == self.name);
        let namespaces = namesakes.map(|key| key.namespace.clone()).collect_vec();
        match &namespaces[..] {
            [] | [_] => Ok(Self { namespace: namespaces.into_iter().next(), ..self }),
            _ => Err(NamespaceError::Ambiguous { subject: self, namespaces }),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NamespaceError {
    #[error("{subject} is not in the namespace {flag}, which -n names")]
    Contradicted { subject: Subject, flag: String },
    #[error("there is a {subject} in each of the namespaces {}; choose one with -n", .namespaces.join(", "))]
    Ambiguous { subject: Subject, namespaces: Vec<String> },
}

impl FromStr for Subject {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Reference { kind, name } = text.parse()?;
        // There is only one ClusterVersion, so its kind alone names it.
        if kind.is_none() && name.parse() == Ok(SubjectKind::ClusterVersion) {
            return Ok(Self::new(SubjectKind::ClusterVersion, api::VERSION_NAME));
        }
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
        let other_kind = ReferenceError::Kind { given: "cronjob".into(), choices: SubjectKind::CHOICES };
        assert_eq!("cronjob/x".parse::<Subject>(), Err(other_kind));
        assert_eq!("Pods/Shop/db".parse::<Subject>().unwrap().to_string(), "Pod shop/db");
        for (text, read) in [
            ("deploy/x", "Deployment x"),
            ("deployments.apps/shop/x", "Deployment shop/x"),
            ("STS/x", "StatefulSet x"),
            ("ds/x", "DaemonSet x"),
            ("job.batch/x", "Job x"),
            ("ns/x", "Namespace x"),
            ("pvc/db", "PersistentVolumeClaim db"),
        ] {
            assert_eq!(text.parse::<Subject>().unwrap().to_string(), read);
        }
        assert_eq!("node/a/b".parse::<Subject>(), Err(ReferenceError::Name("a/b".into())));
    }

    #[test]
    fn the_flag_gives_a_namespace_and_may_not_contradict_the_name() {
        let in_shop = |text: &str| {
            let subject = text.parse::<Subject>().unwrap().within(Some("shop".to_owned()));
            subject.map_or_else(|error| error.to_string(), |subject| subject.to_string())
        };
        assert_eq!(["ds/x", "ds/shop/x", "node/x"].map(in_shop), ["DaemonSet shop/x", "DaemonSet shop/x", "Node x"]);
        assert_eq!(in_shop("ds/bank/x"), "DaemonSet bank/x is not in the namespace shop, which -n names");
    }

    #[test]
    fn a_subject_is_a_machine_unless_it_says_otherwise() {
        for (text, kind) in [("x", SubjectKind::Machine), ("MCP/x", SubjectKind::Pool), ("bmh/x", SubjectKind::Host)] {
            assert_eq!(text.parse(), Ok(Subject::new(kind, "x")));
        }
    }
}
