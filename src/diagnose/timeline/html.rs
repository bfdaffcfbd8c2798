//! Renders a [`Chart`] as one HTML file that needs nothing else. The dashboard serves the same script and styles.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Chart;
use crate::model::text;

pub const SCRIPT: &str = concat!(include_str!("assets/dom.js"), include_str!("assets/timeline.js"));
pub const STYLE: &str = concat!(include_str!("assets/theme.css"), include_str!("assets/timeline.css"));

/// Renders the page. Steps that still last are drawn up to `end`.
pub fn page(cluster: &str, chart: &Chart, end: Timestamp) -> serde_json::Result<String> {
    let script = [SCRIPT, include_str!("assets/file.js")].concat();
    // Escaping every `<` keeps the data from ending its script element. In JSON a `<` occurs only inside a string,
    // where the escape is valid.
    let data = text::printable_json(&serde_json::to_string(&(cluster, chart, end))?).replace('<', r"\u003c");
    Ok(format!(
        include_str!("assets/file.html"),
        script_hash = hash(&script),
        style_hash = hash(STYLE),
        style = STYLE,
        data = data,
        script = script,
    ))
}

/// The hash by which a Content-Security-Policy allows an inline script or style.
fn hash(source: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(source)))
}
