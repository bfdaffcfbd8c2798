//! The `spec` of a Route. OpenShift validates it in code, and the rules here give the same messages.

use crate::api::crds::schema::{Schema, list, number, number_or_text, object, one_of, text, texts};

const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const SHORT_LABEL: &str = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";

pub fn spec() -> Schema {
    let names = |label: &str| format!("^({label}([.]{label})*)?$");
    let host = text()
        .with("maxLength", 253)
        .obeying(&format!("self.matches('{}')", names(LABEL)), "host must conform to DNS 952 subdomain conventions");
    let path = text()
        .obeying("self == '' || self.startsWith('/')", "path must begin with /")
        .obeying("!self.contains('#') && !self.contains(' ')", "cannot contain # or spaces");
    let target_port = number_or_text().obeying("self != 0 && self != ''", "Required value");
    let actions = object([("request", headers("req")), ("response", headers("res"))]);
    let unless_passthrough = |rule: &str| format!("self.?tls.?termination.orValue('') != 'passthrough' || {rule}");
    object([
        ("alternateBackends", list(backend()).with("maxItems", 3)),
        ("host", host),
        ("httpHeaders", object([("actions", actions)])),
        ("path", path),
        ("port", object([("targetPort", target_port)]).requiring(&["targetPort"])),
        ("subdomain", text().with("maxLength", 253).matching(&names(SHORT_LABEL))),
        ("tls", tls()),
        ("to", backend()),
        ("wildcardPolicy", one_of(&["None", "Subdomain"]).by_default("None")),
    ])
    .requiring(&["to"])
    .obeying(&unless_passthrough("self.?path.orValue('') == ''"), "passthrough termination does not support paths")
    .obeying(
        &unless_passthrough(
            "size(self.?httpHeaders.?actions.?request.orValue([])) + size(self.?httpHeaders.?actions.?response.orValue([])) == 0",
        ),
        "only edge and re-encrypt routes are supported for providing customized headers.",
    )
    .obeying(
        "self.wildcardPolicy != 'Subdomain' || self.?host.orValue('') != ''",
        "host name not specified for wildcard policy",
    )
    .obeying("self.wildcardPolicy == oldSelf.wildcardPolicy", "wildcardPolicy: field is immutable")
}

fn backend() -> Schema {
    object([
        ("kind", one_of(&["Service"]).by_default("Service")),
        ("name", text().with("minLength", 1)),
        ("weight", number().at_least(0).at_most(256).by_default(100)),
    ])
    .requiring(&["name"])
}

fn tls() -> Schema {
    const FILES: [&str; 4] = ["caCertificate", "certificate", "destinationCACertificate", "key"];
    let lacks = |field: &str| format!("self.?{field}.orValue('') == ''");
    let lacks_external = lacks("externalCertificate.?name");
    texts(&FILES)
        .and("externalCertificate", texts(&["name"]))
        .and("insecureEdgeTerminationPolicy", one_of(&["None", "Allow", "Redirect", ""]))
        .and("termination", one_of(&["edge", "passthrough", "reencrypt"]))
        .requiring(&["termination"])
        .obeying(
            &format!("self.termination != 'passthrough' || {} && {lacks_external}", FILES.map(lacks).join(" && ")),
            "passthrough termination does not support certificates",
        )
        .obeying(
            &format!("self.termination != 'edge' || {}", lacks("destinationCACertificate")),
            "edge termination does not support destination certificates",
        )
        .obeying(
            &format!("{} || {lacks_external}", lacks("certificate")),
            "cannot specify both tls.certificate and tls.externalCertificate",
        )
        .obeying(
            "self.termination != 'passthrough' || self.?insecureEdgeTerminationPolicy.orValue('') != 'Allow'",
            "invalid value for InsecureEdgeTerminationPolicy option, acceptable values are None, Redirect, or empty",
        )
}

/// The schema of a list of changes to the headers of requests (`req`) or of responses (`res`). A value may use some of
/// HAProxy's syntax.
fn headers(direction: &str) -> Schema {
    let sample = format!(
        r"(\{{[-+]?[QXE](,[-+]?[QXE])*\}})?\[({direction}\.hdr\([0-9A-Za-z-]+\)|ssl_c_der)(,(lower|base64))*\]"
    );
    let value = text().with("maxLength", 16384).matching(&format!("^(%(%|{sample})|[^%[:cntrl:]])+$"));
    let action =
        object([("set", object([("value", value)]).requiring(&["value"])), ("type", one_of(&["Set", "Delete"]))])
            .requiring(&["type"])
            .obeying(
                "has(self.set) == (self.type == 'Set')",
                "set is required when type is Set, and forbidden otherwise",
            );
    let name = text().with("maxLength", 255).matching("^[-!#$%&'*+.0-9A-Z^_`a-z|~]+$").obeying(
        "!(self.lowerAscii() in ['strict-transport-security', 'proxy', 'cookie', 'set-cookie'])",
        "the following headers may not be modified using this API: strict-transport-security, proxy, cookie, set-cookie",
    );
    list(object([("action", action), ("name", name)]).requiring(&["action", "name"]))
        .with("maxItems", 20)
        .keyed_by(&["name"])
}
