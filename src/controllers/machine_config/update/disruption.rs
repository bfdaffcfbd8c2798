//! Works out how much a Node is disrupted by going from one rendered config to another.

use itertools::Itertools;

use super::registries;
use crate::{
    api::MachineConfigSpec,
    controllers::machine_config::base::REGISTRIES_CONF,
    model::ignition::{self, Config},
};

/// What a change of config requires of a Node, ordered from the least disruptive to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disruption {
    None,
    ReloadRuntime,
    RestartRuntime,
    RestartKubelet,
    DrainAndReloadRuntime,
    Reboot,
}

/// The files that can change without a reboot. A path that ends in a slash stands for every file in that directory.
const MILD_FILES: [(&str, Disruption); 8] = [
    ("/var/lib/kubelet/config.json", Disruption::None),
    ("/etc/nmstate/openshift/", Disruption::None),
    ("/etc/containers/policy.json", Disruption::ReloadRuntime),
    ("/etc/machine-config-daemon/no-reboot/containers-gpg.pub", Disruption::ReloadRuntime),
    ("/etc/containers/registries.d/", Disruption::ReloadRuntime),
    ("/etc/crio/policies/", Disruption::ReloadRuntime),
    ("/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt", Disruption::RestartRuntime),
    ("/etc/kubernetes/credential-providers/", Disruption::RestartKubelet),
];

impl Disruption {
    pub fn between(old: &MachineConfigSpec, new: &MachineConfigSpec) -> Self {
        let [old_system, new_system] = [old, new].map(|spec| {
            (
                &spec.os_image_url,
                &spec.kernel_arguments,
                &spec.kernel_type,
                spec.extensions.iter().sorted().collect_vec(),
            )
        });
        let (before, after) = (ignition::of(old), ignition::of(new));
        if old_system != new_system || differing(ignition::units(&before), ignition::units(&after)).next().is_some() {
            return Self::Reboot;
        }
        let files = differing(ignition::files(&before), ignition::files(&after));
        files.map(|file| Self::of_file(&file.path, &before, &after)).max().unwrap_or(Self::None)
    }

    fn of_file(path: &str, before: &Config, after: &Config) -> Self {
        if path == REGISTRIES_CONF {
            let texts = ignition::text(before, path).zip(ignition::text(after, path));
            let only_adds = texts.is_some_and(|(old, new)| registries::only_adds(&old, &new));
            return if only_adds { Self::ReloadRuntime } else { Self::DrainAndReloadRuntime };
        }
        let mild = MILD_FILES.iter().find(|(mild, _)| path == *mild || (mild.ends_with('/') && path.starts_with(mild)));
        mild.map_or(Self::Reboot, |(_, disruption)| *disruption)
    }

    pub(super) fn drains(self) -> bool {
        self >= Self::DrainAndReloadRuntime
    }

    /// Returns the message of the event `SkipReboot`, which says what was done instead of a reboot.
    pub(super) fn in_place_of_reboot(self) -> String {
        let instead = match self {
            Self::None | Self::Reboot => "",
            Self::ReloadRuntime | Self::DrainAndReloadRuntime => " Service crio was reloaded.",
            Self::RestartRuntime => " Service crio was restarted.",
            Self::RestartKubelet => " Service kubelet was restarted.",
        };
        format!("Config changes do not require reboot.{instead}")
    }
}

/// The entries that only one of two lists has.
fn differing<'a, T: PartialEq>(old: &'a [T], new: &'a [T]) -> impl Iterator<Item = &'a T> {
    old.iter().filter(|entry| !new.contains(entry)).chain(new.iter().filter(|entry| !old.contains(entry)))
}
