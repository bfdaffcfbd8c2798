//! Whatever datagrams a BMC is sent, it does not panic, and carries out no command without the password.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the fuzzer never gets as far as a command")]
#[path = "../src/emulator/server/ipmi/protocol/mod.rs"]
mod protocol;

use protocol::{Account, Received, Sessions};

libfuzzer_sys::fuzz_target!(|datagrams: Vec<&[u8]>| {
    let account = Account { name: b"admin".into(), password: b"secret".into(), guid: [0; 16] };
    let mut sessions = Sessions::default();
    for datagram in datagrams {
        assert!(!matches!(sessions.receive(datagram, &account, [1; 16]), Some(Received::Call(_))));
    }
});
