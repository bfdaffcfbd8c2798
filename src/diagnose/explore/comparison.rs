//! Compares the cluster's final state after a trial (a run of the test with an injected failure) with its final states
//! after the undisturbed runs, which had no such failure. A value that differs among the undisturbed runs themselves is
//! not compared.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use itertools::Itertools;

use super::{
    effects::Effect,
    end::{Aspect, End, Fact},
    roles::Roles,
};

/// A value is cut to this many characters in a report.
const LONGEST_VALUE: usize = 120;

/// The parts of the cluster's final state on which all runs without an injected failure agree.
#[derive(Debug)]
pub struct Expected {
    roles: Roles,
    /// The kinds whose objects were read at the end of every run.
    kinds: BTreeSet<String>,
    /// What is expected of each fact, such as one field of one object. A fact without an entry had no value in any run.
    facts: BTreeMap<Fact, Expectation>,
}

#[derive(Clone, Debug, PartialEq)]
enum Expectation {
    Exactly(Vec<String>),
    /// The values differ from run to run, but there are always this many.
    AnyValues(usize),
    Anything,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub fact: Fact,
    found: Vec<String>,
    expected: Expectation,
}

impl Expected {
    pub fn learn(ends: &[&End]) -> Self {
        let roles = Roles::learn(ends.iter().map(|end| names_in(end)));
        let kinds = ends.iter().map(|end| end.kinds.clone()).reduce(|common, kinds| &common & &kinds);
        let runs = ends.iter().map(|end| by_role(end, &roles)).collect_vec();
        let facts = runs.iter().flat_map(BTreeMap::keys).unique().map(|fact| {
            let values = runs.iter().map(|run| run.get(fact).map(Vec::as_slice).unwrap_or_default());
            let expectation = match (values.clone().all_equal_value(), values.map(<[_]>::len).all_equal_value()) {
                (Ok(values), _) => Expectation::Exactly(values.to_vec()),
                (_, Ok(count)) => Expectation::AnyValues(count),
                _ => Expectation::Anything,
            };
            (fact.clone(), expectation)
        });
        Self { facts: facts.collect(), kinds: kinds.unwrap_or_default(), roles }
    }

    /// Lists how the cluster's final state after a run differs from the expected one. An object that is missing or new
    /// gives one difference, and not one for each field.
    pub fn differences(&self, end: &End) -> Vec<Difference> {
        let found = by_role(end, &self.roles);
        let compare = |fact: &Fact| Difference {
            fact: fact.clone(),
            found: found.get(fact).cloned().unwrap_or_default(),
            expected: self.facts.get(fact).cloned().unwrap_or(Expectation::Exactly(Vec::new())),
        };
        let is_comparable = |fact: &&Fact| match fact.aspect {
            Aspect::Effect(_) => true,
            _ if !self.kinds.contains(&fact.kind) || !end.kinds.contains(&fact.kind) => false,
            Aspect::Existence => true,
            Aspect::Field(_) | Aspect::Condition(_) | Aspect::Reason(_) => {
                let count = compare(&Fact { aspect: Aspect::Existence, ..(*fact).clone() });
                count.expected == Expectation::Exactly(count.found)
            }
        };
        let facts = self.facts.keys().merge(found.keys()).dedup();
        facts.filter(is_comparable).map(compare).filter(Difference::counts).collect()
    }
}

fn names_in(end: &End) -> BTreeSet<&str> {
    end.facts.iter().flat_map(|(fact, _)| fact.aspect.path().into_iter().chain([&*fact.object])).collect()
}

/// Groups the objects whose names differ only in their random parts, such as `worker-x7k2p` and `worker-b9q4z`, and
/// gathers the values of each fact (such as one field) from all objects of a group. The name that a group shares, here
/// `worker-*`, is its role. The order of the values does not depend on the random parts.
fn by_role(end: &End, roles: &Roles) -> BTreeMap<Fact, Vec<String>> {
    let role_of: BTreeMap<_, _> = names_in(end).into_iter().map(|name| (name, roles.of(name))).collect();
    let mut facts = BTreeMap::<_, Vec<_>>::new();
    for (Fact { kind, object, aspect }, value) in &end.facts {
        let (object, aspect) = (role_of[&**object].clone(), aspect.with_path(|path| role_of[path].clone()));
        facts.entry(Fact { kind: kind.clone(), object, aspect }).or_default().push(value.clone());
    }
    facts.values_mut().for_each(|values| values.sort());
    facts
}

impl Difference {
    fn counts(&self) -> bool {
        match (&self.expected, &self.fact.aspect) {
            (Expectation::Anything, _) => false,
            // If a condition exists only in the run that is judged, or only in the runs that it is compared with, its
            // reason is ignored and only its status is compared.
            (expected, Aspect::Reason(_)) if expected.count() != self.found.len() => false,
            // The operator may create fewer objects than expected: if the injected failure has delayed it, it may find
            // that an object is no longer needed.
            (_, Aspect::Effect(Effect::Creation)) if self.is_skipped_effect() => false,
            (Expectation::Exactly(values), _) => *values != self.found,
            (Expectation::AnyValues(count), _) => *count != self.found.len(),
        }
    }

