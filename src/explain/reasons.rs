//! What the planners and the engine have to say about objects.

use std::sync::LazyLock;

use crate::{
    api::reason::{Code, Reason, Remedy},
    controllers,
    engine::{Malformed, ObjectId, Planner, View},
};

static PLANNERS: LazyLock<Vec<Planner>> = LazyLock::new(|| {
    controllers::planners(&controllers::Options::default())
        .into_iter()
        .chain(controllers::own_cluster_planners())
        .collect()
});

/// Refusals come first, since a planner may describe work that they keep from happening.
///
/// They are those of the object itself, and those of each object that its planners say it waits for.
pub fn of(view: &View, object: &ObjectId) -> Vec<Reason> {
    let waits: Vec<_> = PLANNERS.iter().filter_map(|planner| view.wait(planner, object)).collect();
    let awaited = waits.iter().flat_map(Reason::chain).flat_map(|reason| &reason.objects);
    let of_awaited = awaited.flat_map(|other| view.refusals(other).into_iter().filter(move |it| it.target == *other));
    let refusals: Vec<_> = view.refusals(object).into_iter().chain(of_awaited).map(|it| it.reason()).collect();
    [refusals, waits].concat()
}

/// Each reason in the cluster, with the object that waits.
pub fn all<'a>(view: &'a View) -> impl Iterator<Item = (ObjectId, Reason)> + 'a {
    let unreadable = view.unreadable().map(|it| (it.object.clone(), unreadable(it)));
    let refusals =
        view.all_refusals().into_iter().map(|it| (it.waiter.as_ref().unwrap_or(&it.target).clone(), it.reason()));
    unreadable.chain(refusals).chain(PLANNERS.iter().flat_map(|planner| view.waits(planner)))
}

pub fn unreadable(Malformed { object, cause, .. }: &Malformed) -> Reason {
    let message = format!("nothing is done for it until this is corrected: {cause}");
    Reason::new(Code::Unreadable, message).with_remedy(Remedy::Edit(object.clone()))
}
