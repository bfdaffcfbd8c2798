//! Serves `kubectl attach`, and with it `kubectl run -it`.

use axum::{
    extract::{Path, Query, Request, State},
    response::Response,
};

use super::{
    session::{self, Client, Outcome, follow_size},
    stub,
};
use crate::{
    api::meta::ObjectKey,
    backends::containers::{Runtime, beside},
};

pub async fn serve(
    State(runtime): State<Runtime>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(query): Query<Vec<(String, String)>>,
    request: Request,
) -> Response {
    let Some(pod) = runtime.pod(&ObjectKey::new(namespace, pod)).filter(|pod| pod.is_bound(&container)) else {
        return stub::no_attach();
    };
    let Some(console) = pod.console(&container) else {
        return stub::refuse(format!("container {container:?} is not running"));
    };
    session::serve(request, &query, |Client { input, output, errors, sizes }| async move {
        let result = beside(follow_size(sizes, console.terminal()), console.attach(input, output, errors)).await;
        result.map_or_else(|error| Outcome::error("attaching to", error), |()| Outcome::Success)
    })
}
