//! The dashboard and the HTML timeline, as a browser shows them.

mod cards;
mod lanes;
mod reading;

use anyhow::ensure;
use fauxmetal::api::keys;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use reqwest::{StatusCode, header};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use self::{cards::*, lanes::*, reading::*};
use crate::harness::{Browser, TestCluster, WIDTHS, eventually, http_client, machine_set, patch, scenarios};

/// Unless it is escaped, this ends a script element, opens a comment and adds an element.
const MARKUP: &str = r#"</script><!--<script><b id="injected">&amp;</b>"#;
const MACHINE_ROWS: &str = "table[aria-label=Machines] tbody tr";

scenarios! {
    the_dashboard_shows_the_cluster_live:
    {
        let cluster = TestCluster::up("--spare-hosts 6").await;
        let url = cluster.status()["urls"]["dashboard"].as_str().unwrap().to_owned();
    }
    up_prints_its_url_on_stderr(&cluster, &url);
    it_refuses_writes_and_foreign_host_headers(&url).await;
    it_shows_no_bmc_password(&cluster, &url).await;
    an_unchanged_timeline_is_not_sent_again(&url).await;
    {
        let Some(browser) = Browser::start().await else { return };
        browser.open(&url).await;
    }
    it_follows_a_scale_down(&cluster, &browser).await;
    each_step_of_a_deletion_has_its_length(&cluster, &browser).await;
    a_blocked_drain_has_its_reason_its_countdown_and_its_release(&cluster, &browser).await;
    markup_stays_text(&cluster, &browser).await;
    a_waiting_state_shows_its_own_age(&cluster, &browser).await;
    many_machines_are_grouped_paged_and_filtered(&cluster, &browser).await;
    the_last_page_keeps_the_focus_on_its_button(&browser).await;
    machines_that_are_down_for_different_causes_stay_apart(&cluster, &browser).await;
    a_filter_finds_each_word_that_is_shown(&cluster, &browser).await;
    nothing_is_cut_off_or_overlaps(&browser).await;
    an_update_keeps_what_the_reader_is_doing(&cluster, &browser).await;
    the_console_has_no_errors(&browser).await;
    an_outage_is_shown_until_the_emulator_is_back(&cluster, &browser).await;
    the_timeline_file_works_without_the_emulator(&cluster, browser).await;
}

scenarios! {
    it_shows_whys_answers_and_the_journals_times:
    {
        let Some(browser) = Browser::start().await else { return };
        let cluster = TestCluster::up("--masters 0 --workers 2 --spare-hosts 0 --storage").await;
        browser.open(cluster.status()["urls"]["dashboard"].as_str().unwrap()).await;
    }
    one_event_is_not_plural(&browser).await;
    a_claim_on_a_dead_node_has_the_cause_that_why_gives(&cluster, &browser).await;
    every_state_and_reason_can_be_read_on_a_laptop(&browser).await;
    a_filter_finds_what_belongs_to_a_node(&cluster, &browser).await;
    a_failing_attachment_is_told_by_its_claim_and_pod(&cluster, &browser).await;
    the_console_has_no_errors(&browser).await;
    { let lane = a_held_drain(&cluster).await; }
    a_stop_is_marked_and_left_out_of_its_step(&cluster, &browser, &lane).await;
    a_step_names_the_cause_that_lasted_longest(&cluster, &browser, &lane).await;
    a_successor_is_not_given_the_last_tenants_steps(&cluster, &browser).await;
    a_sets_fault_is_the_cause_of_an_outage(&cluster, &browser).await;
    a_card_says_each_sentence_once(&cluster, &browser).await;
    deleting_the_node_does_not_end_its_outage(&cluster, &browser).await;
    an_age_is_that_of_the_words_beside_it(&cluster, browser).await;
}

async fn the_console_has_no_errors(browser: &Browser) {
    assert_eq!(browser.errors().await, Vec::<Value>::new());
}

fn up_prints_its_url_on_stderr(cluster: &TestCluster, url: &str) {
    let up = cluster.run("fauxmetal up");
    assert!(up.stderr.contains(url) && !up.stdout.contains(url), "{up:?}");
}

async fn it_refuses_writes_and_foreign_host_headers(url: &str) {
    let http = http_client();
    for path in ["", "dashboard/overview.json", "dashboard/timeline.json", "dashboard/dashboard.js"] {
        let url = format!("{url}{path}");
        let as_host = async |host| http.get(&url).header(header::HOST, host).send().await.unwrap();
        assert_eq!(as_host("rebound.test").await.status(), StatusCode::FORBIDDEN, "{url}");
        let own = as_host("localhost:8080").await;
        assert_eq!(own.status(), StatusCode::OK, "{url}");
        let policy = own.headers()[header::CONTENT_SECURITY_POLICY].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        assert_eq!(http.post(&url).send().await.unwrap().status(), StatusCode::METHOD_NOT_ALLOWED, "{url}");
    }
    let probe = http.get(format!("{url}healthz")).header(header::HOST, "fauxmetal.svc").send().await.unwrap();
    assert_eq!(probe.status(), StatusCode::OK);
}

