//! What a failing test says beside its panic, such as the emulator's log.
//!
//! libtest shows a test only what its own thread printed. A group of scenarios runs once for several
//! tests, so there the text is collected, and handed to the test of the scenario that failed.

use std::{
    backtrace::Backtrace,
    cell::RefCell,
    panic::{self, UnwindSafe},
    sync::Once,
};

thread_local! {
    static COLLECTED: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Adds this to the output of the failing test.
pub fn add(text: &str) {
    COLLECTED.with_borrow_mut(|collected| match collected {
        Some(collected) => *collected += &format!("{text}\n"),
        None => eprintln!("{text}"),
    });
}

/// Runs `work`. If that panics, gives the message, its place in the source, and all that was added.
pub fn collect(work: impl FnOnce() + UnwindSafe) -> Result<(), String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if COLLECTED.with_borrow(Option::is_none) {
                return print(panic);
            }
            add(&panic.to_string());
            // It has frames only if RUST_BACKTRACE asks for them, and most of those are the runtime's.
            Backtrace::capture().to_string().lines().filter(|frame| frame.contains(": e2e::")).for_each(add);
        }));
    });
    COLLECTED.set(Some(String::new()));
    let result = panic::catch_unwind(work);
    let report = COLLECTED.take().unwrap_or_default();
    result.map_err(|_| report)
}
