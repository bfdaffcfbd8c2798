//! Checks that each namespace has its own range of user IDs and the right Pod Security level, and that every object
//! that asks for a certificate gets one.

use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration,
    core::v1::{ConfigMap, Namespace, Secret, Service},
    rbac::v1::RoleBinding,
};

use crate::{
    api::{
        meta::{Meta, ObjectKey},
        security::UID_RANGE,
    },
    engine::Verb,
    simulation::{
        objects::{AUTHORITY_KEY, INJECT_AUTHORITY, SERVING_SECRET, SHOP},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![a_namespace_keeps_its_ids, no_two_namespaces_share_ids],
    every_second: &[],
    once_converged: rules![
        every_namespace_has_ids,
        the_pod_security_level_follows_the_grant,
        every_namespace_has_the_authority,
        every_webhook_that_asks_has_the_authority,
        every_service_has_its_own_certificate
    ],
};

const AUTHORITY: &str = crate::controllers::descriptor::FakeAuthority::CERTIFICATE;
const AUTHORITY_MAP: &str = "openshift-service-ca.crt";

fn a_namespace_keeps_its_ids(write: &EmulatorWrite) -> Option<String> {
    let (before, after) = write.update::<Namespace>()?;
    let lost = before.annotation(UID_RANGE).filter(|ids| Some(*ids) != after.annotation(UID_RANGE))?;
    Some(format!("namespace {} lost the IDs {lost}", before.short_name()))
}

fn no_two_namespaces_share_ids(write: &EmulatorWrite) -> Option<String> {
    let namespace = write.after::<Namespace>()?;
    let ids = namespace.annotation(UID_RANGE)?;
    let shares = |other: &&Namespace| other.id() != namespace.id() && other.annotation(UID_RANGE) == Some(ids);
    let other = write.cluster.all().find(shares)?;
    Some(format!("namespaces {} and {} both have the IDs {ids}", namespace.short_name(), other.short_name()))
}

fn every_namespace_has_ids(present: &Present) -> Option<String> {
    let lacks_ids = |it: &&Namespace| it.annotation(UID_RANGE).is_none() && !present.is_refused(*it, &[Verb::Patch]);
    Some(format!("namespace {} has no IDs", present.cluster.all().find(lacks_ids)?.short_name()))
}

fn the_pod_security_level_follows_the_grant(present: &Present) -> Option<String> {
    let shop = present.cluster.named::<Namespace>(SHOP).filter(|shop| !present.is_refused(*shop, &[Verb::Patch]))?;
    let due = if present.cluster.all::<RoleBinding>().next().is_some() { "privileged" } else { "restricted" };
    let level = shop.label("pod-security.kubernetes.io/warn");
    (level != Some(due)).then(|| format!("namespace {SHOP} has the level {level:?}, not {due}"))
}

fn every_namespace_has_the_authority(present: &Present) -> Option<String> {
    let lacks_it = |namespace: &&Namespace| {
        let map = present.cluster.get::<ConfigMap>(&ObjectKey::new(namespace.short_name(), AUTHORITY_MAP));
        map.and_then(|map| map.data.as_ref()?.get(AUTHORITY_KEY)).is_none_or(|text| text != AUTHORITY)
    };
    let refusal = present.last_refusal_by_name::<ConfigMap>(AUTHORITY_MAP, &[Verb::Create, Verb::Patch]);
    let namespace = present.cluster.all().find(lacks_it).filter(|_| !present.still_holds(refusal))?;
    Some(format!("namespace {} lacks the authority's certificate", namespace.short_name()))
}

fn every_webhook_that_asks_has_the_authority(present: &Present) -> Option<String> {
    let lacks_it = |it: &&ValidatingWebhookConfiguration| {
        let mut bundles = it.webhooks.iter().flatten().map(|webhook| webhook.client_config.ca_bundle.as_ref());
        it.annotation(INJECT_AUTHORITY).is_some()
            && bundles.any(|bundle| bundle.is_none_or(|bundle| bundle.0 != AUTHORITY.as_bytes()))
            && !present.is_refused(*it, &[Verb::Patch])
    };
    Some(format!("webhook {} lacks the authority's certificate", present.cluster.all().find(lacks_it)?.short_name()))
}

/// Checks that each Service that asks for a certificate owns the Secret. A Secret left by an earlier Service of the
/// same name does not count, since the garbage collector is about to delete it.
fn every_service_has_its_own_certificate(present: &Present) -> Option<String> {
    present.cluster.all::<Service>().find_map(|service| {
        let name = service.annotation(SERVING_SECRET)?;
        let secret = present.cluster.get::<Secret>(&service.key().sibling(name));
        let mut owners = secret.into_iter().flat_map(|secret| secret.metadata.owner_references.iter().flatten());
        (!owners.any(|owner| owner.uid == service.id()) && !present.is_creation_refused::<Secret>(name))
            .then(|| format!("Service {} has no certificate", service.short_name()))
    })
}
