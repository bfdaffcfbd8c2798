//! What a container runs, and as whom: the pod's spec laid over the image's configuration.

use std::{fs, path::Path};

use k8s_openapi::api::core::v1::{Container, Pod};

use super::{
    environment::{self, Environment, expand},
    folder::Folder,
    sources::Sources,
};
use crate::{
    api::meta::Meta,
    model::image::{Binding, ImageConfig, ImageSource},
};

/// Where a container finds the program that its image is bound to.
const PROGRAM_FOLDER: &str = "/.fauxmetal";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The user ID of a bound program that must not run as root. Such a program has no image to name its user, so it gets
/// the ID that distroless images use.
const NON_ROOT: u32 = 65532;

#[derive(Debug, PartialEq)]
pub struct Invocation {
    pub arguments: Vec<String>,
    pub environment: Environment,
    pub working_folder: String,
    pub uid: u32,
    pub gid: u32,
}

impl Invocation {
    /// Works out how to run a container. An error becomes the message of `CreateContainerConfigError`.
    pub fn of(
        pod: &Pod,
        container: &Container,
        binding: &Binding,
        sources: &Sources,
        folder: &Folder,
    ) -> Result<Self, String> {
        let own = environment::of(pod, container, sources)?;
        let given = |words: &Option<Vec<String>>| {
            words
                .as_ref()
                .filter(|words| !words.is_empty())
                .map(|it| it.iter().map(|word| expand(word, &own)).collect::<Vec<_>>())
        };
        let (command, args) = (given(&container.command), given(&container.args));
        let (arguments, config, image_user) = match &binding.source {
            ImageSource::Program { path } => {
                let rest = command.into_iter().flatten().skip(1).chain(args.into_iter().flatten());
                ([program_inside(path)].into_iter().chain(rest).collect(), &ImageConfig::default(), None)
            }
            ImageSource::Image { id, config, .. } => {
                let args = args.or_else(|| config.cmd.clone().filter(|_| command.is_none()));
                let arguments: Vec<_> =
                    command.or(config.entrypoint.clone()).into_iter().chain(args).flatten().collect();
                (arguments, config, Some(image_user(&config.user, &folder.images().join(id))?))
            }
        };
        if arguments.is_empty() {
            return Err("no command specified".to_owned());
        }
        let (uid, gid) = user(pod, container, image_user)?;

        let defaults =
            [("PATH", DEFAULT_PATH), ("HOME", if uid == 0 { "/root" } else { "/" }), ("HOSTNAME", hostname(pod))];
        let of_image = config.env.iter().flatten().filter_map(|entry| entry.split_once('='));
        let inherited = defaults.into_iter().chain(of_image).map(|(name, value)| (name.to_owned(), value.to_owned()));
        let folders = [container.working_dir.as_deref().unwrap_or_default(), &config.working_dir];
        let working_folder = folders.into_iter().find(|folder| !folder.is_empty()).unwrap_or("/").to_owned();
        Ok(Self { arguments, environment: inherited.chain(own).collect(), working_folder, uid, gid })
    }
}

pub fn program_inside(program: &Path) -> String {
    format!("{PROGRAM_FOLDER}/{}", program.file_name().unwrap_or_default().display())
}

pub fn hostname(pod: &Pod) -> &str {
    let chosen = pod.spec.as_ref().and_then(|spec| match spec.host_network {
        Some(true) => spec.node_name.as_deref(),
        _ => spec.hostname.as_deref(),
    });
    let name = chosen.unwrap_or(pod.short_name());
    name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.'])
}

