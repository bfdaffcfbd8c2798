//! Decides whether a change to `registries.conf` is safe for running pods.

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Registries {
    unqualified_search_registries: Vec<String>,
    registry: Vec<Registry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Registry {
    prefix: String,
    location: String,
    blocked: bool,
    insecure: bool,
    mirror_by_digest_only: bool,
    mirror: Vec<Mirror>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Mirror {
    location: String,
    pull_from_mirror: String,
}

/// Whether every image name still resolves to the same image after a change to `registries.conf`. That holds if the
/// change only appends search registries, or adds mirrors that are used only for pulls by digest.
pub fn only_adds(old: &str, new: &str) -> bool {
    let (Ok(old), Ok(new)) = (toml::from_str::<Registries>(old), toml::from_str::<Registries>(new)) else {
        return false;
    };
    let unlisted = Registry::default();
    new.unqualified_search_registries.starts_with(&old.unqualified_search_registries)
        && old.registry.iter().all(|before| new.find(before).is_some())
        && new.registry.iter().all(|after| after.extends(old.find(after).unwrap_or(&unlisted)))
}

impl Registries {
    fn find(&self, like: &Registry) -> Option<&Registry> {
        self.registry.iter().find(|registry| registry.prefix == like.prefix && registry.location == like.location)
    }
}

impl Registry {
    fn extends(&self, before: &Self) -> bool {
        let is_safe = |mirror: &Mirror| {
            let is_as_before = before.mirror.contains(mirror) && !before.mirror_by_digest_only;
            is_as_before || self.mirror_by_digest_only || mirror.pull_from_mirror == "digest-only"
        };
        (self.blocked, self.insecure) == (before.blocked, before.insecure)
            && before.mirror.iter().all(|mirror| self.mirror.contains(mirror))
            && self.mirror.iter().all(is_safe)
    }
}
