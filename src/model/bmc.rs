//! The settings and requests that a host's BMC has received over Redfish or IPMI. They are stored in an annotation of
//! the host, so they survive a restart of the emulator.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{BareMetalHost, is_default, keys, meta::Meta};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BmcState {
    #[serde(skip_serializing_if = "is_default")]
    pub boot: BootOverride,
    #[serde(skip_serializing_if = "is_default")]
    pub media: BTreeMap<Drive, Medium>,
    /// The last power change that a client asked of the BMC. It is kept until it is done and the host controller has
    /// noticed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset: Option<Reset>,
}

/// The annotation that marks a host for which the emulator answers IPMI, at the loopback port in the host's BMC
/// address.
pub const SERVES_IPMI: &str = "fauxmetal.test/ipmi";
pub const IPMI_ADDRESS: &str = "ipmi://127.0.0.1:";

/// Returns the IPMI port of a host that was created with `--bmc ipmi`. Returns `None` for any other host, even if its
/// BMC address is an IPMI address.
pub fn ipmi_port(host: &BareMetalHost) -> Option<u16> {
    host.annotation(SERVES_IPMI)?;
    host.spec.bmc.address.strip_prefix(IPMI_ADDRESS)?.parse().ok()
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    state: BmcState,
}

impl BmcState {
    /// Reads the state from the host's annotation. A missing or unreadable annotation gives the default state.
    pub fn of(host: &BareMetalHost) -> Self {
        let stored = host.annotation(keys::BMC).and_then(|json| serde_json::from_str::<Stored>(json).ok());
        stored.filter(|stored| stored.version == FORMAT_VERSION).map(|stored| stored.state).unwrap_or_default()
    }

    pub fn write(self, host: &mut BareMetalHost) {
        if is_default(&self) {
            host.remove_annotation(keys::BMC);
        } else {
            host.annotate(keys::BMC, serde_json::json!(Stored { version: FORMAT_VERSION, state: self }));
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BootOverride {
    pub target: BootTarget,
    pub enabled: BootPersistence,
    /// If this is set, it overrides the host's `spec.bootMode`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Firmware>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_uri: Option<String>,
    /// The ID of the boot during which a one-time override (`Once`) was set. That override expires as soon as the host
    /// boots again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_during: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
pub enum BootTarget {
    #[default]
    None,
    Pxe,
    Hdd,
    Cd,
    Floppy,
    Usb,
    BiosSetup,
    UefiHttp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
pub enum BootPersistence {
    #[default]
    Disabled,
    Once,
    Continuous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
pub enum Firmware {
    #[serde(rename = "UEFI")]
    Uefi,
    Legacy,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
pub enum Drive {
    Cd,
    Floppy,
}

/// The disk image in one of the BMC's virtual drives. The image is never fetched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Medium {
    pub image: String,
    pub inserted: bool,
    pub write_protected: bool,
}

/// A power change that a client asked of the BMC directly, bypassing the host controller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reset {
    #[serde(rename = "type")]
    pub type_: ResetType,
    pub at: Timestamp,
    /// The ID of the host's boot when the reset was asked for, or `None` if the host was off.
    pub during: Option<String>,
    /// The host's generation when the reset was asked for.
    pub generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
pub enum ResetType {
    On,
    ForceOn,
    ForceOff,
    GracefulShutdown,
    GracefulRestart,
    ForceRestart,
    Nmi,
}

impl Reset {
    /// Returns the last reset, unless the host controller has already noticed it. An edit of the host's spec makes the
    /// controller read the BMC at once, as it does upstream. So the reset counts as noticed once the host's generation
    /// has changed.
    pub fn unnoticed(host: &BareMetalHost) -> Option<Self> {
        BmcState::of(host).reset.filter(|reset| reset.generation == host.metadata.generation)
    }
}
