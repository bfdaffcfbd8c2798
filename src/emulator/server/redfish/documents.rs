//! The documents that a GET returns.

use serde_json::{Value, json};
use strum::VariantArray;

use super::{
    resource::{Part, Resource},
    sessions::{IDLE_LIMIT, Session},
};
use crate::{
    api::{BareMetalHost, BootMode, HardwareDetails, identity::Digest, meta::Meta},
    controllers::hardware::bmc,
    engine::View,
    model::bmc::{BootOverride, BootPersistence, BootTarget, Drive, Firmware, Medium, ResetType},
};

const MAKER: &str = "fauxmetal";

/// Adds the properties that every resource has.
fn document(resource: Resource, schema: &str, version: &str, id: impl ToString, mut properties: Value) -> Value {
    properties["@odata.id"] = json!(resource.to_string());
    properties["@odata.type"] = json!(format!("#{schema}.{version}.{schema}"));
    properties["Id"] = json!(id.to_string());
    properties
}

pub fn collection(resource: Resource, of: &str, members: Vec<Value>) -> Value {
    json!({
        "@odata.id": resource.to_string(),
        "@odata.type": format!("#{of}Collection.{of}Collection"),
        "Name": format!("{of} Collection"),
        "Members@odata.count": members.len(),
        "Members": members,
    })
}

fn healthy() -> Value {
    json!({"State": "Enabled", "Health": "OK"})
}

pub fn versions() -> Value {
    json!({"v1": Resource::Root.to_string()})
}

pub fn root(view: &View) -> Value {
    let properties = json!({
        "Name": "fauxmetal Redfish service",
        "RedfishVersion": "1.11.0",
        "UUID": Digest::of(&[&MAKER, &view.settings().bmc_endpoint.unwrap_or_default()]).uuid().to_string(),
        "Vendor": MAKER,
        "Systems": Resource::Systems.link(),
        "Managers": Resource::Managers.link(),
        "SessionService": Resource::SessionService.link(),
        "Links": {"Sessions": Resource::Sessions.link()},
    });
    document(Resource::Root, "ServiceRoot", "v1_5_0", "RootService", properties)
}

pub fn session_service() -> Value {
    let properties = json!({
        "Name": "Session Service",
        "Status": healthy(),
        "ServiceEnabled": true,
        "SessionTimeout": IDLE_LIMIT.as_secs(),
        "Sessions": Resource::Sessions.link(),
    });
    document(Resource::SessionService, "SessionService", "v1_0_2", "SessionService", properties)
}

pub fn session(session: &Session) -> Value {
    let properties = json!({"Name": "User Session", "UserName": session.user});
    document(Resource::Session(session.id), "Session", "v1_0_2", session.id, properties)
}

fn of(host: &BareMetalHost, part: Part) -> Resource<'_> {
    Resource::Host(host.short_name(), part)
}

/// The host's hardware, or `None` until the host has been inspected.
fn details(host: &BareMetalHost) -> Option<&HardwareDetails> {
    host.status.as_ref()?.hardware.as_ref()
}

