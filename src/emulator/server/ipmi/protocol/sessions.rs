//! One BMC's sessions: the commands that come before a login, the key exchange (RAKP), and the commands after it.

use std::collections::VecDeque;

use subtle::ConstantTimeEq;

use super::{
    cipher::{Keys, SUITES, Suite},
    packet::{Completion, MESSAGE, PROTECTED, Packet, Reader, Request},
};

/// How many sessions are kept. Clients that die leave their sessions open, so the oldest is ended to make room. The
/// limit applies separately to logged-in sessions and to unfinished logins. With one shared limit, anyone could push
/// out the logged-in sessions by starting logins, which needs no password.
const MOST_SESSIONS: usize = 32;

/// The payload types of the key exchange's requests. Each response's type is its request's type plus one.
pub(super) const OPEN_SESSION: u8 = 0x10;
pub(super) const RAKP_1: u8 = 0x12;
pub(super) const RAKP_3: u8 = 0x14;

/// Statuses of the key exchange.
const UNKNOWN_NAME: u8 = 0x0d;
const WRONG_CODE: u8 = 0x0f;
const NO_MATCHING_SUITE: u8 = 0x11;

/// `APPLICATION` is the number of an IPMI network function, which is a group of commands. The next four constants are
/// the numbers of its commands that concern sessions.
const APPLICATION: u8 = 0x06;
const AUTHENTICATION_CAPABILITIES: u8 = 0x38;
const SET_PRIVILEGE: u8 = 0x3b;
const CLOSE_SESSION: u8 = 0x3c;
const CIPHER_SUITES: u8 = 0x54;

pub const INVALID_COMMAND: u8 = 0xc1;
const ABOVE_PRIVILEGE_LIMIT: u8 = 0x81;
const WRONG_LENGTH: u8 = 0xc7;
const CHANNEL: u8 = 1;

/// The numbers of IPMI's privilege levels.
const USER: u8 = 2;
const OPERATOR: u8 = 3;
const ADMINISTRATOR: u8 = 4;

/// The one user of a BMC.
pub struct Account {
    pub name: Vec<u8>,
    pub password: Vec<u8>,
    /// The GUID of the server that the BMC manages.
    pub guid: [u8; 16],
}

pub enum Received {
    Reply(Vec<u8>),
    /// A command of a user who has logged in.
    Call(Box<Call>),
}

pub struct Call {
    pub request: Request,
    /// Whether the session may change anything.
    pub is_operator: bool,
    keys: Keys,
    client_id: u32,
    sequence: u32,
    random: [u8; 16],
}

impl Call {
    pub fn reply(&self, completion: Completion) -> Option<Vec<u8>> {
        self.keys.seal(self.client_id, self.sequence, &self.request.response(completion), self.random)
    }
}

#[derive(Default)]
pub struct Sessions(VecDeque<Session>);

struct Session {
    id: u32,
    client_id: u32,
    suite: Suite,
    exchange: Option<Exchange>,
    /// The session's keys, which exist once the client has proved that it knows the password.
    keys: Option<Keys>,
    /// The privilege level that the client has set, if it has set one.
    privilege: Option<u8>,
    received: Option<u32>,
    sent: u32,
}

struct Exchange {
    client_random: [u8; 16],
    own_random: [u8; 16],
    /// The user as the key exchange encodes it: the role byte, the length of the user name, and the user name.
    user: Vec<u8>,
}

impl Sessions {
    /// Handles a datagram. Returns `None` for one that a BMC ignores. `random` must be new each time.
    pub fn receive(&mut self, datagram: &[u8], account: &Account, random: [u8; 16]) -> Option<Received> {
        let packet = Packet::parse(datagram)?;
        let (payload_type, payload) = match (packet.payload_type, packet.session) {
            (type_ @ (None | Some(MESSAGE)), 0) => {
                let request = Request::parse(packet.payload)?;
                (type_, request.response(before_login(&request)?))
            }
            (Some(OPEN_SESSION), 0) => (Some(OPEN_SESSION + 1), self.open(Reader(packet.payload), random)?),
            (Some(RAKP_1), 0) => (Some(RAKP_1 + 1), self.challenge(Reader(packet.payload), account, random)?),
            (Some(RAKP_3), 0) => (Some(RAKP_3 + 1), self.admit(Reader(packet.payload), account)?),
            (Some(type_), _) if type_ == MESSAGE | PROTECTED => return self.call(&packet, datagram, random),
            _ => return None,
        };
        Packet { payload_type, session: 0, sequence: 0, payload: &payload }.to_bytes().map(Received::Reply)
    }

    fn open(&mut self, mut request: Reader, [a, b, c, d, ..]: [u8; 16]) -> Option<Vec<u8>> {
        let ([tag, ..], client_id, proposal) = (request.array::<4>()?, request.number()?, request.array::<24>()?);
        let Some(&suite) = SUITES.iter().find(|suite| suite.algorithms == [proposal[4], proposal[12], proposal[20]])
        else {
            return Some(status(tag, NO_MATCHING_SUITE, client_id));
        };
        // The ID must not be zero, which stands for no session.
        let id = u32::from_le_bytes([a, b, c, d]).max(1);
        self.0.push_front(Session {
            id,
            client_id,
            suite,
            exchange: None,
            keys: None,
            privilege: None,
            received: None,
            sent: 0,
        });
        self.end_the_oldest();
        Some([&[tag, 0, ADMINISTRATOR, 0][..], &client_id.to_le_bytes(), &id.to_le_bytes(), &proposal].concat())
    }

