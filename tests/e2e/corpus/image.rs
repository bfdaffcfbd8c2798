//! Builds the images that the test pods run, both on stubs and on VMs. All images have the same single layer, with a
//! static busybox, and differ only in their configuration.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tar::EntryType;

use super::corpus_folder;
use crate::harness::{Run, docker_archive, skip};

pub const PLAIN: &str = "plain";
/// The shell functions that every script may use.
pub const PRELUDE: &str = "/etc/prelude.sh";

const BUSYBOX: &str = "/bin/busybox";
const APP: u64 = 1000;
const PASSWD: &str = "root:x:0:0:root:/root:/bin/sh\napp:x:1000:1000:app:/home/app:/bin/sh\n";
const GROUP: &str = "root:x:0:\naudio:x:29:app\nvideo:x:44:app\nstaff:x:50:\napp:x:1000:\n";

/// Each image's short name and its configuration. `PATH` is added later.
fn configurations() -> [(&'static str, Value); 7] {
    let entrypoint = json!({
        "Entrypoint": ["echo", "entrypoint"],
        "Cmd": ["cmd", "$(FROM_IMAGE)"],
        "Env": ["PATH=/bin", "FROM_IMAGE=image", "OVERRIDDEN=image"],
        "WorkingDir": "/srv",
    });
    [
        (PLAIN, json!({})),
        ("entrypoint", entrypoint),
        ("user-app", json!({"User": "app"})),
        ("user-app-staff", json!({"User": "app:staff"})),
        ("user-1000", json!({"User": "1000"})),
        ("user-65532", json!({"User": "65532:65532"})),
        ("stopsignal", json!({"StopSignal": "SIGUSR1"})),
    ]
}

/// The reference that a short name stands for. Any other name is left as it is.
pub fn full_name(name: &str) -> String {
    let is_short = configurations().iter().any(|(short, _)| *short == name);
    if is_short { format!("localhost/{name}:1") } else { name.to_owned() }
}

pub struct Busybox {
    program: Vec<u8>,
    applets: String,
}

impl Busybox {
    /// Reads the installed busybox. If there is no statically linked one, reports the test as skipped and returns
    /// `None`.
    pub fn of_this_machine() -> Option<Self> {
        let is_dynamic = || Run::of(Command::new("ldd").arg(BUSYBOX)).code == Some(0);
        let Some(program) = fs::read(BUSYBOX).ok().filter(|_| !is_dynamic()) else {
            skip("the corpus of pods", "busybox-static is missing; tests/run installs it");
            return None;
        };
        Some(Self { program, applets: Run::of(Command::new(BUSYBOX).arg("--list")).success() })
    }

    /// Each image's reference and archive.
    pub fn archives(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let layer = self.layer();
        configurations().into_iter().map(move |(name, own)| {
            let mut configuration = json!({"Env": ["PATH=/bin"]});
            json_patch::merge(&mut configuration, &own);
            (full_name(name), docker_archive(&full_name(name), &layer, &configuration))
        })
    }

    fn layer(&self) -> Vec<u8> {
        let mut layer = tar::Builder::new(Vec::new());
        let folders = [
            ("bin", 0o755, 0),
            ("etc", 0o755, 0),
            ("home", 0o755, 0),
            ("home/app", 0o755, APP),
            ("root", 0o700, 0),
            ("run", 0o755, 0),
            ("srv", 0o755, 0),
            ("tmp", 0o1777, 0),
            ("var", 0o755, 0),
            ("var/group-writable", 0o775, 0),
        ];
        for (path, mode, owner) in folders {
            layer.append_data(&mut header(EntryType::Directory, mode, owner, 0), path, &b""[..]).unwrap();
        }
        let prelude = fs::read(corpus_folder().join("support/prelude.sh")).unwrap();
        let files: [(&str, u32, u64, &[u8]); 7] = [
            (BUSYBOX, 0o755, 0, &self.program),
            (PRELUDE, 0o644, 0, &prelude),
            ("/etc/passwd", 0o644, 0, PASSWD.as_bytes()),
            ("/etc/group", 0o644, 0, GROUP.as_bytes()),
            ("/etc/private", 0o600, 0, b"root's own\n"),
            ("/home/app/private", 0o600, APP, b"app's own\n"),
            ("/srv/from-image", 0o644, 0, b"from the image\n"),
        ];
        for (path, mode, owner, content) in files {
            let mut header = header(EntryType::Regular, mode, owner, content.len());
            layer.append_data(&mut header, path.trim_start_matches('/'), content).unwrap();
        }
        let applets = self.applets.lines().filter(|applet| *applet != "busybox");
        for (path, target) in applets.map(|it| (format!("bin/{it}"), "busybox")).chain([("var/run".into(), "/run")]) {
            layer.append_link(&mut header(EntryType::Symlink, 0o777, 0, 0), path, target).unwrap();
        }
        layer.into_inner().unwrap()
    }
}

/// Makes a tar header, with `owner` as both the user ID and the group ID.
fn header(type_: EntryType, mode: u32, owner: u64, size: usize) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(type_);
    header.set_mode(mode);
    header.set_uid(owner);
    header.set_gid(owner);
    header.set_size(size as u64);
    header
}
