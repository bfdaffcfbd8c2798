//! Tests that the simulated API server behaves like the real API server wherever the simulation's invariant checks
//! depend on it.

use super::*;
use crate::{
    api::{Machine, Phase, meta::Meta},
    engine::Object,
    simulation::objects::from_json,
};

fn serve(server: &mut ApiServer, effect: impl Into<Option<Effect>>) -> Outcome {
    server.serve(&effect.into().unwrap(), &Actor::User, Timestamp::from_millisecond(10_900).unwrap())
}

fn only<K: Object>(server: &ApiServer) -> K {
    server.history.present().all::<K>().next().unwrap().clone()
}

#[test]
fn a_patch_needs_the_present_version_and_reaches_only_its_own_part() {
    let mut server = ApiServer::default();
    serve(&mut server, Effect::create(&from_json::<Machine>(json!({"metadata": {"name": "a"}, "spec": {}}))));
    let first: Machine = only(&server);
    let run = |machine: &mut Machine| machine.status.get_or_insert_default().phase = Some(Phase::Running);

    assert!(matches!(serve(&mut server, Effect::patch(&first, run)), Outcome::Object(same) if same.version() == 1));
    assert!(
        matches!(serve(&mut server, Effect::patch_status(&first, run)), Outcome::Object(new) if new.version() == 2)
    );
    assert!(matches!(serve(&mut server, Effect::patch_status(&first, run)), Outcome::Conflict));
    assert!(matches!(serve(&mut server, Effect::delete_unchanged(&first)), Outcome::Conflict));
    assert_eq!(server.history.present().at(1).all::<Machine>().next(), Some(&first));
}

#[test]
fn a_pod_outlasts_its_deletion_by_its_grace_period_and_its_finalizers() {
    let mut server = ApiServer::default();
    serve(&mut server, Effect::create(&from_json::<Pod>(json!({"metadata": {"name": "a", "finalizers": ["a/b"]}}))));
    let pod: Pod = only(&server);
    for (delete, second) in
        [(Effect::delete(&pod), 40), (Effect::evict(&pod, Some(1)), 11), (Effect::delete_now(&pod), 10)]
    {
        serve(&mut server, delete);
        assert_eq!(only::<Pod>(&server).deleted_at(), Timestamp::from_second(second).ok());
    }
    let release = Effect::patch(&only::<Pod>(&server), |pod| pod.remove_finalizer("a/b"));
    assert!(matches!(serve(&mut server, release), Outcome::Object(last) if last.version() == 4));
    assert!(matches!(serve(&mut server, Effect::delete(&pod)), Outcome::NotFound));
}
