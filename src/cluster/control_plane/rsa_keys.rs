//! Makes RSA keys on a thread of their own, since finding a key's primes takes a large part of a second.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

use anyhow::{Result, anyhow};
use getrandom::SysRng;
use rsa::PrivateKey;

/// The RSA keys that have been asked for, by the name of their owner and their size in bits. Only one key of each size
/// is generated at a time, so that many requests do not take every CPU.
#[derive(Default)]
pub struct RsaKeys(Mutex<State>);

#[derive(Default)]
struct State {
    ready: BTreeMap<(String, usize), PrivateKey>,
    in_progress: BTreeMap<usize, JoinHandle<rsa::Result<PrivateKey>>>,
}

impl RsaKeys {
    /// Returns the key for `owner`, a name that tells one requester's key from another's. If no key is ready yet, this
    /// makes sure that one is being generated, and returns `None`.
    pub fn of(&self, owner: &str, bits: usize) -> Result<Option<PrivateKey>> {
        let (State { ready, in_progress }, slot) = (&mut *self.state(), (owner.to_owned(), bits));
        if !ready.contains_key(&slot) {
            match in_progress.entry(bits) {
                Entry::Occupied(thread) if thread.get().is_finished() => {
                    let key = thread.remove().join().map_err(|_| anyhow!("cannot make an RSA key"))??;
                    ready.insert(slot.clone(), key);
                }
                Entry::Occupied(_) => {}
                Entry::Vacant(none) => {
                    none.insert(thread::Builder::new().spawn(move || PrivateKey::new(&mut SysRng, bits))?);
                }
            }
        }
        Ok(ready.get(&slot).cloned())
    }

    pub fn forget(&self, owner: &str) {
        self.state().ready.retain(|(other, _), _| other != owner);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
