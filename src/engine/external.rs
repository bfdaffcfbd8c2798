//! Lets the engine cache and write objects that live outside the API server, such as VMs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use kube::Client;
use serde_json::Value;
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{
    core::Input,
    effect::Effect,
    request::{self, Outcome, Refusal},
    watch::{Change, Watch},
};
use crate::model::object::Kind;

const POLL_PERIOD: Duration = Duration::from_millis(500);

/// A store that takes the API server's place for one kind. It gives planners the same guarantees by keeping its
/// objects in a [`Table`](super::Table).
///
/// Its methods may block: they are called off the async threads.
pub trait ExternalStore: Send + Sync {
    fn watch(&self) -> Watch;

    /// Returns the changes since the last call, in order. The first call returns a full list.
    fn poll(&self) -> Vec<Change>;

    /// Returns a future that completes when it is time to poll again.
    fn until_next_poll(&self) -> BoxFuture<'_, ()> {
        Box::pin(tokio::time::sleep(POLL_PERIOD))
    }

    /// Carries out a request. An error means that the request is refused.
    fn request(&self, effect: &Effect) -> anyhow::Result<Outcome>;
}

/// Sends each effect to the API server or to the external store, whichever holds its object.
#[derive(Clone)]
pub(super) struct Router {
    pub client: Client,
    pub stores: Arc<BTreeMap<Kind, Arc<dyn ExternalStore>>>,
}

impl Router {
    /// Sends an effect's request once. The Kubernetes Events in `effect.events` are not sent here: the core emits them
    /// after the request has succeeded. See [`request::send`] for `replacement`.
    pub async fn send(&self, effect: Effect, replacement: Option<Value>) -> Outcome {
        let Some(store) = self.stores.get(&effect.target.kind).cloned() else {
            return request::send(&self.client, &effect, replacement.as_ref()).await;
        };
        match spawn_blocking(move || store.request(&effect)).await {
            Ok(answer) => answer.unwrap_or_else(|error| Outcome::Refused(Refusal(format!("{error:#}")))),
            Err(error) => Outcome::Unknown(Refusal(error.to_string())),
        }
    }
}

pub(super) async fn follow(store: Arc<dyn ExternalStore>, inbox: mpsc::Sender<Input>) {
    let kind = store.watch().kind;
    loop {
        let polled = store.clone();
        let changes = match spawn_blocking(move || polled.poll()).await.map_err(|error| error.try_into_panic()) {
            Ok(changes) => changes,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_cancelled)) => return,
        };
        for change in changes {
            if inbox.send(Input::Watched(kind.clone(), change)).await.is_err() {
                return;
            }
        }
        store.until_next_poll().await;
    }
}
