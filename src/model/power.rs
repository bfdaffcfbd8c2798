//! The true state of a host's power and disk, which may differ from the state that its BMC last reported.
//!
//! A stub host has no VM behind it and exists only in the API server. So this state is stored in a condition of the
//! host, which upstream's schema accepts too.

use jiff::Timestamp;
use uuid::Uuid;

use crate::api::{
    BareMetalHost, BareMetalHostStatus, Condition,
    identity::{Digest, InstanceId},
    meta::whole_milliseconds,
};

/// The type of the host condition that holds the [`Chassis`].
pub const POWERED: &str = "fauxmetal.test/Powered";

const NEW: &str = "new";
const OFF: &str = "Off";
const BOOTED: &str = "Booted";
const REGISTERED: &str = "Registered";

/// A host's disk and power.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Chassis {
    /// The ID of the instance on the disk. An instance is one installation of the operating system, and lasts until the
    /// host is wiped.
    pub instance: Option<InstanceId>,
    /// Whether the instance has yet to register its first Node. Its kubelet asks for a certificate only at that first
    /// registration, and keeps the certificate across reboots.
    pub is_new: bool,
    /// The present boot, or `None` while the power is off.
    pub boot: Option<Boot>,
    /// When the power last came on or went off.
    pub since: Timestamp,
}

/// One period of being powered on, from power-on until the next power-off or reboot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boot {
    pub id: Uuid,
    /// Whether the kubelet has registered its Node. It does so once in each boot, so a deleted Node returns only after
    /// a reboot.
    pub registered: bool,
}

impl Boot {
    /// Returns the first boot of an instance, with an ID that is derived from the instance's ID.
    pub fn first_of(instance: InstanceId) -> Self {
        Self { id: Digest::of(&[&instance, &"first boot"]).uuid(), registered: false }
    }
}

impl Chassis {
    pub fn of(host: &BareMetalHost) -> Self {
        host.status.as_ref().map(Self::read).unwrap_or_default()
    }

    pub fn read(status: &BareMetalHostStatus) -> Self {
        let Some(condition) = status.conditions.get(POWERED) else {
            return Self::default();
        };
        let mut words = condition.message.iter().flat_map(|message| message.split(' '));
        let instance = words.clone().find_map(|word| word.strip_prefix("instance=")?.parse().ok());
        let is_new = words.clone().any(|word| word == NEW);
        let boot = words.find_map(|word| word.strip_prefix("boot=")?.parse().ok());
        let registered = condition.reason.as_deref() == Some(REGISTERED);
        Self { instance, is_new, boot: boot.map(|id| Boot { id, registered }), since: condition.last_transition_time }
    }

    pub fn write(&self, status: &mut BareMetalHostStatus) {
        let reason = match self.boot {
            None => OFF,
            Some(Boot { registered: false, .. }) => BOOTED,
            Some(Boot { registered: true, .. }) => REGISTERED,
        };
        let instance = self.instance.map(|id| format!("instance={id}"));
        let boot = self.boot.map(|boot| format!("boot={}", boot.id));
        let message = itertools::join(instance.into_iter().chain(boot).chain(self.is_new.then(|| NEW.to_owned())), " ");
        let mut condition = Condition::new(POWERED, self.is_on()).with_reason(reason).with_message(message);
        condition.last_transition_time = whole_milliseconds(self.since);
        status.conditions.put(condition);
    }

    /// Returns this state with `boot` as the current boot, or with the power off if `boot` is `None`.
    #[must_use]
    pub fn switched(self, boot: Option<Boot>, now: Timestamp) -> Self {
        if boot == self.boot { self } else { Self { boot, since: whole_milliseconds(now), ..self } }
    }

    pub fn is_on(&self) -> bool {
        self.boot.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chassis_reads_back_as_written() {
        let boots = [false, true].map(|registered| Some(Boot { id: Digest(7).uuid(), registered }));
        for (instance, boot) in
            itertools::iproduct!([None, Some(InstanceId(Digest(9)))], boots.into_iter().chain([None]))
        {
            let chassis =
                Chassis { instance, is_new: boot.is_none(), boot, since: Timestamp::from_millisecond(1_234).unwrap() };
            let mut status = BareMetalHostStatus::default();
            chassis.write(&mut status);
            assert_eq!(Chassis::read(&status), chassis);
        }
    }
}
