//! The user as whom a container runs, with its groups and its home, as the kubelet and CRI-O work them out.

use std::{collections::BTreeSet, fs::File, io::Read, path::Path};

use k8s_openapi::api::core::v1::{Container, Pod, PodSecurityContext};
use rustix::fs::OFlags;

use super::{confined::open_in, ownership::User};
use crate::api::meta::Meta;

/// The user ID for a container that must not run as root, and that runs a local program in place of its image. There is
/// then no image to name a user, so it gets the ID that distroless images use.
const NON_ROOT: i64 = 65532;
/// No more than this much of /etc/passwd or /etc/group is read.
const MOST_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, PartialEq)]
pub struct Account {
    pub user: User,
    /// The value for HOME, if neither the image nor the container sets it.
    pub home: String,
    /// The new content of /etc/passwd, if the user had no entry there. As in CRI-O, this content is not used if the
    /// user may write the file itself.
    pub passwd: Option<String>,
    /// The new content of /etc/group, if the primary group had no entry there.
    pub group: Option<String>,
}

/// The user that the kubelet asks the runtime for.
#[derive(Clone, Copy)]
enum Asked<'a> {
    Id(i64),
    Name(&'a str),
}

struct PasswdEntry<'a> {
    name: &'a str,
    uid: u32,
    gid: u32,
    home: &'a str,
}

struct GroupEntry<'a> {
    gid: u32,
    members: &'a str,
}

impl Account {
    /// Works out the user, the groups and the home folder with which a container runs.
    ///
    /// `image_user` is the image's USER, or `None` if a program on this machine runs in place of the image. `passwd`
    /// and `group` are the contents of the container's /etc/passwd and /etc/group. `home_variable` is the HOME that the
    /// image or the container sets, and is empty if neither does.
    pub fn of(
        pod: &Pod,
        container: &Container,
        image_user: Option<&str>,
        passwd: &str,
        group: &str,
        home_variable: &str,
    ) -> Result<Self, String> {
        let asked = ask(pod, container, image_user)?;
        if home_variable.contains(['\n', '\r']) {
            return Err("invalid HOME environment; newline not allowed".to_owned());
        }
        let entry = users(passwd).find(|entry| match asked {
            Asked::Id(uid) => uid == i64::from(entry.uid),
            Asked::Name(name) => name == entry.name,
        });
        let (uid, own_gid) = match (&entry, asked) {
            (Some(entry), _) => (entry.uid, entry.gid),
            (None, Asked::Id(uid)) => (id(uid)?, 0),
            (None, Asked::Name(name)) => {
                return Err(format!("get exec user: unable to find user {name}: no matching entries in passwd file"));
            }
        };

        let shared = shared_context(pod);
        let asked_gid = container.security_context.as_ref().and_then(|it| it.run_as_group).or(shared.run_as_group);
        let gid = asked_gid.map_or(Ok(own_gid), id)?;
        let of_pod = shared.fs_group.into_iter().chain(shared.supplemental_groups.into_iter().flatten());
        let mut all_groups = of_pod.map(id).chain([Ok(gid)]).collect::<Result<BTreeSet<_>, _>>()?;
        if let Some(entry) = entry.filter(|_| shared.supplemental_groups_policy.as_deref() != Some("Strict")) {
            let joined = groups(group).filter(|it| it.members.split(',').any(|member| member == entry.name));
            all_groups.extend(joined.map(|it| it.gid));
        }

        // CRI-O adds an entry only to a file that exists, and that no volume covers. A missing file reads as empty.
        let may_extend = |file: &str, text: &str| {
            let mut mounts = container.volume_mounts.iter().flatten();
            !text.is_empty() && !mounts.any(|mount| ["/etc", "/etc/", file].contains(&mount.mount_path.as_str()))
        };
        let new_passwd = (may_extend("/etc/passwd", passwd) && users(passwd).all(|it| it.uid != uid)).then(|| {
            let home = if home_variable.is_empty() { "/" } else { home_variable };
            format!("{passwd}{uid}:x:{uid}:{own_gid}:{uid} user:{home}:/sbin/nologin\n")
        });
        let new_group = (may_extend("/etc/group", group) && groups(group).all(|it| it.gid != gid))
            .then(|| format!("{group}{gid}:x:{gid}:\n"));
        let home = users(new_passwd.as_deref().unwrap_or(passwd)).find(|it| it.uid == uid).map_or("/", |it| it.home);
        let (user, home) = (User { uid, gid, groups: all_groups }, home.to_owned());
        Ok(Self { user, home, passwd: new_passwd, group: new_group })
    }
}

