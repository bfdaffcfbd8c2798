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
    /// For people, with the cause included. Code decides by the other fields, never by this one.
    pub message: String,
    /// The objects that the message names.
    pub objects: Vec<ObjectId>,
    pub since: Option<Timestamp>,
    pub cause: Option<Box<Reason>>,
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
        Self { code, message: message.to_string(), objects: Vec::new(), since: None, cause: None, remedies: Vec::new() }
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

    #[must_use]
    pub fn caused_by(self, cause: Self) -> Self {
        Self { since: self.since.or(cause.since), cause: Some(Box::new(cause)), ..self }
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
    pub fn remove_finalizers(object: ObjectId) -> Self {
        Self::Patch(object, serde_json::json!({"metadata": {"finalizers": null}}))
    }
}
