//! `fauxmetal why`

use anyhow::{Context, Result};

use super::{output::Output, target::TargetArgs};
use crate::{
    cluster::ClusterName,
    explain::{self, Answer, Subject, SubjectKind},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Machine's name, or KIND/NAME of a machineset, host, node, pool, profile, healthcheck, fault and so on, or pod/NAMESPACE/NAME
    #[arg(value_name = "[KIND/]NAME")]
    subject: Subject,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    output: Output,
}

pub async fn run(name: ClusterName, Args { subject, target, output }: Args) -> Result<()> {
    let target = target.resolve(name)?;
    let explanation = explain::why(&target.client().await?, &subject).await.context("cannot read the cluster")?;
    let explanation = explanation.with_context(|| match subject.kind {
        SubjectKind::Machine => {
            format!("there is no {subject}; for another kind, say which, as in host/{}", subject.name)
        }
        _ => format!("there is no {subject}"),
    })?;
    output.print(&Answer::new(&explanation, &target.flags()))
}
