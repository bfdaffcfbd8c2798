//! OData's metadata and service documents, with which generic clients and DMTF's validators discover the service.

use itertools::Itertools;
use serde_json::{Value, json};

use super::resource::Resource;

/// The versioned schemas that documents name in `@odata.type`.
const SCHEMAS: [(&str, &str); 7] = [
    ("ComputerSystem", "v1_13_0"),
    ("EthernetInterface", "v1_0_2"),
    ("Manager", "v1_3_1"),
    ("ServiceRoot", "v1_5_0"),
    ("Session", "v1_0_2"),
    ("SessionService", "v1_0_2"),
    ("VirtualMedia", "v1_4_0"),
];
const COLLECTIONS: [&str; 5] = ["ComputerSystem", "EthernetInterface", "Manager", "Session", "VirtualMedia"];

pub fn service_document() -> Value {
    let named = [
        ("Service", Resource::Root),
        ("Systems", Resource::Systems),
        ("Managers", Resource::Managers),
        ("SessionService", Resource::SessionService),
        ("Sessions", Resource::Sessions),
    ];
    let entries = named.map(|(name, resource)| json!({"name": name, "kind": "Singleton", "url": resource.to_string()}));
    json!({"@odata.context": Resource::Metadata.to_string(), "value": entries})
}

pub fn metadata() -> String {
    let reference = |schema: &str, namespaces: &[&str]| {
        let includes = namespaces.iter().map(|name| format!(r#"<edmx:Include Namespace="{name}"/>"#)).join("");
        format!(
            r#"<edmx:Reference Uri="http://redfish.dmtf.org/schemas/v1/{schema}_v1.xml">{includes}</edmx:Reference>"#
        )
    };
    let versioned = SCHEMAS.map(|(schema, version)| reference(schema, &[schema, &format!("{schema}.{version}")]));
    let collections = COLLECTIONS.map(|of| format!("{of}Collection")).map(|schema| reference(&schema, &[&schema]));
    let references = versioned.iter().chain(&collections).join("\n");
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<edmx:Edmx xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx" Version="4.0">
{references}
<edmx:DataServices><Schema xmlns="http://docs.oasis-open.org/odata/ns/edm" Namespace="Service">
<EntityContainer Name="Service" Extends="ServiceRoot.v1_5_0.ServiceContainer"/>
</Schema></edmx:DataServices>
</edmx:Edmx>
"#
    )
}
