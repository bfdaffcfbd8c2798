//! Which objects a timeline is about.

use std::{collections::HashMap, fmt, ops::RangeInclusive, str::FromStr};

use itertools::Itertools;

use crate::{
    api::{FaultTarget, TargetKind, meta::ObjectKey},
    diagnose::journal::{
        digest::{Digest, Host, Machine},
        history::{History, Life, Lives, State},
    },
    model::{
        api_request::ApiRequest,
        reference::{Kinds, Reference},
    },
};

/// The object that the user asked about. If the user gave a name without a kind, it matches every object of that name.
pub type Focus = Reference<FocusKind>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FocusKind {
    Target(TargetKind),
    Pool,
}

impl FromStr for FocusKind {
    type Err = strum::ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('s').unwrap_or(text) {
            "pool" | "mcp" | "machineconfigpool" => Ok(Self::Pool),
            _ => match text.parse()? {
                TargetKind::ServiceAccount => Err(strum::ParseError::VariantNotFound),
                kind => Ok(Self::Target(kind)),
            },
        }
    }
}

impl Kinds for FocusKind {
    const CHOICES: &str = "machine, machineset, host, node, pool, pod or pvc";

    fn needs_namespace(&self) -> bool {
        matches!(self, Self::Target(kind) if kind.needs_namespace())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the journal has nothing about {0}")]
pub struct NotInJournal(Focus);

impl fmt::Display for Focus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Some(FocusKind::Target(kind)) => FaultTarget::new(kind, &self.name).fmt(f),
            Some(FocusKind::Pool) => write!(f, "pool/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

type Versions = RangeInclusive<u64>;
const ALWAYS: Versions = 0..=u64::MAX;

pub(super) enum Scope<'a> {
    Everything,
    /// The objects to show, by UID, each with the ranges of resourceVersions in which it is shown.
    Objects(HashMap<&'a str, Vec<Versions>>),
}

impl Scope<'_> {
    pub fn has(&self, uid: &str, version: u64) -> bool {
        match self {
            Self::Everything => true,
            Self::Objects(objects) => objects.get(uid).into_iter().flatten().any(|range| range.contains(&version)),
        }
    }
}

impl Focus {
    pub(super) fn scope<'a>(&self, history: &'a History) -> Result<Scope<'a>, NotInJournal> {
        let mut objects = Vec::new();
        let mut targets = Vec::new();
        for machine in self.pick(TargetKind::Machine, &history.machines) {
            objects.push((&machine.uid, ALWAYS));
            targets.push((FaultTarget::new(TargetKind::Machine, &self.name), ALWAYS));
            for host in history.hosts.iter() {
                if let Some(tenancy) = tenancy_versions(machine, host) {
                    objects.push((&host.uid, tenancy.clone()));
                    let kinds = [TargetKind::Host, TargetKind::Node];
                    targets.extend(kinds.map(|kind| (FaultTarget::new(kind, &host.key.name), tenancy.clone())));
                }
            }
            let instance = &machine.last().digest.instance;
            let nodes =
                history.nodes.iter().filter(|node| instance.is_some() && node.last().digest.instance == *instance);
            objects.extend(nodes.map(|node| (&node.uid, ALWAYS)));
        }
        for set in self.pick(TargetKind::MachineSet, &history.sets) {
            let machines = history.machines.iter().filter(|it| it.last().digest.owner.as_ref() == Some(&set.uid));
            objects.extend(machines.map(|machine| &machine.uid).chain([&set.uid]).map(|uid| (uid, ALWAYS)));
        }
        objects.extend(self.pick(TargetKind::Host, &history.hosts).map(|host| (&host.uid, ALWAYS)));
        objects.extend(self.pick(TargetKind::Node, &history.nodes).map(|node| (&node.uid, ALWAYS)));
        if self.kind == Some(FocusKind::Pool) {
            let is_its = |config: &String| {
                config.rsplit_once('-').is_some_and(|(stem, _)| stem == format!("rendered-{}", self.name))
            };
            let nodes = history
                .nodes
                .iter()
                .filter(|node| node.states.iter().any(|it| it.digest.config.as_ref().is_some_and(is_its)));
            objects.extend(nodes.map(|node| (&node.uid, ALWAYS)));
        }
        for claim in
            history.claims.iter().filter(|claim| self.admits(TargetKind::Claim) && claim.key.to_string() == self.name)
        {
            let volume = claim.last().digest.volume.as_ref();
            let attachments = history.attachments.iter().filter(|it| Some(&it.last().digest.volume) == volume);
            objects.extend(attachments.map(|it| &it.uid).chain([&claim.uid]).map(|uid| (uid, ALWAYS)));
        }
        let pods = history.pods.iter().filter(|pod| self.admits(TargetKind::Pod) && pod.key.to_string() == self.name);
        objects.extend(pods.map(|pod| (&pod.uid, ALWAYS)));
        if objects.is_empty() {
            return Err(NotInJournal(self.clone()));
        }

        let kinds = [TargetKind::MachineSet, TargetKind::Host, TargetKind::Node, TargetKind::Claim, TargetKind::Pod]
            .into_iter();
        targets
            .extend(kinds.filter(|kind| self.admits(*kind)).map(|kind| (FaultTarget::new(kind, &self.name), ALWAYS)));
        for (target, versions) in targets {
            let faults = history.faults.iter().filter(|fault| fault.last().digest.target == target.to_string());
            objects.extend(faults.map(|fault| (&fault.uid, versions.clone())));
        }
        let objects = objects.into_iter().map(|(uid, versions)| (uid.as_str(), versions));
        Ok(Scope::Objects(objects.into_group_map()))
    }

