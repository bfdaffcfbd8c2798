//! The open Redfish login sessions. They are kept only in memory, so a restart ends them, as it does on a real BMC.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::access::Login;
use crate::api::duration::after;

pub const IDLE_LIMIT: Duration = Duration::from_mins(30);
/// How many sessions are kept. Clients seldom log out, so a login beyond this ends the session that has been idle
/// longest.
const MOST_SESSIONS: usize = 1024;

pub struct Session {
    pub id: Uuid,
    pub token: Uuid,
    pub user: String,
    /// The credentials that opened the session. Each request checks them again, so a password change ends the session.
    pub login: Login,
    last_used: Timestamp,
}

/// The open sessions, ordered from the least to the most recently used.
#[derive(Default)]
pub struct Sessions(VecDeque<Session>);

impl Sessions {
    pub fn open(&mut self, user: String, login: Login, now: Timestamp) -> &Session {
        if self.0.len() == MOST_SESSIONS {
            self.0.pop_front();
        }
        self.0.push_back_mut(Session { id: Uuid::new_v4(), token: Uuid::new_v4(), user, login, last_used: now })
    }

    pub fn close(&mut self, id: Uuid) {
        self.0.retain(|session| session.id != id);
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.0.retain(|session| now < after(session.last_used, IDLE_LIMIT));
    }

    pub fn resume(&mut self, token: Uuid, now: Timestamp) -> Option<Login> {
        let place = self.0.iter().position(|session| session.token.as_bytes().ct_eq(token.as_bytes()).into())?;
        let session = self.0.remove(place)?;
        Some(self.0.push_back_mut(Session { last_used: now, ..session }).login)
    }

    pub fn of(&self, login: Login) -> impl Iterator<Item = &Session> {
        self.0.iter().filter(move |session| session.login == login)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_idle_session_makes_room_and_all_expire() {
        let (mut sessions, login, start) = (Sessions::default(), Login::new(b"a", b"b"), Timestamp::UNIX_EPOCH);
        let tokens: Vec<_> = (0..MOST_SESSIONS).map(|_| sessions.open("a".into(), login, start).token).collect();
        assert!(sessions.resume(tokens[0], after(start, IDLE_LIMIT / 2)).is_some());
        sessions.open("a".into(), login, start);
        assert_eq!(sessions.of(login).count(), MOST_SESSIONS);
        assert!(sessions.resume(tokens[1], start).is_none());

        sessions.expire(after(start, IDLE_LIMIT));
        assert_eq!(Vec::from_iter(sessions.of(login).map(|session| session.token)), [tokens[0]]);
    }
}
