//! The schema of a SecurityContextConstraints. OpenShift defaults and validates it in admission plugins, and the rules
//! here give the same messages.
//!
//! The API server accepts a CEL rule only if its cost is bounded, so each list that a rule reads has a generous
//! `maxItems`.

use serde_json::json;

use crate::api::crds::schema::{Schema, flag, list, number, object, one_of, text, texts};

const SWITCHES: [&str; 7] = [
    "allowHostDirVolumePlugin",
    "allowHostIPC",
    "allowHostNetwork",
    "allowHostPID",
    "allowHostPorts",
    "allowPrivilegedContainer",
    "readOnlyRootFilesystem",
];
const SYSCTL: &str = r"^([a-z0-9]([-_a-z0-9]*[a-z0-9])?\.)*([a-z0-9][-_a-z0-9]*)?[a-z0-9*]$";

pub fn root() -> Schema {
    let names = |name: Schema| list(name.with("maxLength", 253)).with("maxItems", 128).nullable();
    let sysctls = names(text().matching(SYSCTL))
        .with("maxItems", 64)
        .obeying("size(self) == 1 || !('*' in self)", "if '*' is present, must not specify other sysctls");
    let volumes = names(text())
        .obeying("size(self) == 1 || !('none' in self)", "if 'none' is specified, no other values are allowed");
    let users = object([("type", one_of(&["MustRunAs", "MustRunAsNonRoot", "MustRunAsRange", "RunAsAny"]))])
        .and("uid", number().at_least(0))
        .and_each(&["uidRangeMax", "uidRangeMin"], &number());
    let se_linux = object([
        ("seLinuxOptions", texts(&["level", "role", "type", "user"])),
        ("type", one_of(&["MustRunAs", "RunAsAny"])),
    ]);
    let schema = object([
        ("allowPrivilegeEscalation", flag().by_default(true)),
        ("allowedFlexVolumes", list(object([("driver", text().with("minLength", 1))]).requiring(&["driver"]))),
        ("defaultAllowPrivilegeEscalation", flag()),
        ("priority", number().at_least(0).nullable()),
        ("runAsUser", users.requiring(&["type"])),
        ("seLinuxContext", se_linux.requiring(&["type"])),
        ("seccompProfiles", list(text())),
        ("userNamespaceLevel", one_of(&["AllowHostLevel", "RequirePodLevel"]).by_default("AllowHostLevel")),
        ("volumes", volumes),
    ])
    .and_each(&SWITCHES, &flag().by_default(false))
    .and_each(&["allowedCapabilities", "defaultAddCapabilities", "requiredDropCapabilities"], &names(text()))
    .and_each(&["allowedUnsafeSysctls", "forbiddenSysctls"], &sysctls)
    .and_each(&["fsGroup", "supplementalGroups"], &groups())
    .and_each(&["groups", "users"], &list(text()).by_default(json!([])));
    with_consistent_fields(schema.requiring(&["runAsUser", "seLinuxContext"]))
}

fn groups() -> Schema {
    let range = object([])
        .and_each(&["max", "min"], &number().at_least(0))
        .obeying("self.?min.orValue(0) <= self.?max.orValue(0)", "min cannot be greater than max");
    object([
        ("ranges", list(range).with("maxItems", 1024)),
        ("type", one_of(&["MustRunAs", "RunAsAny", ""]).by_default("RunAsAny")),
    ])
    .by_default(json!({"type": "RunAsAny"}))
}

fn with_consistent_fields(schema: Schema) -> Schema {
    let is_never_dropped = |schema: Schema, field: &str| {
        schema.obeying(
            &format!(
                "!has(self.{field}) || !has(self.requiredDropCapabilities) \
                 || !self.{field}.exists(name, name in self.requiredDropCapabilities)"
            ),
            &format!("capability is listed in {field} and requiredDropCapabilities"),
        )
    };
    ["allowedCapabilities", "defaultAddCapabilities"]
        .into_iter()
        .fold(schema, is_never_dropped)
        .obeying(
            "!has(self.allowedCapabilities) || !('*' in self.allowedCapabilities) \
             || !has(self.requiredDropCapabilities) || size(self.requiredDropCapabilities) == 0",
            "required capabilities must be empty when all capabilities are allowed by a wildcard",
        )
        .obeying(
            "self.allowPrivilegeEscalation || !self.?defaultAllowPrivilegeEscalation.orValue(false)",
            "Cannot set DefaultAllowPrivilegeEscalation to true without also setting AllowPrivilegeEscalation to true",
        )
        .obeying(
            "!has(self.allowedFlexVolumes) || size(self.allowedFlexVolumes) == 0 || !has(self.volumes) \
             || 'flexVolume' in self.volumes || '*' in self.volumes",
            "volumes does not include 'flexVolume' or '*', so no flex volumes are allowed",
        )
        .obeying(
            "!has(self.allowedUnsafeSysctls) || !has(self.forbiddenSysctls) \
             || !self.allowedUnsafeSysctls.exists(allowed, self.forbiddenSysctls.exists(barred, allowed == barred \
             || allowed.endsWith('*') && barred.startsWith(allowed.substring(0, size(allowed) - 1)) \
             || barred.endsWith('*') && allowed.startsWith(barred.substring(0, size(barred) - 1))))",
            "sysctl overlaps between allowedUnsafeSysctls and forbiddenSysctls",
        )
}
