//! An object has a field that cannot be decoded, so the controllers ignore the object.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{diagnose::journal::subject::Subject, engine::Malformed};

pub fn judge(Evidence { ignored, .. }: &Evidence) -> Vec<Finding> {
    let finding = |Malformed { object, uid, cause }: &Malformed| {
        let message = format!("{} {} cannot be read: {cause}", object.kind.name, object.key.name);
        Finding::new(RuleName::UnreadableObject, ignored.at, [Subject::new(object, uid)], message)
    };
    ignored.unreadable.iter().map(finding).collect()
}
