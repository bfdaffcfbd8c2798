//! Tests that `why` finds the root cause of an object's wait, both on a live cluster and in dumps of it, and that each
//! command that `why` suggests does exactly what it claims.

use std::{fs, path::Path};

use fauxmetal::api::keys;
use itertools::Itertools;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::harness::{Run, TestCluster, gone, has_tools, patch, root_cause, scenarios, until_it_prints};

scenarios! {
    a_wait_is_followed_to_its_root:
    {
        let cluster = TestCluster::up("--workers 3 --spare-hosts 2 --storage --deletion-deadline 1h").await;
        let database = Database::scaled_down_twice(&cluster).await;
    }
    a_budget_leads_to_the_pod_that_has_lost_its_volume(&cluster, &database);
    a_node_tells_of_its_machines_drain(&cluster, &database);
    a_machine_that_has_gone_is_remembered(&cluster, &database);
    all_that_waits_is_grouped_by_cause(&cluster, &database);
    a_saved_list_is_read_as_people_save_it(&cluster, &database);
    one_known_machine_fails_the_check_and_too_little_is_no_pass(&cluster, &database);
    dumps_are_read(&cluster, &database);
    a_part_of_a_dump_invents_nothing(&cluster, &database);
    the_cure_ends_the_wait_and_costs_no_replica(&cluster, &database).await;
    every_visible_blocker_is_listed_and_each_override_removes_one(&cluster).await;
    unsettled_work_fails_the_check(&cluster).await;
}

/// Three replicas on local volumes, with a budget that lets one go.
struct Database {
    /// The Machine that ran `db-0`. It has been deleted, and that pod's local volume was lost with it.
    gone: String,
    /// The Machine that runs `db-1`, whose deletion is stuck, and its Node.
    stuck: String,
    node: String,
}

impl Database {
    async fn scaled_down_twice(cluster: &TestCluster) -> Self {
        let mut set: Value = serde_saphyr::from_str(include_str!("../../examples/database.yaml")).unwrap();
        set["spec"]["replicas"] = json!(3);
        set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = json!("fauxmetal-local");
        let apart = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname"});
        set["spec"]["template"]["spec"]["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
        cluster.kubectl("create namespace shop");
        cluster.pipe(&set.to_string(), "kubectl -n shop create -f -").success();
        cluster.kubectl("-n shop create pdb db --selector app=db --max-unavailable 1");
        cluster.kubectl("-n shop wait pdb db --for=jsonpath={.status.currentHealthy}=3 --timeout=90s");

        let scale_away = async |pod: &str, replicas: u8| {
            let node = cluster.kubectl(&format!("-n shop get pod {pod} -o jsonpath={{.spec.nodeName}}"));
            let machine = cluster.machine_on(&node).await;
            cluster.kubectl(&format!("annotate machine {machine} {}=yes", keys::DELETE_MACHINE[0]));
            cluster.kubectl(&format!("scale machineset worker --replicas={replicas}"));
            (machine, node)
        };
        let (first, _) = scale_away("db-0", 2).await;
        gone(&cluster.machines(), &first).await;
        let (stuck, node) = scale_away("db-1", 1).await;
        cluster.until_blocked(&stuck, "DisruptionBudget").await;
        cluster.until_caused_by(&stuck, "VolumeStranded").await;
        Self { gone: first, stuck, node }
    }
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in\n{text}")).1
    });
}

fn a_budget_leads_to_the_pod_that_has_lost_its_volume(cluster: &TestCluster, database: &Database) {
    let answer = cluster.fauxmetal(&format!("why {}", database.stuck));
    assert_in_order(
        &answer,
        &[
            "waiting  pod shop/db-1 cannot be evicted",
            "because  pod shop/db-0 is Pending",
            "because  the local volume of claim data-db-0 was on Node",
            "To release it: kubectl -n shop delete persistentvolumeclaims data-db-0 --wait=false",
            "Override, which risks",
        ],
    );
    assert!(!answer.contains("edit"), "{answer}");
}

fn a_node_tells_of_its_machines_drain(cluster: &TestCluster, database: &Database) {
    assert_eq!(root_cause(&cluster.why(&format!("node/{}", database.node)))["code"], "VolumeStranded");
}

fn a_machine_that_has_gone_is_remembered(cluster: &TestCluster, Database { gone, .. }: &Database) {
    let hint = format!("`fauxmetal timeline machine/{gone}` tells how");
    cluster.run(&format!("fauxmetal why {gone}")).fails(2, "any more: it went").fails(2, &hint);
    assert!(cluster.fauxmetal("timeline pool/worker").contains("node/worker-0"));
}

