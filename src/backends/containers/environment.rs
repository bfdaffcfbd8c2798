//! A container's environment variables, and the downward API.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::{Container, EnvFromSource, EnvVar, Pod, ResourceFieldSelector},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;

use super::sources::{Sources, ValueSource};
use crate::{
    api::meta::Meta,
    model::{quantity, sandbox::Allocatable},
};

pub type Environment = BTreeMap<String, String>;

pub fn sources(container: &Container) -> impl Iterator<Item = ValueSource> {
    let whole = container.env_from.iter().flatten().filter_map(whole_source).map(|(source, _)| source);
    whole.chain(container.env.iter().flatten().filter_map(keyed_source).map(|(source, ..)| source))
}

fn whole_source(from: &EnvFromSource) -> Option<(ValueSource, Option<bool>)> {
    let secret = from.secret_ref.as_ref().map(|it| (ValueSource::Secret(it.name.clone()), it.optional));
    secret.or_else(|| from.config_map_ref.as_ref().map(|it| (ValueSource::ConfigMap(it.name.clone()), it.optional)))
}

fn keyed_source(variable: &EnvVar) -> Option<(ValueSource, &String, Option<bool>)> {
    let from = variable.value_from.as_ref()?;
    let secret = from.secret_key_ref.as_ref().map(|it| (ValueSource::Secret(it.name.clone()), &it.key, it.optional));
    secret.or_else(|| {
        from.config_map_key_ref.as_ref().map(|it| (ValueSource::ConfigMap(it.name.clone()), &it.key, it.optional))
    })
}

/// Returns the variables for Services in `links`, plus the variables that the pod's spec sets, which override them. The
/// image's variables are not included. An error has the real kubelet's wording.
pub fn of(
    pod: &Pod,
    container: &Container,
    allocatable: &Allocatable,
    sources: &Sources,
    links: Environment,
) -> Result<Environment, String> {
    let (text, mut environment) = (|bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned(), links);
    for from in container.env_from.iter().flatten() {
        let Some((source, is_optional)) = whole_source(from) else { continue };
        let (prefix, data) = (from.prefix.as_deref().unwrap_or_default(), sources.get(&source, is_optional)?);
        environment.extend(
            data.into_iter().flat_map(|data| &data.values).map(|(key, value)| (format!("{prefix}{key}"), text(value))),
        );
    }
    for variable in container.env.iter().flatten() {
        let from = variable.value_from.clone().unwrap_or_default();
        let value = if let Some((source, key, is_optional)) = keyed_source(variable) {
            match sources.get(&source, is_optional)?.and_then(|data| data.values.get(key)) {
                None if is_optional != Some(true) => return Err(missing_key(pod, &source, key)),
                value => value.map(text),
            }
        } else if let Some(field) = from.field_ref {
            Some(pod_field(pod, &field.field_path))
        } else if let Some(resource) = from.resource_field_ref {
            Some(resource_field(pod, allocatable, &resource, &container.name))
        } else {
            Some(expand(variable.value.as_deref().unwrap_or_default(), &environment))
        };
        environment.extend(value.map(|value| (variable.name.clone(), value)));
    }
    Ok(environment)
}

fn missing_key(pod: &Pod, source: &ValueSource, key: &str) -> String {
    let (kind, name) = match source {
        ValueSource::Secret(name) => ("Secret", name.as_str()),
        ValueSource::ConfigMap(name) => ("ConfigMap", name.as_str()),
        ValueSource::Token { .. } => ("token", ""),
    };
    format!("couldn't find key {key} in {kind} {}", pod.key().sibling(name))
}

/// Replaces each `$(NAME)` with the variable's value, if the variable is defined. Outside such a reference, `$$`
/// becomes `$`.
pub fn expand(text: &str, environment: &Environment) -> String {
    expand_with(text, |name| environment.get(name).cloned())
}

/// Lists the variables that a text refers to and that have no value, or an empty one.
pub fn unset_in(text: &str, environment: &Environment) -> Vec<String> {
    let mut unset = Vec::new();
    expand_with(text, |name| {
        unset.extend(environment.get(name).is_none_or(String::is_empty).then(|| name.to_owned()));
        None
    });
    unset
}

fn expand_with(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let (replacement, after) = match after.strip_prefix('(').and_then(|it| it.split_once(')')) {
            Some((name, after)) => (value_of(name).unwrap_or_else(|| format!("$({name})")), after),
            None => ("$".to_owned(), after.strip_prefix('$').unwrap_or(after)),
        };
        expanded.extend([before, &replacement]);
        rest = after;
    }
    expanded + rest
}

