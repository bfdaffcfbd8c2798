//! Writes and removes an operator's objects. Each object gets a *stamp*, which is an annotation that says which install
//! of which package wrote it. The objects to remove are found by their stamps.
//!
//! An object that several packages contain is deleted when the last of them is uninstalled. An object that the user had
//! created is overwritten, as under OLM, but never deleted. A CRD is never deleted either, since that would delete its
//! custom resources too.

use itertools::{Itertools, chain};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use serde_json::{Map, Value, json};

use crate::{
    api::{identity::Digest, meta::Meta},
    controllers::trimmed::CrdOutline,
    engine::{Discovery, DynamicKind, Effect, View},
    model::olm::marks::{self, OLM_MANAGER, Owner, Stamp},
};

const CRD: (&str, &str) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// The kinds that OLM installs from a bundle, beside its CSV, each with whether it is namespaced. OLM ignores their
/// API groups.
pub const BUNDLE_KINDS: [(&str, bool); 20] = [
    ("ClusterRole", false),
    ("ClusterRoleBinding", false),
    ("ConfigMap", true),
    ("ConsoleCLIDownload", false),
    ("ConsoleLink", false),
    ("ConsolePlugin", false),
    ("ConsoleQuickStart", false),
    ("ConsoleYAMLSample", false),
    (CRD.1, false),
    ("NetworkPolicy", true),
    ("PodDisruptionBudget", true),
    ("PriorityClass", false),
    ("PrometheusRule", true),
    ("Role", true),
    ("RoleBinding", true),
    ("Secret", true),
    ("Service", true),
    ("ServiceAccount", true),
    ("ServiceMonitor", true),
    ("VerticalPodAutoscaler", true),
];

/// The kinds that an operator's objects can have and that exist in every cluster, in two groups that are removed in
/// order. The first group makes the API server call the operator, as webhooks do. It is removed first, because those
/// calls would make other requests fail once the operator is gone.
const BUILT_IN_KINDS: [&[(&str, &str)]; 2] = [
    &[
        CRD,
        (ADMISSION, "MutatingWebhookConfiguration"),
        (ADMISSION, "ValidatingWebhookConfiguration"),
        ("apiregistration.k8s.io/v1", "APIService"),
    ],
    &[
        ("apps/v1", "Deployment"),
        ("networking.k8s.io/v1", "NetworkPolicy"),
        ("operators.coreos.com/v2", "OperatorCondition"),
        ("policy/v1", "PodDisruptionBudget"),
        ("scheduling.k8s.io/v1", "PriorityClass"),
        (RBAC, "ClusterRole"),
        (RBAC, "ClusterRoleBinding"),
        (RBAC, "Role"),
        (RBAC, "RoleBinding"),
        ("v1", "ConfigMap"),
        ("v1", "Secret"),
        ("v1", "Service"),
        ("v1", "ServiceAccount"),
    ],
];

/// The work that remains in writing or removing some objects. The default value means that the work is done.
#[derive(Debug, Default)]
pub struct Progress {
    pub effects: Vec<Effect>,
    /// Whether the work must wait for something else, such as the initial list of a newly started watch.
    is_waiting: bool,
}

impl Progress {
    pub fn of(effect: Effect) -> Self {
        Self { effects: vec![effect], is_waiting: false }
    }

    pub fn waiting() -> Self {
        Self { effects: Vec::new(), is_waiting: true }
    }

    pub fn is_done(&self) -> bool {
        self.effects.is_empty() && !self.is_waiting
    }

    /// Whether any remaining effect is a write. The other effects are requests to discover a kind.
    pub fn has_writes(&self) -> bool {
        self.effects.iter().any(Effect::is_write)
    }

    /// Returns this work if any of it remains, and otherwise the work that `next` plans.
    pub fn then(self, next: impl FnOnce() -> Self) -> Self {
        if self.is_done() { next() } else { self }
    }
}

impl FromIterator<Self> for Progress {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let parts = Vec::from_iter(parts);
        let is_waiting = parts.iter().any(|part| part.is_waiting);
        // Duplicate effects are dropped, because each object of a kind that is not yet discovered yields the same
        // discovery request.
        let effects = parts.into_iter().flat_map(|part| part.effects).unique_by(|effect| effect.target.clone());
        Self { effects: effects.collect(), is_waiting }
    }
}