    /// Whether a request belongs in the focused timeline. If the focus is a pod, the requests that the pod made belong.
    /// For any other object, the requests about an object of the same name belong, such as those about a Node's
    /// remediation.
    pub(super) fn concerns(&self, ApiRequest { pod, target, .. }: &ApiRequest) -> bool {
        match self.kind {
            Some(FocusKind::Target(TargetKind::Pod)) => pod.to_string() == self.name,
            _ => target.name.as_ref() == Some(&ObjectKey::parse(&self.name).name),
        }
    }

    fn admits(&self, kind: TargetKind) -> bool {
        self.kind.is_none_or(|wanted| wanted == FocusKind::Target(kind))
    }

    fn pick<'a, D: Digest>(&self, kind: TargetKind, lives: &'a Lives<D>) -> impl Iterator<Item = &'a Life<D>> {
        lives.iter().filter(move |life| self.admits(kind) && life.key.name == self.name)
    }
}

/// A host's states from a Machine's claim on it up to and including its release, or `None` if there was no claim.
pub(super) fn tenancy<'a>(machine: &Life<Machine>, host: &'a Life<Host>) -> Option<&'a [State<Host>]> {
    let is_claimed = |state: &State<Host>| is_tenant(machine, &state.digest);
    let (first, last) = (host.states.iter().position(is_claimed)?, host.states.iter().rposition(is_claimed)?);
    Some(&host.states[first..host.states.len().min(last + 2)])
}

/// The range of resourceVersions in which the Machine had the host (see [`tenancy`]).
fn tenancy_versions(machine: &Life<Machine>, host: &Life<Host>) -> Option<Versions> {
    let states = tenancy(machine, host)?;
    let release = states.last().filter(|state| !is_tenant(machine, &state.digest));
    Some(states.first()?.from..=release.map_or(u64::MAX, |release| release.from))
}

fn is_tenant(machine: &Life<Machine>, host: &Host) -> bool {
    host.consumer_uid.as_ref().is_none_or(|uid| *uid == machine.uid)
        && host.consumer.as_ref().is_some_and(|key| *key == machine.key.to_string())
}
