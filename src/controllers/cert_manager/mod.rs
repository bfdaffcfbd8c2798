//! The part of cert-manager that operators use for their webhooks: self-signed and CA [`issuers`], [`certificate`]s,
//! and the [`injection`] of CA certificates.
//!
//! A Certificate is signed directly. There are no CertificateRequests, and no pods.

mod certificate;
mod injection;
mod issuers;

use std::sync::Arc;

use itertools::chain;

use crate::{
    api::{
        cert_manager::{Certificate, ClusterIssuer, Issuer},
        crds::cert_manager_kinds,
    },
    controllers::{
        certificates,
        descriptor::{Controller, Name, Needs, Options, Right, Why, may},
        trimmed,
    },
    engine::{Planner, Verb::PatchStatus, Watch},
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("cert-manager"),
    needs: Needs::CertManager,
    watches: |_| [own_watches(), certificates::watches()].concat(),
    planners,
    webhooks: |_| Vec::new(),
    crds: |_| cert_manager_kinds(),
    rights: |_| rights(),
    why: Why::given(|view| view.settings().has_cert_manager).reading_only(own_watches),
};

fn own_watches() -> Vec<Watch> {
    vec![Watch::of::<Issuer>(), Watch::of::<ClusterIssuer>(), Watch::of::<Certificate>(), trimmed::secrets()]
}

fn planners(options: &Options) -> Vec<Planner> {
    let authority = Arc::clone(&options.service_authority);
    let own = [
        Planner::for_each(issuers::plan_issuer),
        Planner::for_each(issuers::plan_cluster_issuer),
        Planner::for_each(move |view, certificate| certificate::plan(view, certificate, &*authority)),
    ];
    chain(own, injection::planners()).collect()
}

fn rights() -> Vec<Right> {
    let own = [may::<Issuer>(&[PatchStatus]), may::<ClusterIssuer>(&[PatchStatus]), may::<Certificate>(&[PatchStatus])];
    chain(own, certificates::rights()).collect()
}

#[cfg(test)]
mod tests;
