//! Reads a Machine's providerSpec.

use std::{collections::BTreeMap, iter};

use itertools::Itertools;
use kube::ResourceExt;

use crate::{
    api::{BareMetalHost, BareMetalMachineProviderSpec, CustomDeploy, HostSelector, Image, Machine, MachineSet},
    controllers::machine::pending::Misconfigured,
};

/// What a Machine asks of a host.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub filter: HostFilter,
    spec: BareMetalMachineProviderSpec,
}

impl Request {
    pub fn of(machine: &Machine) -> Result<Self, Misconfigured> {
        Self::read(machine.spec.provider_spec.value.as_ref().unwrap_or(&serde_json::Value::Null))
    }

    pub fn read(value: &serde_json::Value) -> Result<Self, Misconfigured> {
        let spec: BareMetalMachineProviderSpec =
            serde_path_to_error::deserialize(value).map_err(|error| Misconfigured::Unreadable(error.to_string()))?;
        let fields = [("Image.URL", &spec.image.url), ("Image.Checksum", &spec.image.checksum)];
        let missing: Vec<_> = fields.iter().filter(|(_, value)| value.is_empty()).map(|(name, _)| *name).collect();
        if spec.custom_deploy.method.is_empty() && !missing.is_empty() {
            return Err(Misconfigured::Invalid(format!("Missing fields from ProviderSpec: [{}]", missing.join(" "))));
        }
        Ok(Self { filter: HostFilter::parse(&spec.host_selector)?, spec })
    }

    /// Writes the requested image, deploy method and user data into a host's spec, and sets the host online.
    pub(super) fn write_to(&self, host: &mut BareMetalHost) {
        let BareMetalMachineProviderSpec { image, custom_deploy, user_data, .. } = self.spec.clone();
        if !image.url.is_empty() && !image.checksum.is_empty() {
            host.spec.image = Some(Image { url: image.url, checksum: Some(image.checksum), ..Image::default() });
        }
        if !custom_deploy.method.is_empty() {
            host.spec.custom_deploy = Some(CustomDeploy { method: custom_deploy.method });
        }
        if let Some(mut secret) = user_data {
            secret.namespace = secret.namespace.filter(|namespace| !namespace.is_empty()).or(host.namespace());
            host.spec.user_data = Some(secret);
        }
        host.spec.online = true;
    }
}

/// A valid `hostSelector`.
#[derive(Clone, Debug, PartialEq)]
pub struct HostFilter(Vec<(String, Test)>);

#[derive(Clone, Debug, PartialEq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl HostFilter {
    fn parse(selector: &HostSelector) -> Result<Self, Misconfigured> {
        let labels = selector.match_labels.iter().map(|(key, value)| Ok((key.clone(), Test::In(vec![value.clone()]))));
        let expressions = selector.match_expressions.iter().enumerate().map(|(index, requirement)| {
            let test = Test::parse(&requirement.operator, requirement.values.as_deref().unwrap_or_default());
            let at = |cause| Misconfigured::Unreadable(format!("hostSelector.matchExpressions[{index}]: {cause}"));
            Ok((requirement.key.clone(), test.map_err(at)?))
        });
        labels.chain(expressions).collect::<Result<_, _>>().map(Self)
    }

    /// Returns the `hostSelector` of a MachineSet's template, or `None` if no bare-metal Machine can be made from that
    /// template.
    pub(super) fn of_set(set: &MachineSet) -> Option<Self> {
        Some(Request::read(set.spec.template.spec.provider_spec.value.as_ref()?).ok()?.filter)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(key, test)| test.passes(labels.get(key)))
    }

    /// Returns the fewest labels with which a host would match, or `None` if the requirements seem contradictory.
    pub fn example(&self) -> Option<BTreeMap<String, String>> {
        let mut labels = BTreeMap::new();
        for (key, tests) in self.0.iter().map(|(key, test)| (key, test)).into_group_map() {
            let mut candidates = iter::once(None).chain(tests.iter().flat_map(|test| test.examples()).map(Some));
            let value = candidates.find(|value| tests.iter().all(|test| test.passes(value.as_ref())))?;
            labels.extend(value.map(|value| (key.clone(), value)));
        }
        Some(labels)
    }
}

