//! Reads a bundle's `metadata` folder, which names its package and channels, and says what else it needs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use kube::{ResourceExt, api::DynamicObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    api::{meta::Meta, olm::CsvSpec},
    cluster::manifests::read,
    controllers::olm::PROPERTIES,
    model::{
        json,
        olm::catalog::{Entry, Need},
    },
};

const ANNOTATIONS_FILE: &str = "metadata/annotations.yaml";
const PACKAGE: &str = "operators.operatorframework.io.bundle.package.v1";
const CHANNELS: &str = "operators.operatorframework.io.bundle.channels.v1";
const DEFAULT_CHANNEL: &str = "operators.operatorframework.io.bundle.channel.default.v1";
/// Two annotations that a bundle's author may put on its ClusterServiceVersion (CSV). `olm.properties` lists further
/// properties of the bundle. `olm.skipRange` gives the versions that can be upgraded directly to this bundle.
const DECLARED_PROPERTIES: &str = "olm.properties";
const SKIP_RANGE: &str = "olm.skipRange";
/// The most characters in a package's name. The name becomes part of several objects' names, which Kubernetes limits to
/// 253 characters, so this limit leaves room for the rest of those names.
const LONGEST_PACKAGE: usize = 120;

pub struct Metadata {
    package: String,
    channels: Vec<String>,
    default_channel: Option<String>,
    dependencies: Vec<Need>,
    properties: Vec<Property>,
}

/// An item of a list of properties or of dependencies.
#[derive(Serialize, Deserialize)]
struct Property {
    #[serde(rename = "type")]
    type_: String,
    /// The value is kept as raw JSON text, since parsing a version such as 4.20 as a number would turn it into 4.2.
    value: Box<RawValue>,
}

#[derive(Serialize)]
struct Properties {
    properties: Vec<Property>,
}

impl Metadata {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = folder.join(ANNOTATIONS_FILE);
        ensure!(file.is_file(), "{} is no OLM bundle: it lacks {ANNOTATIONS_FILE}", folder.display());
        let annotations = section(folder, "annotations")?;
        // Numbers are accepted as text too, since YAML parses an unquoted channel name such as 4.21 as a number.
        let text = |key: &str| match &annotations[key] {
            Value::Number(number) => Some(number.to_string()),
            other => other.as_str().filter(|text| !text.is_empty()).map(str::to_owned),
        };
        let package = text(PACKAGE).with_context(|| format!("{} lacks the annotation {PACKAGE}", file.display()))?;
        ensure!(
            is_valid_name(&package),
            "{} names the package {package:?}; a package's name has up to {LONGEST_PACKAGE} lower-case letters, \
             digits, hyphens and dots, and begins and ends with a letter or a digit",
            file.display()
        );
        let channels = text(CHANNELS).unwrap_or_default();
        let channels = channels.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect();

        let malformed = |name: &str| format!("the {name} in {} are malformed", folder.join("metadata").display());
        let list = |name: &str| -> Result<Vec<Property>> {
            let list: Option<_> = json::decode(&section(folder, name)?).with_context(|| malformed(name))?;
            Ok(list.unwrap_or_default())
        };
        let dependencies = needs(&list("dependencies")?, "").with_context(|| malformed("dependencies"))?;
        let (default_channel, properties) = (text(DEFAULT_CHANNEL), list("properties")?);
        Ok(Self { package, channels, default_channel, dependencies, properties })
    }

    /// Returns the bundle's entry for the catalog, and writes its properties into its CSV, as OLM does.
    pub fn describe(self, csv: &mut DynamicObject, spec: &CsvSpec) -> Result<Entry> {
        let Self { package, channels, default_channel, dependencies, mut properties } = self;
        if let Some(declared) = csv.annotation(DECLARED_PROPERTIES) {
            let declared = serde_json::from_str::<Vec<Property>>(declared);
            properties.extend(declared.with_context(|| format!("cannot read the annotation {DECLARED_PROPERTIES}"))?);
        }
        let foreign = spec.crds.required.iter().filter(|it| spec.crds.owned.iter().all(|own| own.name != it.name));
        let of_crds = foreign.filter(|it| !it.kind.is_empty()).filter_map(|crd| {
            let group = crd.name.split_once('.')?.1.to_owned();
            Some(Need::Api { group, version: crd.version.clone(), kind: crd.kind.clone() })
        });
        let needs = chain!(dependencies, needs(&properties, ".required")?, of_crds).collect();
        if !properties.is_empty() {
            csv.annotate(PROPERTIES, serde_json::to_string(&Properties { properties })?);
        }
        Ok(Entry {
            package,
            name: csv.name_any(),
            version: spec.version.clone(),
            channels,
            default_channel,
            supersedes: chain([&spec.replaces], &spec.skips).filter(|name| !name.is_empty()).cloned().collect(),
            skip_range: csv.annotation(SKIP_RANGE).map(str::to_owned),
            needs,
            is_offered: false,
        })
    }
}

