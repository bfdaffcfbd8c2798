//! Injecting and ending faults.

use anyhow::{Context, Result, ensure};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};

use super::create::delete;
use crate::{
    api::{Fault, FaultSpec, keys, meta::Meta},
    cluster::connection::wait,
    engine::{Kind, RawObject},
};

/// Creates a Fault, waits until the emulator has put it into effect, and returns its name.
pub async fn inject(client: &Client, spec: FaultSpec) -> Result<String> {
    spec.misfit().map_or(Ok(()), Err)?;
    let prefix = format!("{}-{}-", spec.type_, spec.target.name.replace(['/', '.'], "-"));
    let metadata = ObjectMeta { generate_name: Some(prefix.chars().take(200).collect()), ..ObjectMeta::default() };
    let faults = Api::<Fault>::all(client.clone());
    let created = faults.create(&PostParams::default(), &Fault { metadata, spec, status: None }).await;
    let name = created.context("cannot create the Fault; `fauxmetal crds` prints its definition")?.name_any();

    // A Fault that is gone counts as in force, since a short fault may be over before it is first read.
    let is_in_force = async || {
        ensure!(faults.get_opt(&name).await?.is_none_or(|fault| fault.is_in_force()), NOT_SEEN);
        Ok(())
    };
    wait::until(&format!("Fault {name} is in force"), is_in_force).await?;
    Ok(name)
}

const NOT_SEEN: &str = "no emulator has acted on it; is one running?";

/// Deletes Faults, and waits until the emulator has seen them go.
pub async fn end(client: &Client, ending: &[Fault]) -> Result<()> {
    let faults = Api::<Fault>::all(client.clone());
    for fault in ending {
        delete::<Fault>(client, "", fault.short_name()).await?;
    }
    for fault in ending {
        let has_ended = async || {
            let present = faults.get_opt(fault.short_name()).await?.filter(|present| present.id() == fault.id());
            ensure!(present.is_none_or(|it| !it.has_finalizer(keys::FAULT_FINALIZER)), NOT_SEEN);
            Ok(())
        };
        wait::until(&format!("Fault {} has ended", fault.short_name()), has_ended).await?;
    }
    Ok(())
}

/// Lists the Faults. A cluster without the CRD has none.
pub async fn read(client: &Client) -> Result<Vec<Fault>> {
    match Kind::of::<Fault>().api::<RawObject>(client, "").list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        list => Ok(list.context("cannot list the faults")?.iter().flat_map(RawObject::decode_strictly).collect()),
    }
}