impl Test {
    fn parse(operator: &str, values: &[String]) -> Result<Self, String> {
        let number = |text: &String| text.parse().map_err(|_| format!("{text:?} is not an integer"));
        match (operator.to_lowercase().as_str(), values) {
            ("in", [_, ..]) | ("=" | "==", [_]) => Ok(Self::In(values.to_vec())),
            ("notin", [_, ..]) | ("!=", [_]) => Ok(Self::NotIn(values.to_vec())),
            ("exists", []) => Ok(Self::Exists),
            ("!", []) => Ok(Self::Absent),
            ("gt", [bound]) => number(bound).map(Self::Above),
            ("lt", [bound]) => number(bound).map(Self::Below),
            ("in" | "notin" | "=" | "==" | "!=" | "exists" | "!" | "gt" | "lt", _) => {
                Err(format!("operator {operator:?} cannot take {} values", values.len()))
            }
            _ => Err(format!("operator {operator:?} is not one of in, notin, exists, !, =, ==, !=, gt and lt")),
        }
    }

    /// Returns label values that meet this selector requirement, if it needs the label to be present. No value is a
    /// negative number, since a label value cannot start with `-`.
    fn examples(&self) -> Vec<String> {
        match self {
            Self::In(values) => values.clone(),
            Self::Exists => vec!["yes".to_owned()],
            Self::Above(bound) => vec![bound.saturating_add(1).max(0).to_string()],
            Self::Below(bound) => vec![bound.saturating_sub(1).max(0).to_string()],
            Self::NotIn(_) | Self::Absent => Vec::new(),
        }
    }

    fn passes(&self, label: Option<&String>) -> bool {
        let number = label.and_then(|label| label.parse::<i64>().ok());
        match self {
            Self::In(values) => label.is_some_and(|label| values.contains(label)),
            Self::NotIn(values) => label.is_none_or(|label| !values.contains(label)),
            Self::Exists => label.is_some(),
            Self::Absent => label.is_none(),
            Self::Above(bound) => number.is_some_and(|number| number > *bound),
            Self::Below(bound) => number.is_some_and(|number| number < *bound),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selecting(operator: &str, values: &[&str]) -> Result<Request, Misconfigured> {
        let selector = json!({"matchExpressions": [{"key": "rack", "operator": operator, "values": values}]});
        Request::read(&json!({"customDeploy": {"method": "install_coreos"}, "hostSelector": selector}))
    }

    #[test]
    fn each_operator_picks_its_hosts() {
        let racks = [BTreeMap::new(), [("rack".into(), "1".into())].into(), [("rack".into(), "3".into())].into()];
        let cases: [(_, &[_], _); 8] = [
            ("In", &["1", "2"], [false, true, false]),
            ("notin", &["1"], [true, false, true]),
            ("==", &["3"], [false, false, true]),
            ("!=", &["3"], [true, true, false]),
            ("Exists", &[], [false, true, true]),
            ("!", &[], [true, false, false]),
            ("gt", &["1"], [false, false, true]),
            ("lt", &["3"], [false, true, false]),
        ];
        for (operator, values, expected) in cases {
            let filter = selecting(operator, values).unwrap().filter;
            assert_eq!(racks.each_ref().map(|labels| filter.matches(labels)), expected, "{operator}");
            assert!(filter.matches(&filter.example().unwrap()), "{operator}");
        }
    }

    #[test]
    fn an_example_passes_every_test_of_its_key() {
        let example = |tests: &[Test]| {
            let filter = HostFilter(tests.iter().map(|test| ("rack".to_owned(), test.clone())).collect());
            filter.example().map(|labels| labels.into_values().join(","))
        };
        let values = |values: &str| values.split(',').map(String::from).collect();
        assert_eq!(example(&[Test::In(values("a,b")), Test::NotIn(values("a"))]).as_deref(), Some("b"));
        assert_eq!(example(&[Test::Exists, Test::Above(3), Test::Below(9)]).as_deref(), Some("4"));
        assert_eq!(example(&[Test::NotIn(values("a"))]).as_deref(), Some(""));
        assert_eq!(example(&[Test::Exists, Test::Absent]), None);
        assert_eq!(example(&[Test::Below(0)]), None);
    }

    #[test]
    fn a_bad_spec_names_its_field() {
        let complaint = |value| Request::read(&value).unwrap_err().to_string();
        assert_eq!(complaint(json!({})), "Missing fields from ProviderSpec: [Image.URL Image.Checksum]");
        assert_eq!(complaint(json!({"image": {"url": "u"}})), "Missing fields from ProviderSpec: [Image.Checksum]");
        assert!(complaint(json!({"image": {"checksumType": "md5"}})).contains("image.checksumType: unknown field"));
        assert!(selecting("DoesNotExist", &[]).unwrap_err().to_string().contains("matchExpressions[0]: operator"));
    }
}
