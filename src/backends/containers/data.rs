//! The external store behind the kind `DataFolder`. It knows which folders there are and which sandboxes use them, and
//! removes a folder when a planner deletes its object.
//!
//! A folder is never removed while a sandbox uses it, and no sandbox can start to use it while it is being removed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};
use futures::future::BoxFuture;
use uuid::Uuid;

use super::folder::{Folder, remove_tree};
use crate::{
    api::meta::Meta,
    engine::{Change, Checked, Effect, ExternalStore, Outcome, Row, Table, Watch},
    model::{
        backing::Place,
        data_folder::{Content, DataFolder},
        sandbox::Sandbox,
    },
};

pub struct DataFolders {
    folder: Folder,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    folders: Table<DataFolder>,
    /// The folders that each sandbox needs, by the sandbox's UID.
    needs: BTreeMap<String, Needs>,
    being_removed: BTreeSet<Content>,
}

/// The folders that one sandbox has or may create. The value is true while the sandbox is using that folder.
type Needs = BTreeMap<Content, bool>;

impl Row for DataFolder {
    type Object = Self;

    fn object_mut(&mut self) -> &mut Self {
        self
    }
}

impl DataFolders {
    /// Finds the folders that earlier runs of the emulator have left. Call this before the engine starts, so that the
    /// engine's cache is newer than this scan. An older cache could lack the object that owns a folder, and the folder
    /// would then be deleted as unowned.
    pub(super) fn open(folder: Folder) -> Self {
        let store = Self { folder, state: Mutex::default() };
        if let Err(error) = store.find() {
            tracing::warn!("old data of pods will not be removed: {error:#}");
        }
        store
    }

    /// Makes the `DataFolder` objects match the folders on the disk. Call this only while no folder is in use.
    pub(super) fn find(&self) -> Result<()> {
        let (mut found, folders) = (BTreeSet::from_iter(self.folder.contents()?), &mut self.lock().folders);
        let gone = Vec::from_iter(folders.rows().filter(|known| !found.remove(&known.spec.content)).cloned());
        gone.into_iter().try_for_each(|folder| folders.remove(folder))?;
        found.into_iter().try_for_each(|content| folders.put(new_folder(content)).map(drop))
    }

    /// Whether a sandbox still needs any folder, or one is being removed.
    pub(super) fn is_in_use(&self) -> bool {
        let state = self.lock();
        !state.needs.is_empty() || !state.being_removed.is_empty()
    }

    /// Records which folders a sandbox needs. If this fails, the sandbox must not start a process.
    pub(super) fn track(&self, sandbox: &Sandbox) -> Result<()> {
        let Sandbox { spec, status, .. } = sandbox;
        let has_processes = !spec.processes.is_empty() || status.iter().any(|status| !status.processes.is_empty());
        let volumes = spec.volumes.values().filter_map(|backing| match &backing.place {
            Place::Disk { .. } => Some((Content::Disk(spec.instance.clone()), has_processes)),
            Place::Remote { folder, .. } => Some((Content::Volume(folder.clone()), has_processes)),
            Place::Pod | Place::Image { .. } | Place::UnboundImage | Place::Unavailable => None,
        });
        // The pod's own folder is in use even without a process, since the logs are read from it.
        self.set_needs(sandbox.id(), volumes.chain([(Content::Pod(spec.pod.id().to_owned()), true)]).collect())
    }

    /// Records that the sandbox with this UID is gone, and that its processes have been killed.
    pub(super) fn release(&self, sandbox: &str) -> Result<()> {
        self.set_needs(sandbox, Needs::new())
    }

    fn set_needs(&self, sandbox: &str, new: Needs) -> Result<()> {
        let State { folders, needs, being_removed } = &mut *self.lock();
        let is_too_late = new.iter().any(|(content, is_used)| *is_used && being_removed.contains(content));
        ensure!(!is_too_late, "the old data of one of its volumes is still being removed");
        let old = needs.remove(sandbox).unwrap_or_default();
        let changed = old.keys().chain(new.keys()).filter(|content| old.get(*content) != new.get(*content));
        for content in BTreeSet::from_iter(changed) {
            let to_make = || new.contains_key(content).then(|| new_folder(content.clone()));
            let Some(mut folder) = folders.get(&content.object_name()).cloned().or_else(to_make) else { continue };
            let uses = |needs: &Needs| u32::from(needs.get(content) == Some(&true));
            folder.spec.users = folder.spec.users + uses(&new) - uses(&old);
            folders.put(folder)?;
        }
        if !new.is_empty() {
            needs.insert(sandbox.to_owned(), new);
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn new_folder(content: Content) -> DataFolder {
    let mut folder = DataFolder::unused(content);
    folder.metadata.uid = Some(Uuid::new_v4().to_string());
    folder
}

impl ExternalStore for DataFolders {
    fn watch(&self) -> Watch {
        Watch::of::<DataFolder>()
    }

    fn poll(&self) -> Vec<Change> {
        self.lock().folders.poll()
    }

    fn until_next_poll(&self) -> BoxFuture<'_, ()> {
        self.lock().folders.until_changed()
    }

    fn request(&self, effect: &Effect) -> Result<Outcome> {
        let mut state = self.lock();
        let folder = match state.folders.check(effect)? {
            Checked::Answered(outcome) => return Ok(outcome),
            Checked::Create(_) | Checked::Patch { .. } => bail!("a folder of data can only be deleted"),
            Checked::Delete(folder) if folder.spec.users > 0 => return Ok(Outcome::Conflict),
            Checked::Delete(folder) => folder,
        };
        state.being_removed.insert(folder.spec.content.clone());
        // A large folder takes long to remove, and other pods must not wait for the lock meanwhile.
        drop(state);
        let path = self.folder.path_of(&folder.spec.content);
        let removal = remove_tree(&path);

        let mut state = self.lock();
        state.being_removed.remove(&folder.spec.content);
        removal.with_context(|| format!("cannot remove {}", path.display()))?;
        state.folders.remove(folder).map(|()| Outcome::Accepted)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_folder_is_removed_only_while_no_sandbox_uses_it() {
        let cluster = tempfile::tempdir().unwrap();
        let (folder, content) = (Folder::of_cluster(cluster.path()).unwrap(), Content::Volume("a".into()));
        let path = folder.path_of(&content);
        fs::create_dir_all(path.join("data")).unwrap();
        let store = DataFolders::open(folder);
        let current = || store.lock().folders.get("volume-a").cloned();
        let set_use = |sandbox, is_used| store.set_needs(sandbox, [(content.clone(), is_used)].into());
        let delete = |seen: DataFolder| store.request(&Effect::delete_unchanged(&seen)).unwrap();

        let before_use = current().unwrap();
        ["one", "two"].into_iter().for_each(|sandbox| set_use(sandbox, true).unwrap());
        store.release("one").unwrap();
        assert!(matches!(delete(current().unwrap()), Outcome::Conflict));
        set_use("two", false).unwrap();
        assert!(matches!(delete(before_use), Outcome::Conflict) && path.exists());

        store.lock().being_removed.insert(content.clone());
        assert!(set_use("two", true).is_err());
        assert!(matches!(delete(current().unwrap()), Outcome::Accepted) && !path.exists());
        store.release("two").unwrap();
        assert_eq!(current(), None);
        set_use("three", true).unwrap();
        assert_eq!(current().unwrap().spec.users, 1);
    }
}
