//! Gives a Route its host and its defaults, as OpenShift's own API server does before it validates the Route.

use crate::{
    api::{
        admission_config::{IngressConfig, IngressSpec, SINGLETON},
        meta::Meta,
        route::{Route, RouteSpec},
    },
    controllers::descriptor::webhook::{self, Denial, Request, Webhook},
    engine::View,
};

const HOST_GENERATED: &str = "openshift.io/host.generated";
/// The domain under which a Route's `spec.host` is generated if the cluster has no ingress domain configured.
const FALLBACK_DOMAIN: &str = "router.default.svc.cluster.local";

pub fn webhook() -> Webhook {
    Webhook {
        condition: Some("request.operation == 'CREATE' || object.?spec != oldObject.?spec"),
        ..Webhook::admitting("fauxmetal", "default.route.openshift.io", admit)
    }
}

fn admit(view: &View, request: &Request, route: &mut Route) -> Result<(), Denial> {
    // The name is generated from `generateName` here, because `spec.host` is made from the name, and the API server
    // would generate it only after admission.
    if let (None, Some(prefix)) = (&route.metadata.name, &route.metadata.generate_name) {
        route.metadata.name = Some(prefix.chars().chain(request.uid.chars().take(5)).collect());
    }
    let stored = request.old_object.as_ref().and_then(|old| webhook::decode(old).ok());
    complete(view, request.namespace.as_deref().unwrap_or_default(), stored.as_ref(), route);
    Ok(())
}

pub fn complete(view: &View, namespace: &str, stored: Option<&Route>, route: &mut Route) {
    fill_in_defaults(&mut route.spec);
    match stored {
        _ if !route.spec.host.is_empty() => {}
        Some(stored) => route.spec.host.clone_from(&stored.spec.host),
        None if route.spec.subdomain.is_empty() && route.spec.wildcard_policy != "Subdomain" => {
            let config = view.named::<IngressConfig>(SINGLETON).map(|config| &config.spec);
            let mut domains = config.into_iter().flat_map(|IngressSpec { domain, apps_domain }| [apps_domain, domain]);
            let domain = domains.find(|it| !it.is_empty()).map_or(FALLBACK_DOMAIN, String::as_str);
            route.spec.host = format!("{}-{namespace}.{domain}", route.short_name().replace('.', "-"));
            route.annotate(HOST_GENERATED, true);
        }
        None => {}
    }
}

/// Fills in the fields that are empty. The CRD's own defaults cover only absent fields, and Go clients send empty ones.
fn fill_in_defaults(spec: &mut RouteSpec) {
    let default = |field: &mut String, value: &str| {
        if field.is_empty() {
            value.clone_into(field);
        }
    };
    default(&mut spec.wildcard_policy, "None");
    spec.to.iter_mut().chain(&mut spec.alternate_backends).for_each(|backend| default(&mut backend.kind, "Service"));
    let Some(tls) = &mut spec.tls else { return };
    if tls.destination_ca_certificate.is_empty() {
        default(&mut tls.termination, "edge");
    }
    if ["Edge", "Passthrough", "Reencrypt"].contains(&tls.termination.as_str()) {
        tls.termination.make_ascii_lowercase();
    }
}
