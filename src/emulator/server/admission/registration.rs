//! The configurations that tell the API server of the webhooks.

use std::convert::Infallible;

use itertools::Itertools;
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations, ServiceReference,
        ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{ResourceExt, api::ApiResource};
use url::Url;

use crate::{
    api::{
        keys::MANAGED_BY,
        meta::{Meta, ObjectKey},
    },
    controllers::{
        descriptor::{
            Options,
            webhook::{Handler, Webhook},
        },
        registry,
        served::WEBHOOKS,
    },
    engine::{Effect, FIELD_MANAGER, Object, Plan, Planner, View},
    model::shorthand::strings,
};

/// A webhook's usual timeout. If the emulator is frozen, each webhook that matches a write delays it by this long.
const TIMEOUT_SECONDS: i32 = 3;
/// The timeout of mandatory webhooks (`failurePolicy: Fail`), whose timing out would fail the write. It is also used
/// for webhooks with side effects, which may themselves wait for the API server.
const LONG_TIMEOUT_SECONDS: i32 = 10;

/// How the API server calls the webhooks.
#[derive(Clone, Debug)]
pub struct Registration {
    pub address: Address,
    /// The port of the emulator's HTTPS listener.
    pub port: u16,
    /// The CA certificate, in PEM, with which the API server verifies the emulator's certificate.
    pub authority: Vec<u8>,
    /// The user name under which the emulator calls the API server.
    pub own_user: String,
}

/// Where the API server finds the HTTPS listener.
#[derive(Clone, Debug)]
pub enum Address {
    Url(Url),
    /// The API server calls this Service, at the same port number as the listener's.
    Service(ObjectKey),
}

impl Address {
    /// The name that the server's certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Url(url) => url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            Self::Service(ObjectKey { namespace, name }) => format!("{name}.{namespace}.svc"),
        }
    }

    fn client_config(&self, port: u16, path: &str) -> WebhookClientConfig {
        match self {
            Self::Url(url) => {
                let url = format!("{}{path}", url.as_str().trim_end_matches('/'));
                WebhookClientConfig { url: Some(url), ..WebhookClientConfig::default() }
            }
            Self::Service(key) => {
                let ObjectKey { namespace, name } = key.clone();
                let service =
                    ServiceReference { namespace, name, path: Some(path.to_owned()), port: Some(port.into()) };
                WebhookClientConfig { service: Some(service), ..WebhookClientConfig::default() }
            }
        }
    }
}

/// A planner that creates the webhook configurations, restores them when they are deleted or edited, and removes any
/// configuration that has no webhook left.
fn maintainer(registration: Registration, webhooks: Vec<Webhook>) -> Planner {
    let by_configuration = webhooks.into_iter().into_group_map_by(|it| (it.configuration, it.is_mutating));
    Planner::single(move |view| -> Plan<Infallible> {
        let writes = by_configuration.iter().filter_map(|(&(name, is_mutating), webhooks)| {
            let entries = webhooks.iter().map(|webhook| registration.entry(webhook));
            if is_mutating {
                keep(view, name, |it: &mut MutatingWebhookConfiguration| {
                    it.webhooks = Some(entries.map(mutating).collect())
                })
            } else {
                keep(view, name, |it: &mut ValidatingWebhookConfiguration| it.webhooks = Some(entries.collect()))
            }
        });
        writes.chain(removals(view, |name, is_mutating| !by_configuration.contains_key(&(name, is_mutating)))).collect()
    })
}

/// A planner that deletes the configurations that a [`maintainer`] made, so that the user can reuse their names.
fn remover() -> Planner {
    Planner::single(|view| -> Plan<Infallible> { Plan::from_iter(removals(view, |_, _| true)) })
}

/// Deletes each of our configurations for which `is_unwanted`, given its name and whether it is mutating, is true.
fn removals<'a>(view: &View<'a>, is_unwanted: impl Fn(&'a str, bool) -> bool) -> Vec<Effect> {
    fn of_kind<'a, K: Object>(view: &View<'a>, is_unwanted: impl Fn(&'a str) -> bool) -> Vec<Effect> {
        let ours = view.all::<K>().into_iter().filter(|it| it.label(MANAGED_BY) == Some(FIELD_MANAGER));
        ours.filter(|it| is_unwanted(it.short_name())).map(Effect::delete).collect()
    }
    let mutating = of_kind::<MutatingWebhookConfiguration>(view, |name| is_unwanted(name, true));
    [mutating, of_kind::<ValidatingWebhookConfiguration>(view, |name| is_unwanted(name, false))].concat()
}

