//! An object has a field that cannot be decoded, so nothing is done for it.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{audit::subject::Subject, engine::Malformed};

pub fn judge(Evidence { unattended, .. }: &Evidence) -> Vec<Finding> {
    let finding = |Malformed { object, uid, cause }: &Malformed| {
        let message = format!("{} {} cannot be read: {cause}", object.kind.name, object.key.name);
        Finding::new(RuleName::UnreadableObject, unattended.at, [Subject::new(object, uid)], message)
    };
    unattended.unreadable.iter().map(finding).collect()
}
