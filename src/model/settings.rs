//! The cluster's settings. They live in a ConfigMap, so that `why` needs nothing but API objects.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;

use super::shorthand::config_map;
use crate::api::{
    duration::{self, Limit},
    identity::Digest,
    meta::ObjectKey,
};

/// The namespace of the settings' ConfigMap. It is fauxmetal's own namespace, so that the settings survive if the
/// Machine API's namespace is deleted.
pub const SETTINGS_NAMESPACE: &str = "fauxmetal";
pub const SETTINGS_NAME: &str = "settings";
const FORMAT_VERSION: &str = "1";

/// How long the emulated hardware takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Pace {
    /// Steps take no time, apart from the few that would not work without a delay.
    Instant,
    /// Steps take fractions of a second, which is long enough to watch.
    #[default]
    Fast,
    /// Steps take as long as on real servers, often minutes.
    Real,
}

/// An operation that takes time on real hardware. A user names it as the STEP in `--delay STEP=DURATION`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Step {
    Inspect,
    Provision,
    Deprovision,
    Power,
    /// The time from a power change at the BMC until the host controller notices it.
    PowerPoll,
    /// The time from power-on until the Node is Ready.
    Boot,
    PodStart,
    PodStop,
    /// The time from when a kubelet stops until its Node's condition `Ready` becomes `Unknown`.
    NodeLost,
    /// The pause before a failed host operation is tried again.
    Retry,
    /// The time that a ClusterOperator takes to move to a new release.
    OperatorUpdate,
}

impl Pace {
    fn delay(self, step: Step) -> Duration {
        let (instant, fast, real) = match step {
            Step::Inspect => (0, 200, 240_000),
            Step::Provision => (0, 500, 360_000),
            Step::Deprovision => (0, 500, 180_000),
            Step::Power => (0, 100, 10_000),
            // This delay is long whichever `Pace` is chosen. A fence agent powers a host off and then polls the BMC,
            // and it must see the state Off before the host controller notices and powers the host on again.
            Step::PowerPoll => (10_000, 10_000, 60_000),
            Step::Boot => (0, 300, 240_000),
            Step::PodStart | Step::PodStop => (0, 100, 2_000),
            Step::NodeLost => (0, 1_000, 50_000),
            Step::Retry => (100, 500, 60_000),
            Step::OperatorUpdate => (0, 300, 180_000),
        };
        Duration::from_millis(match self {
            Self::Instant => instant,
            Self::Fast => fast,
            Self::Real => real,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub pace: Pace,
    /// Exact delays for single steps, which override the default delays that `pace` gives.
    pub delays: BTreeMap<Step, Duration>,
    pub seed: u64,
    pub deletion_deadline: Limit,
    /// How often a Node's lease is renewed.
    pub lease_period: Duration,
    /// `host:port` of the emulator's Redfish service, for the BMC addresses of new hosts.
    pub bmc_endpoint: Option<String>,
    /// Whether the cluster has our CSI driver.
    pub has_storage: bool,
    /// Whether the cluster has the emulated cert-manager, which `up --cert-manager` adds.
    pub has_cert_manager: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            pace: Pace::default(),
            delays: BTreeMap::new(),
            seed: 0,
            deletion_deadline: Limit::After(Duration::from_mins(10)),
            lease_period: Duration::from_secs(10),
            bmc_endpoint: None,
            has_storage: false,
            has_cert_manager: false,
        }
    }
}

impl Settings {
    pub fn key() -> ObjectKey {
        ObjectKey::new(SETTINGS_NAMESPACE, SETTINGS_NAME)
    }

    /// How long `step` takes for `subject`, which is an object's UID. With `Pace::Real`, delays vary by up to 20%.
    pub fn delay(&self, step: Step, subject: &str) -> Duration {
        match (self.delays.get(&step), self.pace) {
            (Some(exact), _) => *exact,
            (None, Pace::Real) => {
                let spread = Digest::of(&[&self.seed, &subject, &step]).fraction();
                Pace::Real.delay(step).mul_f64(0.8 + 0.4 * spread)
            }
            (None, pace) => pace.delay(step),
        }
    }