    /// Whether this difference is an effect, such as a power-off, that happened less often than in the runs without an
    /// injected failure.
    pub fn is_skipped_effect(&self) -> bool {
        matches!(self.fact.aspect, Aspect::Effect(_)) && self.found.len() < self.expected.count()
    }

    fn describe(&self, values: &[String]) -> String {
        let shortened = |value: &String| match value.char_indices().nth(LONGEST_VALUE) {
            Some((end, _)) => format!("{}…", &value[..end]),
            None => value.clone(),
        };
        match (&self.fact.aspect, values) {
            (Aspect::Existence | Aspect::Effect(_), _) => values.len().to_string(),
            (Aspect::Condition(_), []) => "False or unset".to_owned(),
            (_, []) => "unset".to_owned(),
            _ => values.iter().map(shortened).join(", "),
        }
    }
}

impl Expectation {
    fn count(&self) -> usize {
        match self {
            Self::Exactly(values) => values.len(),
            Self::AnyValues(count) => *count,
            Self::Anything => 0,
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fact { kind, object, aspect } = &self.fact;
        let expected = match &self.expected {
            Expectation::Exactly(values) => self.describe(values),
            Expectation::AnyValues(count @ 2..) => format!("{count} values"),
            Expectation::AnyValues(_) | Expectation::Anything => "one value".to_owned(),
        };
        let verb = if matches!(aspect, Aspect::Effect(_)) { "are" } else { "is" };
        write!(f, "{kind} {object}: {aspect} {verb} {} (undisturbed: {expected})", self.describe(&self.found))
    }
}

/// The name of a kind or the path of a field whose differences the user accepts. A path also covers its nested fields.
#[derive(Clone, Debug)]
pub struct Ignored(String);

impl FromStr for Ignored {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().trim_start_matches('.') {
            "" => Err("name a kind, such as ConfigMap, or a field, such as status.retries"),
            text => Ok(Self(text.to_lowercase())),
        }
    }
}

