//! Who owns an image's files, and what an ordinary user may therefore do with them.
//!
//! On disk, every unpacked file belongs to the user who runs fauxmetal, and each container's user is mapped to that
//! same user. So the owners and modes that the image specifies are kept in a record beside the image's folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::folder::Folder;

const FORMAT_VERSION: u32 = 1;
/// One bit for each class of users in a file mode: the owner, the group and all others. A set of classes is a mask of
/// these bits.
const OWNER: u32 = 0o100;
const GROUP: u32 = 0o010;
const OTHERS: u32 = 0o001;
const EVERYONE: u32 = OWNER | GROUP | OTHERS;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: BTreeSet<u32>,
}

/// What a user other than root may do with an image's files. The paths are absolute inside the container and pass
/// through no symlink. Each list holds only the topmost paths: a listed folder stands for everything below it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub writable: Vec<PathBuf>,
    /// The files that the user may not read, and the folders that it may not enter.
    pub unreadable: Vec<PathBuf>,
}

/// The owner and the mode of a file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub is_folder: bool,
}

/// The record of an image's owners and modes. It lists only the files and folders that make a difference to what some
/// non-root user may read or write. The folder `/` always belongs to root.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Owners {
    version: u32,
    /// The map is sorted by path, so a folder's contents come right after the folder.
    entries: BTreeMap<PathBuf, Entry>,
}

impl Entry {
    /// The classes of users that may read this file, or enter this folder.
    fn readers(self) -> u32 {
        (if self.is_folder { self.mode } else { self.mode >> 2 }) & EVERYONE
    }

    /// The classes of users that may write this file, or create files in this folder.
    fn writers(self) -> u32 {
        (self.mode >> 1) & if self.is_folder { self.readers() } else { EVERYONE }
    }

    fn class_of(self, user: &User) -> u32 {
        if user.uid == self.uid {
            OWNER
        } else if user.gid == self.gid || user.groups.contains(&self.gid) {
            GROUP
        } else {
            OTHERS
        }
    }

    /// Whether only root may write this file or folder, and everyone may read it.
    fn is_plain(self) -> bool {
        self.uid == 0 && self.writers() & !OWNER == 0 && self.readers() | OWNER == EVERYONE
    }

    /// Whether this entry can be left out of `Owners`, because the entry of its parent `folder` already covers it.
    /// Everything below a writable folder counts as writable, and everything below an unreadable folder as unreadable.
    /// So this holds if both have the same owner and group, whoever may write this entry may also write `folder`, and
    /// whoever may enter `folder` may also read this entry.
    fn adds_nothing_to(self, folder: Self) -> bool {
        (self.uid, self.gid) == (folder.uid, folder.gid)
            && self.writers() & !folder.writers() == 0
            && folder.readers() & !self.readers() == 0
    }
}

impl Owners {
    /// Builds the record of an image's file owners and modes. `all` holds every file and folder of the image, keyed by
    /// its absolute path inside the container.
    pub fn of(all: &BTreeMap<PathBuf, Entry>) -> Self {
        let matters = |(path, entry): &(&PathBuf, &Entry)| {
            let folder = path.parent().and_then(|folder| all.get(folder));
            // JSON cannot hold a name that is not UTF-8, so such an entry is left out.
            !entry.is_plain() && folder.is_none_or(|it| !entry.adds_nothing_to(*it)) && path.to_str().is_some()
        };
        let entries = all.iter().filter(matters).map(|(path, entry)| (path.clone(), *entry)).collect();
        Self { version: FORMAT_VERSION, entries }
    }

    /// The path of the file that records an image's owners and modes, in the folder of images.
    pub fn file(images: &Path, image_id: &str) -> PathBuf {
        images.join(format!("{image_id}.owners.json"))
    }