pub fn system(view: &View, host: &BareMetalHost, boot: &BootOverride) -> Value {
    let firmware = if host.spec.boot_mode == Some(BootMode::Legacy) { Firmware::Legacy } else { Firmware::Uefi };
    let properties = json!({
        "Name": host.short_name(),
        "UUID": host.id(),
        "SystemType": "Physical",
        "Manufacturer": MAKER,
        "Status": healthy(),
        // The state `PoweringOff` is never reported, since some clients treat it as off while the host still runs.
        "PowerState": if bmc::present_boot(view, host).is_some() { "On" } else { "Off" },
        "Boot": {
            "BootSourceOverrideTarget": boot.target,
            "BootSourceOverrideTarget@Redfish.AllowableValues": BootTarget::VARIANTS,
            "BootSourceOverrideEnabled": boot.enabled,
            "BootSourceOverrideEnabled@Redfish.AllowableValues": BootPersistence::VARIANTS,
            "BootSourceOverrideMode": boot.mode.unwrap_or(firmware),
            "BootSourceOverrideMode@Redfish.AllowableValues": Firmware::VARIANTS,
            "HttpBootUri": boot.http_uri,
        },
        "ProcessorSummary": {"Count": details(host).map(|it| it.cpu.count)},
        "MemorySummary": {"TotalSystemMemoryGiB": details(host).map(|it| it.ram_mebibytes.div_ceil(1024))},
        "EthernetInterfaces": of(host, Part::Nics).link(),
        "VirtualMedia": of(host, Part::Drives).link(),
        "Links": {"ManagedBy": [of(host, Part::Manager).link()]},
        "Actions": {"#ComputerSystem.Reset": {
            "target": of(host, Part::Reset).to_string(),
            "ResetType@Redfish.AllowableValues": ResetType::VARIANTS,
        }},
    });
    document(of(host, Part::System), "ComputerSystem", "v1_13_0", host.short_name(), properties)
}

pub fn manager(host: &BareMetalHost) -> Value {
    let properties = json!({
        "Name": format!("BMC of {}", host.short_name()),
        "UUID": Digest::of(&[&host.id(), &"BMC"]).uuid().to_string(),
        "ManagerType": "BMC",
        "FirmwareVersion": env!("CARGO_PKG_VERSION"),
        "Status": healthy(),
        "VirtualMedia": of(host, Part::Drives).link(),
        "Links": {"ManagerForServers": [of(host, Part::System).link()]},
    });
    document(of(host, Part::Manager), "Manager", "v1_3_1", host.short_name(), properties)
}

/// The name and MAC address of each NIC. Before inspection, only the boot NIC is known.
fn known_nics(host: &BareMetalHost) -> Vec<(&str, &str)> {
    match details(host) {
        Some(details) => details.nics.iter().map(|nic| (&*nic.name, &*nic.mac)).collect(),
        None => host.spec.boot_mac_address.iter().map(|mac| ("eth0", &**mac)).collect(),
    }
}

pub fn nics(host: &BareMetalHost) -> Value {
    let members = (0..known_nics(host).len()).map(|place| of(host, Part::Nic(place)).link());
    collection(of(host, Part::Nics), "EthernetInterface", members.collect())
}

pub fn nic(host: &BareMetalHost, place: usize) -> Option<Value> {
    let (name, mac) = *known_nics(host).get(place)?;
    let properties = json!({"Name": name, "MACAddress": mac, "PermanentMACAddress": mac, "Status": healthy()});
    Some(document(of(host, Part::Nic(place)), "EthernetInterface", "v1_0_2", place, properties))
}

pub fn drives(host: &BareMetalHost) -> Value {
    let members = Drive::VARIANTS.iter().map(|drive| of(host, Part::Drive(*drive)).link());
    collection(of(host, Part::Drives), "VirtualMedia", members.collect())
}

pub fn drive(host: &BareMetalHost, drive: Drive, medium: Option<&Medium>) -> Value {
    let types = match drive {
        Drive::Cd => ["CD", "DVD"],
        Drive::Floppy => ["Floppy", "USBStick"],
    };
    let properties = json!({
        "Name": format!("Virtual {drive}"),
        "MediaTypes": types,
        "Image": medium.map(|medium| &medium.image),
        "ImageName": medium.and_then(|medium| medium.image.rsplit('/').next()),
        "Inserted": medium.is_some_and(|medium| medium.inserted),
        "WriteProtected": medium.is_some_and(|medium| medium.write_protected),
        "ConnectedVia": if medium.is_some() { "URI" } else { "NotConnected" },
        "Actions": {
            "#VirtualMedia.InsertMedia": {"target": of(host, Part::Insert(drive)).to_string()},
            "#VirtualMedia.EjectMedia": {"target": of(host, Part::Eject(drive)).to_string()},
        },
    });
    document(of(host, Part::Drive(drive)), "VirtualMedia", "v1_4_0", drive, properties)
}