/// Picks the user as the kubelet does. The kubelet sees only the part of the image's USER before the colon, so a group
/// after the colon has no effect.
fn ask<'a>(pod: &Pod, container: &Container, image_user: Option<&'a str>) -> Result<Asked<'a>, String> {
    let (own, shared) = (container.security_context.as_ref(), shared_context(pod));
    let is_root_forbidden = own.and_then(|it| it.run_as_non_root).or(shared.run_as_non_root) == Some(true);
    let run_as_user = own.and_then(|it| it.run_as_user).or(shared.run_as_user);
    let asked = match (run_as_user, image_user.and_then(|user| user.split(':').next())) {
        (Some(uid), _) => Asked::Id(uid),
        (None, None) if is_root_forbidden => Asked::Id(NON_ROOT),
        (None, None | Some("")) => Asked::Id(0),
        (None, Some(user)) => user.parse().map_or(Asked::Name(user), Asked::Id),
    };
    let refusal = match asked {
        _ if !is_root_forbidden => return Ok(asked),
        Asked::Id(0) if run_as_user.is_some() => "container's runAsUser breaks non-root policy".to_owned(),
        Asked::Id(0) => "container has runAsNonRoot and image will run as root".to_owned(),
        Asked::Id(_) => return Ok(asked),
        Asked::Name(name) => {
            format!(
                "container has runAsNonRoot and image has non-numeric user ({name}), cannot verify user is non-root"
            )
        }
    };
    let (key, uid) = (pod.key(), pod.id());
    Err(format!("{refusal} (pod: \"{}_{}({uid})\", container: {})", key.name, key.namespace, container.name))
}

fn shared_context(pod: &Pod) -> PodSecurityContext {
    pod.spec.as_ref().and_then(|spec| spec.security_context.clone()).unwrap_or_default()
}

fn id(number: i64) -> Result<u32, String> {
    let id = i32::try_from(number).ok().and_then(|id| u32::try_from(id).ok());
    id.ok_or_else(|| format!("get exec user: uids and gids must be in range 0-{}", i32::MAX))
}

fn users(passwd: &str) -> impl Iterator<Item = PasswdEntry<'_>> {
    records(passwd).filter_map(|mut fields| {
        let (name, uid, gid) = (fields.next()?, fields.nth(1)?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(PasswdEntry { name, uid, gid, home: fields.nth(1).unwrap_or_default() })
    })
}

fn groups(group: &str) -> impl Iterator<Item = GroupEntry<'_>> {
    records(group).filter_map(|mut fields| {
        Some(GroupEntry { gid: fields.nth(2)?.parse().ok()?, members: fields.next().unwrap_or_default() })
    })
}

fn records(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    text.lines().map(str::trim).filter(|line| !line.starts_with('#')).map(|line| line.split(':'))
}