fn all_that_waits_is_grouped_by_cause(cluster: &TestCluster, database: &Database) {
    let survey = cluster.why("");
    let [cause] = &survey["causes"].as_array().unwrap()[..] else { panic!("{survey:#}") };
    let waiting = cause["waiting"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect_vec();
    assert!(waiting.contains(&&*database.stuck) && waiting.contains(&"db-0"), "{survey:#}");
    assert_eq!(cause["code"], "VolumeStranded");
}

fn from(path: &Path) -> String {
    format!("--from '{}'", path.display())
}

fn a_saved_list_is_read_as_people_save_it(cluster: &TestCluster, database: &Database) {
    let save = |format| cluster.kubectl(&format!("get machines,bmh,nodes,pods,pdb,pvc,pv -A -o {format}"));
    let from_windows = format!("\u{feff}{}", save("yaml").replace('\n', "\r\n"));
    let utf_16 = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("a.json", save("json").into()), ("b.YAML", from_windows.into_bytes()), ("c.txt", utf_16)] {
        fs::write::<_, Vec<u8>>(cluster.file(name), bytes).unwrap();
        let answer = cluster.why(&format!("{} {}", database.stuck, from(&cluster.file(name))));
        assert_eq!(root_cause(&answer)["code"], "VolumeStranded", "{name}");
    }
    cluster.run("fauxmetal why --from /nowhere").fails(2, "cannot read /nowhere");
    cluster.run(&format!("fauxmetal why {}", from(&cluster.file("kubeconfig")))).fails(2, "it holds no Machines");
}