/// Reads the field `name` of the file `metadata/NAME.yaml`. A file or a field that is missing gives null.
fn section(folder: &Path, name: &str) -> Result<Value> {
    let file = folder.join(format!("metadata/{name}.yaml"));
    let documents = if file.is_file() { read::documents(&file) } else { Ok(Vec::new()) };
    let documents = documents.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(documents.iter().find_map(|document| document.get(name)).cloned().unwrap_or_default())
}

/// Returns the packages and APIs that the entries of `list` require. Such an entry has the type `olm.package` or
/// `olm.gvk`, followed by `suffix`. The suffix is `.required` in a list of properties, and empty in a list of
/// dependencies.
fn needs(list: &[Property], suffix: &str) -> Result<Vec<Need>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Package {
        package_name: String,
        #[serde(alias = "versionRange")]
        version: String,
    }
    #[derive(Deserialize)]
    struct Api {
        group: String,
        version: String,
        kind: String,
    }
    let needs = list.iter().filter_map(|Property { type_, value }| match type_.strip_suffix(suffix)? {
        "olm.package" => Some(
            serde_json::from_str(value.get())
                .map(|Package { package_name, version }| Need::Package { name: package_name, range: version }),
        ),
        "olm.gvk" => Some(serde_json::from_str(value.get()).map(|Api { group, version, kind }| Need::Api {
            group,
            version,
            kind,
        })),
        _ => None,
    });
    Ok(needs.try_collect()?)
}

fn is_valid_name(package: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label =
        |it: &str| it.starts_with(is_plain) && it.ends_with(is_plain) && it.chars().all(|c| is_plain(c) || c == '-');
    package.len() <= LONGEST_PACKAGE && package.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn channels_needs_and_properties_come_from_all_their_places() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("metadata")).unwrap();
        for (name, content) in [
            ("annotations", format!("{{{PACKAGE}: acme, {CHANNELS}: 'fast, 4.21', {DEFAULT_CHANNEL}: 4.21}}")),
            ("dependencies", "[{type: olm.package, value: {packageName: base, version: '>1.0.0'}}]".to_owned()),
            ("properties", "[{type: olm.gvk.required, value: {group: a.test, kind: A, version: v1}}]".to_owned()),
        ] {
            fs::write(folder.path().join(format!("metadata/{name}.yaml")), format!("{name}: {content}")).unwrap();
        }
        let declared = r#"[{"type": "olm.maxOpenShiftVersion", "value": 4.20}]"#;
        let csv = json!({"metadata": {"name": "acme.v1", "annotations": {DECLARED_PROPERTIES: declared}}});
        let mut csv: DynamicObject = json::decode(&csv).unwrap();

        let entry = Metadata::read(folder.path()).unwrap().describe(&mut csv, &CsvSpec::default()).unwrap();
        assert_eq!(entry.channels, ["fast", "4.21"]);
        assert_eq!(entry.default_channel.as_deref(), Some("4.21"));
        let base = Need::Package { name: "base".into(), range: ">1.0.0".into() };
        assert_eq!(entry.needs, [base, Need::Api { group: "a.test".into(), version: "v1".into(), kind: "A".into() }]);
        let properties = csv.annotation(PROPERTIES).unwrap();
        assert!(properties.ends_with(r#"{"type":"olm.maxOpenShiftVersion","value":4.20}]}"#), "{properties}");
    }
}
