//! Judges a new pod by its namespace's LimitRanges and ResourceQuotas, as the API server's admission plugins do.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use k8s_openapi::{
    api::core::v1::{Container, LimitRange, LimitRangeItem, Pod, PodSpec, ResourceQuota},
    apimachinery::pkg::api::resource::Quantity,
};
use serde_json::json;

use crate::{
    api::meta::Meta,
    engine::{ObjectId, View},
    model::{
        amounts::Amounts,
        quantity,
        reason::{Code, Reason, Remedy},
    },
};

/// Lists each LimitRange that refuses the pod.
pub fn outside_ranges(view: &View, workload: &ObjectId, pod: &Pod) -> Vec<Reason> {
    let ranges = view.all_in::<LimitRange>(&workload.key.namespace);
    let spec = with_defaults(pod, &ranges);
    let refusal = |range: &&LimitRange| {
        let breach = items(range).find_map(|item| breach_of(item, &spec))?;
        let reason = Reason::new(Code::OutsideLimitRange, format!("LimitRange {} {breach}", range.key()));
        Some(reason.naming([ObjectId::of(*range)]).with_remedy(Remedy::Edit(workload.clone())))
    };
    ranges.iter().filter_map(refusal).collect()
}

/// Lists each quota that refuses the pod. `lacking` is how many such pods the workload needs.
pub fn over_quotas(view: &View, workload: &ObjectId, pod: &Pod, lacking: i32) -> Vec<Reason> {
    let namespace = &workload.key.namespace;
    let spec = with_defaults(pod, &view.all_in(namespace));
    let quotas = view.all_in::<ResourceQuota>(namespace).into_iter().filter(|quota| covers_every_pod(quota));
    quotas.filter_map(|quota| unstated(quota, &spec, workload).or_else(|| exceeded(quota, &spec, lacking))).collect()
}

fn items(range: &LimitRange) -> impl Iterator<Item = &LimitRangeItem> {
    range.spec.iter().flat_map(|spec| &spec.limits)
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten())
}

/// Returns the pod's spec with each container's default requests and limits filled in. A missing request is taken from
/// the container's own limit if it has one, and otherwise from the LimitRanges.
fn with_defaults(pod: &Pod, ranges: &[&LimitRange]) -> PodSpec {
    type List = Option<BTreeMap<String, Quantity>>;
    let fill_in = |list: &mut List, defaults: &List| {
        for (name, amount) in defaults.iter().flatten() {
            list.get_or_insert_default().entry(name.clone()).or_insert_with(|| amount.clone());
        }
    };
    let mut spec = pod.spec.clone().unwrap_or_default();
    for container in chain(&mut spec.containers, spec.init_containers.iter_mut().flatten()) {
        let resources = container.resources.get_or_insert_default();
        fill_in(&mut resources.requests, &resources.limits);
        for item in ranges.iter().flat_map(|range| items(range)).filter(|item| item.type_ == "Container") {
            fill_in(&mut resources.requests, &item.default_request);
            fill_in(&mut resources.limits, &item.default);
        }
    }
    spec
}

/// Describes the first bound of one item of a LimitRange that the pod breaks.
fn breach_of(item: &LimitRangeItem, spec: &PodSpec) -> Option<String> {
    match item.type_.as_str() {
        "Container" => containers(spec).find_map(|container| {
            let resources = container.resources.as_ref();
            let (bound, amount) = breach(item, &Amounts::requested(resources), &Amounts::limited(resources))?;
            Some(format!("allows a container {bound}, and container {} has {amount}", container.name))
        }),
        "Pod" => {
            let totals = [Amounts::requested, Amounts::limited].map(|side| Amounts::of_pod(spec, side));
            let (bound, amount) = breach(item, &totals[0], &totals[1])?;
            Some(format!("allows a pod {bound}, and the pod has {amount}"))
        }
        _ => None,
    }
}

/// Finds the first bound of a LimitRange's item that these requests and limits break. Returns two descriptions: that of
/// the bound, and that of the offending amount.
fn breach(item: &LimitRangeItem, requests: &Amounts, limits: &Amounts) -> Option<(String, String)> {
    let stated = |what: &str, resource: &str, amount: Option<i128>| match amount {
        Some(amount) => format!("a {what} of {}", format_amount(resource, amount)),
        None => format!("no {what}"),
    };
    let too_little = Amounts::of(item.min.as_ref()).iter().find_map(|(resource, least)| {
        let request = requests.stated(resource);
        let bound = format!("no less than {} {resource}", format_amount(resource, least));
        request.is_none_or(|request| request < least).then(|| (bound, stated("request", resource, request)))
    });
    let too_much = Amounts::of(item.max.as_ref()).iter().find_map(|(resource, most)| {
        let bound = format!("at most {} {resource}", format_amount(resource, most));
        match (limits.stated(resource), requests.stated(resource)) {
            (limit, _) if limit.is_none_or(|limit| limit > most) => Some((bound, stated("limit", resource, limit))),
            (_, request) => (request? > most).then(|| (bound, stated("request", resource, request))),
        }
    });
    let too_far_apart = item.max_limit_request_ratio.iter().flatten().find_map(|(resource, Quantity(ratio))| {
        let (limit, request) = (limits.stated(resource), requests.stated(resource));
        let most = quantity::parse_millis(ratio).ok()?.saturating_mul(request.unwrap_or_default());
        let amounts = format!("{} and {}", stated("limit", resource, limit), stated("request", resource, request));
        let bound = format!("a {resource} limit of at most {ratio} times its request");
        limit.is_none_or(|limit| limit == 0 || limit.saturating_mul(1000) > most).then_some((bound, amounts))
    });
    too_little.or(too_much).or(too_far_apart)
}