/// Reads a file such as /etc/passwd from a container's root, without following a link out of it. The text is empty if
/// the file cannot be read, since many images have none.
pub fn read_in(root: &Path, path: &str) -> String {
    let mut text = Vec::new();
    let _ = File::open(root)
        .and_then(|root| open_in(&root, Path::new(path), OFlags::RDONLY | OFlags::NONBLOCK))
        .and_then(|file| file.take(MOST_FILE_BYTES).read_to_end(&mut text));
    String::from_utf8_lossy(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use serde_json::{Value, from_value, json};

    use super::*;

    const PASSWD: &str = "root:x:0:0:root:/root:/bin/sh\n# A comment\napp:x:1001:1002::/home/app:/bin/sh\n";
    const GROUP: &str = "root:x:0:\nstaff:x:50:\naudio:x:63:other,app\napp:x:1002:\n";

    fn spec(shared: Value, own: Value) -> (Pod, Container) {
        let metadata = json!({"name": "web", "namespace": "shop", "uid": "1-2"});
        let pod = json!({"metadata": metadata, "spec": {"containers": [], "securityContext": shared}});
        (from_value(pod).unwrap(), from_value(json!({"name": "main", "securityContext": own})).unwrap())
    }

    fn account(image_user: Option<&str>, shared: Value, own: Value) -> Result<Account, String> {
        let (pod, container) = spec(shared, own);
        Account::of(&pod, &container, image_user, PASSWD, GROUP, "")
    }

    #[test]
    fn the_pod_overrides_the_image_and_the_roots_files_fill_in_the_rest() {
        let strict = json!({"supplementalGroupsPolicy": "Strict", "fsGroup": 5});
        for (image_user, shared, expected) in [
            (None, json!({}), "0:0 {0} /root"),
            (None, json!({"runAsNonRoot": true}), "65532:0 {0} /"),
            (Some(""), json!({}), "0:0 {0} /root"),
            (Some("app"), json!({}), "1001:1002 {63, 1002} /home/app"),
            (Some("1001"), json!({}), "1001:1002 {63, 1002} /home/app"),
            (Some("app:staff"), json!({}), "1001:1002 {63, 1002} /home/app"),
            (Some("7:8"), json!({}), "7:0 {0} /"),
            (Some("app"), json!({"runAsGroup": 9}), "1001:9 {9, 63} /home/app"),
            (Some("unknown"), json!({"runAsUser": 7}), "7:0 {0} /"),
            (Some("app"), json!({"fsGroup": 5, "supplementalGroups": [6]}), "1001:1002 {5, 6, 63, 1002} /home/app"),
            (Some("app"), strict, "1001:1002 {5, 1002} /home/app"),
        ] {
            let Account { user, home, .. } = account(image_user, shared.clone(), json!({})).unwrap();
            assert_eq!(
                format!("{}:{} {:?} {home}", user.uid, user.gid, user.groups),
                expected,
                "{image_user:?} {shared}"
            );
        }
    }

    #[test]
    fn the_container_overrides_the_pod() {
        let shared = json!({"runAsUser": 1, "runAsGroup": 2, "runAsNonRoot": true});
        let user = account(None, shared, json!({"runAsUser": 0, "runAsGroup": 4, "runAsNonRoot": false})).unwrap().user;
        assert_eq!((user.uid, user.gid), (0, 4));
    }

    #[test]
    fn run_as_non_root_refuses_root_and_any_name() {
        let by_name = "container has runAsNonRoot and image has non-numeric user (app), cannot verify user is non-root";
        for (image_user, own, refusal) in [
            ("7", json!({"runAsUser": 0}), "container's runAsUser breaks non-root policy"),
            ("", json!({}), "container has runAsNonRoot and image will run as root"),
            ("0:7", json!({}), "container has runAsNonRoot and image will run as root"),
            ("app:staff", json!({}), by_name),
        ] {
            let expected = format!(r#"{refusal} (pod: "web_shop(1-2)", container: main)"#);
            assert_eq!(account(Some(image_user), json!({"runAsNonRoot": true}), own), Err(expected));
        }
        assert!(account(Some("app"), json!({"runAsNonRoot": true}), json!({"runAsUser": 7})).is_ok());
    }

    #[test]
    fn the_runtime_refuses_an_unknown_name_and_an_id_out_of_range() {
        let error = |image_user| account(Some(image_user), json!({}), json!({})).unwrap_err();
        assert_eq!(error("nobody"), "get exec user: unable to find user nobody: no matching entries in passwd file");
        assert_eq!(error("-1"), "get exec user: uids and gids must be in range 0-2147483647");
    }

    #[test]
    fn an_unknown_user_and_group_get_entries_in_the_files_that_the_container_will_see() {
        let (pod, mut container) = spec(json!({"runAsUser": 7, "runAsGroup": 8}), json!({}));
        let added = Account::of(&pod, &container, None, PASSWD, GROUP, "/data").unwrap();
        assert_eq!(added.passwd, Some(format!("{PASSWD}7:x:7:0:7 user:/data:/sbin/nologin\n")));
        assert_eq!((added.group, added.home.as_str()), (Some(format!("{GROUP}8:x:8:\n")), "/data"));
        assert!(Account::of(&pod, &container, None, PASSWD, GROUP, "/\nroot::0:0::/:").is_err());

        let files = |account: Result<Account, String>| account.map(|it| (it.passwd.is_some(), it.group.is_some()));
        assert_eq!(files(account(Some("app"), json!({}), json!({}))), Ok((false, false)));
        assert_eq!(files(Account::of(&pod, &container, None, "", "", "")), Ok((false, false)));
        container.volume_mounts = from_value(json!([{"name": "users", "mountPath": "/etc/passwd"}])).unwrap();
        assert_eq!(files(Account::of(&pod, &container, None, PASSWD, GROUP, "")), Ok((false, true)));
    }

    #[test]
    fn a_link_is_followed_inside_the_root() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        fs::create_dir(&root).unwrap();
        fs::write(folder.path().join("users"), "outside").unwrap();
        fs::write(root.join("users"), "inside").unwrap();
        symlink("../users", root.join("relative")).unwrap();
        symlink("/users", root.join("absolute")).unwrap();
        symlink(folder.path().join("users"), root.join("out")).unwrap();
        assert_eq!(["/relative", "/absolute", "/out"].map(|path| read_in(&root, path)), ["inside", "inside", ""]);
    }
}
