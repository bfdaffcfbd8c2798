//! Headless Chromium, driven over WebDriver.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use reqwest::Client;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Running, eventually, has_tools, http_client};

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    // Chromium ends when this pipe closes, so it never outlives its driver.
    "--remote-debugging-pipe",
];

/// The screen widths, in pixels, at which pages are tested: a phone's and a laptop's.
pub const WIDTHS: [u16; 2] = [375, 1280];

pub struct Browser {
    http: Client,
    /// The URL of the WebDriver session, or of the driver until there is a session.
    url: String,
    _driver: Running,
    _profile: TempDir,
}

impl Browser {
    /// Without Chromium, the rest of the test is skipped.
    pub async fn start() -> Option<Self> {
        if !has_tools("the dashboard and the HTML timeline in a browser", &["chromedriver"], &[]) {
            return None;
        }
        let profile = TempDir::with_prefix("fauxmetal-browser-").unwrap();
        let driver = Running::start(Command::new("chromedriver").arg("--port=0"));
        let port: u16 = eventually("chromedriver listens", async || {
            let said = driver.stdout();
            let (_, rest) = said.split_once("successfully on port ").with_context(|| driver.stderr())?;
            Ok(rest.split_once('.').context("the line is unfinished")?.0.parse()?)
        })
        .await;

        let mut flags = Vec::from(FLAGS.map(String::from));
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium refuses to run as root with its sandbox.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { http: http_client(), url, _driver: driver, _profile: profile };
        let session: Value = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        Some(browser)
    }

    pub async fn open(&self, url: &str) {
        self.post::<()>("/url", json!({"url": url})).await.unwrap();
    }

    /// The rendered text of each visible element that a CSS selector picks.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter((it) => it.checkVisibility()).map((it) => it.innerText)";
        self.run(script, &[selector]).await
    }

    /// Resizes the window to each of the [`WIDTHS`] in turn, and waits until a visible element that matches `selector`
    /// has all of `parts` in its text.
    pub async fn until_shown(&self, selector: &str, parts: &[&str]) {
        for width in WIDTHS {
            self.resize(width).await;
            eventually(&format!("{selector} shows {parts:?} at {width} px"), async || {
                let texts = self.texts(selector).await;
                ensure!(texts.iter().any(|text| parts.iter().all(|part| text.contains(part))), "it shows {texts:#?}");
                Ok(())
            })
            .await;
        }
    }

    pub async fn resize(&self, width: u16) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics});
        self.post::<Value>("/goog/cdp/execute", command).await.unwrap();
    }

    /// Clicks through WebDriver. Unlike `click()` in a script, that acts as a user's mouse does, and so moves the
    /// focus.
    pub async fn click(&self, selector: &str) {
        // The element is scrolled to the centre first, since the driver would not notice that the sticky header covers
        // it.
        self.run::<()>("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", &[selector]).await;
        let found: Value = self.post("/element", json!({"using": "css selector", "value": selector})).await.unwrap();
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post::<()>(&format!("/element/{id}/click"), json!({})).await.unwrap();
    }

    /// Replaces what a field holds.
    pub async fn fill(&self, selector: &str, text: &str) {
        let script = "const field = document.querySelector(arguments[0]);
            field.value = arguments[1];
            field.dispatchEvent(new Event('input'))";
        self.run(script, &[selector, text]).await
    }

    pub async fn run<T: DeserializeOwned>(&self, script: &str, arguments: &[&str]) -> T {
        self.post("/execute/sync", json!({"script": script, "args": arguments})).await.unwrap()
    }

    /// Returns the console's errors since the last call: exceptions, failed requests and violations of the Content
    /// Security Policy.
    pub async fn errors(&self) -> Vec<Value> {
        self.post("/se/log", json!({"type": "browser"})).await.unwrap()
    }

    /// Waits until Chromium has ended, so that its profile can be removed.
    pub async fn quit(self) {
        self.http.delete(&self.url).send().await.unwrap();
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        let answer = self.http.post(format!("{}{path}", self.url)).json(&body).send().await?;
        let (status, mut answer) = (answer.status(), answer.json::<Value>().await?);
        ensure!(status.is_success(), "{path}: {}", answer["value"]["message"]);
        Ok(serde_json::from_value(answer["value"].take())?)
    }
}
