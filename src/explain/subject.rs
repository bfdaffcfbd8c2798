//! The object that `why` is asked about.

use std::{fmt, str::FromStr};

use k8s_openapi::api::core::v1::Node;

use crate::api::{
    self,
    object::Kind,
    reference::{Kinds, Reference, ReferenceError},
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
}

impl SubjectKind {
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
            Self::Fault => Kind::of::<api::Fault>(),
        }
    }
}

impl Kinds for SubjectKind {
    const CHOICES: &str =
        "machine, machineset, host, node, pool, profile, kubeletconfig, healthcheck, remediation or fault";
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub kind: SubjectKind,
    pub name: String,
}

impl FromStr for Subject {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Reference { kind, name } = text.parse()?;
        Ok(Self { kind: kind.unwrap_or(SubjectKind::Machine), name })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_read_as_people_type_it() {
        for text in ["x", "machine/x", "Machines/X", "machine.machine.openshift.io/x", " x\r"] {
            assert_eq!(text.parse(), Ok(Subject { kind: SubjectKind::Machine, name: "x".into() }));
        }
        assert_eq!("BMH/a.b".parse(), Ok(Subject { kind: SubjectKind::Host, name: "a.b".into() }));
        let other_kind = ReferenceError::Kind { given: "pod".into(), choices: SubjectKind::CHOICES };
        assert_eq!("pod/x".parse::<Subject>(), Err(other_kind));
        assert_eq!("node/a/b".parse::<Subject>(), Err(ReferenceError::Name("a/b".into())));
    }

    #[test]
    fn a_subject_is_a_machine_unless_it_says_otherwise() {
        for (text, kind) in [("x", SubjectKind::Machine), ("MCP/x", SubjectKind::Pool), ("bmh/x", SubjectKind::Host)] {
            assert_eq!(text.parse(), Ok(Subject { kind, name: "x".into() }));
        }
    }
}