impl Ignored {
    pub fn covers(&self, fact: &Fact) -> bool {
        let (kind, aspect) = (fact.kind.to_lowercase(), fact.aspect.to_string().to_lowercase());
        let is_kind = matches!(self.0.strip_prefix(&kind), Some("" | "s" | "es"));
        is_kind || aspect.strip_prefix(&self.0).is_some_and(|below| below.is_empty() || below.starts_with(['.', '[']))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use serde_json::{Value, json};

    use super::*;
    use crate::diagnose::{
        explore::fixtures::{at, create, seeded},
        journal::history::History,
    };

    fn end(kind: &str, objects: impl IntoIterator<Item = Value>) -> End {
        let mut end = End::default();
        end.add_objects(kind, objects);
        end
    }

    fn differences(undisturbed: &[End], trial: &End) -> Vec<String> {
        Expected::learn(&undisturbed.iter().collect_vec()).differences(trial).iter().map(ToString::to_string).collect()
    }

    fn widget(status: Value) -> End {
        end("Widget", [json!({"metadata": {"name": "a"}, "status": status})])
    }

    #[test]
    fn generated_names_are_compared_by_role_also_where_others_refer_to_them() {
        let machines = |phases: &[(&str, &str)]| {
            let machine = |(suffix, phase): &(&str, &str)| {
                let metadata = json!({"name": format!("worker-{suffix}"), "generateName": "worker-", "uid": suffix});
                json!({"metadata": metadata, "status": {"phase": phase, "peer": format!("hold-worker-{suffix}")}})
            };
            end("Machine", phases.iter().map(machine))
        };
        let undisturbed = [machines(&[("x7k2p", "Running"), ("b4zzq", "Failed")])];
        assert_eq!(differences(&undisturbed, &machines(&[("bbbbb", "Failed"), ("ccccc", "Running")])), [""; 0]);
        assert_eq!(
            differences(&undisturbed, &machines(&[("bbbbb", "Failed"), ("ccccc", "Failed")])),
            [r#"Machine worker-*: status.phase is "Failed", "Failed" (undisturbed: "Failed", "Running")"#]
        );
        assert_eq!(
            differences(&undisturbed, &machines(&[("bbbbb", "Running")])),
            ["Machine worker-*: count is 1 (undisturbed: 2)"]
        );
    }

    #[test]
    fn a_namespace_that_the_test_makes_up_is_compared_by_role() {
        let within = |namespace: &str, phase: &str| {
            end("Widget", [json!({"metadata": {"namespace": namespace, "name": "a"}, "status": {"phase": phase}})])
        };
        let undisturbed = [within("e2e-a81f", "Done"), within("e2e-07be", "Done")];
        assert_eq!(
            differences(&undisturbed, &within("e2e-c3d4", "Stuck")),
            [r#"Widget e2e-*/a: status.phase is "Stuck" (undisturbed: "Done")"#]
        );
    }

    #[test]
    fn a_value_that_varies_is_masked_but_must_be_there() {
        let undisturbed = [json!({"token": "a", "rare": 1}), json!({"token": "b"})].map(widget);
        assert_eq!(differences(&undisturbed, &widget(json!({"token": "c", "rare": 2}))), [""; 0]);
        assert_eq!(
            differences(&undisturbed, &widget(json!({}))),
            ["Widget a: status.token is unset (undisturbed: one value)"]
        );
    }

    #[test]
    fn times_addresses_messages_and_generations_do_not_count() {
        let status = |n: u8| {
            let (time, address) = (format!("2020-01-0{n}T00:00:00Z"), format!("10.0.0.{n}"));
            widget(json!({"since": time, "ip": address, "message": format!("try {n}"), "observedGeneration": n}))
        };
        assert_eq!(differences(&[status(1)], &status(2)), [""; 0]);
    }

    #[test]
    fn conditions_are_compared_by_type_status_and_reason() {
        let with = |conditions: &[[&str; 3]]| {
            let condition =
                |[type_, status, reason]: &[&str; 3]| json!({"type": type_, "status": status, "reason": reason});
            widget(json!({"conditions": conditions.iter().map(condition).collect_vec()}))
        };
        let undisturbed = [with(&[["Ready", "True", "Fenced"]])];
        let recovered = with(&[["Degraded", "False", "Recovered"], ["Ready", "True", "Fenced"]]);
        assert_eq!(differences(&undisturbed, &recovered), [""; 0]);
        assert_eq!(
            differences(&undisturbed, &with(&[["Degraded", "True", "Error"], ["Ready", "False", "Waiting"]])),
            [
                "Widget a: status.conditions[Degraded] is True (undisturbed: False or unset)",
                "Widget a: status.conditions[Ready] is False or unset (undisturbed: True)",
                "Widget a: status.conditions[Ready].reason is Waiting (undisturbed: Fenced)",
            ]
        );
    }

    #[test]
    fn a_secrets_keys_count_and_its_content_is_never_shown() {
        let secret = |data| end("Secret", [json!({"metadata": {"name": "a"}, "data": data})]);
        assert_eq!(
            differences(&[secret(json!({"old": "hunter1"}))], &secret(json!({"old": "hunter2", "new": "hunter3"}))),
            [r#"Secret a: data.new is "secret" (undisturbed: unset)"#]
        );
    }

    #[test]
    fn a_second_creation_counts_and_a_skipped_one_does_not() {
        let created = |times| {
            let mut end = End::default();
            end.add_effects(&History::default(), at(0), &vec![create(0, "jobs", "fence"); times]);
            end
        };
        assert_eq!(differences(&[created(1)], &created(2)), ["Job fence: creations are 2 (undisturbed: 1)"]);
        assert_eq!(differences(&[created(1)], &created(0)), [""; 0]);
    }

    #[test]
    fn a_kind_that_one_run_has_not_read_is_not_compared() {
        assert_eq!(differences(&[widget(json!({})), End::default()], &widget(json!({"phase": "Odd"}))), [""; 0]);
    }

    #[test]
    fn the_user_ignores_a_kind_or_a_field_with_all_below_it() {
        let aspect = Aspect::Field("status.retries[fence].count".into());
        let fact = Fact { kind: "Widget".into(), object: "a".into(), aspect };
        let covers = |text: &str| text.parse::<Ignored>().unwrap().covers(&fact);
        assert!(["Widget", "widgets", "status", ".status.retries"].into_iter().all(covers));
        assert!(!["Wid", "status.retr", "spec"].into_iter().any(covers));
    }

    fn objects() -> impl Strategy<Value = Vec<Value>> {
        let leaf = prop_oneof![any::<bool>().prop_map(Value::from), "[ab]|a-x7k2p".prop_map(Value::from)];
        let status = leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                vec(inner.clone(), 0..3).prop_map(Value::from),
                vec(("name|type|status|reason|x", inner), 0..4).prop_map(Value::from_iter),
            ]
        });
        let object = ("[ab](-[b-d]{5})?", status);
        vec(object.prop_map(|(name, status)| json!({"metadata": {"name": name}, "status": status})), 0..4)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_undisturbed_run_differs_in_whatever_order_its_objects_come(runs in vec(objects(), 1..4)) {
            let ends = runs.iter().map(|objects| end("Widget", objects.clone())).collect_vec();
            for objects in runs {
                prop_assert_eq!(differences(&ends, &end("Widget", objects.into_iter().rev())), [""; 0]);
            }
        }

        #[test]
        fn a_finalizer_that_is_left_is_the_one_difference(mut objects in objects().prop_filter("none", |it| !it.is_empty())) {
            let undisturbed = vec![end("Widget", objects.clone()); 2];
            objects[0]["metadata"]["finalizers"] = json!(["left"]);
            let found = differences(&undisturbed, &end("Widget", objects));
            prop_assert!(matches!(&found[..], [one] if one.contains("metadata.finalizers is \"left\"")), "{found:?}");
        }
    }
}
