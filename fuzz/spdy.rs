//! Whatever bytes the kubelet is sent after an upgrade to SPDY, it neither panics nor hangs.

#![no_main]

#[allow(dead_code, reason = "the fuzzer reads no stream")]
#[path = "../src/emulator/server/kubelet/spdy/frames.rs"]
mod frames;

use tokio::{io, runtime::Builder, sync::mpsc};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // `frames::run` sends each new stream to this channel. The receiver is dropped, so each stream is dropped at once
    // too, and its data never waits for a reader.
    let (opened, _) = mpsc::unbounded_channel();
    let served = Builder::new_current_thread().build().unwrap().block_on(frames::run(io::join(input, io::sink()), opened));
    assert!(served.is_err(), "only an error or the end of the input ends a connection");
});