/// Picks the container's user and group IDs. `of_image` holds the IDs that the image names, and is `None` for a bound
/// program.
fn user(pod: &Pod, container: &Container, of_image: Option<(u32, u32)>) -> Result<(u32, u32), String> {
    let own = container.security_context.clone().unwrap_or_default();
    let shared = pod.spec.as_ref().and_then(|spec| spec.security_context.clone()).unwrap_or_default();
    let is_root_forbidden = own.run_as_non_root.or(shared.run_as_non_root) == Some(true);
    let fallback = of_image.unwrap_or((if is_root_forbidden { NON_ROOT } else { 0 }, 0));
    let id = |asked: Option<i64>| asked.and_then(|id| u32::try_from(id).ok());
    let (uid, gid) = (id(own.run_as_user.or(shared.run_as_user)), id(own.run_as_group.or(shared.run_as_group)));
    match uid {
        Some(0) if is_root_forbidden => Err("container's runAsUser breaks non-root policy".to_owned()),
        None if is_root_forbidden && fallback.0 == 0 => {
            Err("container has runAsNonRoot and image will run as root".to_owned())
        }
        _ => Ok((uid.unwrap_or(fallback.0), gid.unwrap_or(fallback.1))),
    }
}

/// Resolves an image's `USER[:GROUP]` to IDs. The user may be a name from the image's `/etc/passwd`.
fn image_user(text: &str, root: &Path) -> Result<(u32, u32), String> {
    let (user, group) = text.split_once(':').unwrap_or((text, ""));
    let by_name = || {
        let accounts = fs::read_to_string(root.join("etc/passwd")).ok()?;
        let fields: Vec<_> = accounts.lines().find(|line| line.split(':').next() == Some(user))?.split(':').collect();
        Some((fields.get(2)?.parse().ok()?, fields.get(3)?.parse().ok()?))
    };
    let by_number = if matches!(user, "" | "root") { Some(0) } else { user.parse().ok() };
    let (uid, gid) = by_number.map(|uid| (uid, 0)).or_else(by_name).ok_or(format!("the image has no user {user:?}"))?;
    Ok((uid, group.parse().unwrap_or(gid)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn invocation(source: &Value, mut container: Value) -> Result<Invocation, String> {
        let mut binding = json!({"image": "a", "boundAt": jiff::Timestamp::UNIX_EPOCH});
        json_patch::merge(&mut binding, source);
        container["name"] = json!("main");
        let folder = Folder::of_cluster(Path::new("/")).unwrap();
        Invocation::of(
            &Pod::default(),
            &from_value(container).unwrap(),
            &from_value(binding).unwrap(),
            &Sources::default(),
            &folder,
        )
    }

    #[test]
    fn command_and_args_replace_the_images_as_kubernetes_defines() {
        let image = json!({"type": "image", "id": "i", "config": {"Entrypoint": ["e"], "Cmd": ["c"]}});
        let program = json!({"type": "program", "path": "/build/manager"});
        for (container, of_image, of_program) in [
            (json!({}), "e c", ""),
            (json!({"args": ["a"]}), "e a", " a"),
            (json!({"command": ["x", "y"]}), "x y", " y"),
            (json!({"command": ["x"], "args": ["$(A)"], "env": [{"name": "A", "value": "a"}]}), "x a", " a"),
        ] {
            assert_eq!(invocation(&image, container.clone()).unwrap().arguments.join(" "), of_image);
            assert_eq!(
                invocation(&program, container).unwrap().arguments.join(" "),
                format!("/.fauxmetal/manager{of_program}")
            );
        }
    }

    #[test]
    fn an_image_that_runs_as_root_breaks_run_as_non_root_and_a_program_does_not() {
        let container = json!({"securityContext": {"runAsNonRoot": true}});
        let image = |user| json!({"type": "image", "id": "i", "config": {"Cmd": ["c"], "User": user}});
        assert!(invocation(&image(""), container.clone()).unwrap_err().contains("will run as root"));
        assert!(invocation(&image("7:8"), container.clone()).is_ok_and(|it| (it.uid, it.gid) == (7, 8)));
        assert_eq!(invocation(&json!({"type": "program", "path": "/p"}), container).unwrap().uid, NON_ROOT);
    }
}
