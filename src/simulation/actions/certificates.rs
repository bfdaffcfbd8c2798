//! These actions simulate a Machine that gets its host more than two hours after the Machine was created. The machine
//! approver then ignores its kubelet's certificate requests, and an administrator has to approve them.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;
use itertools::Itertools;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use serde_json::json;

use super::{hosts, sets};
use crate::{
    api::{
        Machine,
        meta::{Meta, whole_seconds},
    },
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, any},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup { weights: [0, 0, 1, 2], ..ActionGroup::new(generate) };

#[derive(Debug)]
enum Joining {
    /// Adds a host for a Machine that is three hours old. The Machine is backdated, which is quicker than waiting.
    Late,
    Approve,
    DeleteRequest(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..5) {
        0..3 => Joining::Late,
        3 => Joining::Approve,
        _ => Joining::DeleteRequest(rng.nth()),
    })
}

impl Action for Joining {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Late => {
                let (name, created) = (sets::add_machine(world), whole_seconds(world.now - Duration::from_hours(3)));
                let backdate = |machine: &mut Machine| machine.metadata.creation_timestamp = Some(created.into());
                world.edit(Nth(0), |machine: &Machine| machine.short_name() == name, backdate);
                hosts::add_worker(world);
            }
            Self::Approve => approve_all(world),
            Self::DeleteRequest(nth) => world.delete::<Csr>(nth, any),
        }
    }
}

pub fn approve_all(world: &mut World) {
    let approve = |request: &mut Csr| {
        let approved = json!({"conditions": [{"type": "Approved", "status": "True"}]});
        request.status = serde_json::from_value(approved).unwrap();
    };
    let approvals = world.cluster().all().filter_map(|request| Effect::patch_status(request, approve)).collect_vec();
    approvals.into_iter().for_each(|approval| world.write(approval));
}