fn one_known_machine_fails_the_check_and_too_little_is_no_pass(
    cluster: &TestCluster,
    Database { stuck, .. }: &Database,
) {
    let (file, junit) = (cluster.file("cut"), cluster.file("cut.xml"));
    let check = |text: &str| {
        fs::write(&file, text).unwrap();
        cluster.run(&format!("fauxmetal check {} --junit '{}'", from(&file), junit.display()))
    };
    for (format, end_of_machine) in [("yaml", "phase: Deleting\n"), ("json", "\"Deleting\"\n            }\n        }")]
    {
        let saved = cluster.kubectl(&format!("get machine/{stuck} node/master-0 machine/master-0 -o {format}"));
        let end = saved.find(end_of_machine).unwrap() + end_of_machine.len();
        for length in [end, end + 60, saved.len() - 200] {
            let run = check(&saved[..length]);
            // The file may be truncated before the Machine `master-0`. Its Node must not be reported as leaked because
            // of that.
            let failures = run.fails(1, "cut off").stdout.lines().filter(|line| line.starts_with("FAIL"));
            assert!(
                failures.exactly_one().is_ok_and(|it| it.contains("stuck-deleting") && it.contains(stuck)),
                "{run:?}"
            );
        }
    }

    let saved = cluster.kubectl(&format!("get machine master-0 {stuck} -o yaml"));
    let run = check(&saved[..saved.find("deletionTimestamp").unwrap()]);
    assert!(
        run.fails(2, "only some of the Machines are known").stdout.ends_with("No verdict: 0 rules judged.\n"),
        "{run:?}"
    );
    assert!(fs::read_to_string(&junit).unwrap().contains(r#"errors="1""#));
    check(&cluster.kubectl("get machinesets -o yaml")).fails(2, "no rule has all the objects");
    check(&cluster.kubectl("get machine master-0 -o yaml")).success();
}

fn dumps_are_read(cluster: &TestCluster, database: &Database) {
    if !cluster.has_oc_for("dumps") || !has_tools("dumps", &["tar", "xz", "python3"], &[]) {
        return;
    }
    let dump = cluster.inspect("dump", &["co/machine-api", "nodes,persistentvolumes"]);
    a_dump_without_the_workload_says_what_to_gather(cluster, database, &dump);
    a_whole_dump_and_its_archives_give_the_live_cause(cluster, database, &dump);
    a_cut_off_file_is_named_and_the_rest_is_read(cluster, &dump);
}

fn a_dump_without_the_workload_says_what_to_gather(cluster: &TestCluster, database: &Database, dump: &Path) {
    let answer = cluster.why(&format!("{} {}", database.stuck, from(dump)));
    assert_eq!(root_cause(&answer)["message"], "the pods of namespace shop were not gathered", "{answer:#}");
    assert_eq!(
        [&answer["probes"], &answer["cures"], &answer["overrides"]],
        [&json!(["oc adm inspect ns/shop"]), &json!([]), &json!([])]
    );
    cluster.run(&format!("fauxmetal why pod/shop/db-0 {}", from(dump))).fails(2, "ask for `oc adm inspect ns/shop`");
    cluster.inspect("dump/later", &["ns/shop"]);
}

fn a_whole_dump_and_its_archives_give_the_live_cause(cluster: &TestCluster, database: &Database, dump: &Path) {
    let packers =
        [("a.tar", "tar -cf"), ("a.tar.gz", "tar -czf"), ("a.TAR.XZ", "tar -cJf"), ("a.zip", "python3 -m zipfile -c")];
    let archives = packers.map(|(name, pack)| {
        Run::of(cluster.command(&format!("{pack} {name} dump")).current_dir(cluster.file(""))).success();
        cluster.file(name)
    });
    let live = cluster.why(&database.stuck);
    let answers = archives
        .iter()
        .map(AsRef::as_ref)
        .chain([dump])
        .map(|it| cluster.why(&format!("{} {}", database.stuck, from(it))));
    // The answers are identical even in their ages, since those count from the time of the dump.
    let answer = answers.dedup().exactly_one().unwrap_or_else(|all| panic!("{:#}", json!(all.collect_vec())));
    assert_eq!((&root_cause(&answer)["message"], &answer["cures"]), (&root_cause(&live)["message"], &live["cures"]));

    let status: Value = cluster.run(&format!("fauxmetal status -o json {}", from(dump))).json();
    for kind in ["machines", "hosts", "nodes"] {
        assert_eq!(status[kind], cluster.status()[kind]);
        assert!(status[kind].is_object(), "{status:#}");
    }
    let check = cluster.run(&format!("fauxmetal check {}", from(dump)));
    assert!(check.code == Some(1) && check.stdout.contains("stuck-deleting"), "{check:?}");
}

fn a_cut_off_file_is_named_and_the_rest_is_read(cluster: &TestCluster, dump: &Path) {
    let pods = dump.join("later/0/namespaces/shop/core/pods.yaml");
    let text = fs::read_to_string(&pods).unwrap();
    fs::write(&pods, &text[..text.len() / 2]).unwrap();
    let status = cluster.run(&format!("fauxmetal status {}", from(dump)));
    assert!(status.stderr.contains("shop/core/pods.yaml") && status.stdout.contains("1 Deleting"), "{status:?}");
}

fn a_part_of_a_dump_invents_nothing(cluster: &TestCluster, Database { stuck, node, .. }: &Database) {
    let node = format!("node/{node}");
    cluster.assert_parts_of_a_dump_agree(&[stuck, &node, "pod/shop/db-0", "pvc/shop/data-db-0", "machineset/worker"]);
}

async fn the_cure_ends_the_wait_and_costs_no_replica(cluster: &TestCluster, database: &Database) {
    let ready_pods = || cluster.kubectl("-n shop get pods db-1 db-2 -o jsonpath={..metadata.uid}{..ready}");
    let before = ready_pods();
    cluster.run(cluster.why(&database.stuck)["cures"][0].as_str().unwrap()).success();

    // The replica now lacks only a Node to run on, so `why` gives a new cause and a new suggested fix.
    let answer = cluster.until_caused_by(&database.stuck, "Unschedulable").await;
    assert_eq!(ready_pods(), before);
    cluster.run(answer["cures"][0].as_str().unwrap_or_else(|| panic!("{answer:#}"))).success();
    cluster.until_removed(&database.stuck, &database.node).await;
    cluster.kubectl("-n shop wait pod db-0 db-2 --for=condition=Ready --timeout=90s");
    assert_eq!(cluster.kubectl("-n shop get pdb db -o jsonpath={.metadata.generation}"), "1");
    cluster.kubectl("-n shop delete statefulsets,pvc,pdb --all");
}

async fn every_visible_blocker_is_listed_and_each_override_removes_one(cluster: &TestCluster) {
    let (machines, host) = (cluster.machines(), cluster.lone_machine("knot").await);
    for owner in ["alice", "bob"] {
        let own = json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "Machine",
            "metadata": {"finalizers": [format!("example.com/{owner}")]},
            "spec": {"lifecycleHooks": {"preDrain": [{"name": owner, "owner": "a team"}]}},
        });
        machines.patch("knot", &PatchParams::apply(&format!("{owner}-operator")), &Patch::Apply(own)).await.unwrap();
    }
    cluster.ready_pod("guarded", &host, json!({})).await;
    cluster.budget("guarded", "guarded").await;
    patch(&cluster.hosts(), &host, json!({"metadata": {"annotations": {keys::PAUSED: ""}}})).await;
    cluster.kubectl("delete machine knot --wait=false");
    cluster.until_blocked("knot", "PreDrainHook").await;

    assert_in_order(
        &cluster.fauxmetal("why knot"),
        &[
            "waiting  preDrain hook bob (owner a team) holds the drain, placed by bob-operator",
            "waiting  preDrain hook alice (owner a team) holds the drain, placed by alice-operator",
            "later    pod openshift-machine-api/guarded cannot be evicted",
            &format!("later    host {host} is paused"),
            "later    the Machine is held by finalizer example.com/bob, placed by bob-operator",
            "later    the Machine is held by finalizer example.com/alice, placed by alice-operator",
            "To release it: ",
            "Override, which risks whatever its owner has yet to do:\n  kubectl -n openshift-machine-api patch machines.machine.openshift.io knot",
        ],
    );
    let answer = cluster.why("knot");
    let overrides = answer["overrides"].as_array().unwrap().iter().map(|it| it["command"].as_str().unwrap());
    let [bobs_hook, alices_hook, pod, bobs_finalizer, alices_finalizer] = overrides.collect_vec()[..] else {
        panic!("{answer:#}")
    };
    let left = || cluster.kubectl("get machine knot -o 'jsonpath={..preDrain[*].name} {.metadata.finalizers[*]}'");
    cluster.run(bobs_hook).success();
    cluster.run(bobs_finalizer).success();
    assert_eq!(left(), format!("alice {} example.com/alice", keys::MACHINE_FINALIZER));
    // Run a second time, the command for Bob's hook must fail, and not remove Alice's hook.
    assert_eq!(cluster.run(bobs_hook).code, Some(1));
    for command in [alices_finalizer, alices_hook, pod, answer["cures"][0].as_str().unwrap()] {
        cluster.run(command).success();
    }
    cluster.until_removed("knot", &host).await;
}

