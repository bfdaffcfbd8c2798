//! Waiting for conditions. A wait that times out says what it last saw.

use std::cell::Cell;
use std::fmt::{self, Debug, Display};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::Api;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Sandbox;

/// Generous, since tests share the machine with whatever else runs on it.
const TIMEOUT: Duration = Duration::from_secs(90);

thread_local! {
    static THIS_TESTS_TIMEOUT: Cell<Duration> = const { Cell::new(TIMEOUT) };
}

/// Gives every later wait of this test a longer timeout, because VMs without KVM are slow.
#[cfg(feature = "libvirt")]
pub fn expect_slow_progress() {
    THIS_TESTS_TIMEOUT.set(4 * TIMEOUT);
}

pub fn timeout() -> Duration {
    THIS_TESTS_TIMEOUT.get()
}

/// Repeats `attempt` until it succeeds. Write its checks with `anyhow::ensure!` and `?`.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> T {
    let started = Instant::now();
    loop {
        let asked = Instant::now();
        match attempt().await {
            Ok(value) => return value,
            Err(error) if started.elapsed() > timeout() => {
                panic!("timed out waiting until {what}: {error:#}")
            }
            Err(_) => sleep(pause_after(started.elapsed(), asked.elapsed())).await,
        }
    }
}

/// Returns the pause before the next attempt. It grows with the time `waited` so far and with the time that an attempt
/// takes (`asking`), so that polling leaves the CPU to the work that is being waited for.
fn pause_after(waited: Duration, asking: Duration) -> Duration {
    let usual = (waited / 20).clamp(Duration::from_millis(50), Duration::from_millis(250));
    usual.max(asking.min(Duration::from_millis(750)))
}

/// Waits until the object exists and `holds` returns true for it, and returns the object.
pub async fn until<K>(api: &Api<K>, name: &str, what: &str, holds: impl Fn(&K) -> bool) -> K
where
    K: Clone + Debug + DeserializeOwned + Serialize,
{
    eventually(&format!("{name} {what}"), async || {
        let object = api.get_opt(name).await?.context("it does not exist")?;
        ensure!(holds(&object), LastSeen::of(&object));
        Ok(object)
    })
    .await
}

/// Waits until no object has this name.
pub async fn gone<K>(api: &Api<K>, name: &str)
where
    K: Clone + Debug + DeserializeOwned + Serialize,
{
    eventually(&format!("{name} is gone"), async || match api.get_opt(name).await? {
        Some(object) => bail!(LastSeen::of(&object)),
        None => Ok(()),
    })
    .await;
}

/// Repeats a command until its stdout or stderr has this text, and gives both.
pub async fn until_it_prints(sandbox: &Sandbox, command: &str, text: &str) -> String {
    eventually(&format!("`{command}` prints {text:?}"), async || {
        let run = sandbox.run(command);
        let printed = run.stdout + &run.stderr;
        ensure!(printed.contains(text), "it prints {printed:?}");
        Ok(printed)
    })
    .await
}

/// The error of an attempt that found an object in the wrong state. Only the last attempt's error is ever printed, so
/// the object is turned into YAML only in `Display`.
#[derive(Debug)]
struct LastSeen(Value);

impl LastSeen {
    fn of(object: &impl Serialize) -> Self {
        let mut object = serde_json::to_value(object).unwrap();
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        Self(object)
    }
}

impl Display for LastSeen {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "it is\n{}", serde_saphyr::to_string(&self.0).unwrap())
    }
}
