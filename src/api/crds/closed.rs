//! Makes the generated CRD schemas strict, so that a `spec` accepts exactly the fields that OpenShift's does, with the
//! same limits on their values.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::schema::{Schema, any_object, flag, list, number, object, one_of, text, texts, tls_profile};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const MAC_ADDRESS: &str = "^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$";

/// Completes a CRD's `spec` with the fields that OpenShift has and our Rust types omit, and makes the `spec` refuse any
/// other field. The CRD is returned unchanged if `additions` has no entry for its kind.
pub fn with_closed_spec(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let Some(Schema(additions)) = additions(&crd.spec.names.kind) else { return crd };
    let roots = crd.spec.versions.iter_mut().filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut());
    for spec in roots.filter_map(|root| root.properties.as_mut()?.get_mut("spec")) {
        let mut schema = json!(spec);
        json_patch::merge(&mut schema, &additions);
        refuse_unknown_fields(&mut schema);
        // The schema is converted through a JSON string, because `serde_json::from_value` would compile a second
        // deserializer for this large type.
        *spec = serde_json::from_str(&schema.to_string()).expect("the additions are schemas");
    }
    crd
}

/// Makes each object in a schema refuse the fields that it does not list. An object that lists no fields, such as a
/// providerSpec, is defined by another component and still accepts any field.
fn refuse_unknown_fields(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
        fields.values_mut().for_each(refuse_unknown_fields);
        keywords.remove(KEEPS_UNKNOWN);
    }
    keywords.get_mut("items").into_iter().for_each(refuse_unknown_fields);
}

/// Returns the schema of the `spec` fields that OpenShift has and our types omit, since fauxmetal has no use for them.
fn additions(kind: &str) -> Option<Schema> {
    Some(match kind {
        "Machine" => machine(),
        "MachineSet" => object([("template", object([("metadata", template_metadata()), ("spec", machine())]))]),
        "BareMetalHost" => host(),
        "MachineConfigPool" => pool(),
        "KubeletConfig" => kubelet_config(),
        "PerformanceProfile" => object([("globallyDisableIrqLoadBalancing", flag())]),
        "Tuned" => tuned(),
        "ClusterVersion" => cluster_version(),
        "MachineHealthCheck" | "MachineConfig" | "Metal3Remediation" | "Metal3RemediationTemplate" => object([]),
        _ => return None,
    })
}

fn machine() -> Schema {
    object([("metadata", template_metadata())])
}

fn template_metadata() -> Schema {
    let identity = ["apiVersion", "kind", "name", "uid"];
    let owner = texts(&identity).and("blockOwnerDeletion", flag()).and("controller", flag()).requiring(&identity);
    texts(&["generateName", "name", "namespace"]).and("ownerReferences", list(owner))
}

fn host() -> Schema {
    let either = || flag().with("enum", [true, false]);
    let firmware = object([
        ("simultaneousMultithreadingEnabled", either()),
        ("sriovEnabled", either()),
        ("virtualizationEnabled", either()),
    ]);
    let image = object([("checksumType", one_of(&["md5", "sha256", "sha512", "auto"])), ("ociAuthSecretName", text())])
        .and("format", one_of(&["raw", "qcow2", "vdi", "vmdk", "live-iso"]));
    let taint = texts(&["effect", "key", "value"]).and("timeAdded", text().with("format", "date-time"));
    texts(&["description", "hardwareProfile", "preprovisioningNetworkDataName"])
        .and("firmware", firmware)
        .and("image", image)
        .and("metaData", texts(&["name", "namespace"]))
        .and("networkData", texts(&["name", "namespace"]))
        .and("networkInterfaces", list(network_interface()))
        .and("raid", raid())
        .and("rootDeviceHints", device_hints())
        .and("taints", list(taint.requiring(&["effect", "key"])))
}

