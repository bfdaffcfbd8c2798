//! Progress on stderr: bars on a terminal, plain lines otherwise.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::model::text;

/// Prints a message on stderr, with terminal control characters escaped. A failed write is ignored, so that work goes
/// on if nobody is reading.
pub fn note(message: &str) {
    let _ = writeln!(io::stderr(), "{}", text::keeping_lines(message));
}

/// Turns the failure of a task that the command can do without, such as "save the journal", into a warning.
pub fn warn_unless<T>(task: &str, result: anyhow::Result<T>) -> Option<T> {
    let warn = |error: &anyhow::Error| {
        // kube's errors print their cause in `Debug` form, which is hard to read, so only the root cause is printed.
        let cause = if error.is::<kube::Error>() { error.root_cause().to_string() } else { format!("{error:#}") };
        note(&text::one_line(format_args!("warning: cannot {task}: {cause}")));
    };
    result.inspect_err(warn).ok()
}

/// Shows a spinner for a step of unknown length, until the returned value is dropped.
pub fn step(message: impl Into<String>) -> ProgressBar {
    show(ProgressBar::new_spinner(), "{spinner} {msg}", message.into())
}

/// Shows a step that works through `total` things.
pub fn count(message: impl Into<String>, total: usize) -> ProgressBar {
    let template = "{spinner} {msg} [{bar:30}] {pos}/{len}";
    show(ProgressBar::new(total as u64), template, message.into())
}

/// Shows a download, whose size the server may not have told.
pub fn download(message: impl Into<String>, size: Option<u64>) -> ProgressBar {
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{spinner} {msg} [{bar:30}] {bytes}/{total_bytes}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {bytes}"),
    };
    show(bar, template, message.into())
}

fn show(bar: ProgressBar, template: &'static str, message: String) -> ProgressBar {
    let message = text::one_line(message);
    if bar.is_hidden() {
        note(&message);
        return bar;
    }
    let style = ProgressStyle::with_template(template).expect("the templates above are valid");
    let bar = bar.with_style(style.progress_chars("=> ")).with_message(message).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
