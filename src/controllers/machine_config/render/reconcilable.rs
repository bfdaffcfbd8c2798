//! Detects the MachineConfig changes that cannot be made to a running Node.

use crate::{
    api::MachineConfigSpec,
    model::ignition::{self, Config, User},
};

const FORCE_FILE: &str = "/run/machine-config-daemon-force";

/// A change that cannot be made to a running Node. The messages are upstream's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreconcilable {
    #[error("ignition {0} section contains changes")]
    Section(&'static str),
    #[error("ignition file {0} includes append")]
    Append(String),
    #[error("cannot create {FORCE_FILE} via Ignition")]
    ForceFile,
    #[error("detected change to FIPS flag; refusing to modify FIPS on a running cluster")]
    Fips,
    #[error("invalid passwd change(s): ignition Passwd Groups section contains changes")]
    Groups,
    #[error("invalid passwd change(s): ignition passwd user section contains unsupported changes: non-core user")]
    OtherUser,
    #[error("invalid passwd change(s): SSH keys and password hash are not reconcilable")]
    CoreUser,
}

/// Checks that a running Node can go from one rendered MachineConfig to the other.
pub fn check(old: &MachineConfigSpec, new: &MachineConfigSpec) -> Result<(), Unreconcilable> {
    let (before, after) = (ignition::of(old), ignition::of(new));
    check_passwd(&before, &after)?;
    check_sections(&before, &after)?;
    for file in ignition::files(&after) {
        if file.append.is_some() {
            return Err(Unreconcilable::Append(file.path.clone()));
        }
        if file.path == FORCE_FILE {
            return Err(Unreconcilable::ForceFile);
        }
    }
    if old.fips == new.fips { Ok(()) } else { Err(Unreconcilable::Fips) }
}

fn check_passwd(before: &Config, after: &Config) -> Result<(), Unreconcilable> {
    let [old_groups, new_groups] = [before, after].map(|config| config.passwd.as_ref()?.groups.as_ref());
    if old_groups != new_groups {
        return Err(Unreconcilable::Groups);
    }
    for user in ignition::users(after).iter().filter(|user| !ignition::users(before).contains(user)) {
        if user.name != "core" {
            return Err(Unreconcilable::OtherUser);
        }
        let rest = User { name: String::new(), ssh_authorized_keys: None, password_hash: None, ..user.clone() };
        if rest != User::default() {
            return Err(Unreconcilable::CoreUser);
        }
    }
    Ok(())
}

fn check_sections(before: &Config, after: &Config) -> Result<(), Unreconcilable> {
    let [old, new] = [before, after].map(|config| config.storage.clone().unwrap_or_default());
    let sections = [
        ("kargs", before.kernel_arguments != after.kernel_arguments),
        ("disks", old.disks != new.disks),
        ("filesystems", old.filesystems != new.filesystems),
        ("raid", old.raid != new.raid),
        ("directories", old.directories != new.directories),
        ("links", old.links != new.links && new.links.is_some()),
    ];
    sections.into_iter().find(|(_, differs)| *differs).map_or(Ok(()), |(name, _)| Err(Unreconcilable::Section(name)))
}
