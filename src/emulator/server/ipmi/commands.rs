//! The commands about a host: its power and its boot device.

use super::protocol::{Completion, INVALID_COMMAND, Request};
use crate::{
    api::BareMetalHost,
    controllers::hardware::bmc,
    engine::{Effect, View},
    model::bmc::{BmcState, BootOverride, BootPersistence, BootTarget, Firmware, ResetType},
};

/// IPMI's network functions (groups of commands). Each is followed by the numbers of its commands.
const CHASSIS: u8 = 0x00;
const STATUS: u8 = 0x01;
const CONTROL: u8 = 0x02;
const SET_BOOT_OPTION: u8 = 0x08;
const GET_BOOT_OPTION: u8 = 0x09;
const APPLICATION: u8 = 0x06;
const DEVICE_ID: u8 = 0x01;

/// Completion codes.
const UNSUPPORTED_OPTION: u8 = 0x80;
pub const BUSY: u8 = 0xc0;
const INVALID_DATA: u8 = 0xcc;
const LACKS_PRIVILEGE: u8 = 0xd4;
const NOT_IN_THIS_STATE: u8 = 0xd5;

/// The reset types, indexed by the argument of IPMI's Chassis Control command: off, on, cycle, reset, interrupt, soft
/// off.
const RESETS: [ResetType; 6] = {
    use ResetType::*;
    [ForceOff, On, ForceRestart, ForceRestart, Nmi, GracefulShutdown]
};
const POWER_CYCLE: u8 = 2;
const HARD_RESET: u8 = 3;

/// `BOOT_FLAGS` is the number of the boot option that selects the boot device. The three `IS_` constants below are flag
/// bits in that option's first byte.
const BOOT_FLAGS: u8 = 5;
const IS_VALID: u8 = 0x80;
const IS_PERSISTENT: u8 = 0x40;
const IS_UEFI: u8 = 0x20;
const DEVICES: [(u8, BootTarget); 6] = {
    use BootTarget::*;
    [(0, None), (1, Pxe), (2, Hdd), (5, Cd), (6, BiosSetup), (15, Floppy)]
};

/// Runs a command. Returns the answer, and the write to the host that must be made before the answer is sent.
pub fn run(view: &View, host: &BareMetalHost, request: &Request, is_operator: bool) -> (Completion, Option<Effect>) {
    let mut state = BmcState::of(host);
    let completion = match (request.function, request.command, &request.data[..]) {
        // These bytes describe a chassis device that supports IPMI 2.0.
        (APPLICATION, DEVICE_ID, _) => Ok(vec![0x20, 1, 1, 0, 0x02, 0x80, 0, 0, 0, 0, 0]),
        (CHASSIS, STATUS, _) => Ok(vec![bmc::present_boot(view, host).is_some().into(), 0, 0]),
        (CHASSIS, GET_BOOT_OPTION, [BOOT_FLAGS, ..]) => {
            Ok([&[1, BOOT_FLAGS][..], &flags_of(&state.boot), &[0; 3]].concat())
        }
        (CHASSIS, GET_BOOT_OPTION, _) => Err(UNSUPPORTED_OPTION),
        (CHASSIS, CONTROL | SET_BOOT_OPTION, _) if !is_operator => Err(LACKS_PRIVILEGE),
        // Unlike a restart by Redfish, a power cycle or hard reset does not switch on a host that is off (IPMI 2.0,
        // section 28.3).
        (CHASSIS, CONTROL, [POWER_CYCLE | HARD_RESET]) if bmc::present_boot(view, host).is_none() => {
            Err(NOT_IN_THIS_STATE)
        }
        (CHASSIS, CONTROL, &[number]) if usize::from(number) < RESETS.len() => {
            bmc::reset(view, host, &mut state, RESETS[usize::from(number)])
                .map(|()| Vec::new())
                .or(Err(NOT_IN_THIS_STATE))
        }
        (CHASSIS, CONTROL, _) => Err(INVALID_DATA),
        (CHASSIS, SET_BOOT_OPTION, &[BOOT_FLAGS, flags, device, ..]) => override_of(flags, device).map(|boot| {
            bmc::override_boot(view, host, &mut state, boot);
            Vec::new()
        }),
        // Other boot options are accepted and ignored. Clients set them before and after `BOOT_FLAGS`, to mark that a
        // change is in progress.
        (CHASSIS, SET_BOOT_OPTION, _) => Ok(Vec::new()),
        _ => Err(INVALID_COMMAND),
    };
    (completion, Effect::patch(host, |host| state.write(host)))
}

fn override_of(flags: u8, device: u8) -> Result<BootOverride, u8> {
    let (_, target) = DEVICES.into_iter().find(|(number, _)| *number == (device >> 2) & 0x0f).ok_or(INVALID_DATA)?;
    let enabled = match (flags & IS_VALID != 0 && target != BootTarget::None, flags & IS_PERSISTENT != 0) {
        (false, _) => BootPersistence::Disabled,
        (true, false) => BootPersistence::Once,
        (true, true) => BootPersistence::Continuous,
    };
    Ok(BootOverride {
        target,
        enabled,
        mode: (flags & IS_UEFI != 0).then_some(Firmware::Uefi),
        ..BootOverride::default()
    })
}

fn flags_of(boot: &BootOverride) -> [u8; 2] {
    let persistence = match boot.enabled {
        BootPersistence::Disabled => 0,
        BootPersistence::Once => IS_VALID,
        BootPersistence::Continuous => IS_VALID | IS_PERSISTENT,
    };
    let firmware = if boot.mode == Some(Firmware::Uefi) { IS_UEFI } else { 0 };
    let device = DEVICES.into_iter().find(|(_, target)| *target == boot.target).map_or(0, |(number, _)| number);
    [persistence | firmware, device << 2]
}
