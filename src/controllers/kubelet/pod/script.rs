//! Reads the annotations by which a user says how a simulated pod behaves.

use std::{fmt::Display, time::Duration};

use k8s_openapi::api::core::v1::Pod;

use crate::api::{
    duration::{self, Limit},
    keys,
    meta::Meta,
};

/// How a pod's simulated containers behave: when they become ready, when and how they exit, and how fast they stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Script {
    pub ready_after: Duration,
    pub run_for: Limit,
    pub exit_code: u8,
    /// How long the containers take to stop. If it is `None`, they take the `pod-stop` delay from the cluster's
    /// settings.
    pub stop_after: Option<Limit>,
}

impl Script {
    /// Reads the simulated behaviour that a pod's annotations ask for. Also returns an error message for each
    /// annotation that was ignored.
    pub fn read(pod: &Pod) -> (Self, Vec<String>) {
        let mut reader = Reader { pod, complaints: Vec::new() };
        let exit_code = |text: &str| text.trim().parse().map_err(|_| format!("{text:?} is not a number from 0 to 255"));
        let mut script = Self {
            ready_after: reader.read(keys::READY_AFTER, duration::parse).unwrap_or_default(),
            run_for: reader.read(keys::RUN_FOR, duration::parse).map_or(Limit::Never, Limit::After),
            exit_code: reader.read(keys::EXIT_CODE, exit_code).unwrap_or_default(),
            stop_after: reader.read(keys::STOP_AFTER, str::parse),
        };
        // `oc debug` would wait for ever on a simulated pod, so its pod fails at once. `oc` then prints the pod's log,
        // which explains that the pod runs no real process.
        if pod.annotation("debug.openshift.io/source-container").is_some() {
            (script.run_for, script.exit_code) = (Limit::After(Duration::ZERO), 1);
        }
        if pod.annotation(keys::EXIT_CODE).is_some() && pod.annotation(keys::RUN_FOR).is_none() {
            reader.complain(keys::EXIT_CODE, format_args!("without {} the pod never exits", keys::RUN_FOR));
        }
        (script, reader.complaints)
    }
}

struct Reader<'a> {
    pod: &'a Pod,
    complaints: Vec<String>,
}

impl Reader<'_> {
    fn read<T, E: Display>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        parse(self.pod.annotation(key)?).map_err(|cause| self.complain(key, cause)).ok()
    }

    fn complain(&mut self, key: &str, cause: impl Display) {
        self.complaints.push(format!("The annotation {key} is ignored: {cause}"));
    }
}
