//! Tests that pods run images from archives and from a registry, and that `image bind` says why when it refuses a
//! request.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use axum::{Router, extract, routing::get};
use fauxmetal::{Cluster, Pace};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{can_run_containers, start, until_container};
use crate::harness::{Run, Sandbox, TestCluster, scenarios, until};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
/// The image's entrypoint. It writes to a folder that the image's user owns. It then looks in `/run` for the service
/// account's token and for a hard link, which were both placed through the image's absolute symlink `/var/run`.
const SCRIPT: &str = "echo $GREETING $0 in $PWD >/own/new; read -r line </own/new; echo $line; test -s /run/secrets/*/*/token -a ! -e /usr/bin/env -a /run/linked -ef /run/keep";

scenarios! {
    each_kind_of_image:
    {
        if !can_run_containers() {
            return;
        }
        let (cluster, image) = (TestCluster::up("--masters 0 --workers 1 --spare-hosts 0").await, Image::of_sh());
    }
    an_oci_archive_gives_the_root_and_the_configuration(&cluster, &image).await;
    a_docker_archive_does_too(&cluster, &image).await;
    an_image_from_an_earlier_release_runs_and_is_unpacked_afresh_when_bound_again(&cluster, &image).await;
    an_image_is_pulled(&cluster, &image).await;
    what_cannot_be_bound_is_refused_with_the_cause(&cluster);
}

/// An image that contains this computer's shell and the shell's libraries.
struct Image {
    layer: Vec<u8>,
    config: Vec<u8>,
}

fn digest(blob: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(blob)))
}

fn archive(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> tar::Builder<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path.trim_start_matches('/'), &content[..]).unwrap();
    }
    archive
}

impl Image {
    fn of_sh() -> Self {
        let libraries = Run::of(Command::new("ldd").arg("/bin/sh")).success();
        let paths = libraries.split_whitespace().filter(|word| word.starts_with('/')).chain(["/bin/sh"]);
        let files = paths.map(|path| (path.to_owned(), fs::read(path).unwrap()));
        let (mut layer, mut link) = (archive(files.chain([("run/keep".into(), Vec::new())])), tar::Header::new_gnu());
        link.set_entry_type(tar::EntryType::Symlink);
        link.set_size(0);
        layer.append_link(&mut link, "var/run", "/run").unwrap();
        link.set_entry_type(tar::EntryType::Link);
        layer.append_link(&mut link, "var/run/linked", "/run/keep").unwrap();
        let mut folder = tar::Header::new_gnu();
        folder.set_entry_type(tar::EntryType::Directory);
        folder.set_size(0);
        folder.set_mode(0o755);
        folder.set_uid(7);
        folder.set_gid(7);
        layer.append_data(&mut folder, "own", std::io::empty()).unwrap();
        let layer = layer.into_inner().unwrap();
        let config = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": {"Entrypoint": ["sh", "-c", SCRIPT], "Cmd": ["world"], "Env": ["GREETING=hello"], "WorkingDir": "/app", "User": "7"},
            "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]},
        });
        Self { layer, config: config.to_string().into() }
    }

    fn manifest(&self) -> Vec<u8> {
        let config = descriptor("application/vnd.oci.image.config.v1+json", &self.config);
        let layers = [descriptor("application/vnd.oci.image.layer.v1.tar", &self.layer)];
        json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": layers}).to_string().into()
    }

    fn blobs(&self) -> BTreeMap<String, Vec<u8>> {
        [self.layer.clone(), self.config.clone(), self.manifest()].map(|blob| (digest(&blob), blob)).into()
    }
}

fn descriptor(type_: &str, blob: &[u8]) -> Value {
    json!({"mediaType": type_, "digest": digest(blob), "size": blob.len()})
}

async fn bind_and_run(cluster: &TestCluster, pod: &str, image: &str, path: Option<&Path>) {
    Run::of(cluster.command(&format!("fauxmetal image bind {image}")).args(path)).success();
    assert_it_runs(cluster, pod, image).await;
}

async fn assert_it_runs(cluster: &TestCluster, pod: &str, image: &str) {
    start(cluster, pod, "", json!({"image": image, "command": null}), json!({"restartPolicy": "Never"})).await;
    until_container(cluster, pod, "/state/terminated/exitCode", 0).await;
    assert_eq!(cluster.run(&format!("kubectl logs {pod}")).success(), "hello world in /app\n");
}

async fn an_oci_archive_gives_the_root_and_the_configuration(cluster: &TestCluster, image: &Image) {
    let index = json!({"schemaVersion": 2, "manifests": [descriptor(MANIFEST_TYPE, &image.manifest())]});
    let layout = [("index.json", index), ("oci-layout", json!({"imageLayoutVersion": "1.0.0"}))];
    let blobs = image.blobs().into_iter().map(|(digest, blob)| (format!("blobs/{}", digest.replace(':', "/")), blob));
    let files = blobs.chain(layout.map(|(name, content)| (name.to_owned(), content.to_string().into())));
    let path = cluster.file("an image:v1.tar");
    fs::write(&path, archive(files).into_inner().unwrap()).unwrap();
    Run::of(Command::new("gzip").arg(&path)).success();
    bind_and_run(cluster, "oci", "oci", Some(&path.with_added_extension("gz"))).await;
}

