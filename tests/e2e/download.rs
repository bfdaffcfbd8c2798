//! Tests downloading the official releases of etcd and Kubernetes into fauxmetal's cache folder. A mock mirror on
//! loopback serves the files.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use rustix::process::Signal;
use sha2::{Digest, Sha256};

use crate::harness::{Running, Sandbox, eventually};

const PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

#[derive(Clone, Copy)]
enum Flaw {
    Missing,
    Corrupt,
    BreaksOff,
    Stalls,
}

#[derive(Default)]
struct Served {
    /// A prefix of file names, and what the mirror does wrong when it serves those files.
    flaw: Option<(&'static str, Flaw)>,
    requests: HashMap<String, usize>,
}

struct Mirror {
    url: String,
    served: Arc<Mutex<Served>>,
    sandbox: Sandbox,
}

impl Mirror {
    async fn start(flaw: Option<(&'static str, Flaw)>) -> Self {
        let served = Arc::new(Mutex::new(Served { flaw, ..Served::default() }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let app = axum::Router::new().fallback(serve).with_state(Arc::clone(&served));
        tokio::spawn(async { axum::serve(listener, app).await });
        Self { url, served, sandbox: Sandbox::new() }
    }

    fn fauxmetal(&self, arguments: &str) -> Running {
        let mut command = self.sandbox.command(&format!("fauxmetal {arguments}"));
        command.env("FAUXMETAL_MIRROR", &self.url).env("FAUXMETAL_CACHE", self.sandbox.file("cache"));
        Running::start(command.env_remove("FAUXMETAL_BIN_DIR"))
    }

    fn requests(&self, file: &str) -> usize {
        self.served.lock().unwrap().requests.get(file).copied().unwrap_or(0)
    }

    async fn until_asked_for(&self, file: &str) {
        eventually(&format!("{file} is asked for"), async || {
            ensure!(self.requests(file) > 0);
            Ok(())
        })
        .await;
    }

    fn cached(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.sandbox.file("cache/bin")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        assert_eq!(self.cached(), [] as [PathBuf; 0]);
        assert!(!self.sandbox.home().join("clusters/fauxmetal").exists());
    }

    #[track_caller]
    fn assert_fetches_once_mended(&self) {
        self.served.lock().unwrap().flaw = None;
        let folder = self.fauxmetal("fetch").finish().success();
        assert_eq!(self.cached(), [Path::new(folder.trim_end())]);
        for program in PROGRAMS {
            let path = Path::new(folder.trim_end()).join(program);
            assert_eq!(fs::read(&path).unwrap(), content(program));
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o755);
        }
    }
}

fn content(program: &str) -> Vec<u8> {
    format!("this stands for {program}\n").into_bytes()
}

fn etcd_archive() -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for program in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content(program).len() as u64);
        archive.append_data(&mut header, format!("etcd-release/{program}"), &*content(program)).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

async fn serve(State(served): State<Arc<Mutex<Served>>>, uri: Uri) -> Response {
    let sha256 = |bytes: Vec<u8>| hex::encode(Sha256::digest(bytes));
    let (folder, file) = uri.path().rsplit_once('/').unwrap();
    let mut served = served.lock().unwrap();
    *served.requests.entry(file.to_owned()).or_default() += 1;

    let body = if folder.starts_with("/release/v1.34.3/bin/linux/") {
        match file.strip_suffix(".sha256") {
            Some(program) => return sha256(content(program)).into_response(),
            None => content(file),
        }
    } else if folder != "/etcd-io/etcd/releases/download/v3.4.16" {
        return StatusCode::NOT_FOUND.into_response();
    } else if file == "SHA256SUMS" {
        let line = |arch| format!("{}  etcd-v3.4.16-linux-{arch}.tar.gz\n", sha256(etcd_archive()));
        return ["arm64", "amd64"].map(line).concat().into_response();
    } else {
        etcd_archive()
    };
    let start = stream::iter([Ok(body[..4].to_vec())]);
    match served.flaw.filter(|(name, _)| file.starts_with(name)) {
        None => body.into_response(),
        Some((_, Flaw::Missing)) => StatusCode::NOT_FOUND.into_response(),
        Some((_, Flaw::Corrupt)) => body[1..].to_vec().into_response(),
        Some((_, Flaw::BreaksOff)) => {
            Body::from_stream(start.chain(stream::iter([Err(std::io::Error::other("cut"))]))).into_response()
        }
        Some((_, Flaw::Stalls)) => Body::from_stream(start.chain(stream::pending())).into_response(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_that_start_together_download_once() {
    let mirror = Mirror::start(None).await;
    for fetch in [(); 4].map(|()| mirror.fauxmetal("fetch")) {
        fetch.finish().success();
    }
    mirror.assert_fetches_once_mended();
    assert_eq!(mirror.requests("kube-apiserver"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_download_says_why_and_leaves_nothing() {
    for (file, flaw, message) in [
        ("kube-scheduler", Flaw::Missing, "404 Not Found"),
        ("kube-scheduler", Flaw::Corrupt, "kube-scheduler is corrupt"),
        ("etcd", Flaw::Corrupt, ".tar.gz is corrupt"),
        ("kubectl", Flaw::BreaksOff, "kubectl"),
    ] {
        let mirror = Mirror::start(Some((file, flaw))).await;
        mirror.fauxmetal("up").finish().fails(2, message).fails(2, "--bin-dir");
        mirror.assert_nothing_is_left();
        mirror.assert_fetches_once_mended();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_during_a_download_leaves_nothing() {
    let mirror = Mirror::start(Some(("kubectl", Flaw::Stalls))).await;
    let up = mirror.fauxmetal("up");
    mirror.until_asked_for("kubectl").await;
    up.signal(Signal::INT);
    up.finish().fails(2, "interrupted");
    mirror.assert_nothing_is_left();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_download_is_not_taken_for_a_whole_one() {
    let mirror = Mirror::start(Some(("kubectl", Flaw::Stalls))).await;
    let up = mirror.fauxmetal("up");
    mirror.until_asked_for("kubectl").await;
    drop(up);
    mirror.assert_fetches_once_mended();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_cache_is_filled_again() {
    let mirror = Mirror::start(None).await;
    mirror.assert_fetches_once_mended();
    fs::remove_file(mirror.cached()[0].join("etcd")).unwrap();
    mirror.assert_fetches_once_mended();
}
