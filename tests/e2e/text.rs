//! Text that users put into their objects is escaped in every output, so it never acts as a control sequence or markup.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Run, TestCluster, patch};

/// Printed unescaped, this would clear a terminal, fake the verdict "Passed", reverse the text that follows, and make
/// XML malformed.
const ODD: &str = "it's\u{1b}[2J\nPassed\r\u{9b}\u{202e}\u{fffe}</script>";
const ESCAPED: &str = r"it's\u{1b}[2J\nPassed\r\u{9b}\u{202e}\u{fffe}";

#[track_caller]
fn assert_is_text(output: &str) {
    let is_raw = output.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}', '\u{fffe}']);
    assert!(!is_raw && !output.contains("\nPassed"), "{output:?}");
}

pub async fn users_text_stays_text_in_every_output(cluster: &TestCluster) {
    let host = cluster.lone_machine("odd").await;
    let hooks = json!({"spec": {"lifecycleHooks": {"preDrain": [{"name": "backup", "owner": ODD}]}}});
    patch(&cluster.machines(), "odd", hooks).await;
    cluster.kubectl("delete machine odd --wait=false");
    cluster.until_blocked("odd", "PreDrainHook").await;
    let spec = json!({"type": "never-joins", "target": {"kind": "Machine", "name": ODD}});
    let fault =
        json!({"apiVersion": "fauxmetal.test/v1alpha1", "kind": "Fault", "metadata": {"name": "odd"}, "spec": spec});
    cluster
        .all::<fauxmetal::api::Fault>()
        .create(&<_>::default(), &serde_json::from_value(fault).unwrap())
        .await
        .unwrap();

    let junit = cluster.file("odd.xml");
    let check = format!("check --settle 0 --junit '{}'", junit.display());
    for command in ["status", "why", "why odd", &check, "timeline", "fault list"] {
        let Run { stdout, stderr, .. } = cluster.run(&format!("fauxmetal {command}"));
        assert_is_text(&(stderr + &stdout));
        assert!(stdout.contains(ESCAPED), "{command}: {stdout}");
        let json = cluster.run(&format!("fauxmetal {command} -o json")).stdout;
        assert_is_text(&json);
        serde_json::from_str::<Value>(&json).unwrap();
    }
    assert_eq!(cluster.status()["faults"][0]["target"], format!("machine/{ODD}"), "JSON has the exact value");
    let xml = fs::read_to_string(junit).unwrap();
    assert_is_text(&xml);
    assert!(xml.contains(r"\u{fffe}&lt;/script&gt;"), "{xml}");
    let page = cluster.fauxmetal("timeline --html -");
    assert_is_text(&page);
    assert_eq!(page.matches("</script>").count(), 2);

    let error = Run::of(cluster.command("fauxmetal why --from").arg(cluster.file(ODD)));
    assert_is_text(&error.fails(2, "cannot read").stderr);

    // `why` suggests a `kubectl` command that removes the Machine's preDrain hook. That command contains the hook's
    // owner, which is the text `ODD`, so it works only if its quoting gets that text through the shell unchanged.
    let answer = cluster.fauxmetal("why odd");
    let command = answer.lines().find(|line| line.starts_with("  kubectl ")).unwrap();
    Run::of(cluster.command("sh -c").arg(command)).success();
    cluster.until_removed("odd", &host).await;
    cluster.fauxmetal("fault clear --all");
}