/// An object's `apiVersion` and `kind`.
pub fn type_of(object: &DynamicObject) -> (&str, &str) {
    object.types.as_ref().map_or(("", ""), |types| (&types.api_version, &types.kind))
}

pub fn is_crd(object: &DynamicObject) -> bool {
    type_of(object).1 == CRD.1
}

/// Whether the object has a kind of OpenShift's web console, such as `ConsolePlugin`, for which this cluster has no
/// CRD. Such an object is skipped instead of failing the install, because the bundle would install on real OpenShift.
pub fn is_left_out(view: &View, object: &DynamicObject) -> bool {
    let (api_version, kind) = type_of(object);
    let is_its =
        |crd: &CrdOutline| crd.spec.names.kind == kind && api_version.split('/').next() == Some(&crd.spec.group);
    api_version.starts_with("console.openshift.io/") && !view.all().into_iter().any(is_its)
}

/// Returns the object with the ownership labels that OLM gives it. The caller adds this install's `Stamp` annotation.
/// The ownership labels and stamps of `existing` are copied too: all packages are applied by one field manager, so
/// server-side apply would otherwise remove those of other packages.
pub fn marked(
    object: &DynamicObject,
    owner: &Owner,
    existing: Option<&ObjectMeta>,
    is_borrowed: bool,
) -> DynamicObject {
    let mut object = object.clone();
    // Any ownership labels in the manifest are removed. They are there only if the manifest was exported from another
    // cluster, so they name the wrong owners.
    object.labels_mut().retain(|key, _| !marks::is_owner_label(key));
    if is_borrowed {
        object.metadata.owner_references = None;
    } else {
        // As under OLM, a CRD does not get the labels that name the CSV.
        let of_csv = owner.csv_labels().into_iter().filter(|_| !is_crd(&object)).collect_vec();
        object.labels_mut().extend(chain(of_csv, [(owner.label(), String::new())]));
    }
    for stamp in existing.into_iter().flat_map(Stamp::all_on) {
        object.labels_mut().extend((!stamp.is_borrowed).then(|| (stamp.owner.label(), String::new())));
        object.annotations_mut().extend([stamp.annotation()]);
    }
    object
}

/// Whether an existing object belongs to the user. It does if no package created it, and the user has not handed it
/// over to `owner` by giving it that package's label.
pub fn is_users(existing: &ObjectMeta, owner: &Owner) -> bool {
    !owner.has_labelled(existing) && Stamp::all_on(existing).all(|stamp| stamp.is_borrowed)
}

/// Writes and removes the objects of one install of one package.
#[derive(Clone, Copy)]
pub struct Installer<'a> {
    pub view: &'a View<'a>,
    pub owner: &'a Owner,
    pub edition: u64,
}

impl<'a> Installer<'a> {
    /// Writes an object, unless this install has already written it with the same content. So, as under OLM, changes
    /// that others make to the object afterwards are not reverted.
    pub fn ensure(&self, object: &DynamicObject) -> Progress {
        self.ensure_filled(object, |_| true)
    }

    /// Works like [`Self::ensure`], for an object with random content. `fill` adds that content, and returns whether it
    /// could.
    pub fn ensure_filled(&self, object: &DynamicObject, fill: impl FnOnce(&mut DynamicObject) -> bool) -> Progress {
        self.with_kind(type_of(object), |kind| {
            let (existing, digest) =
                (kind.metadata(&object.key()), format!("{:016x}", Digest::of(&[&json!(object)]).0 as u64));
            let is_current = |stamp: Stamp| stamp.edition == self.edition && stamp.digest.is_none_or(|it| it == digest);
            match existing {
                Some(existing) if existing.deletion_timestamp.is_some() => return Progress::waiting(),
                Some(existing) if Stamp::of(existing, self.owner).is_some_and(is_current) => {
                    return Progress::default();
                }
                _ => {}
            }
            let is_borrowed = !is_crd(object) && existing.is_some_and(|it| is_users(it, self.owner));
            let mut stamp = Stamp::new(self.owner.clone(), self.edition);
            (stamp.digest, stamp.is_borrowed) = (Some(digest), is_borrowed);
            let mut object = marked(object, self.owner, existing, is_borrowed);
            object.annotations_mut().extend([stamp.annotation()]);
            if fill(&mut object) { Progress::of(kind.apply(&object, OLM_MANAGER)) } else { Progress::waiting() }
        })
    }

