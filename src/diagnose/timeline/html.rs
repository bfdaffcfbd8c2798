//! A [`Chart`] as one file that needs nothing else. The dashboard serves the same script and styles.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Chart;

pub const SCRIPT: &str = concat!(include_str!("assets/dom.js"), include_str!("assets/timeline.js"));
pub const STYLE: &str = concat!(include_str!("assets/theme.css"), include_str!("assets/timeline.css"));

/// What still lasts is drawn up to `end`.
pub fn page(cluster: &str, chart: &Chart, end: Timestamp) -> serde_json::Result<String> {
    let script = [SCRIPT, include_str!("assets/file.js")].concat();
    // In JSON a `<` stands only inside a string, and without one nothing can end the script element.
    let data = serde_json::to_string(&(cluster, chart, end))?.replace('<', r"\u003c");
    Ok(format!(
        include_str!("assets/file.html"),
        script_hash = hash(&script),
        style_hash = hash(STYLE),
        style = STYLE,
        data = data,
        script = script,
    ))
}

/// How a Content-Security-Policy names what may run.
fn hash(source: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(source)))
}
