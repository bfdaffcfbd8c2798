//! Asks about workloads and namespaces in made-up clusters. `tests/e2e/workloads.rs` checks the same causes against the
//! real API server.

use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::namespaces::first_words;
use crate::{
    diagnose::why::{self, Addressing, Answer, Subject},
    engine::{Dump, Listing, RawObject, Source},
};

/// Returns what `why` prints about `subject`, in a cluster that has these objects and the ServiceAccount
/// `shop/default`. `why` reads that cluster from a dump that lacks the kind named by `unread`.
fn answer(subject: &str, objects: &[Value], unread: &str) -> String {
    let account = json!({"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "shop"}});
    let usual = [account, json!({"kind": "Namespace", "metadata": {"name": "shop"}})];
    let kinds = why::watches().into_iter().map(|watch| watch.kind).filter(|kind| kind.name != unread).map(|kind| {
        let of_kind = objects.iter().chain(&usual).filter(|object| object["kind"] == *kind.name);
        let items = of_kind.map(|object| RawObject::new(object).unwrap()).collect();
        (kind, Listing { items, ..Listing::default() })
    });
    let dump = Source::Dump(Arc::new(Dump { kinds: kinds.collect(), ..Dump::default() }));
    let snapshot = why::snapshot(&dump).now_or_never().unwrap().unwrap();
    let view = snapshot.view(Timestamp::UNIX_EPOCH);
    match subject.parse::<Subject>().unwrap().located(&view) {
        Ok(subject) => Answer::new(&why::why_in(&view, &subject).unwrap(), &Addressing::default()).to_string(),
        Err(error) => error.to_string(),
    }
}

fn in_shop(kind: &str, name: &str, rest: &str) -> Value {
    let mut object = json!({"kind": kind, "metadata": {"name": name, "namespace": "shop", "uid": name}});
    json_patch::merge(&mut object, &serde_saphyr::from_str(rest).unwrap());
    object
}

/// A workload named `web` that wants three pods, and has none.
fn web(kind: &str, resources: &str) -> Value {
    let template = format!("{{spec: {{containers: [{{name: main, resources: {resources}}}]}}}}");
    in_shop(kind, "web", &format!("spec: {{replicas: 3, selector: {{}}, template: {template}}}"))
}

#[test]
fn each_bound_of_a_limit_range_is_judged_after_its_defaults() {
    for (item, resources, breach) in [
        (
            "{type: Container, max: {cpu: '1'}}",
            "{limits: {cpu: 1500m}}",
            "at most 1 cpu, and container main has a limit of 1500m",
        ),
        ("{type: Container, max: {cpu: '1'}, default: {cpu: '1'}}", "{requests: {cpu: '2'}}", "has a request of 2"),
        (
            "{type: Container, min: {memory: 1Gi}}",
            "{limits: {memory: 1Mi}}",
            "no less than 1Gi memory, and container main has a request of 1Mi",
        ),
        ("{type: Pod, max: {memory: 1G}}", "{}", "allows a pod at most 1000000000 memory, and the pod has no limit"),
        (
            "{type: Container, maxLimitRequestRatio: {cpu: '2'}}",
            "{limits: {cpu: '3'}, requests: {cpu: '1'}}",
            "at most 2 times",
        ),
        (
            "{type: Container, maxLimitRequestRatio: {cpu: '2'}}",
            "{limits: {cpu: '2'}, requests: {cpu: '1'}}",
            "yet to create",
        ),
        ("{type: Container, max: {cpu: '1'}, default: {cpu: '1'}}", "{}", "yet to create"),
    ] {
        let range = in_shop("LimitRange", "range", &format!("spec: {{limits: [{item}]}}"));
        let answer = answer("deploy/web", &[web("Deployment", resources), range], "");
        assert!(answer.contains(breach), "{item} {resources}: {answer}");
    }
}

#[test]
fn a_quotas_cure_makes_room_for_every_missing_pod() {
    let quota = |spec: &str| {
        let used = "{pods: '1', requests.memory: 512Mi, secrets: '9'}";
        in_shop("ResourceQuota", "small", &format!("{{spec: {spec}, status: {{used: {used}}}}}"))
    };
    let full = quota("{hard: {pods: '2', requests.memory: 1Gi, secrets: '9'}}");
    let ask = |resources, quota: &Value| answer("sts/web", &[web("StatefulSet", resources), quota.clone()], "");
    expect_test::expect![[r#"
        StatefulSet web in namespace shop has 0 of 3 pods ready.
          waiting  its pods are refused: ResourceQuota shop/small has no room (requests.memory: 512Mi of 1Gi used, and a pod needs 1Gi)
        To release it: kubectl -n shop patch resourcequotas small --type merge -p '{"spec":{"hard":{"pods":"4","requests.memory":"3584Mi"}}}'
    "#]]
    .assert_eq(&ask("{limits: {memory: 1Gi}}", &full));
    assert!(ask("{}", &full).contains("counts requests.memory, which container main does not state"));
    assert!(ask("{requests: {memory: 512Mi}}", &full).contains("yet to create"));
    assert!(ask("{}", &quota("{hard: {pods: '1'}, scopes: [Terminating]}")).contains("yet to create"));
}

#[test]
fn the_controllers_record_is_quoted_if_no_object_explains_it_and_an_unread_kind_is_named() {
    let event = in_shop("Event", "e", "{reason: FailedCreate, message: not today, involvedObject: {uid: web}}");
    let objects = [web("StatefulSet", "{}"), event];
    assert!(answer("sts/web", &objects, "").contains("waiting  its pods are refused: not today\n"));
    let unread = "its pods are refused: not today (the resourcequotas of namespace shop were not gathered)\n";
    assert!(answer("sts/web", &objects, "ResourceQuota").contains(unread));
    assert!(answer("sts/web", &objects, "Event").contains("waiting  the events of namespace shop were not gathered\n"));
    assert!(!answer("sts/web", &objects, "ServiceAccount").contains("does not exist"));
}

#[test]
fn a_webhook_is_blamed_only_if_it_would_be_asked_and_fails_closed() {
    let ask = |change: Value| {
        let mut webhook = json!({
            "name": "judge.example.com",
            "clientConfig": {"service": {"namespace": "court", "name": "judge"}},
            "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        });
        json_patch::merge(&mut webhook, &change);
        let configuration =
            json!({"kind": "MutatingWebhookConfiguration", "metadata": {"name": "judge"}, "webhooks": [webhook]});
        answer("deploy/web", &[web("Deployment", "{}"), configuration], "")
    };
    assert!(ask(json!({})).contains("judge.example.com cannot be reached: Service court/judge does not exist"));
    for change in [
        json!({"failurePolicy": "Ignore"}),
        json!({"objectSelector": {"matchLabels": {"a": "b"}}}),
        json!({"namespaceSelector": {"matchLabels": {"a": "b"}}}),
        json!({"matchConditions": [{"name": "a", "expression": "false"}]}),
        json!({"rules": []}),
    ] {
        assert!(ask(change.clone()).contains("yet to create"), "{change}");
    }
}

#[test]
fn a_name_in_several_namespaces_asks_for_one() {
    let mut other = web("Job", "{}");
    other["metadata"]["namespace"] = json!("bank");
    assert_eq!(
        answer("job/web", &[web("Job", "{}"), other], ""),
        "there is a Job web in each of the namespaces bank, shop; choose one with -n"
    );
}

#[test]
fn the_names_in_a_namespaces_conditions_are_read() {
    let remaining = "Some resources are remaining: secrets. has 1 resource instances, a.b.io has 2 resource instances";
    assert_eq!(first_words(remaining), ["secrets", "a.b.io"]);
    let finalizers = "Some content in the namespace has finalizers remaining: b.io/x in 2 resource instances";
    assert_eq!(first_words(finalizers), ["b.io/x"]);
    assert!(first_words("remaining: --all has 1 resource instances").is_empty());
}