fn keep<K: Object + Default>(view: &View, name: &str, fill: impl FnOnce(&mut K)) -> Option<Effect> {
    let complete = |configuration: &mut K| {
        configuration.meta_mut().name = Some(name.to_owned());
        configuration.labels_mut().insert(MANAGED_BY.to_owned(), FIELD_MANAGER.to_owned());
        fill(configuration);
    };
    if let Some(stored) = view.named::<K>(name) {
        return Effect::patch(stored, complete);
    }
    let mut new = K::default();
    complete(&mut new);
    Some(Effect::create(&new))
}

impl Registration {
    /// Returns the planner that creates the emulator's MutatingWebhookConfigurations and
    /// ValidatingWebhookConfigurations and keeps them up to date. If the webhooks are disabled, the planner deletes
    /// those objects instead.
    pub fn planner(self, options: &Options) -> Planner {
        let planner = if WEBHOOKS.runs(options) { maintainer(self, registry::webhooks(options)) } else { remover() };
        planner.part_of(WEBHOOKS.name.as_str())
    }

    /// Builds a webhook's entry in its configuration. Every default is spelled out, so that the entry compares equal to
    /// the form that the API server stores.
    fn entry(&self, webhook: &Webhook) -> ValidatingWebhook {
        let ApiResource { group, version, .. } = webhook.kind.api_resource();
        let has_side_effect = matches!(webhook.handler, Handler::DeleteUnusedCrd);
        let is_named = (!webhook.only_names.is_empty()).then(|| MatchCondition {
            name: "is-named".to_owned(),
            expression: format!("object.metadata.name in {}", serde_json::json!(webhook.only_names)),
        });
        let is_concerned =
            webhook.condition.map(|it| MatchCondition { name: "is-concerned".to_owned(), expression: it.to_owned() });
        let rule = RuleWithOperations {
            api_groups: strings(&[&group]),
            api_versions: strings(&[&version]),
            operations: strings(webhook.operations),
            resources: Some(
                webhook.endpoints.iter().map(|suffix| format!("{}{suffix}", webhook.kind.plural)).collect(),
            ),
            scope: Some("*".to_owned()),
        };
        ValidatingWebhook {
            name: webhook.name.to_owned(),
            admission_review_versions: vec!["v1".to_owned()],
            client_config: WebhookClientConfig {
                ca_bundle: Some(ByteString(self.authority.clone())),
                ..self.address.client_config(self.port, &webhook.path())
            },
            rules: Some(vec![rule]),
            failure_policy: Some(if webhook.is_mandatory { "Fail" } else { "Ignore" }.to_owned()),
            side_effects: if has_side_effect { "NoneOnDryRun" } else { "None" }.to_owned(),
            timeout_seconds: Some(if has_side_effect || webhook.is_mandatory {
                LONG_TIMEOUT_SECONDS
            } else {
                TIMEOUT_SECONDS
            }),
            match_conditions: Some(
                [self.is_not_a_controller()].into_iter().chain(is_named).chain(is_concerned).collect(),
            ),
            match_policy: Some("Equivalent".to_owned()),
            namespace_selector: Some(LabelSelector::default()),
            object_selector: Some(LabelSelector::default()),
        }
    }

    /// A match condition that skips the webhook for the controllers' own writes, since a call costs the API server
    /// about as much as the write. It checks the field manager as well as the user name, because other writers act as
    /// the same user: commands such as `up --apply`, and tests that share their kubeconfig with `fauxmetal run`.
    fn is_not_a_controller(&self) -> MatchCondition {
        let expression = format!(
            "request.userInfo.username != {} || !has(request.options.fieldManager) \
             || request.options.fieldManager != '{FIELD_MANAGER}'",
            serde_json::json!(self.own_user)
        );
        MatchCondition { name: "not-the-emulator".to_owned(), expression }
    }
}

fn mutating(entry: ValidatingWebhook) -> MutatingWebhook {
    MutatingWebhook {
        name: entry.name,
        admission_review_versions: entry.admission_review_versions,
        client_config: entry.client_config,
        rules: entry.rules,
        failure_policy: entry.failure_policy.clone(),
        side_effects: entry.side_effects,
        timeout_seconds: entry.timeout_seconds,
        match_conditions: entry.match_conditions,
        match_policy: entry.match_policy,
        namespace_selector: entry.namespace_selector,
        object_selector: entry.object_selector,
        // A webhook with `failurePolicy: Fail` is called again if a later webhook changes the object, so that it sees
        // that change too.
        reinvocation_policy: Some(
            if entry.failure_policy.as_deref() == Some("Fail") { "IfNeeded" } else { "Never" }.to_owned(),
        ),
    }
}
