//! Decides the answer to a request, and the write that it needs. It does no I/O.

use axum::{body::Bytes, http::Method};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::{
    access::{self, Login},
    documents,
    error::Error,
    odata, operations,
    resource::{Part, Resource},
    sessions::Sessions,
};
use crate::{
    api::{BareMetalHost, meta::Meta},
    controllers::hardware,
    engine::{Effect, View},
    model::bmc::BmcState,
};

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub proof: Option<Proof>,
    pub body: Bytes,
}

/// How a client says who it is.
#[derive(Clone, Copy)]
pub enum Proof {
    Password(Login),
    Token(Uuid),
}

pub enum Answer {
    Document(Value),
    Xml(String),
    LoggedIn {
        session: Uuid,
        token: Uuid,
        document: Value,
    },
    /// The request succeeds. If there is a write, it must be made before the answer is sent.
    Done(Option<Box<Effect>>),
}

pub fn answer(view: &View, sessions: &mut Sessions, request: &Request) -> Result<Answer, Error> {
    let resource = Resource::parse(&request.path).ok_or(Error::NotFound)?;
    let method = &request.method;
    if !resource.methods().split(", ").any(|allowed| allowed == method) {
        return Err(Error::Method(resource.methods()));
    }
    sessions.expire(view.now());
    let caller = Caller::of(view, sessions, request.proof);
    let all = |part, caller: Caller| {
        Vec::from_iter(caller.hosts.iter().map(|host| Resource::Host(host.short_name(), part).link()))
    };

    Ok(Answer::Document(match resource {
        Resource::Versions => documents::versions(),
        Resource::Root => documents::root(view),
        Resource::Metadata => return Ok(Answer::Xml(odata::metadata())),
        Resource::ServiceDocument => odata::service_document(),
        Resource::SessionService => caller.map(|_| documents::session_service())?,
        Resource::Sessions if method == Method::POST => return log_in(view, sessions, &request.body),
        Resource::Sessions => {
            let own = sessions.of(caller?.login).map(|session| Resource::Session(session.id).link());
            documents::collection(resource, "Session", own.collect())
        }
        Resource::Session(id) => {
            let session = sessions.of(caller?.login).find(|session| session.id == id).ok_or(Error::NotFound)?;
            if method == Method::DELETE {
                sessions.close(id);
                return Ok(Answer::Done(None));
            }
            documents::session(session)
        }
        Resource::Systems => documents::collection(resource, "ComputerSystem", all(Part::System, caller?)),
        Resource::Managers => documents::collection(resource, "Manager", all(Part::Manager, caller?)),
        Resource::Host(name, part) => return about_host(view, caller?.host(view, name)?, part, request),
    }))
}

/// A client whose credentials are good for at least one host.
struct Caller<'a> {
    login: Login,
    hosts: Vec<&'a BareMetalHost>,
}

impl<'a> Caller<'a> {
    fn of(view: &View<'a>, sessions: &mut Sessions, proof: Option<Proof>) -> Result<Self, Error> {
        let login = proof.and_then(|proof| match proof {
            Proof::Password(login) => Some(login),
            Proof::Token(token) => sessions.resume(token, view.now()),
        });
        let caller = login.map(|login| Self { login, hosts: login.hosts(view) });
        caller.filter(|caller| !caller.hosts.is_empty()).ok_or(Error::Unauthorized)
    }

    fn host(&self, view: &View, name: &str) -> Result<&'a BareMetalHost, Error> {
        let own = self.hosts.iter().copied().find(|host| host.short_name() == name);
        own.ok_or_else(|| if access::is_a_host(view, name) { Error::Unauthorized } else { Error::NotFound })
    }
}

fn log_in(view: &View, sessions: &mut Sessions, body: &[u8]) -> Result<Answer, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Credentials {
        user_name: String,
        password: String,
    }
    let Credentials { user_name, password } = operations::parse(body)?;
    let login = Login::new(user_name.as_bytes(), password.as_bytes());
    Caller::of(view, sessions, Some(Proof::Password(login)))?;
    let session = sessions.open(user_name, login, view.now());
    Ok(Answer::LoggedIn { session: session.id, token: session.token, document: documents::session(session) })
}

fn about_host(view: &View, host: &BareMetalHost, part: Part, request: &Request) -> Result<Answer, Error> {
    hardware::of_host(view, host).reach_bmc(view, host).map_err(|failure| Error::Unavailable(failure.message))?;
    let (mut state, body) = (BmcState::of(host), &request.body);
    let show = |document| Ok(Answer::Document(document));
    match part {
        Part::System if request.method == Method::PATCH => operations::set_boot(view, host, &mut state, body)?,
        Part::Reset => operations::reset(view, host, &mut state, body)?,
        Part::Insert(drive) => operations::insert(&mut state, drive, body)?,
        Part::Eject(drive) => operations::eject(&mut state, drive, body)?,
        Part::System => return show(documents::system(view, host, &state.boot)),
        Part::Manager => return show(documents::manager(host)),
        Part::Nics => return show(documents::nics(host)),
        Part::Nic(place) => return show(documents::nic(host, place).ok_or(Error::NotFound)?),
        Part::Drives => return show(documents::drives(host)),
        Part::Drive(drive) => return show(documents::drive(host, drive, state.media.get(&drive))),
    }
    Ok(Answer::Done(Effect::patch(host, |host| state.write(host)).map(Box::new)))
}
