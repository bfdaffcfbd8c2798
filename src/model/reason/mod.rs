//! Why an object is waiting, in a form that `why`, `status`, the dashboard and scripts all share.
//!
//! Each planner has an enum of its own waits, and implements [`Explain`] for it.

mod code;

use std::{collections::BTreeMap, convert::Infallible, fmt, iter};

use jiff::Timestamp;

pub use self::code::Code;
use super::{fault::Fault, object::ObjectId};

/// A planner's reason to wait. It prints as a sentence about the waiting object.
pub trait Explain: fmt::Display {
    /// `subject` is the object that waits.
    fn explain(&self, subject: &ObjectId) -> Reason;
}

/// For planners that never wait.
impl Explain for Infallible {
    fn explain(&self, _: &ObjectId) -> Reason {
        match *self {}
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub code: Code,
    /// For people. Code decides by the other fields, never by this one.
    pub message: String,
    /// The objects that the message names.
    pub objects: Vec<ObjectId>,
    pub since: Option<Timestamp>,
    pub cause: Option<Box<Reason>>,
    /// Whether the message tells the cause too. If not, the cause gets a line of its own.
    pub tells_cause: bool,
    /// What a user could do about it, the best first. Empty if the wait ends by itself.
    pub remedies: Vec<Remedy>,
}

/// Something that a user could do. It becomes a command line only when it is printed.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Edit(ObjectId),
    Delete(ObjectId),
    /// Deletes a pod without waiting for its kubelet.
    ForceDelete(ObjectId),
    /// Takes one entry out of a list, provided that it is still in this place.
    RemoveEntry {
        object: ObjectId,
        /// A JSON pointer.
        path: String,
        entry: serde_json::Value,
    },
    Scale {
        workload: ObjectId,
        replicas: i32,
    },
    /// Gathers these resources into a folder, for another look.
    Inspect {
        namespace: Option<&'static str>,
        resource: String,
    },
    /// Ends a wait by defeating what it protects.
    Override {
        remedy: Box<Self>,
        /// Follows "which risks".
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
    Uncordon {
        node: String,
    },
    AddHost {
        labels: BTreeMap<String, String>,
    },
    /// Gives the cluster its CSI driver.
    AddStorage,
    Taint {
        node: String,
        taint: &'static str,
    },
    /// Binds an image to the program of this name on `PATH`.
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

    /// For a cause that the message tells.
    #[must_use]
    pub fn caused_by(self, cause: Self) -> Self {
        Self { since: self.since.or(cause.since), cause: Some(Box::new(cause)), tells_cause: true, ..self }
    }

    /// Goes on from the end of the chain to a cause that no message in it tells.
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

    /// Names a Fault, and offers to delete it.
    #[must_use]
    pub fn blaming_fault(self, name: &str) -> Self {
        let fault = ObjectId::named::<Fault>(name);
        self.naming([fault.clone()]).with_remedy(Remedy::Delete(fault))
    }

    /// This reason, its cause, the cause of that, and so on.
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

    /// None for a safe remedy.
    pub fn risk(&self) -> Option<&'static str> {
        if let Self::Override { risk, .. } = self { Some(risk) } else { None }
    }
}