fn network_interface() -> Schema {
    let attachment = object([("name", text().with("maxLength", 253)), ("namespace", text().with("maxLength", 63))]);
    let port = object([("portID", text()), ("switchID", text().matching(MAC_ADDRESS))]);
    object([
        ("hostNetworkAttachment", attachment),
        ("macAddress", text().matching(MAC_ADDRESS)),
        ("name", text().matching("^[a-zA-Z0-9._-]+$")),
        ("switchPort", port.requiring(&["portID", "switchID"])),
    ])
}

fn device_hints() -> Schema {
    texts(&["deviceName", "hctl", "model", "serialNumber", "vendor", "wwn", "wwnVendorExtension", "wwnWithExtension"])
        .and("minSizeGigabytes", number().at_least(0))
        .and("rotational", flag())
}

fn raid() -> Schema {
    let volume =
        |levels| object([("level", one_of(levels)), ("sizeGibibytes", number().at_least(0))]).requiring(&["level"]);
    let in_hardware = volume(&["0", "1", "2", "5", "6", "1+0", "5+0", "6+0"])
        .and("controller", text())
        .and("name", text().with("maxLength", 64))
        .and("numberOfPhysicalDisks", number().at_least(1))
        .and("physicalDisks", list(text()))
        .and("rotational", flag());
    let in_software = volume(&["0", "1", "1+0"])
        .and("physicalDisks", list(device_hints()).with("minItems", 2))
        .and("rootVolume", flag());
    object([
        ("hardwareRAIDVolumes", list(in_hardware).nullable()),
        ("softwareRAIDVolumes", list(in_software).with("maxItems", 2).nullable()),
    ])
}

fn pool() -> Schema {
    let label = "([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\\-]{0,61}[a-zA-Z0-9])";
    let lower = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let name = || text().with("minLength", 1).with("maxLength", 253);
    let image_set = object([("name", name().matching(&format!("^{label}(\\.{label})*$")))]).requiring(&["name"]);
    object([
        ("configuration", texts(&["apiVersion", "fieldPath", "kind", "namespace", "resourceVersion", "uid"])),
        ("osImageStream", object([("name", name().matching(&format!("^{lower}(\\.{lower})*$")))]).requiring(&["name"])),
        ("pinnedImageSets", list(image_set).with("maxItems", 100)),
    ])
}

fn kubelet_config() -> Schema {
    object([("logLevel", number().at_least(0).with("maximum", 10)), ("tlsSecurityProfile", tls_profile())])
}

fn tuned() -> Schema {
    let condition = texts(&["label", "value"]).and("type", one_of(&["node", "pod"])).and("match", list(any_object()));
    let operand =
        object([("debug", flag()), ("verbosity", number()), ("tunedConfig", object([("reapply_sysctl", flag())]))]);
    let recommendation = object([
        ("match", list(condition.requiring(&["label"]))),
        ("operand", operand),
        ("priority", number().at_least(0)),
        ("profile", text().with("minLength", 1)),
    ]);
    object([
        ("managementState", text().matching("^(Managed|Unmanaged|Force|Removed)$")),
        ("profile", list(object([("name", text().with("minLength", 1))]))),
        ("recommend", list(recommendation)),
    ])
}

/// Returns the schema of the fields in a ClusterVersion's `spec` that OpenShift has and our Rust type omits. Any
/// capability name is accepted, since the names change with each release.
fn cluster_version() -> Schema {
    let capabilities = texts(&["baselineCapabilitySet"]).and("additionalEnabledCapabilities", list(text()));
    let update = texts(&["image", "version"]).and("architecture", one_of(&["Multi", ""])).and("force", flag());
    let update = update
        .obeying(
            "self.?architecture.orValue('') == '' || self.?image.orValue('') == ''",
            "cannot set both Architecture and Image",
        )
        .obeying(
            "self.?architecture.orValue('') == '' || self.?version.orValue('') != ''",
            "Version must be set if Architecture is set",
        );
    let exception = texts(&["group", "kind", "name", "namespace"]).and("unmanaged", flag());
    texts(&["channel", "upstream"])
        .and("capabilities", capabilities)
        .and("desiredUpdate", update)
        .and("overrides", list(exception.requiring(&["group", "kind", "name", "namespace", "unmanaged"])))
}
