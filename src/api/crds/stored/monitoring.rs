//! The `spec` of each of the Prometheus operator's kinds.

use crate::api::crds::schema::{
    Schema, flag, label_selector, list, map, number, number_or_text, object, one_of, text, texts,
};

const DURATION: &str = "^(0|(([0-9]+)y)?(([0-9]+)w)?(([0-9]+)d)?(([0-9]+)h)?(([0-9]+)m)?(([0-9]+)s)?(([0-9]+)ms)?)$";
const BYTES: &str = "(^0|([0-9]*[.])?[0-9]+((K|M|G|T|E|P)i?)?B)$";
const QUANTITY: &str =
    r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$";

pub fn service_monitor() -> Schema {
    let with_files = tls().and_each(&["caFile", "certFile", "keyFile"], &text());
    monitor()
        .and("endpoints", list(endpoint().and("bearerTokenFile", text()).and("tlsConfig", with_files)))
        .and("serviceDiscoveryRole", one_of(&["Endpoints", "EndpointSlice"]))
        .and("targetLabels", list(text()))
        .requiring(&["endpoints", "selector"])
}

pub fn pod_monitor() -> Schema {
    let endpoint = endpoint().and("portNumber", number().at_least(1).at_most(65535)).and("tlsConfig", tls());
    monitor().and("podMetricsEndpoints", list(endpoint)).requiring(&["selector"])
}

pub fn rules() -> Schema {
    let rule = texts(&["alert", "record"])
        .and_each(&["annotations", "labels"], &map(text()))
        .and("expr", number_or_text())
        .and("for", duration())
        .and("keep_firing_for", duration().with("minLength", 1));
    let group = object([
        ("name", text().with("minLength", 1)),
        ("labels", map(text())),
        ("limit", number()),
        ("partial_response_strategy", text().matching("^(?i)(abort|warn)?$")),
        ("rules", list(rule.requiring(&["expr"]))),
    ]);
    let group = group.and_each(&["interval", "query_offset"], &duration()).requiring(&["name"]);
    object([("groups", list(group).keyed_by(&["name"]))])
}

/// The fields that a `ServiceMonitor` and a `PodMonitor` have in common.
fn monitor() -> Schema {
    let protocol = one_of(&[
        "PrometheusProto",
        "OpenMetricsText0.0.1",
        "OpenMetricsText1.0.0",
        "PrometheusText0.0.4",
        "PrometheusText1.0.0",
    ]);
    object([
        ("attachMetadata", object([("node", flag())])),
        ("bodySizeLimit", text().matching(BYTES)),
        ("fallbackScrapeProtocol", protocol.clone()),
        ("jobLabel", text()),
        ("namespaceSelector", object([("any", flag()), ("matchNames", list(text()))])),
        ("nativeHistogramMinBucketFactor", number_or_text().matching(QUANTITY)),
        ("podTargetLabels", list(text())),
        ("scrapeClass", text().with("minLength", 1)),
        ("scrapeProtocols", list(protocol).with("x-kubernetes-list-type", "set")),
        ("selector", label_selector()),
        ("selectorMechanism", one_of(&["RelabelConfig", "RoleSelector"])),
    ])
    .and_each(&["convertClassicHistogramsToNHCB", "scrapeClassicHistograms"], &flag())
    .and_each(&["keepDroppedTargets", "nativeHistogramBucketLimit", "sampleLimit", "targetLimit"], &number())
    .and_each(&["labelLimit", "labelNameLengthLimit", "labelValueLengthLimit"], &number())
}

fn endpoint() -> Schema {
    let oauth2 = proxy_settings()
        .and("clientId", secret_or_config_map())
        .and("clientSecret", key_reference())
        .and("endpointParams", map(text()))
        .and("scopes", list(text()))
        .and("tlsConfig", tls())
        .and("tokenUrl", text().with("minLength", 1));
    proxy_settings()
        .and("authorization", texts(&["type"]).and("credentials", key_reference()))
        .and("basicAuth", object([]).and_each(&["password", "username"], &key_reference()))
        .and("bearerTokenSecret", key_reference())
        .and("oauth2", oauth2.requiring(&["clientId", "clientSecret", "tokenUrl"]))
        .and("params", map(list(text())))
        .and("scheme", one_of(&["http", "https", "HTTP", "HTTPS"]))
        .and("targetPort", number_or_text())
        .and_each(&["path", "port"], &text())
        .and_each(&["interval", "scrapeTimeout"], &duration())
        .and_each(&["metricRelabelings", "relabelings"], &list(relabeling()))
        .and_each(&["enableHttp2", "filterRunning", "followRedirects"], &flag())
        .and_each(&["honorLabels", "honorTimestamps", "trackTimestampsStaleness"], &flag())
}

fn relabeling() -> Schema {
    let actions = "Replace Keep Drop HashMod LabelMap LabelDrop LabelKeep Lowercase Uppercase KeepEqual DropEqual";
    let spellings = Vec::from_iter(actions.split(' ').flat_map(|action| [action.to_lowercase(), action.to_owned()]));
    texts(&["regex", "replacement", "separator", "targetLabel"])
        .and("action", text().with("enum", spellings).by_default("replace"))
        .and("modulus", number())
        .and("sourceLabels", list(text()))
}

fn proxy_settings() -> Schema {
    texts(&["noProxy"])
        .and("proxyConnectHeader", map(list(key_reference())))
        .and("proxyFromEnvironment", flag())
        .and("proxyUrl", text().matching("^(http|https|socks5)://.+$"))
}

fn tls() -> Schema {
    texts(&["serverName"])
        .and("insecureSkipVerify", flag())
        .and("keySecret", key_reference())
        .and_each(&["ca", "cert"], &secret_or_config_map())
        .and_each(&["maxVersion", "minVersion"], &one_of(&["TLS10", "TLS11", "TLS12", "TLS13"]))
}

fn secret_or_config_map() -> Schema {
    object([]).and_each(&["configMap", "secret"], &key_reference())
}

fn key_reference() -> Schema {
    texts(&["key"]).and("name", text().by_default("")).and("optional", flag()).requiring(&["key"])
}

fn duration() -> Schema {
    text().matching(DURATION)
}