/// Whether a quota has no scopes. A quota with scopes is not judged here, and the API server's refusal is quoted
/// instead.
fn covers_every_pod(quota: &ResourceQuota) -> bool {
    quota.spec.as_ref().is_some_and(|spec| spec.scopes.iter().all(Vec::is_empty) && spec.scope_selector.is_none())
}

/// What an entry of a quota counts.
#[derive(Clone, Copy)]
enum Counted<'a> {
    Pods,
    Requests(&'a str),
    Limits(&'a str),
}

impl<'a> Counted<'a> {
    fn by(entry: &'a str) -> Self {
        match (entry.strip_prefix("requests."), entry.strip_prefix("limits.")) {
            _ if ["pods", "count/pods"].contains(&entry) => Self::Pods,
            (_, Some(resource)) => Self::Limits(resource),
            (resource, None) => Self::Requests(resource.unwrap_or(entry)),
        }
    }
}

/// Explains a quota that refuses the pod because a container does not state its CPU or memory. A quota on either
/// resource requires every container to state its amount.
fn unstated(quota: &ResourceQuota, spec: &PodSpec, workload: &ObjectId) -> Option<Reason> {
    // If the pod has pod-level `resources`, its containers need not state their own.
    spec.resources.is_none().then_some(())?;
    let entries = quota.spec.as_ref()?.hard.as_ref()?.keys();
    let (container, missing) = containers(spec).find_map(|container| {
        let resources = container.resources.as_ref();
        let missing = entries.clone().filter(|entry| match Counted::by(entry) {
            Counted::Requests(name @ ("cpu" | "memory")) => Amounts::requested(resources).stated(name).is_none(),
            Counted::Limits(name @ ("cpu" | "memory")) => Amounts::limited(resources).stated(name).is_none(),
            _ => false,
        });
        Some((&container.name, missing.collect_vec())).filter(|(_, missing)| !missing.is_empty())
    })?;
    let missing = missing.iter().join(", ");
    let message = format!("ResourceQuota {} counts {missing}, which container {container} does not state", quota.key());
    Some(
        Reason::new(Code::OverQuota, message).naming([ObjectId::of(quota)]).with_remedy(Remedy::Edit(workload.clone())),
    )
}

/// Explains a quota that has no room for one more pod. The remedy makes room for all `lacking` pods.
fn exceeded(quota: &ResourceQuota, spec: &PodSpec, lacking: i32) -> Option<Reason> {
    let [requests, limits] = [Amounts::requested, Amounts::limited].map(|side| Amounts::of_pod(spec, side));
    let used = Amounts::of(quota.status.as_ref()?.used.as_ref());
    let (mut shortages, mut raised) = (Vec::new(), BTreeMap::new());
    for (entry, hard) in Amounts::of(quota.spec.as_ref()?.hard.as_ref()).iter() {
        let each = match Counted::by(entry) {
            Counted::Pods => 1000,
            Counted::Requests(resource) => requests.get(resource),
            Counted::Limits(resource) => limits.get(resource),
        };
        let with = |pods: i32| used.get(entry).saturating_add(each.saturating_mul(pods.into()));
        if each > 0 && with(1) > hard {
            let [used, hard, each] = [used.get(entry), hard, each].map(|amount| format_amount(entry, amount));
            shortages.push(format!("{entry}: {used} of {hard} used, and a pod needs {each}"));
        }
        if each > 0 && with(lacking) > hard {
            raised.insert(entry, format_amount(entry, with(lacking)));
        }
    }
    (!shortages.is_empty()).then(|| {
        let message = format!("ResourceQuota {} has no room ({})", quota.key(), shortages.join("; "));
        let raise = Remedy::Patch(ObjectId::of(quota), json!({"spec": {"hard": raised}}));
        Reason::new(Code::OverQuota, message).naming([ObjectId::of(quota)]).with_remedy(raise)
    })
}

/// Formats thousandths of a resource's unit as an exact quantity.
fn format_amount(resource: &str, millis: i128) -> String {
    let is_in_bytes = ["memory", "storage", "hugepages"].iter().any(|word| resource.contains(word));
    match u64::try_from(millis / 1000) {
        _ if millis % 1000 != 0 => format!("{millis}m"),
        Ok(bytes) if is_in_bytes && bytes.is_multiple_of(1024) => quantity::format_bytes(bytes),
        _ => (millis / 1000).to_string(),
    }
}