    /// Reads the settings from a ConfigMap. Also returns a complaint for each entry that had to be ignored.
    pub fn read(map: &ConfigMap) -> (Self, Vec<String>) {
        let mut settings = Self::default();
        let entries = map.data.iter().flatten();
        let complaints = entries
            .filter_map(|(key, value)| {
                Some(format!("data.{key} is ignored: {}", settings.set(key, value.trim()).err()?))
            })
            .collect();
        (settings, complaints)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        fn named<T>(result: Result<T, impl Display>) -> Result<T, String> {
            result.map_err(|error| error.to_string())
        }
        match key {
            "version" if value == FORMAT_VERSION => {}
            "version" => return Err(format!("this release reads version {FORMAT_VERSION}")),
            "pace" => self.pace = named(value.parse().or(Err("it must be instant, fast or real")))?,
            "seed" => self.seed = named(value.parse())?,
            "deletionDeadline" => self.deletion_deadline = named(value.parse())?,
            "leasePeriod" => self.lease_period = named(duration::parse(value))?.max(Duration::from_secs(1)),
            "bmcEndpoint" => self.bmc_endpoint = Some(value.to_owned()),
            "storage" => self.has_storage = named(value.parse())?,
            "certManager" => self.has_cert_manager = named(value.parse())?,
            _ => {
                let step = key.strip_prefix("delay.").and_then(|step| step.parse().ok());
                self.delays.insert(step.ok_or("there is no such setting")?, named(duration::parse(value))?);
            }
        }
        Ok(())
    }

    pub fn to_config_map(&self) -> ConfigMap {
        let fixed = [
            ("version", FORMAT_VERSION.to_owned()),
            ("pace", self.pace.to_string()),
            ("seed", self.seed.to_string()),
            ("deletionDeadline", self.deletion_deadline.to_string()),
            ("leasePeriod", duration::format(self.lease_period)),
        ];
        let endpoint = self.bmc_endpoint.clone().map(|endpoint| ("bmcEndpoint", endpoint));
        let additions = [("storage", self.has_storage), ("certManager", self.has_cert_manager)];
        let additions = additions.into_iter().filter(|(_, is_there)| *is_there).map(|(key, _)| (key, true.to_string()));
        let fixed = fixed.into_iter().chain(endpoint).chain(additions).map(|(key, value)| (key.to_owned(), value));
        let delays = self.delays.iter().map(|(step, delay)| (format!("delay.{step}"), duration::format(*delay)));
        config_map(Self::key(), fixed.chain(delays).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_read_back_as_written() {
        let settings = Settings {
            pace: Pace::Real,
            delays: [(Step::PodStop, Duration::from_millis(1500))].into(),
            seed: 7,
            deletion_deadline: Limit::Never,
            lease_period: Duration::from_mins(10),
            bmc_endpoint: Some("127.0.0.1:8443".into()),
            has_storage: true,
            has_cert_manager: true,
        };
        assert_eq!(Settings::read(&settings.to_config_map()), (settings, vec![]));
    }

    #[test]
    fn a_bad_entry_is_named_and_spoils_no_other() {
        let data = [("pace".into(), "warp".into()), ("seed".into(), "3".into())].into();
        let (settings, complaints) = Settings::read(&ConfigMap { data: Some(data), ..ConfigMap::default() });
        assert_eq!(settings, Settings { seed: 3, ..Settings::default() });
        assert_eq!(complaints, ["data.pace is ignored: it must be instant, fast or real"]);
    }

    #[test]
    fn the_real_pace_varies_by_a_fifth_and_an_exact_delay_not_at_all() {
        let mut settings = Settings { pace: Pace::Real, ..Settings::default() };
        let delays: Vec<_> = (0..200).map(|uid| settings.delay(Step::Power, &uid.to_string()).as_millis()).collect();
        assert!((8_000..8_400).contains(delays.iter().min().unwrap()));
        assert!((11_600..12_000).contains(delays.iter().max().unwrap()));
        settings.delays.insert(Step::Power, Duration::from_secs(3));
        assert_eq!(settings.delay(Step::Power, "any"), Duration::from_secs(3));
    }
}
