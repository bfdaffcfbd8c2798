//! Finding every process that a command has started.
//!
//! A process group would not do: the command has to stay in the terminal's, and daemons leave theirs.
//! So it gets an ID in its environment, which its descendants inherit even when they are orphaned.

use std::{collections::HashSet, fs, iter::successors, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{sleep, timeout};

use crate::cluster::EXEC_ID_VARIABLE;

/// The command, the processes with its ID in their environment, and all that those have started.
pub struct Descendants {
    pub id: String,
    /// The command's pid while it runs, in case it has cleared its environment.
    pub command: Option<Pid>,
}

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    has_id: bool,
}

impl Descendants {
    /// Returns the processes that got the signal. Another user's do not.
    pub fn signal(&self, signal: Signal) -> Vec<Pid> {
        self.members().into_iter().filter(|pid| kill_process(*pid, signal).is_ok()).collect()
    }

    /// Looks again until nobody is left, since one may have forked meanwhile.
    pub async fn kill(&mut self) -> Result<()> {
        let kill_all = async {
            while !self.signal(Signal::KILL).is_empty() {
                self.command = None;
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(30), kill_all).await.context("a process that the command started does not end")
    }

    /// Parents come before their children, or a shell could see its child end, and exit, before its own signal came.
    fn members(&self) -> Vec<Pid> {
        let entry = format!("{EXEC_ID_VARIABLE}={}", self.id);
        let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = folders.filter_map(|folder| Process::read(folder.file_name().to_str()?, &entry)).collect_vec();
        let children = all.iter().filter_map(|process| Some((process.parent?, process.pid))).into_group_map();

        let mut next = all.iter().filter(|it| it.has_id).map(|it| it.pid).chain(self.command).collect_vec();
        let mut members = HashSet::new();
        while let Some(pid) = next.pop() {
            if members.insert(pid) {
                next.extend(children.get(&pid).into_iter().flatten());
            }
        }
        let parent = |pid: &Pid| all.iter().find(|process| process.pid == *pid)?.parent;
        let depth = |pid: &Pid| successors(Some(*pid), parent).take(all.len()).count();
        members.into_iter().sorted_by_cached_key(depth).collect()
    }
}

impl Process {
    /// None if this entry of `/proc` is not a live process, or is one that `exec` must leave alone.
    fn read(pid: &str, id_entry: &str) -> Option<Self> {
        let number = Pid::from_raw(pid.parse().ok()?)?;
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name is in brackets and may hold any bytes, so we read from the last bracket on.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let (state, parent) = fields.split_whitespace().next_tuple()?;
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let has = |entry: &str| environment.split(|byte| *byte == 0).contains(entry.as_bytes());
        let is_exempt = has(&format!("{EXEC_ID_VARIABLE}="));
        let process = Self { pid: number, parent: Pid::from_raw(parent.parse().ok()?), has_id: has(id_entry) };
        (state != "Z" && !is_exempt).then_some(process)
    }
}
