//! What a reader of the dashboard must be able to see and do, on a phone as on a laptop.

use anyhow::ensure;
use fauxmetal::api::{Phase, keys};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::harness::{Browser, TestCluster, WIDTHS, eventually, until};

/// A Machine name whose siblings would differ from it only at the end, so the page must not cut the end off.
const LONG_NAME: &str = "ostest-7kq2x-worker-rack-12-gpu-nodes-of-the-east-wing-b2x9k";

fn lane(machine: &str) -> String {
    format!("[...document.querySelectorAll('.lane')].find((it) => it.querySelector('.label').innerText == '{machine}')")
}

/// Types a filter, and waits for the cards and table rows to be updated. The server filters those, so they change later
/// than the timeline's rows, which the page filters itself.
pub async fn filter_by(browser: &Browser, filter: &str) {
    browser.fill("#filter", filter).await;
    browser.until_shown("#attention[aria-busy=false]", &[]).await;
}

pub async fn each_step_of_a_deletion_has_its_length(cluster: &TestCluster, browser: &Browser) {
    let node = cluster.lone_machine("slow").await;
    cluster.ready_pod("slow", &node, json!({})).await;
    cluster.fauxmetal("up --delay deprovision=3s --delay pod-stop=1s");
    cluster.kubectl("delete machine slow");
    cluster.fauxmetal("up --delay deprovision=0s --delay pod-stop=0s");
    browser
        .until_shown(".lane[data-state=gone]", &["slow", "Deletion ", "draining ", "deprovisioning ", "(longest)"])
        .await;

    for width in WIDTHS {
        browser.resize(width).await;
        let script = format!(
            "const episode = {}.querySelector('[data-title=Deletion]'), bars = episode.querySelectorAll('.stretch');
            return [...episode.querySelectorAll('.step .state')].map((it, place) => [it.innerText, bars[place].offsetWidth])",
            lane("slow")
        );
        let steps: Vec<(String, f64)> = browser.run(&script, &[]).await;
        let [draining, wiping] = ["draining ", "deprovisioning "].map(|name| {
            let (rest, pixels) =
                steps.iter().find_map(|(text, pixels)| Some((text.strip_prefix(name)?, pixels))).unwrap();
            let length: jiff::SignedDuration = rest.trim_end_matches(" (longest)").parse().unwrap();
            (length.as_secs_f64(), pixels / length.as_secs_f64())
        });
        assert!(wiping.0 >= 2.9 && (0.85..1.15).contains(&(draining.1 / wiping.1)), "{steps:?}");
        let widest = steps.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        assert!(widest.0.ends_with("(longest)"), "{steps:?}");
    }
}

pub async fn a_waiting_state_shows_its_own_age(cluster: &TestCluster, browser: &Browser) {
    let host = cluster.lone_machine(LONG_NAME).await;
    let born = cluster.machines().get(LONG_NAME).await.unwrap().creation_timestamp().unwrap().0;
    eventually("the Machine is two seconds old", async || {
        ensure!(Timestamp::now().as_second() > born.as_second() + 1);
        Ok(())
    })
    .await;
    cluster.kubectl(&format!("delete bmh {host}"));
    until(&cluster.machines(), LONG_NAME, "has failed", |it| it.phase() == Some(Phase::Failed)).await;
    browser.until_shown("#waits h3", &[LONG_NAME, "Failed"]).await;
    browser.until_shown(&format!("#wait-Machine-{LONG_NAME} dd.waiting"), &[" · "]).await;
    let since: Timestamp =
        browser.run("return document.querySelector(`#wait-Machine-${arguments[0]} time`).dateTime", &[LONG_NAME]).await;
    assert!(since.as_second() > born.as_second() + 1, "{since}");
}

pub async fn the_last_page_keeps_the_focus_on_its_button(browser: &Browser) {
    for _ in 0..2 {
        browser.click("#turn-Older").await;
        browser.until_shown(".pager:has(#turn-Older[aria-disabled=true])", &["21–37 of 37 Machines"]).await;
        assert_eq!(browser.run::<String>("return document.activeElement.id", &[]).await, "turn-Older");
    }
    browser.click("#turn-Newer").await;
}

