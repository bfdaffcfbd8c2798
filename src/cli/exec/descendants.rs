//! Finding every process that a command has started.
//!
//! A process group would not do: the command has to stay in the terminal's group, and daemons leave their group. So the
//! command is tagged with a [`Mark`], which its descendants inherit even when they are orphaned and have cleared their
//! environment.

use std::{collections::HashMap, fs, iter::successors, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{sleep, timeout};

use crate::{cluster::EXEC_ID_VARIABLE, system::child::Mark};

/// The processes that belong to the user's command: the command itself, every process that has its [`Mark`] (a tag that
/// child processes inherit), and all of their descendants.
pub struct Descendants {
    pub mark: Mark,
    /// The command's pid while it runs. With the pid, the command is found even if setting its [`Mark`] has failed.
    pub command: Option<Pid>,
}

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    is_marked: bool,
    /// Whether `exec` must leave this process alone, along with all that it has started.
    is_exempt: bool,
}

impl Descendants {
    /// Signals the processes, and returns those that got the signal. Another user's processes do not get it.
    pub fn signal(&self, signal: Signal) -> Vec<Pid> {
        self.members().into_iter().filter(|pid| kill_process(*pid, signal).is_ok()).collect()
    }

    /// Kills the processes, and looks again until none is left, since one may have forked meanwhile.
    pub async fn kill(&mut self) -> Result<()> {
        let kill_all = async {
            while !self.signal(Signal::KILL).is_empty() {
                self.command = None;
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(30), kill_all).await.context("a process that the command started does not end")
    }

    /// Lists the processes, parents before their children. If a child were signalled first, its parent shell could see
    /// it end, and exit before getting its own signal.
    fn members(&self) -> Vec<Pid> {
        let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = folders.filter_map(|folder| Process::read(folder.file_name().to_str()?, self.mark));
        let all: HashMap<_, _> = all.map(|process| (process.pid, process)).collect();
        let lineage = |pid: Pid| successors(all.get(&pid), |it| all.get(&it.parent?)).take(all.len());
        let is_root = |process: &Process| process.is_marked || Some(process.pid) == self.command;
        let is_member = |pid: &Pid| {
            // A process is left out if it or one of its ancestors has `is_exempt`. Only the ancestors that belong to
            // the user's command are considered, up to the topmost one (`root`). So it does not matter whether, for
            // example, the process that started `exec` is exempt.
            let root = lineage(*pid).positions(is_root).last();
            root.is_some_and(|root| lineage(*pid).take(root + 1).all(|it| !it.is_exempt))
        };
        all.keys().copied().filter(is_member).sorted_by_cached_key(|pid| lineage(*pid).count()).collect()
    }
}

impl Process {
    /// Reads an entry of `/proc`. Returns `None` if it is not a live process.
    fn read(pid: &str, mark: Mark) -> Option<Self> {
        let number = Pid::from_raw(pid.parse().ok()?)?;
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // In `stat`, the program's name is in parentheses and may hold any bytes, so the fields are read from after the
        // last `)`.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let (state, parent) = fields.split_whitespace().next_tuple()?;
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let has = |entry: &str| environment.split(|byte| *byte == 0).contains(entry.as_bytes());
        let is_marked = mark.is_on(number) || has(&format!("{EXEC_ID_VARIABLE}={mark}"));
        let (parent, is_exempt) = (Pid::from_raw(parent.parse().ok()?), has(&format!("{EXEC_ID_VARIABLE}=")));
        (state != "Z").then_some(Self { pid: number, parent, is_marked, is_exempt })
    }
}
