//! Validates a ContainerRuntimeConfig, and generates its files.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector};

use super::{failure::Failure, kind::PoolSettings};
use crate::{
    api::{
        MachineConfigSpec,
        container_runtime_config::{ContainerRuntimeConfig, RuntimeSettings},
    },
    controllers::machine_config::render::IGNITION_VERSION,
    model::{ignition, quantity::parse_millis},
};

const LOG_LEVELS: [&str; 7] = ["error", "fatal", "panic", "warn", "info", "debug", "trace"];
const RUNTIMES: [&str; 2] = ["crun", "runc"];

impl PoolSettings for ContainerRuntimeConfig {
    const NAME_MARK: &str = "-generated-containerruntime";
    const PROGRAM: &str = "ctrcfg";

    fn pool_selector(&self) -> Option<&LabelSelector> {
        self.spec.machine_config_pool_selector.as_ref()
    }

    fn files(&self) -> Result<MachineConfigSpec, Failure> {
        let RuntimeSettings { pids_limit, log_level, log_size_max, overlay_size, default_runtime } =
            &self.spec.container_runtime_config;
        let pids = checked("PidsLimit", pids_limit.filter(|it| *it != 0), |it| *it >= 20 || *it == -1, "20 or more")?;
        let level = one_of("LogLevel", log_level, &LOG_LEVELS)?;
        let runtime = one_of("DefaultRuntime", default_runtime, &RUNTIMES)?;
        let log_size = checked("LogSizeMax", bytes(log_size_max)?, |it| !(1..=8192).contains(it), "more than 8kB")?;
        let overlay = checked("overlaySize", bytes(overlay_size)?, |it| *it > 0, "more than 0")?;

        let crio = |line: String| format!("[crio]\n  [crio.runtime]\n    {line}\n");
        let files = [
            ("/etc/crio/crio.conf.d/01-ctrcfg-pidsLimit", pids.map(|it| crio(format!("pids_limit = {it}")))),
            ("/etc/crio/crio.conf.d/01-ctrcfg-logLevel", level.map(|it| crio(format!("log_level = {it:?}")))),
            ("/etc/crio/crio.conf.d/01-ctrcfg-logSizeMax", log_size.map(|it| crio(format!("log_size_max = {it}")))),
            (
                "/etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime",
                runtime.map(|it| crio(format!("default_runtime = {it:?}"))),
            ),
            (
                "/etc/containers/storage.conf",
                overlay.map(|it| format!("[storage]\n  [storage.options]\n    size = \"{it}\"\n")),
            ),
        ];
        let files = files.into_iter().filter_map(|(path, text)| Some((path, text?))).collect_vec();
        Ok(MachineConfigSpec {
            config: Some(ignition::build(IGNITION_VERSION, &files, &[])),
            ..MachineConfigSpec::default()
        })
    }
}

fn checked<T: ToString>(
    field: &'static str,
    value: Option<T>,
    is_valid: impl Fn(&T) -> bool,
    rule: &str,
) -> Result<Option<T>, Failure> {
    match value {
        Some(value) if !is_valid(&value) => {
            Err(Failure::Invalid { field, value: value.to_string(), rule: rule.to_owned() })
        }
        value => Ok(value),
    }
}

fn one_of<'a>(field: &'static str, word: &'a Option<String>, words: &[&str]) -> Result<Option<&'a str>, Failure> {
    let word = word.as_deref().filter(|word| !word.is_empty());
    checked(field, word, |word| words.contains(word), &format!("one of {}", words.join(", ")))
}

/// Parses a size in bytes. Zero gives `None`, because Go writes zero for a size that was left out.
fn bytes(size: &Option<Quantity>) -> Result<Option<i128>, Failure> {
    let Some(Quantity(text)) = size else { return Ok(None) };
    let invalid = |_| Failure::Invalid { field: "size", value: text.clone(), rule: "a quantity".to_owned() };
    Ok(Some(parse_millis(text).map_err(invalid)? / 1000).filter(|bytes| *bytes != 0))
}