async fn it_shows_no_bmc_password(cluster: &TestCluster, url: &str) {
    let name = cluster.hosts().get("worker-0").await.unwrap().spec.bmc.credentials_name;
    let mut data = cluster.api::<Secret>().get(&name).await.unwrap().data.unwrap();
    let password = data.remove("password").unwrap();
    let (encoded, plain) = (json!(password), String::from_utf8(password.0).unwrap());
    for document in ["overview", "timeline"] {
        let answer = http_client().get(format!("{url}dashboard/{document}.json")).send().await.unwrap();
        let text = answer.text().await.unwrap();
        assert!(text.contains("worker-0"), "{text}");
        assert!(!text.contains(&plain) && !text.contains(encoded.as_str().unwrap()), "{text}");
    }
}

async fn an_unchanged_timeline_is_not_sent_again(url: &str) {
    let (http, url) = (http_client(), format!("{url}dashboard/timeline.json"));
    eventually("the timeline stops changing", async || {
        let etag = http.get(&url).send().await?.headers()[header::ETAG].clone();
        let status = http.get(&url).header(header::IF_NONE_MATCH, etag).send().await?.status();
        ensure!(status == StatusCode::NOT_MODIFIED, "the answer is {status}");
        Ok(())
    })
    .await;
}

async fn until_rows(browser: &Browser, selector: &str, count: usize) {
    eventually(&format!("there are {count} of {selector}"), async || {
        let rows = browser.texts(selector).await;
        ensure!(rows.len() == count, "they are {rows:#?}");
        Ok(())
    })
    .await;
}

async fn it_follows_a_scale_down(cluster: &TestCluster, browser: &Browser) {
    let victim = cluster.machine_on("worker-1").await;
    browser.until_shown(MACHINE_ROWS, &[&victim, "Running", "worker-1"]).await;
    until_rows(browser, MACHINE_ROWS, 3).await;

    cluster.kubectl(&format!("annotate machine {victim} {}=yes", keys::DELETE_MACHINE[0]));
    cluster.scale("worker", 1).await;
    until_rows(browser, MACHINE_ROWS, 2).await;
    until_rows(browser, "table[aria-label=Nodes] tbody tr", 2).await;
    assert!(!browser.texts(MACHINE_ROWS).await.concat().contains(&victim));
    browser.until_shown("table[aria-label=Hosts] tr", &["worker-1", "available", "off"]).await;
    browser.until_shown("table[aria-label=MachineSets] tr", &["worker\tready\t1\t1\t1"]).await;
    browser.until_shown("table[aria-label=Pools] tr", &["worker\tupdated\t1\t1\t1\t0"]).await;

    browser.until_shown(".lane[data-state=gone]", &[&victim]).await;
    browser.run::<()>("document.querySelector('.lane[data-state=gone] summary').click()", &[]).await;
    let remarks = ["annotated to go first", "node/worker-1", "cordoned", "host/worker-1", "released"];
    browser.until_shown(".lane[data-state=gone] .remarks", &remarks).await;
}

async fn a_blocked_drain_has_its_reason_its_countdown_and_its_release(cluster: &TestCluster, browser: &Browser) {
    let node = cluster.lone_machine("stuck").await;
    cluster.ready_pod("db-0", &node, json!({})).await;
    cluster.budget("db", "db-0").await;
    cluster.kubectl("delete machine stuck --wait=false");
    let reason = cluster.until_blocked("stuck", "DisruptionBudget").await;
    let release = "kubectl -n openshift-machine-api delete pods db-0 --wait=false";
    browser.until_shown("#waits article", &["Machine stuck", &reason, "forced in ", "override", release]).await;
    browser.until_shown(".lane[data-state=Deleting] .step.held", &["draining", "s so far", &reason]).await;
    let cards = browser.texts("#waits article").await;
    assert!(cards.len() == 1 && !cards[0].contains("uncordon"), "{cards:#?}");
    browser.until_shown(&format!("{MACHINE_ROWS}:first-child"), &["stuck", "Deleting, blocked"]).await;

    let countdown = browser.texts("#waits .deadline").await;
    eventually("the countdown moves", async || {
        ensure!(browser.texts("#waits .deadline").await != countdown, "it stays at {countdown:?}");
        Ok(())
    })
    .await;

    cluster.kubectl("delete pdb db");
    browser.until_shown("#waits", &["Nothing is waiting."]).await;
}

async fn markup_stays_text(cluster: &TestCluster, browser: &Browser) {
    cluster.lone_machine("hooked").await;
    let hooks = json!({"preDrain": [{"name": "backup", "owner": MARKUP}]});
    patch(&cluster.machines(), "hooked", json!({"spec": {"lifecycleHooks": hooks}})).await;
    cluster.kubectl("delete machine hooked --wait=false");
    let spec = json!({"type": "power-loss", "target": {"kind": "host", "name": MARKUP}});
    let fault =
        json!({"apiVersion": "fauxmetal.test/v1alpha1", "kind": "Fault", "metadata": {"name": "odd"}, "spec": spec});
    cluster.apply(&fault.to_string());

    browser.until_shown("#waits article", &["Machine hooked", MARKUP]).await;
    browser.until_shown("#faults article", &["power-loss", MARKUP, "odd", "ends when cleared"]).await;
    browser.until_shown(MACHINE_ROWS, &["hooked", MARKUP]).await;
    the_timeline_has_markup_as_text(browser).await;
}