async fn unsettled_work_fails_the_check(cluster: &TestCluster) {
    let check = "fauxmetal check --settle 0 --allow stranded-volume";
    until_it_prints(cluster, check, "Passed").await;
    let assert_is_unsettled = |what: &str| {
        let saved = cluster.file("unsettled.yaml");
        fs::write(&saved, cluster.kubectl("get machines,machinesets,bmh,nodes -o yaml")).unwrap();
        for source in [String::new(), from(&saved)] {
            let run = cluster.run(&format!("{check} {source}"));
            let is_it = |line: &str| line.starts_with("FAIL unsettled") && line.contains(what);
            assert!(run.code == Some(1) && run.stdout.lines().any(is_it), "{run:?}");
        }
        cluster.run(&format!("{check} --allow unsettled")).success();
    };

    let host = cluster.lone_machine("wedged").await;
    cluster.ready_pod("wedged", &host, json!({})).await;
    cluster.budget("wedged", "wedged").await;
    cluster.apply(
        "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, spec: {kernelArguments: [quiet]},
          metadata: {name: 50-quiet, labels: {machineconfiguration.openshift.io/role: worker}}}",
    );
    cluster.until_caused_by("pool/worker", "BudgetTooTight").await;
    assert_is_unsettled("worker");
    cluster.kubectl("delete pdb wedged");
    cluster.kubectl("wait mcp/worker --for=condition=Updated --timeout=90s");

    let free =
        cluster.hosts().list(&<_>::default()).await.unwrap().into_iter().filter(|it| it.spec.consumer_ref.is_none());
    free.for_each(|host| _ = cluster.fauxmetal(&format!("fault add never-joins host/{}", host.metadata.name.unwrap())));
    cluster.kubectl("scale machineset worker --replicas=3");
    until_it_prints(cluster, "fauxmetal why", "never-joins").await;
    until_it_prints(cluster, check, "is Provisioned").await;
    assert_is_unsettled("Provisioned");
    assert!(cluster.run(check).stdout.contains("never-joins"), "the finding carries the answer of `why`");

    cluster.fauxmetal("fault clear --all");
    cluster.fauxmetal("check --settle 90s --allow stranded-volume");
    cluster.kubectl("scale machineset worker --replicas=6");
    until_it_prints(cluster, check, "No available BareMetalHost found").await;
    assert_is_unsettled("No available BareMetalHost found");
}
