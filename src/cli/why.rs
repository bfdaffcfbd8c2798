//! `fauxmetal why`: says what an object is waiting for, and what would release it.

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;

use super::{
    output::Output,
    target::{SourceArgs, TargetCluster},
};
use crate::{
    api::{duration, meta::whole_seconds},
    cluster::ClusterName,
    diagnose::{
        journal,
        why::{self, Addressing, Answer, Subject, SubjectKind},
    },
    engine::Source,
    model::text,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Machine's name, or KIND/NAME of a host, node, pool, deployment, pod, namespace and so on [default: all that waits]
    #[arg(value_name = "[KIND/]NAME")]
    subject: Option<Subject>,
    /// The object's namespace, if its name is ambiguous
    #[arg(short, long, requires = "subject")]
    namespace: Option<String>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: Output,
}

pub async fn run(name: ClusterName, Args { subject, namespace, source, output }: Args) -> Result<()> {
    let subject = subject.map(|subject| subject.within(namespace)).transpose()?;
    let from = source.from.clone().unwrap_or_default();
    let (source, target) = source.open(name).await?;
    let addressing = target.as_ref().map(TargetCluster::addressing).unwrap_or_default();
    let snapshot = why::snapshot(&source).await.context("cannot read the cluster")?;
    let view = snapshot.view(source.now());
    let Some(subject) = subject else { return output.print(&why::survey(&view, &addressing)) };

    let subject = subject.located(&view)?;
    let explanation =
        why::why_in(&view, &subject).ok_or_else(|| match (why::unknown_in(&view, &subject), &target) {
            (Some(unknown), _) => {
                let ask = unknown
                    .remedies
                    .iter()
                    .filter_map(|it| Addressing::default().line(it))
                    .map(|it| format!("; ask for `{it}`"));
                anyhow!("cannot tell of {subject}: {}{}", unknown.message, String::from_iter(ask))
            }
            _ if subject.kind != SubjectKind::Machine => anyhow!("there is no {subject}"),
            (None, target) if let Some(went) = went_at(&source, target.as_ref(), &subject.name) => {
                let ago = duration::format(duration::between(whole_seconds(went), whole_seconds(source.now())));
                let timeline = format!("timeline machine/{}", subject.name);
                let timeline = match target.as_ref().and_then(TargetCluster::ours) {
                    Some(cluster) => cluster.command_line(&timeline),
                    None => format!("fauxmetal {timeline} --from {}", text::shell_word(&from.to_string_lossy())),
                };
                anyhow!("there is no {subject} any more: it went {ago} ago, at {went:.0}. `{timeline}` tells how")
            }
            _ => anyhow!("there is no {subject}; for another kind, say which, as in host/{}", subject.name),
        })?;
    output.print(&Answer::new(&explanation, &addressing))
}

fn went_at(source: &Source, target: Option<&TargetCluster>, machine: &str) -> Option<Timestamp> {
    let history = match source.saved_run() {
        Some(run) => journal::read_copy(&run.journal).ok()??,
        None => journal::read(&target?.ours()?.journal()).ok()??,
    };
    let ends = history.machines.iter().filter(|life| life.key.name == machine).map(|life| life.last());
    ends.filter(|end| end.is_gone).map(|end| end.seen.at).max()
}
