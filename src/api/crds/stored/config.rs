//! The `spec` of each kind with which an administrator configures the whole cluster.

use serde_json::json;

use crate::api::crds::schema::{
    Schema, flag, label_selector, list, map, number, object, one_of, text, texts, tls_profile,
};

/// The platform names, separated by spaces. The leading space makes the empty string a valid name too.
const PLATFORMS: &str = " AWS Azure BareMetal GCP Libvirt OpenStack None VSphere oVirt IBMCloud KubeVirt EquinixMetal \
    PowerVS AlibabaCloud Nutanix External";
const PORT: &str = "([0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";

pub fn api_server() -> Schema {
    let profile = || one_of(&["Default", "WriteRequestBodies", "AllRequestBodies", "None"]);
    let rule =
        object([("group", text().with("minLength", 1)), ("profile", profile())]).requiring(&["group", "profile"]);
    let audit =
        object([("customRules", list(rule).keyed_by(&["group"])), ("profile", profile().by_default("Default"))]);
    let certificate = object([("names", list(text()).with("maxItems", 64)), ("servingCertificate", reference())]);
    let tls = tls_profile()
        .obeying(
            "!has(self.type) || {'Old': has(self.old), 'Intermediate': has(self.intermediate), \
             'Modern': has(self.modern), 'Custom': has(self.custom)}[self.type]",
            "type is set, but the corresponding field is unset",
        )
        .obeying(
            "has(self.type) || !(has(self.old) || has(self.intermediate) || has(self.modern) || has(self.custom))",
            "one of the profiles is set but 'type' field is empty",
        );
    object([
        ("additionalCORSAllowedOrigins", list(text())),
        ("audit", audit.by_default(json!({"profile": "Default"}))),
        ("clientCA", reference()),
        ("encryption", object([("type", one_of(&["", "identity", "aescbc", "aesgcm"]))])),
        ("servingCerts", object([("namedCertificates", list(certificate).with("maxItems", 32))])),
        ("tlsSecurityProfile", tls),
    ])
}

pub fn proxy() -> Schema {
    texts(&["httpProxy", "httpsProxy", "noProxy"]).and("readinessEndpoints", list(text())).and("trustedCA", reference())
}

pub fn network() -> Schema {
    let policy = object([]).and_each(&["allowedCIDRs", "rejectedCIDRs"], &list(text()));
    let toleration = texts(&["effect", "key", "operator", "value"]).and("tolerationSeconds", number());
    let placement = object([("nodeSelector", map(text())), ("tolerations", list(toleration))]);
    let diagnostics = object([("mode", one_of(&["", "All", "Disabled"]))])
        .and_each(&["sourcePlacement", "targetPlacement"], &placement)
        .obeying(
            "self.?mode.orValue('') != 'Disabled' || !has(self.sourcePlacement) && !has(self.targetPlacement)",
            "cannot set networkDiagnostics.sourcePlacement and networkDiagnostics.targetPlacement when \
             networkDiagnostics.mode is Disabled",
        );
    texts(&["networkType"])
        .and("clusterNetwork", list(texts(&["cidr"]).and("hostPrefix", number().at_least(0))))
        .and("externalIP", object([("autoAssignCIDRs", list(text())), ("policy", policy)]))
        .and("networkDiagnostics", diagnostics)
        .and("serviceNetwork", list(text()))
        .and("serviceNodePortRange", text().matching(&format!("^{PORT}-{PORT}$")))
}

pub fn dns() -> Schema {
    let role = text().matching("^arn:(aws|aws-cn|aws-us-gov):iam::[0-9]{12}:role/.*$");
    let platform = object([("aws", object([("privateZoneIAMRole", role)])), ("type", one_of(&["", "AWS"]))])
        .requiring(&["type"])
        .obeying(
            "has(self.aws) == (self.type == 'AWS')",
            "aws configuration is required when platform is AWS, and forbidden otherwise",
        );
    let zone = texts(&["id"]).and("tags", map(text()));
    texts(&["baseDomain"]).and("platform", platform).and_each(&["privateZone", "publicZone"], &zone)
}

pub fn ingress() -> Schema {
    let route = object([("servingCertKeyPairSecret", reference())])
        .and_each(&["hostname", "name", "namespace"], &text().with("minLength", 1))
        .requiring(&["hostname", "name", "namespace"]);
    let aws = object([("type", one_of(&["NLB", "Classic"]))]).requiring(&["type"]);
    let platform = object([("aws", aws), ("type", one_of(&Vec::from_iter(PLATFORMS.split(' '))))]);
    let hsts = object([
        ("domainPatterns", list(text()).with("minItems", 1)),
        ("includeSubDomainsPolicy", one_of(&["RequireIncludeSubDomains", "RequireNoIncludeSubDomains", "NoOpinion"])),
        ("maxAge", object([]).and_each(&["largestMaxAge", "smallestMaxAge"], &number().at_least(0).at_most(i32::MAX))),
        ("namespaceSelector", label_selector()),
        ("preloadPolicy", one_of(&["RequirePreload", "RequireNoPreload", "NoOpinion"])),
    ]);
    texts(&["appsDomain", "domain"])
        .and("componentRoutes", list(route).keyed_by(&["namespace", "name"]))
        .and("loadBalancer", object([("platform", platform)]))
        .and("requiredHSTSPolicies", list(hsts.requiring(&["domainPatterns"])))
}

pub fn console() -> Schema {
    object([("authentication", object([("logoutRedirect", text().matching(r"^$|^https://?[^\s<>]+$"))]))])
}

pub fn scheduler() -> Schema {
    texts(&["defaultNodeSelector"])
        .and("mastersSchedulable", flag())
        .and("policy", reference())
        .and("profile", one_of(&["", "LowNodeUtilization", "HighNodeUtilization", "NoScoring"]))
}

pub fn provisioning() -> Schema {
    let exporter = object([("sensorCollectionInterval", number().at_least(60).by_default(60))])
        .and_each(&["disableDefaultPrometheusRules", "enabled"], &flag());
    texts(&["provisioningDHCPRange", "provisioningIP", "provisioningInterface", "provisioningNetworkCIDR"])
        .and("bootIsoSource", one_of(&["local", "http"]))
        .and("preProvisioningOSDownloadURLs", texts(&["initramfsURL", "isoURL", "kernelURL", "rootfsURL"]))
        .and("prometheusExporter", exporter.requiring(&["enabled"]))
        .and("provisioningNetwork", one_of(&["Managed", "Unmanaged", "Disabled"]))
        .and("provisioningOSDownloadURL", text())
        .and("unsupportedConfigOverrides", texts(&["ironicAgentImage"]))
        .and_each(&["additionalNTPServers", "externalIPs", "provisioningMacAddresses"], &list(text()))
        .and_each(&["disableVirtualMediaTLS", "provisioningDHCPExternal", "provisioningDNS"], &flag())
        .and_each(&["virtualMediaViaExternalNetwork", "watchAllNamespaces"], &flag())
}

/// A reference to a Secret or a ConfigMap in the namespace `openshift-config`.
fn reference() -> Schema {
    texts(&["name"]).requiring(&["name"])
}