/// Takes four Machines down with two kinds of fault, and checks that the dashboard shows each cause separately.
///
/// The test then scales the MachineSet `crowd` to 55 Machines, so that the timeline has several pages. Newer rows
/// usually come first, but the Machines that are down need attention most, so they must stay on the first page.
pub async fn machines_that_are_down_for_different_causes_stay_apart(cluster: &TestCluster, browser: &Browser) {
    for (number, fault) in ["kubelet-down", "kubelet-down", "kubelet-down", "power-loss"].into_iter().enumerate() {
        let host = cluster.lone_machine(&format!("down-{number}")).await;
        cluster.fauxmetal(&format!("fault add {fault} host/{host}"));
    }
    browser.until_shown("#counts .count", &["Running, Node not Ready", "4"]).await;
    browser.until_shown("#waits article", &["Machine down-0", "kubelet-down"]).await;
    browser.until_shown("#waits article", &["Machine down-3", "power-loss"]).await;
    cluster.kubectl("scale machineset crowd --replicas=55");
    browser.until_shown("#counts .count", &["Provisioning, blocked", "55"]).await;
    browser.until_shown(".pager", &["1–20 of 66 Machines"]).await;
    browser.until_shown(".lane", &["down-0", "Outage", "Node not Ready", "kubelet-down"]).await;
}

pub async fn a_filter_finds_each_word_that_is_shown(cluster: &TestCluster, browser: &Browser) {
    let forced = cluster.members("worker").await.remove(0).name_any();
    let hold = r#"{"spec": {"lifecycleHooks": {"preDrain": [{"name": "hold", "owner": "test"}]}}}"#;
    cluster.kubectl(&format!("patch machine {forced} --type merge -p '{hold}'"));
    cluster.kubectl(&format!("annotate machine {forced} {}=0s", keys::DELETION_DEADLINE));
    cluster.kubectl(&format!("delete machine {forced}"));
    browser.fill("#filter", "forced").await;
    browser.until_shown(".lane", &[&forced, "forced"]).await;

    let cases =
        [("blocked", "hooked"), ("not ready", "down-3"), ("kubelet-down", "down-1"), ("machine/down-2", "down-2")];
    for (filter, machine) in cases {
        filter_by(browser, filter).await;
        browser.until_shown(".lane .label", &[machine]).await;
        browser.until_shown("#waits h3", &[machine]).await;
        assert!(!browser.texts(".lane .label").await.concat().contains("master-0"), "{filter}");
    }
    filter_by(browser, "").await;
    browser.until_shown("#waits h3", &["hooked"]).await;
}

pub async fn nothing_is_cut_off_or_overlaps(browser: &Browser) {
    browser.until_shown(".lane .label", &[LONG_NAME]).await;
    let script = r"
        const faults = document.documentElement.scrollWidth > innerWidth ? ['the page scrolls sideways'] : [];
        for (const text of document.querySelectorAll('.label, .step .state, .heading > *, h3')) {
          if (text.getBoundingClientRect().right > innerWidth || text.scrollWidth > text.clientWidth + 1) faults.push(`cut off: ${text.innerText}`);
          const node = text.firstChild, range = new Range();
          for (const word of node?.data?.matchAll(/[a-z0-9]+/gi) ?? []) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) faults.push(`broken: ${word[0]}`);
          }
        }
        for (const row of document.querySelectorAll('.steps, .heading')) {
          const boxes = [...row.children].map((it) => it.getBoundingClientRect());
          if (boxes.some((box, place) => place && box.left < boxes[place - 1].right - 1 && box.top < boxes[place - 1].bottom - 1)) faults.push(`overlap: ${row.innerText}`);
        }
        return faults";
    for width in WIDTHS {
        browser.resize(width).await;
        assert_eq!(browser.run::<Vec<String>>(script, &[]).await, [""; 0], "at {width} px");
    }
}

pub async fn an_update_keeps_what_the_reader_is_doing(cluster: &TestCluster, browser: &Browser) {
    browser.click("#wait-Machine-hooked button").await;
    let watch = "const button = document.querySelector('#wait-Machine-hooked button');
        return (window.wasCopied ||= button.innerText == 'Copied') && button.innerText == 'Copy'";
    eventually("the button says Copied, and then Copy again", async || {
        ensure!(browser.run::<bool>(watch, &[]).await);
        Ok(())
    })
    .await;

    let summary = format!("const summary = {}.querySelector('summary');", lane("down-0"));
    let read = "summary.click(); scrollTo(0, 1e6); summary.focus();
        getSelection().selectAllChildren(document.querySelector('#wait-Machine-hooked code'));
        return getSelection().toString()";
    let selected: String = browser.run(&format!("{summary} {read}"), &[]).await;
    let is_in_sight = "summary.scrollIntoView(); return summary.getBoundingClientRect().top >= document.querySelector('header').getBoundingClientRect().bottom";
    for width in WIDTHS {
        browser.resize(width).await;
        assert!(
            browser.run::<bool>(&format!("{summary} {is_in_sight}"), &[]).await,
            "the header hides it at {width} px"
        );
    }

    cluster.fauxmetal("fault clear --all");
    browser.until_shown(".lane:has(details[open])", &["down-0", "Running", "Ready (after"]).await;
    let state = "return [document.activeElement == summary, getSelection().toString()]";
    assert_eq!(browser.run::<(bool, String)>(&format!("{summary} {state}"), &[]).await, (true, selected));
}