    fn challenge(&mut self, mut request: Reader, account: &Account, own_random: [u8; 16]) -> Option<Vec<u8>> {
        let ([tag, ..], session) =
            (request.array::<4>()?, self.find(request.number()?).filter(|it| it.keys.is_none())?);
        let (client_random, [role, _, _, length]) = (request.array()?, request.array()?);
        if request.bytes(length.into())? != account.name {
            return Some(status(tag, UNKNOWN_NAME, session.client_id));
        }
        let user = [&[role, length][..], &account.name].concat();
        let (client_id, id) = (session.client_id.to_le_bytes(), session.id.to_le_bytes());
        let code = session
            .suite
            .code(&account.password, &[&client_id, &id, &client_random, &own_random, &account.guid, &user]);
        session.exchange = Some(Exchange { client_random, own_random, user });
        Some([&status(tag, 0, session.client_id)[..], &own_random, &account.guid, &code].concat())
    }

    fn admit(&mut self, mut request: Reader, account: &Account) -> Option<Vec<u8>> {
        // A status other than zero says that the client has given up.
        let [tag, 0, ..] = request.array::<4>()? else { return None };
        let session = self.find(request.number()?)?;
        let (Exchange { client_random, own_random, user }, suite) = (session.exchange.as_ref()?, session.suite);
        let expected = suite.code(&account.password, &[own_random, &session.client_id.to_le_bytes(), user]);
        if !bool::from(expected.ct_eq(request.0)) {
            return Some(status(tag, WRONG_CODE, session.client_id));
        }
        let key = suite.code(&account.password, &[client_random, own_random, user]);
        let proof = suite.signature(&key, &[client_random, &session.id.to_le_bytes(), &account.guid]);
        session.keys = Some(Keys::derive(suite, &key));
        let reply = [status(tag, 0, session.client_id), proof].concat();
        self.end_the_oldest();
        Some(reply)
    }

    fn end_the_oldest(&mut self) {
        let (mut logged_in, mut others) = (0, 0);
        self.0.retain(|session| {
            let count = if session.keys.is_some() { &mut logged_in } else { &mut others };
            *count += 1;
            *count <= MOST_SESSIONS
        });
    }

    fn call(&mut self, packet: &Packet, datagram: &[u8], random: [u8; 16]) -> Option<Received> {
        // A sequence number must be new, so that a replayed packet cannot reset the host again.
        let session = self.find(packet.session).filter(|session| session.received < Some(packet.sequence))?;
        let (keys, limit) = (session.keys.clone()?, session.exchange.as_ref()?.user.first()? & 0x0f);
        let request = Request::parse(&keys.open(datagram)?)?;
        (session.received, session.sent) = (Some(packet.sequence), session.sent.wrapping_add(1));
        let (client_id, sequence) = (session.client_id, session.sent);
        // The login only sets the highest privilege level allowed. A session starts at the level User, and the client
        // then asks for the level it needs.
        let privilege = session.privilege.unwrap_or(limit.min(USER));
        let call = Call { request, is_operator: privilege >= OPERATOR, keys, client_id, sequence, random };
        let completion = match (call.request.function, call.request.command) {
            (APPLICATION, SET_PRIVILEGE) => match call.request.data.first().map(|level| level & 0x0f) {
                None => Err(WRONG_LENGTH),
                // A requested level of zero changes nothing, and only asks for the session's present privilege level.
                Some(0) => Ok(vec![privilege]),
                Some(level) if level > limit => Err(ABOVE_PRIVILEGE_LIMIT),
                Some(level) => {
                    session.privilege = Some(level);
                    Ok(vec![level])
                }
            },
            (APPLICATION, CLOSE_SESSION) => {
                self.0.retain(|session| session.id != packet.session);
                Ok(Vec::new())
            }
            _ => return Some(Received::Call(Box::new(call))),
        };
        call.reply(completion).map(Received::Reply)
    }

    fn find(&mut self, id: u32) -> Option<&mut Session> {
        self.0.iter_mut().find(|session| session.id == id)
    }
}

/// The bytes with which an answer in the key exchange begins.
fn status(tag: u8, status: u8, client_id: u32) -> Vec<u8> {
    [[tag, status, 0, 0], client_id.to_le_bytes()].concat()
}

/// Answers a command outside a session. Returns `None` for one that needs a session.
fn before_login(request: &Request) -> Option<Completion> {
    match (request.function, request.command, &request.data[..]) {
        // These bytes offer only IPMI 2.0, and only named users.
        (APPLICATION, AUTHENTICATION_CAPABILITIES, _) => Some(Ok(vec![CHANNEL, 0x80, 0x04, 0x02, 0, 0, 0, 0])),
        (APPLICATION, CIPHER_SUITES, [_, _, page]) => {
            let record = |&Suite { id, algorithms: [a, i, c], .. }| [0xc0, id, a, 0x40 | i, 0x80 | c];
            let records = SUITES.iter().flat_map(record).filter(|_| page & 0x3f == 0);
            Some(Ok([CHANNEL].into_iter().chain(records).collect()))
        }
        _ => None,
    }
}
