//! Parses and formats the URL paths of the Redfish API's resources.

use std::fmt;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::model::bmc::Drive;

const RESET: &str = "ComputerSystem.Reset";
const INSERT: &str = "VirtualMedia.InsertMedia";
const EJECT: &str = "VirtualMedia.EjectMedia";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    Versions,
    Root,
    /// OData's list of the schemas, in XML.
    Metadata,
    /// OData's list of the service's top-level resources.
    ServiceDocument,
    SessionService,
    Sessions,
    Session(Uuid),
    Systems,
    Managers,
    /// A resource that belongs to one host. The string is the host's name.
    Host(&'a str, Part),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    System,
    Manager,
    Reset,
    Nics,
    /// A NIC, by its index in the host's hardware details.
    Nic(usize),
    Drives,
    Drive(Drive),
    Insert(Drive),
    Eject(Drive),
}

impl<'a> Resource<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        Some(match segments[..] {
            ["redfish"] => Self::Versions,
            ["redfish", "v1", ref rest @ ..] => match *rest {
                [] => Self::Root,
                ["$metadata" | "%24metadata"] => Self::Metadata,
                ["odata"] => Self::ServiceDocument,
                ["SessionService"] => Self::SessionService,
                ["SessionService", "Sessions"] => Self::Sessions,
                ["SessionService", "Sessions", id] => Self::Session(id.parse().ok()?),
                ["Systems"] => Self::Systems,
                ["Systems", host, ref part @ ..] => Self::Host(host, Part::parse(part)?),
                ["Managers"] => Self::Managers,
                ["Managers", host] => Self::Host(host, Part::Manager),
                // Older clients assume that virtual media is under the manager, and do not follow the link that says
                // where it is.
                ["Managers", host, "VirtualMedia", ..] => Self::Host(host, Part::parse(&rest[2..])?),
                _ => return None,
            },
            _ => return None,
        })
    }

    pub fn link(self) -> Value {
        json!({"@odata.id": self.to_string()})
    }

    /// The methods that the resource takes, as the `Allow` header lists them.
    pub fn methods(self) -> &'static str {
        match self {
            Self::Sessions => "GET, HEAD, POST",
            Self::Session(_) => "GET, HEAD, DELETE",
            Self::Host(_, Part::System) => "GET, HEAD, PATCH",
            Self::Host(_, Part::Reset | Part::Insert(_) | Part::Eject(_)) => "POST",
            _ => "GET, HEAD",
        }
    }
}

impl Part {
    fn parse(segments: &[&str]) -> Option<Self> {
        Some(match *segments {
            [] => Self::System,
            ["Actions", RESET] => Self::Reset,
            ["EthernetInterfaces"] => Self::Nics,
            ["EthernetInterfaces", place] => Self::Nic(place.parse().ok()?),
            ["VirtualMedia"] => Self::Drives,
            ["VirtualMedia", drive] => Self::Drive(drive.parse().ok()?),
            ["VirtualMedia", drive, "Actions", INSERT] => Self::Insert(drive.parse().ok()?),
            ["VirtualMedia", drive, "Actions", EJECT] => Self::Eject(drive.parse().ok()?),
            _ => return None,
        })
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Versions => f.write_str("/redfish"),
            Self::Root => f.write_str("/redfish/v1/"),
            Self::Metadata => write!(f, "{}$metadata", Self::Root),
            Self::ServiceDocument => write!(f, "{}odata", Self::Root),
            Self::SessionService => write!(f, "{}SessionService", Self::Root),
            Self::Sessions => write!(f, "{}/Sessions", Self::SessionService),
            Self::Session(id) => write!(f, "{}/{id}", Self::Sessions),
            Self::Systems => write!(f, "{}Systems", Self::Root),
            Self::Managers => write!(f, "{}Managers", Self::Root),
            Self::Host(host, part) => {
                let of_host = |part| Self::Host(host, part);
                match part {
                    Part::System => write!(f, "{}/{host}", Self::Systems),
                    Part::Manager => write!(f, "{}/{host}", Self::Managers),
                    Part::Reset => write!(f, "{}/Actions/{RESET}", of_host(Part::System)),
                    Part::Nics => write!(f, "{}/EthernetInterfaces", of_host(Part::System)),
                    Part::Nic(place) => write!(f, "{}/{place}", of_host(Part::Nics)),
                    Part::Drives => write!(f, "{}/VirtualMedia", of_host(Part::System)),
                    Part::Drive(drive) => write!(f, "{}/{drive}", of_host(Part::Drives)),
                    Part::Insert(drive) => write!(f, "{}/Actions/{INSERT}", of_host(Part::Drive(drive))),
                    Part::Eject(drive) => write!(f, "{}/Actions/{EJECT}", of_host(Part::Drive(drive))),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Part::*, Resource::*, *};
    use crate::model::bmc::Drive::{Cd, Floppy};

    #[test]
    fn every_link_leads_to_its_resource_with_or_without_a_trailing_slash() {
        let parts = [System, Manager, Reset, Nics, Nic(1), Drives, Part::Drive(Cd), Insert(Floppy), Eject(Cd)];
        let others = [Versions, Root, SessionService, Sessions, Session(Uuid::max()), Systems, Managers];
        for resource in others.into_iter().chain(parts.map(|part| Host("a.b", part))) {
            assert_eq!(Resource::parse(&resource.to_string()), Some(resource));
            assert_eq!(Resource::parse(&format!("{resource}/")), Some(resource));
        }
    }
}
