//! Reads the YAML and JSON files that users give us: manifests, bundles, dumps and configuration.
//!
//! All such files are read here, so that the same encodings, number formats and size limits apply to each.

use std::io::Read;

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

pub const MAX_FILE_MIB: u64 = 64;

/// Decodes a file in UTF-8, or in UTF-16 with a byte-order mark.
pub fn text(file: impl Read) -> Result<String> {
    let (mut text, mut limited) = (String::new(), file.take((MAX_FILE_MIB << 20) + 1));
    let decoded = DecodeReaderBytes::new(&mut limited).read_to_string(&mut text);
    ensure!(limited.limit() > 0, "it is larger than {MAX_FILE_MIB} MiB; split it");
    decoded?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Parses every YAML document in `text`.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        // kubectl reads `defaultMode: 0644` as an octal number too.
        legacy_octal_numbers: true,
        // Errors do not quote the input, since the lines around a mistake may be part of a Secret.
        with_snippet: false,
        // These three limits are lifted, since the limit on a file's size already bounds these counts. The limits on
        // YAML aliases stay, since aliases could expand a small file into a huge one.
        budget: serde_saphyr::budget! { max_documents: usize::MAX, max_nodes: usize::MAX, max_events: usize::MAX },
    };
    // The parser's default messages are meant for programmers and give advice on its options, so its formatter for
    // users is used.
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&UserMessageFormatter)))
}