async fn the_timeline_has_markup_as_text(browser: &Browser) {
    browser.until_shown(".step.held", &[MARKUP]).await;
    browser.run::<()>("document.getElementById('lane-cluster').click()", &[]).await;
    browser.until_shown(".remarks li", &["fault/odd", MARKUP]).await;
    assert!(browser.run::<bool>("return document.getElementById('injected') === null", &[]).await);
}

async fn many_machines_are_grouped_paged_and_filtered(cluster: &TestCluster, browser: &Browser) {
    let mut crowd = machine_set("crowd", 30);
    crowd["spec"]["template"]["spec"]["providerSpec"]["value"]["hostSelector"] = json!({"matchLabels": {"rack": "z"}});
    cluster.apply(&crowd.to_string());
    browser.until_shown("#waits article", &["and 29 more like it", "no available host", "fauxmetal host add"]).await;
    browser.until_shown("#counts .count", &["Provisioning, blocked", "30"]).await;
    browser.until_shown(".pager", &["1–20 of 37 Machines"]).await;
    until_rows(browser, MACHINE_ROWS, 20).await;
    browser.until_shown(&format!("{MACHINE_ROWS}:nth-child(2)"), &["hooked"]).await;

    browser.fill("#filter", "MASTER-0").await;
    until_rows(browser, MACHINE_ROWS, 1).await;
    assert_eq!(browser.texts(".lane .label").await, ["Sets and faults", "master-0"]);
    browser.fill("#filter", "").await;
}

async fn an_outage_is_shown_until_the_emulator_is_back(cluster: &TestCluster, browser: &Browser) {
    assert!(browser.texts("#outage").await.is_empty());
    let emulator = cluster.pid("emulator").unwrap();
    kill_process(emulator, Signal::STOP).unwrap();
    browser.until_shown("#outage", &["The emulator is unreachable"]).await;
    for width in WIDTHS {
        browser.resize(width).await;
        let is_in_sight = "scrollTo(0, 1e6); return document.getElementById('outage').getBoundingClientRect().top >= 0";
        assert!(browser.run::<bool>(is_in_sight, &[]).await, "the banner scrolls away at {width} px");
    }
    kill_process(emulator, Signal::CONT).unwrap();
    until_rows(browser, "#outage", 0).await;

    for (process, name) in [("kube-apiserver", "The API server"), ("emulator", "The emulator")] {
        cluster.kill(process).await;
        browser.until_shown("#outage", &[name, "keeps trying; fauxmetal status tells"]).await;
        assert_eq!(browser.texts("#link, #attention .empty").await, ["out of date"]);
    }
    cluster.restart();
    until_rows(browser, "#outage", 0).await;
    let open =
        "[...document.querySelectorAll('.lane summary')].find(it => it.innerText.includes(arguments[0])).click()";
    browser.run::<()>(open, &["Sets and faults"]).await;
    browser.until_shown(".remarks li", &["gap: the emulator was down"]).await;
}

async fn the_timeline_file_works_without_the_emulator(cluster: &TestCluster, browser: Browser) {
    let (all, one) = (cluster.file("all.html"), cluster.file("one.html"));
    browser.open("about:blank").await;
    browser.errors().await;
    cluster.kill("emulator").await;
    cluster.fauxmetal(&format!("timeline --html '{}'", all.display()));
    cluster.fauxmetal(&format!("timeline machine/stuck --html '{}'", one.display()));
    assert!(cluster.fauxmetal("timeline --html -").starts_with("<!doctype html>"));
    cluster.run("fauxmetal timeline --html /nowhere/all.html").fails(2, "cannot write /nowhere/all.html");
    cluster.run("fauxmetal timeline --html all.html -o json").fails(2, "cannot be used with");

    browser.open(&format!("file://{}", all.display())).await;
    the_timeline_has_markup_as_text(&browser).await;
    browser.until_shown(".period", &[&format!(" to {}-", jiff::Timestamp::now().strftime("%Y")), "UTC"]).await;
    browser.until_shown(".lane[data-state=Deleting] .heading", &["Deletion ", "s so far"]).await;
    nothing_is_cut_off_or_overlaps(&browser).await;
    browser.open(&format!("file://{}", one.display())).await;
    browser.until_shown(".lane[data-state=gone]", &["stuck"]).await;
    assert_eq!(browser.texts(".lane .label").await.iter().join(", "), "Sets and faults, stuck");
    browser.run::<()>("document.querySelector('.lane[data-state=gone] summary').click()", &[]).await;
    browser.until_shown(".remarks", &["blocked: pod openshift-machine-api/db-0", "terminating on Node"]).await;
    assert_eq!(browser.errors().await, Vec::<Value>::new());
    browser.quit().await;
}