    /// Removes the package's objects that earlier installs have written, and this one has not.
    pub fn remove_dropped(&self) -> Progress {
        self.remove(|stamp| stamp.edition < self.edition)
    }

    pub fn remove_all(&self) -> Progress {
        self.remove(|_| true)
    }

    fn remove(&self, is_unwanted: impl Fn(&Stamp) -> bool) -> Progress {
        let of_kind = |type_: (&str, &str)| {
            self.with_kind(type_, |kind| {
                let stamped = kind.all().filter_map(|(_, object)| Some((object, Stamp::of(object, self.owner)?)));
                let unwanted = stamped.filter(|(_, stamp)| is_unwanted(stamp));
                let effects = unwanted.filter_map(|(object, stamp)| self.release(kind, type_ == CRD, object, &stamp));
                Progress { effects: effects.collect(), is_waiting: false }
            })
        };
        let custom = || {
            let crds = self.view.all::<CrdOutline>().into_iter();
            let of_bundles = crds.filter(|crd| BUNDLE_KINDS.iter().any(|(kind, _)| crd.spec.names.kind == *kind));
            of_bundles.filter_map(|crd| {
                Some(of_kind((&format!("{}/{}", crd.spec.group, crd.readable_version()?), &crd.spec.names.kind)))
            })
        };
        let [callers, others] = BUILT_IN_KINDS.map(|kinds| kinds.iter().copied().map(&of_kind));
        callers.collect::<Progress>().then(|| chain(others, custom()).collect())
    }

    /// Returns the write that ends this package's ownership of an object. The object is deleted, unless another package
    /// owns it too, it is a CRD, or the user created it. In those cases it stays, and loses this package's `Stamp`
    /// annotation.
    fn release(&self, kind: &DynamicKind, is_crd: bool, object: &ObjectMeta, stamp: &Stamp) -> Option<Effect> {
        let mut others = Stamp::all_on(object).filter(|it| it.owner.stamp_key() != self.owner.stamp_key());
        let heir = others.find(|it| !it.is_borrowed).map(|it| it.owner);
        let (mut labels, mut patch) =
            (Map::new(), json!({"metadata": {"annotations": {self.owner.stamp_key(): null}}}));
        match heir {
            Some(heir) => {
                labels
                    .extend(heir.csv_labels().into_iter().filter(|_| !is_crd).map(|(key, value)| (key, value.into())));
                labels.insert(self.owner.label(), Value::Null);
            }
            // As under OLM, the CRD keeps the label that names the package. Its conversion webhook is removed, since
            // its objects could otherwise be neither read nor deleted once the webhook's server is gone.
            None if is_crd && self.converts(object) => patch["spec"] = json!({"conversion": null}),
            None if is_crd || stamp.is_borrowed => {}
            // The object is deleted only if its resourceVersion is unchanged, because this cached copy may be stale. A
            // newer install may already have rewritten the object through another API version of its kind, which has a
            // separate watch.
            None => return object.deletion_timestamp.is_none().then(|| kind.delete_unchanged(object)),
        }
        patch["metadata"]["labels"] = labels.into();
        Some(kind.patch(object, patch))
    }

    fn converts(&self, crd: &ObjectMeta) -> bool {
        let crd = crd.name.as_ref().and_then(|name| self.view.named::<CrdOutline>(name));
        let service =
            crd.and_then(|it| it.spec.conversion.as_ref()?.webhook.as_ref()?.client_config.as_ref()?.service.as_ref());
        service.is_some_and(|service| service.namespace == self.owner.namespace)
    }

    fn with_kind(
        &self,
        (api_version, kind): (&str, &str),
        work: impl FnOnce(&DynamicKind<'a>) -> Progress,
    ) -> Progress {
        match self.view.discover(api_version, kind, None) {
            Discovery::Done(kind) => work(&kind),
            Discovery::Due(request) => Progress::of(*request),
            Discovery::Pending => Progress::waiting(),
        }
    }
}
