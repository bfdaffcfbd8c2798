//! Makes RSA keys on a thread of their own, since finding a key's primes takes a large part of a second.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

use anyhow::{Result, anyhow};
use getrandom::SysRng;
use rsa::PrivateKey;

const BITS: usize = 2048;

/// The RSA keys that have been asked for, by the name of their owner. Only one key is generated at a time, so that many
/// requests use only one CPU.
#[derive(Default)]
pub struct RsaKeys(Mutex<State>);

#[derive(Default)]
struct State {
    ready: BTreeMap<String, PrivateKey>,
    in_progress: Option<JoinHandle<rsa::Result<PrivateKey>>>,
}

impl RsaKeys {
    /// Returns the owner's key. If no key is ready yet, this makes sure that one is being generated, and returns
    /// `None`.
    pub fn of(&self, owner: &str) -> Result<Option<PrivateKey>> {
        let mut state = self.state();
        if !state.ready.contains_key(owner) {
            if let Some(done) = state.in_progress.take_if(|thread| thread.is_finished()) {
                state.ready.insert(owner.to_owned(), done.join().map_err(|_| anyhow!("cannot make an RSA key"))??);
            } else if state.in_progress.is_none() {
                state.in_progress = Some(thread::Builder::new().spawn(|| PrivateKey::new(&mut SysRng, BITS))?);
            }
        }
        Ok(state.ready.get(owner).cloned())
    }

    pub fn forget(&self, owner: &str) {
        self.state().ready.remove(owner);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
