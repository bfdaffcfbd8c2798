use proptest::{collection::vec, prelude::*};

use super::{
    cipher::{Keys, SUITES, Suite},
    packet::{Packet, Request, checksum},
    sessions::{Account, OPEN_SESSION, RAKP_1, RAKP_3, Received, Sessions},
};

const CLIENT_ID: [u8; 4] = [1, 2, 3, 4];

fn account() -> Account {
    Account { name: b"admin".into(), password: b"secret".into(), guid: [7; 16] }
}

fn frame(type_: u8, payload: &[u8]) -> Vec<u8> {
    Packet { payload_type: Some(type_), session: 0, sequence: 0, payload }.to_bytes().unwrap()
}

fn message(function: u8, command: u8, data: &[u8]) -> Vec<u8> {
    let (head, body) = ([0x20, function << 2], [&[0x81, 4, command], data].concat());
    [&head[..], &[checksum(&head)], &body, &[checksum(&body)]].concat()
}

/// Goes through the key exchange. Returns the last reply's status, the session's ID, and the client's keys.
fn log_in(sessions: &mut Sessions, suite: Suite, password: &[u8]) -> (u8, u32, Keys) {
    let mut ask = |type_, parts: &[&[u8]]| match sessions.receive(&frame(type_, &parts.concat()), &account(), [9; 16]) {
        Some(Received::Reply(reply)) => Packet::parse(&reply).unwrap().payload.to_vec(),
        _ => panic!("there is no reply"),
    };
    let proposal = [0, 1, 2].map(|part: u8| [part, 0, 0, 8, suite.algorithms[usize::from(part)], 0, 0, 0]).concat();
    let id = ask(OPEN_SESSION, &[&[0; 4], &CLIENT_ID, &proposal])[8..12].to_vec();
    let (random, user) = ([5; 16], b"\x04\x05admin");
    let theirs = ask(RAKP_1, &[&[0; 4], &id, &random, &[4, 0, 0, 5], b"admin"])[8..24].to_vec();
    let status = ask(RAKP_3, &[&[0; 4], &id, &suite.code(password, &[&theirs, &CLIENT_ID, user])])[1];
    let keys = Keys::derive(suite, &suite.code(password, &[&random, &theirs, user]));
    (status, u32::from_le_bytes(id.try_into().unwrap()), keys)
}

fn is_call(sessions: &mut Sessions, datagram: &[u8]) -> bool {
    matches!(sessions.receive(datagram, &account(), [9; 16]), Some(Received::Call(_)))
}

#[test]
fn a_command_counts_once_and_only_with_the_right_password() {
    for (suite, password, is_right) in [(0, "secret", true), (1, "secret", true), (1, "guess", false)] {
        let sessions = &mut Sessions::default();
        let (status, id, keys) = log_in(sessions, SUITES[suite], password.as_bytes());
        let reset = keys.seal(id, 1, &message(0, 2, &[3]), [0; 16]).unwrap();
        assert_eq!((status == 0, is_call(sessions, &reset), is_call(sessions, &reset)), (is_right, is_right, false));
    }
}

#[test]
fn a_session_has_the_privilege_that_it_last_asked_for_within_its_limit() {
    let sessions = &mut Sessions::default();
    let (_, id, keys) = log_in(sessions, SUITES[0], b"secret");
    let mut sequence = 0;
    let mut send = |message: Vec<u8>| {
        sequence += 1;
        sessions.receive(&keys.seal(id, sequence, &message, [0; 16]).unwrap(), &account(), [9; 16]).unwrap()
    };
    // Each row has the level asked for, the answer, and whether the session may then control the power.
    let rows: [(u8, &[u8], bool); 5] =
        [(0, &[0, 2], false), (3, &[0, 3], true), (5, &[0x81], true), (2, &[0, 2], false), (4, &[0, 4], true)];
    for (level, answer, is_operator) in rows {
        let Received::Reply(reply) = send(message(6, 0x3b, &[level])) else { panic!("there is no reply") };
        let reply = keys.open(&reply).unwrap();
        assert_eq!(&reply[6..reply.len() - 1], answer);
        assert!(matches!(send(message(0, 2, &[0])), Received::Call(call) if call.is_operator == is_operator));
    }
}

#[test]
fn logins_that_are_only_begun_end_no_session() {
    let sessions = &mut Sessions::default();
    let (_, id, keys) = log_in(sessions, SUITES[0], b"secret");
    let proposal = [0, 1, 2].map(|part: u8| [part, 0, 0, 8, SUITES[0].algorithms[usize::from(part)], 0, 0, 0]).concat();
    let open = frame(OPEN_SESSION, &[&[0; 4][..], &CLIENT_ID, &proposal].concat());
    assert!((100..200).all(|random| sessions.receive(&open, &account(), [random; 16]).is_some()));
    assert!(is_call(sessions, &keys.seal(id, 1, &message(0, 2, &[3]), [0; 16]).unwrap()));
}

proptest! {
    #[test]
    fn a_packet_reads_back_as_written(payload_type: Option<u8>, session: u32, sequence: u32, payload in vec(any::<u8>(), 0..255)) {
        let packet = Packet { payload_type, session, sequence, payload: &payload };
        let bytes = packet.to_bytes().unwrap();
        prop_assert_eq!(Packet::parse(&bytes), Some(packet));
        prop_assert_eq!(Packet::parse(&bytes[..bytes.len() - 1]), None);
    }

    #[test]
    fn a_sealed_command_opens_and_no_changed_one_does(suite in 0..2_usize, data in vec(any::<u8>(), 0..80), place: usize, flip in 1..=u8::MAX) {
        let sessions = &mut Sessions::default();
        let (_, id, keys) = log_in(sessions, SUITES[suite], b"secret");
        let sealed = keys.seal(id, 1, &message(0, 1, &data), [3; 16]).unwrap();
        prop_assert_eq!(Request::parse(&keys.open(&sealed).unwrap()).unwrap().data, data);
        let mut changed = sealed.clone();
        changed[place % sealed.len()] ^= flip;
        prop_assert!(!is_call(sessions, &changed) && is_call(sessions, &sealed));
    }

    #[test]
    fn no_noise_is_a_command(packets in vec((prop::sample::select(&[0, 0xc0, OPEN_SESSION, RAKP_1, RAKP_3]), vec(any::<u8>(), 0..64)), 1..8)) {
        let sessions = &mut Sessions::default();
        for (type_, payload) in packets {
            prop_assert!(!is_call(sessions, &frame(type_, &payload)) && !is_call(sessions, &payload));
        }
    }
}
