//! Why an object is waiting, in a form that `why`, `status`, the dashboard and scripts all share.
//!
//! Each planner has an enum of its own reasons to wait, and implements [`Explain`] for it. A message is only for people
//! to read: no code depends on its text.

mod code;

use std::{collections::BTreeMap, convert::Infallible, fmt, iter};

use jiff::Timestamp;

pub use self::code::Code;
use super::object::ObjectId;
use crate::api::{Fault, meta::ObjectKey};

/// A planner's reason to wait. It prints as a sentence about the waiting object.
pub trait Explain: fmt::Display {
    /// Turns the wait into a [`Reason`]. `subject` is the object that waits.
    fn explain(&self, subject: &ObjectId) -> Reason;
}

/// A planner that never waits uses `Infallible` as its type of wait.
impl Explain for Infallible {
    fn explain(&self, _: &ObjectId) -> Reason {
        match *self {}
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub code: Code,
    /// The sentence that people read. Programs decide by the other fields, never by this one.
    pub message: String,
    /// The objects that the message names.
    pub objects: Vec<ObjectId>,
    pub since: Option<Timestamp>,
    pub cause: Option<Box<Reason>>,
    /// Whether `message` already includes what `cause` says. If not, the cause is printed on a line of its own.
    pub tells_cause: bool,
    /// What a user could do to end the wait, the best remedy first. The list is empty if the wait ends by itself.
    pub remedies: Vec<Remedy>,
}

/// Something that a user could do. It becomes a command line only when it is printed.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Edit(ObjectId),
    Delete(ObjectId),
    /// Deletes a pod without waiting for its kubelet.
    ForceDelete(ObjectId),
    /// Removes one entry from a list in the object, provided that the entry is still at `path`.
    RemoveEntry {
        object: ObjectId,
        /// The JSON pointer to the entry.
        path: String,
        entry: serde_json::Value,
    },
    Scale {
        workload: ObjectId,
        replicas: i32,
    },
    /// Runs `oc adm inspect` to gather resources that are missing from a dump, so that the report can be run again with
    /// them.
    Inspect {
        namespace: Option<&'static str>,
        resource: String,
    },
    /// Prints all objects of a kind in a namespace, so that the user can save the output and add it to a dump that
    /// lacks them.
    List {
        namespace: String,
        resource: String,
    },
    /// A risky remedy, which ends a wait by bypassing the safeguard that causes the wait.
    Override {
        remedy: Box<Self>,
        /// What could go wrong. It is printed after the words "Override, which risks".
        risk: &'static str,
    },
    /// Applies a JSON merge patch.
    Patch(ObjectId, serde_json::Value),
    Label {
        object: ObjectId,
        key: &'static str,
        value: String,
    },
    Annotate {
        object: ObjectId,
        key: &'static str,
        value: String,
    },
    RemoveAnnotation {
        object: ObjectId,
        key: String,
    },
    /// Shows the output of a container's last run.
    ReadLog {
        pod: ObjectId,
        container: String,
    },
    /// Shows an object with its events.
    Describe(ObjectId),
    /// Shows the finalizers of each object of a resource, such as `widgets.example.com`, in a namespace.
    ListFinalizers {
        namespace: String,
        resource: String,
    },
    /// Removes every finalizer from each object of a resource in a namespace.
    RemoveAllFinalizers {
        namespace: String,
        resource: String,
    },
    CreateAccount(ObjectKey),
    /// Lets a ServiceAccount use an SCC.
    GrantScc {
        scc: String,
        account: ObjectKey,
    },
    Uncordon {
        node: String,
    },
    ApproveCertificate {
        request: String,
    },
    AddHost {
        labels: BTreeMap<String, String>,
    },
    /// Adds fauxmetal's CSI driver to the cluster.
    AddStorage,
    Taint {
        node: String,
        taint: &'static str,
    },
    /// Binds an image to the executable named `program` on `PATH`, so that containers with the image run that
    /// executable.
    BindImage {
        image: &'static str,
        program: &'static str,
    },
}

impl Reason {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self {
            code,
            message: message.to_string(),
            objects: Vec::new(),
            since: None,
            cause: None,
            tells_cause: false,
            remedies: Vec::new(),
        }
    }

    #[must_use]
    pub fn naming(mut self, objects: impl IntoIterator<Item = ObjectId>) -> Self {
        self.objects.extend(objects);
        self
    }

    #[must_use]
    pub fn since(self, since: impl Into<Option<Timestamp>>) -> Self {
        Self { since: since.into(), ..self }
    }

    /// Adds a cause that this reason's message already states, so that it is not printed again.
    #[must_use]
    pub fn caused_by(self, cause: Self) -> Self {
        Self { since: self.since.or(cause.since), cause: Some(Box::new(cause)), tells_cause: true, ..self }
    }

    /// Adds a root cause at the end of this reason's chain of causes. Unlike a cause from `caused_by`, it is not
    /// already stated in the message of the reason above it, so it is printed on a line of its own.
    #[must_use]
    pub fn rooted_in(mut self, root: impl Into<Option<Self>>) -> Self {
        self.cause = match self.cause {
            Some(cause) => Some(Box::new(cause.rooted_in(root))),
            None => root.into().map(Box::new),
        };
        self
    }

    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<Option<Remedy>>) -> Self {
        self.remedies.extend(remedy.into());
        self
    }

    /// Adds a Fault to the objects that this reason names, and adds deleting that Fault as a remedy.
    #[must_use]
    pub fn blaming_fault(self, name: &str) -> Self {
        let fault = ObjectId::named::<Fault>(name);
        self.naming([fault.clone()]).with_remedy(Remedy::Delete(fault))
    }

    /// Iterates over this reason and then its causes, down to the root cause.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |reason| reason.cause.as_deref())
    }

    pub fn root_cause(&self) -> &Self {
        self.chain().last().unwrap_or(self)
    }
}

impl Remedy {
    #[must_use]
    pub fn risking(self, risk: &'static str) -> Self {
        Self::Override { remedy: Box::new(self), risk }
    }

    /// Whether the remedy only shows something, and changes nothing.
    pub fn is_probe(&self) -> bool {
        matches!(
            self,
            Self::ReadLog { .. }
                | Self::Inspect { .. }
                | Self::List { .. }
                | Self::Describe(_)
                | Self::ListFinalizers { .. }
        )
    }

    /// Returns the risk of an `Override`, or `None` for any other remedy.
    pub fn risk(&self) -> Option<&'static str> {
        if let Self::Override { risk, .. } = self { Some(risk) } else { None }
    }
}
