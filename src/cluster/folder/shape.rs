//! A cluster's shape: the numbers and types of Machines and hosts that it is created with. The shape never changes.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::api::MAX_MACHINES;

/// Whether a host is a stub or a libvirt VM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    #[default]
    Stub,
    Libvirt,
}

/// The protocol in the BMC address of new hosts. Every host also answers Redfish, whichever is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BmcProtocol {
    #[default]
    Redfish,
    Ipmi,
}

/// How many Machines and hosts a cluster starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    pub masters: u16,
    pub workers: u16,
    pub spare_hosts: u16,
    /// Whether the workers' hosts and the spare hosts are only simulated, or are VMs.
    #[serde(default)]
    pub backend: Backend,
    #[serde(default)]
    pub bmc: BmcProtocol,
}

impl Shape {
    pub fn machines(self) -> usize {
        usize::from(self.masters) + usize::from(self.workers)
    }

    pub fn hosts(self) -> usize {
        usize::from(self.masters) + self.worker_hosts()
    }

    pub fn worker_hosts(self) -> usize {
        usize::from(self.workers) + usize::from(self.spare_hosts)
    }
}

/// The numbers and types of Machines and hosts that the user has asked `up` for. A field is `None` if its flag was not
/// given.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShapeRequest {
    pub masters: Option<u16>,
    pub workers: Option<u16>,
    pub spare_hosts: Option<u16>,
    pub backend: Option<Backend>,
    pub bmc: Option<BmcProtocol>,
}

impl ShapeRequest {
    /// Returns the numbers and types of Machines and hosts for a new cluster, with a default for each flag that was not
    /// given.
    pub fn complete(self) -> Result<Shape> {
        let shape = Shape {
            masters: self.masters.unwrap_or(3),
            workers: self.workers.unwrap_or(2),
            spare_hosts: self.spare_hosts.unwrap_or(10),
            backend: self.backend.unwrap_or_default(),
            bmc: self.bmc.unwrap_or_default(),
        };
        let hosts = shape.hosts();
        ensure!(
            hosts <= MAX_MACHINES,
            "masters, workers and spares make {hosts} hosts, and a cluster holds at most {MAX_MACHINES}"
        );
        Ok(shape)
    }

    /// Returns the first flag whose value differs from an existing cluster's `shape`, and the value that the cluster
    /// has.
    pub fn contradiction(self, shape: Shape) -> Option<(&'static str, String)> {
        [
            ("--masters", self.masters, shape.masters),
            ("--workers", self.workers, shape.workers),
            ("--spare-hosts", self.spare_hosts, shape.spare_hosts),
        ]
        .into_iter()
        .find_map(|(flag, asked, has)| (asked? != has).then(|| (flag, has.to_string())))
        .or_else(|| (self.backend? != shape.backend).then(|| ("--backend", shape.backend.to_string())))
        .or_else(|| (self.bmc? != shape.bmc).then(|| ("--bmc", shape.bmc.to_string())))
    }
}
