//! What a container runs, and as whom: the image's configuration, overridden by the pod's spec.

use std::path::Path;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Container;
use rustix::process::Signal;

use super::{
    account::{Account, read_in},
    environment::{self, Environment, expand},
    folder::Folder,
    name_files,
    sources::Sources,
};
use crate::model::{
    image::{Binding, ImageConfig, ImageSource},
    sandbox::SandboxSpec,
};

/// Where a container finds the program that its image is bound to.
const PROGRAM_FOLDER: &str = "/.fauxmetal";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The names of Linux's signals, in the order of their numbers.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
                       TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
/// The number that container runtimes give `SIGRTMIN`.
const FIRST_REAL_TIME_SIGNAL: i32 = 34;

pub struct Invocation {
    pub arguments: Vec<String>,
    pub environment: Environment,
    pub working_folder: String,
    pub account: Account,
    /// The signal that asks the container to stop.
    pub stop_signal: Signal,
}

impl Invocation {
    /// Works out how to run a container. `links` are the variables for Services. An error becomes the message of
    /// `CreateContainerConfigError`.
    pub fn of(
        SandboxSpec { pod, allocatable, .. }: &SandboxSpec,
        container: &Container,
        binding: &Binding,
        sources: &Sources,
        links: Environment,
        folder: &Folder,
    ) -> Result<Self, String> {
        let own = environment::of(pod, container, allocatable, sources, links)?;
        let sub_paths = container.volume_mounts.iter().flatten().flat_map(|mount| &mount.sub_path_expr);
        if let unset @ [_, ..] =
            &sub_paths.flat_map(|path| environment::unset_in(path, &own)).sorted().dedup().collect_vec()[..]
        {
            return Err(format!("missing value for {}", unset.join(", ")));
        }
        let given = |words: &Option<Vec<String>>| {
            words
                .as_ref()
                .filter(|words| !words.is_empty())
                .map(|it| it.iter().map(|word| expand(word, &own)).collect::<Vec<_>>())
        };
        let (command, args) = (given(&container.command), given(&container.args));
        let arguments = arguments(&binding.source, command, args);
        if arguments.is_empty() {
            return Err("no command specified".to_owned());
        }
        let (config, root, image_user) = match &binding.source {
            ImageSource::Program { .. } => (&ImageConfig::default(), "/".into(), None),
            ImageSource::Image { id, config, .. } => (config, folder.images().join(id), Some(config.user.as_str())),
        };
        let folders = [container.working_dir.as_deref().unwrap_or_default(), &config.working_dir];
        let working_folder = folders.into_iter().find(|folder| !folder.is_empty()).unwrap_or("/").to_owned();
        let [passwd, group] = ["/etc/passwd", "/etc/group"].map(|file| read_in(&root, file));
        let of_image = config.env.iter().flatten().filter_map(|entry| entry.split_once('='));
        let mut environment: Environment =
            of_image.map(|(name, value)| (name.into(), value.into())).chain(own).collect();
        let account =
            Account::of(pod, container, image_user, &passwd, &group, environment.get("HOME").map_or("", |it| it))?;

        let hostname = name_files::hostname(pod);
        for (name, value) in
            [("PATH", DEFAULT_PATH), ("HOME", &account.home), ("HOSTNAME", &hostname), ("TERM", "xterm")]
        {
            environment.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
        let stop_signal = signal(&config.stop_signal).unwrap_or(Signal::TERM);
        Ok(Self { arguments, environment, working_folder, account, stop_signal })
    }
}

/// Returns a container's command line: the image's entrypoint and arguments, overridden by `command` and `args`.
fn arguments(source: &ImageSource, command: Option<Vec<String>>, args: Option<Vec<String>>) -> Vec<String> {
    match source {
        ImageSource::Program { path } => {
            let rest = command.into_iter().flatten().skip(1).chain(args.into_iter().flatten());
            [program_inside(path)].into_iter().chain(rest).collect()
        }
        ImageSource::Image { config, .. } => {
            let args = args.or_else(|| config.cmd.clone().filter(|_| command.is_none()));
            command.or(config.entrypoint.clone()).into_iter().chain(args).flatten().collect()
        }
    }
}

/// Reads an image's `STOPSIGNAL`, such as `SIGQUIT`, `3` or `SIGRTMIN+3`.
#[expect(unsafe_code, reason = "rustix names no real-time signal")]
fn signal(text: &str) -> Option<Signal> {
    let name = text.to_uppercase();
    let name = name.trim_start_matches("SIG");
    let number = match name.strip_prefix("RTMIN") {
        Some(offset) => FIRST_REAL_TIME_SIGNAL + i32::from(offset.parse::<u8>().unwrap_or(0)),
        None => SIGNALS
            .split_whitespace()
            .zip(1..)
            .find(|(known, _)| *known == name)
            .map(|it| it.1)
            .or(name.parse().ok())?,
    };
    // SAFETY: the number is not 0, and the signal is only sent to other programs, so it cannot interfere with the
    // signals that this process's C library reserves.
    (1..=64).contains(&number).then(|| unsafe { Signal::from_raw_unchecked(number) })
}

pub fn program_inside(program: &Path) -> String {
    format!("{PROGRAM_FOLDER}/{}", program.file_name().unwrap_or_default().display())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn command_and_args_replace_the_images_as_kubernetes_defines() {
        let image =
            from_value(json!({"type": "image", "id": "i", "config": {"Entrypoint": ["e"], "Cmd": ["c"]}})).unwrap();
        let program = ImageSource::Program { path: "/build/manager".into() };
        for (command, args, of_image, of_program) in
            [("", "", "e c", ""), ("", "a", "e a", " a"), ("x y", "", "x y", " y"), ("x", "a", "x a", " a")]
        {
            let words = |text: &str| Some(text.split(' ').map(str::to_owned).collect()).filter(|_| !text.is_empty());
            let line = |source| arguments(source, words(command), words(args)).join(" ");
            assert_eq!(
                (line(&image), line(&program)),
                (of_image.to_owned(), format!("/.fauxmetal/manager{of_program}"))
            );
        }
    }

    #[test]
    fn a_stop_signal_is_a_name_or_a_number() {
        let numbers =
            ["SIGQUIT", "winch", "10", "SIGRTMIN+3", "", "0", "SIGNONE"].map(|it| signal(it).map(Signal::as_raw));
        assert_eq!(numbers, [Some(3), Some(28), Some(10), Some(37), None, None, None]);
    }
}