async fn a_docker_archive_does_too(cluster: &TestCluster, image: &Image) {
    let manifest = json!([{"Config": "config.json", "Layers": ["layer.tar"]}]).to_string().into();
    let files =
        [("manifest.json", manifest), ("config.json", image.config.clone()), ("layer.tar", image.layer.clone())];
    let path = cluster.file("docker.tar");
    fs::write(&path, archive(files.map(|(name, content)| (name.to_owned(), content))).into_inner().unwrap()).unwrap();
    // The OCI archive holds the same image. Unbinding it makes sure that the Docker archive is really unpacked.
    cluster.fauxmetal("image unbind oci");
    bind_and_run(cluster, "docker", "docker", Some(&path)).await;
}

async fn an_image_from_an_earlier_release_runs_and_is_unpacked_afresh_when_bound_again(
    cluster: &TestCluster,
    image: &Image,
) {
    let images = cluster.home().join("clusters/fauxmetal/containers/images");
    let listing = || Vec::from_iter(BTreeSet::from_iter(images.read_dir().unwrap().map(|it| it.unwrap().path())));
    let [root, record]: [PathBuf; 2] = listing().try_into().unwrap();
    // Earlier releases named an image's folder by its digest alone, and kept no record of its files' owners.
    let (id, old_id) = (root.file_name().unwrap().to_str().unwrap(), digest(&image.config).replace("sha256:", ""));
    fs::rename(&root, images.join(&old_id)).unwrap();
    fs::remove_file(&record).unwrap();
    cluster.apply(&cluster.kubectl("-n fauxmetal get configmap images -o json").replace(id, &old_id));
    assert_it_runs(cluster, "earlier", "docker").await;

    bind_and_run(cluster, "afresh", "docker", Some(&cluster.file("docker.tar"))).await;
    // The next change of the bindings removes what is no longer bound.
    cluster.fauxmetal("image bind shell /bin/sh");
    assert_eq!(listing(), [root, record]);
}

async fn an_image_is_pulled(cluster: &TestCluster, image: &Image) {
    let (blobs, listener) = (image.blobs(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (pinned, manifest) = (digest(&image.manifest()), get(([("content-type", MANIFEST_TYPE)], image.manifest())));
    let registry = Router::new()
        .route("/v2/", get("{}"))
        .route("/v2/app/manifests/v1", manifest.clone())
        .route(&format!("/v2/app/manifests/{pinned}"), manifest)
        .route(
            "/v2/app/blobs/{digest}",
            get(async move |extract::Path(digest): extract::Path<String>| blobs[&digest].clone()),
        );
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, registry).into_future());
    cluster.fauxmetal("image unbind docker");
    bind_and_run(cluster, "pulled", &format!("{address}/app:v1"), None).await;
    cluster.run(&format!("fauxmetal image bind {address}/app:v2")).fails(2, "reading manifest v2");
    bind_and_run(cluster, "pinned", &format!("{address}/app:v2@{pinned}"), None).await;
}

fn what_cannot_be_bound_is_refused_with_the_cause(cluster: &TestCluster) {
    let before = cluster.fauxmetal("image list");
    cluster.run("fauxmetal image bind app /etc/passwd").fails(2, "neither a program nor an archive");
    cluster.run("fauxmetal up --image app=/no/such/file").fails(2, "cannot bind app to /no/such/file");
    let silent = format!("127.0.0.1:{}/app:v1", crate::deadlines::silent_server());
    let mut pull = cluster.command(&format!("fauxmetal image bind {silent}"));
    crate::harness::Run::of(pull.env(crate::deadlines::TIMEOUT, "3s"))
        .fails(2, &format!("gave up on docker://{silent}: nothing has arrived for 3s"));
    cluster.run("fauxmetal image bind ./manager").fails(2, "is not an image's name");
    cluster.run("fauxmetal image bind quay.io/ACME/op /bin/sh").fails(2, "repository name (ACME/op) must be lowercase");
    for command in ["image bind app /bin/sh --kubeconfig other", "run --image app=/bin/sh"] {
        cluster.run(&format!("fauxmetal {command}")).fails(2, "only on a cluster from `fauxmetal up`");
    }
    let forbidding = "unshare --map-root-user sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; fauxmetal status && fauxmetal image bind app /bin/sh'";
    cluster.run(forbidding).fails(2, "sudo sysctl -w user.max_user_namespaces=");
    assert_eq!(cluster.fauxmetal("image list"), before);
}

#[tokio::test]
async fn the_handle_binds_an_image() {
    if !can_run_containers() {
        return;
    }
    Sandbox::control_plane();
    let builder = Cluster::builder().masters(0).workers(1).spare_hosts(0).pace(Pace::Instant);
    let cluster = builder.image("shell", "/bin/sh").start().await.unwrap();
    let spec =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "shell", "args": ["-c", "exit 9"]}]});
    let (pods, pod) =
        (Api::<Pod>::default_namespaced(cluster.client()), json!({"metadata": {"name": "app"}, "spec": spec}));
    pods.create(&Default::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
    until(&pods, "app", "has ended", |pod| {
        json!(pod.status)["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 9
    })
    .await;
}
