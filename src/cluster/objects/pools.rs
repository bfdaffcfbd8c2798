//! The MachineConfigPools `master` and `worker`, and their base MachineConfigs.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::admissionregistration::v1::{
    MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
    ValidatingAdmissionPolicyBindingSpec, ValidatingAdmissionPolicySpec, Validation,
};
use kube::{Api, Client};

use super::create::{create, create_if_missing, create_namespace};
use crate::{
    api::{MASTER_POOL, MachineConfigPool, TUNING_NAMESPACE, WORKER_POOL, keys},
    cluster::{connection::wait, folder::shape::Shape},
    controllers::machine_config::base,
    model::shorthand::{named, strings},
};

const POLICY: &str = "custom-machine-config-pool-selector";

/// Creates the two pools and their base configs, leaving alone those that exist.
pub async fn create_missing(client: &Client) -> Result<()> {
    let create_pool = async |name| {
        // The configs come first, so that the pool is never rendered from only some of them.
        try_join_all(base::configs(name).iter().map(|config| create_if_missing(client, config))).await?;
        create_if_missing(client, &base::pool(name)).await
    };
    tokio::try_join!(create_pool(MASTER_POOL), create_pool(WORKER_POOL), create_namespace(client, TUNING_NAMESPACE))?;
    Ok(())
}

/// Creates the admission policy that refuses a custom pool whose selector does not match the workers' MachineConfigs.
pub async fn create_policy(client: &Client) -> Result<()> {
    let (selector, role) = ("object.spec.machineConfigSelector", keys::CONFIG_ROLE);
    let by_label = format!(
        "has({selector}.matchLabels) && '{role}' in {selector}.matchLabels \
         && {selector}.matchLabels['{role}'] in ['master', 'worker', 'arbiter']"
    );
    let by_expression = format!(
        "has({selector}.matchExpressions) && {selector}.matchExpressions.exists(e, e.key == '{role}' \
         && has(e.values) && e.operator == ('worker' in e.values ? 'In' : 'NotIn'))"
    );
    let validation = Validation {
        expression: format!("has({selector}) && (({by_label}) || ({by_expression}))"),
        message: Some(format!(
            "All custom MachineConfigPools must inherit from the worker pool and must have a machineConfigSelector \
             that matches for a '{role}: worker' label"
        )),
        ..Validation::default()
    };
    let pools = NamedRuleWithOperations {
        api_groups: strings(&["machineconfiguration.openshift.io"]),
        api_versions: strings(&["v1"]),
        operations: strings(&["CREATE", "UPDATE"]),
        resources: strings(&["machineconfigpools"]),
        ..Default::default()
    };
    let spec = Some(ValidatingAdmissionPolicySpec {
        match_constraints: Some(MatchResources { resource_rules: Some(vec![pools]), ..Default::default() }),
        validations: Some(vec![validation]),
        ..Default::default()
    });
    create(client, &ValidatingAdmissionPolicy { metadata: named(POLICY), spec, status: None }).await?;

    let (policy_name, validation_actions) = (Some(POLICY.into()), strings(&["Deny"]));
    let spec = Some(ValidatingAdmissionPolicyBindingSpec { policy_name, validation_actions, ..Default::default() });
    let binding = ValidatingAdmissionPolicyBinding { metadata: named(format!("{POLICY}-binding")), spec };
    create(client, &binding).await.map(drop)
}

/// Waits until both pools have counted all Nodes of a new cluster as updated.
pub async fn until_updated(client: &Client, shape: Shape) -> Result<()> {
    let pools = Api::<MachineConfigPool>::all(client.clone());
    for (name, nodes) in [(MASTER_POOL, shape.masters), (WORKER_POOL, shape.workers)] {
        let updated = async || {
            let pool = pools.get(name).await?;
            let ready =
                pool.status.as_ref().and_then(|status| status.ready_machine_count).context("it has no counts")?;
            ensure!(pool.is_updated() && ready >= nodes.into(), "{ready} of {nodes} Nodes are");
            Ok(())
        };
        wait::until(&format!("pool {name} is updated"), updated).await?;
    }
    Ok(())
}