    pub fn load(folder: &Folder, image_id: &str) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let stored = match fs::read(Self::file(&folder.images(), image_id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Self::guess(&folder.images().join(image_id));
            }
            stored => stored?,
        };
        match serde_json::from_slice::<Header>(&stored)? {
            Header { version: FORMAT_VERSION } => Ok(serde_json::from_slice(&stored)?),
            Header { version } => Err(io::Error::other(format!(
                "the record of its owners has format {version}, and this release reads {FORMAT_VERSION}"
            ))),
        }
    }

    /// Guesses the owners and modes of an image that an earlier release of fauxmetal has unpacked without recording
    /// them. The true owners are unknown, so whatever a mode allows to the owner, the group or others is allowed to
    /// every user. Only the top-level files and folders need entries: that release made every folder writable, and
    /// everything below a writable folder is treated as writable too.
    fn guess(root: &Path) -> io::Result<Self> {
        let mut all = BTreeMap::new();
        for found in fs::read_dir(root)? {
            let found = found?;
            let metadata = found.metadata()?;
            let mode = metadata.permissions().mode();
            let mode = ((mode | (mode >> 3) | (mode >> 6)) & 0o7) * EVERYONE;
            if !metadata.is_symlink() {
                let entry = Entry { uid: 0, gid: 0, mode, is_folder: metadata.is_dir() };
                all.insert(Path::new("/").join(found.file_name()), entry);
            }
        }
        Ok(Self::of(&all))
    }

    /// Works out what `user` may do. The user must not be root, since file modes do not restrict root.
    pub fn access(&self, user: &User) -> Access {
        let mut access = Access::default();
        let covers = |topmost: &[PathBuf], path: &Path| topmost.last().is_some_and(|last| path.starts_with(last));
        for (path, entry) in &self.entries {
            if covers(&access.unreadable, path) {
                continue;
            }
            let class = entry.class_of(user);
            if entry.readers() & class == 0 {
                access.unreadable.push(path.clone());
            }
            if entry.writers() & class != 0 && !covers(&access.writable, path) {
                access.writable.push(path.clone());
            }
        }
        access
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path that ends in a slash is a folder.
    const IMAGE: [(&str, u32, u32, u32); 15] = [
        ("/app/", 1001, 0, 0o775),
        ("/app/data/", 1001, 0, 0o755),
        ("/app/data/key", 1001, 0, 0o600),
        ("/app/data/page", 1001, 0, 0o644),
        ("/app.conf", 0, 50, 0o660),
        ("/etc/", 0, 0, 0o755),
        ("/etc/hosts", 0, 0, 0o644),
        ("/etc/not-for-staff", 0, 50, 0o604),
        ("/etc/shadow", 0, 0, 0o000),
        ("/home/", 0, 0, 0o711),
        ("/root/", 0, 0, 0o750),
        ("/root/drop/", 0, 0, 0o777),
        ("/root/secret", 0, 0, 0o600),
        ("/tmp/", 0, 0, 0o1777),
        ("/usr/", 0, 0, 0o555),
    ];

    fn owners() -> Owners {
        let all = IMAGE.map(|(path, uid, gid, mode)| {
            (PathBuf::from(path.trim_end_matches('/')), Entry { uid, gid, mode, is_folder: path.ends_with('/') })
        });
        Owners::of(&BTreeMap::from(all))
    }

    fn access(writable: &str, unreadable: &str) -> Access {
        let paths = |list: &str| list.split_whitespace().map(PathBuf::from).collect();
        Access { writable: paths(writable), unreadable: paths(unreadable) }
    }

    fn user(uid: u32, gid: u32, groups: &[u32]) -> User {
        User { uid, gid, groups: groups.iter().copied().collect() }
    }

    #[test]
    fn a_user_has_the_rights_of_its_class_on_the_topmost_entries() {
        for (user, writable, unreadable) in [
            (user(1001, 7, &[]), "/app /tmp", "/app.conf /etc/shadow /root"),
            (user(9, 0, &[]), "/app /root/drop /tmp", "/app/data/key /app.conf /etc/shadow /root/secret"),
            (user(9, 9, &[50]), "/app.conf /tmp", "/app/data/key /etc/not-for-staff /etc/shadow /root"),
        ] {
            assert_eq!(owners().access(&user), access(writable, unreadable), "{user:?}");
        }
    }

    #[test]
    fn the_record_leaves_out_what_is_plain_or_follows_from_its_folder() {
        let owners = owners();
        let left_out = IMAGE.iter().map(|it| it.0).filter(|path| !owners.entries.contains_key(Path::new(path)));
        assert_eq!(
            Vec::from_iter(left_out),
            ["/app/data/", "/app/data/page", "/etc/", "/etc/hosts", "/home/", "/usr/"]
        );
    }

    #[test]
    fn a_record_is_read_back_and_an_image_without_one_refuses_only_what_is_certain() {
        let cluster = tempfile::tempdir().unwrap();
        let folder = Folder::of_cluster(cluster.path()).unwrap();
        let (root, record) = (folder.images().join("id"), Owners::file(&folder.images(), "id"));
        fs::create_dir_all(root.join("usr")).unwrap();
        std::os::unix::fs::symlink("usr", root.join("link")).unwrap();
        for (name, mode) in [("locked", 0o000), ("private", 0o600), ("program", 0o555)] {
            fs::write(root.join(name), "").unwrap();
            fs::set_permissions(root.join(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        assert_eq!(Owners::load(&folder, "id").unwrap().access(&user(9, 9, &[])), access("/private /usr", "/locked"));

        fs::write(&record, serde_json::to_vec(&owners()).unwrap()).unwrap();
        assert_eq!(Owners::load(&folder, "id").unwrap(), owners());
        fs::write(&record, r#"{"version": 2}"#).unwrap();
        assert!(Owners::load(&folder, "id").unwrap_err().to_string().contains("has format 2"));
    }
}