/// Returns the value of a downward API field. The API server has already refused any path that is not handled here.
pub fn pod_field(pod: &Pod, path: &str) -> String {
    let lines = |map: &BTreeMap<String, String>| map.iter().map(|(key, value)| format!("{key}={value:?}")).join("\n");
    let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
    let value = match path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        Some(("metadata.labels", key)) => pod.label(key).map(str::to_owned),
        Some((_, key)) => pod.annotation(key).map(str::to_owned),
        None => match path {
            "metadata.name" => pod.metadata.name.clone(),
            "metadata.namespace" => pod.namespace(),
            "metadata.uid" => pod.uid(),
            "metadata.labels" => Some(lines(pod.labels())),
            "metadata.annotations" => Some(lines(pod.annotations())),
            "spec.nodeName" => spec.and_then(|spec| spec.node_name.clone()),
            "spec.serviceAccountName" => spec.and_then(|spec| spec.service_account_name.clone()),
            "status.hostIP" | "status.hostIPs" => status.and_then(|status| status.host_ip.clone()),
            "status.podIP" | "status.podIPs" => status.and_then(|status| status.pod_ip.clone()),
            _ => None,
        },
    };
    value.unwrap_or_default()
}

/// Returns a container's resource request or limit, in units of the field's divisor and rounded up. An unset limit
/// falls back to the pod's limit, and then to the Node's allocatable amount. An unset request gives 0.
pub fn resource_field(
    pod: &Pod,
    allocatable: &Allocatable,
    field: &ResourceFieldSelector,
    own_container: &str,
) -> String {
    let name = field.container_name.as_deref().filter(|name| !name.is_empty()).unwrap_or(own_container);
    let mut containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
    let resources = containers.find(|it| it.name == name).and_then(|it| it.resources.clone()).unwrap_or_default();
    let of_pod = pod.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.limits.as_ref());
    let (lists, resource) = match field.resource.split_once('.') {
        Some(("limits", resource)) if resource.starts_with("hugepages-") => (vec![resources.limits.as_ref()], resource),
        Some(("limits", resource)) => (vec![resources.limits.as_ref(), of_pod, Some(allocatable)], resource),
        other => (vec![resources.requests.as_ref()], other.map_or("", |(_, resource)| resource)),
    };
    let thousandths = |amount: Option<&Quantity>| {
        u128::try_from(quantity::parse_millis(&amount?.0).ok()?).ok().filter(|amount| *amount > 0)
    };
    let amount = lists.into_iter().flatten().find_map(|list| thousandths(list.get(resource))).unwrap_or(0);
    amount.div_ceil(thousandths(field.divisor.as_ref()).unwrap_or(1000)).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn environment(container: &Value, sources: &Sources) -> Result<Environment, String> {
        let pod: Pod = from_value(
            json!({"metadata": {"namespace": "n", "labels": {"a/b": "c"}}, "spec": {"containers": [container]}}),
        )
        .unwrap();
        of(&pod, &pod.spec.as_ref().unwrap().containers[0], &Allocatable::new(), sources, Environment::new())
    }

    #[test]
    fn later_variables_override_and_refer_to_earlier_ones() {
        let container = json!({
            "name": "main",
            "resources": {"limits": {"cpu": "1500m"}},
            "envFrom": [{"prefix": "P_", "configMapRef": {"name": "m"}}, {"secretRef": {"name": "none", "optional": true}}],
            "env": [
                {"name": "P_B", "value": "$(P_A) $$(P_A) $(UNSET) 5$"},
                {"name": "LABEL", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['a/b']"}}},
                {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "0"}}},
            ],
        });
        let sources = Sources::default().with(ValueSource::ConfigMap("m".into()), &[("A", "1"), ("B", "2")]);
        let found = environment(&container, &sources).unwrap();
        assert_eq!(["P_B", "LABEL", "CPUS"].map(|name| &found[name]), ["1 $(P_A) $(UNSET) 5$", "c", "2"]);
    }

    #[test]
    fn a_missing_source_or_key_is_named() {
        let container =
            json!({"name": "main", "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]});
        assert_eq!(environment(&container, &Sources::default()).unwrap_err(), r#"secret "s" not found"#);
        let empty = Sources::default().with(ValueSource::Secret("s".into()), &[]);
        assert_eq!(environment(&container, &empty).unwrap_err(), "couldn't find key k in Secret n/s");
    }
}
