//! A user namespace for the cluster, and network namespaces within it.
//!
//! A process with threads can neither make nor enter a user namespace. So a short-lived child does that, and hands back
//! descriptors of the namespaces and of sockets inside them. A namespace lives as long as its descriptor is open.

use std::{
    ffi::CStr,
    fs,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result};
use rustix::{
    fs::{Mode, OFlags, open},
    io::{Errno, write},
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socket_with,
    },
    process::{getegid, geteuid},
    thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe},
};

use crate::system::child::{self, before_exec};

/// The sysctls that can forbid user namespaces. Each entry is a name, the value that forbids them, and a value that
/// allows them.
const RESTRICTIONS: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
];

/// A network namespace, and the user namespace that owns it. In that user namespace, the current user is root.
#[derive(Clone)]
pub struct Namespace {
    user: Arc<OwnedFd>,
    network: Arc<OwnedFd>,
}

impl Namespace {
    pub fn create() -> Result<Self> {
        let ids = IdMap::new((0, 0), (geteuid().as_raw(), getegid().as_raw()));
        let made = from_child(move |send| {
            ids.enter_new_namespace()?;
            unshare(UnshareFlags::NEWNET)?;
            send(open(c"/proc/self/ns/user", OFlags::CLOEXEC, Mode::empty())?)?;
            send(own_network()?)
        });
        let [user, network] = made.and_then(exactly).with_context(why_forbidden)?.map(Arc::new);
        Ok(Self { user, network })
    }

    /// Creates another network namespace in the same user namespace.
    pub fn create_sibling(&self) -> io::Result<Self> {
        let made = self.descriptors_from_inside(|send| {
            unshare(UnshareFlags::NEWNET)?;
            send(own_network()?)
        });
        let [network] = exactly(made?)?;
        Ok(Self { user: self.user.clone(), network: Arc::new(network) })
    }

    /// Creates non-blocking IPv4 sockets that belong to this network namespace, whichever process uses them.
    pub fn sockets(&self, type_: SocketType, count: usize) -> io::Result<Vec<OwnedFd>> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        self.descriptors_from_inside(move |send| {
            (0..count).try_for_each(|_| send(socket_with(AddressFamily::INET, type_, flags, None)?))
        })
    }

    /// Runs `work` in a child that is root inside this namespace, and returns the descriptors that it sends back.
    pub fn descriptors_from_inside(&self, work: impl Work) -> io::Result<Vec<OwnedFd>> {
        let own = self.clone();
        from_child(move |send| own.enter().and_then(|()| work(send)))
    }

    /// Makes `command` start as root inside this namespace. The closure `then` runs there first, between fork and exec.
    pub fn start_inside(
        &self,
        command: &mut Command,
        mut then: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
    ) {
        let own = self.clone();
        before_exec(command, move || own.enter().and_then(|()| then()));
    }

    pub fn network(&self) -> io::Result<OwnedFd> {
        self.network.try_clone()
    }

    fn enter(&self) -> io::Result<()> {
        move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))?;
        Ok(move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network))?)
    }
}

/// A closure that a child process runs between fork and exec. It is given a function that sends a descriptor to the
/// emulator.
pub trait Work: Fn(&dyn Fn(OwnedFd) -> io::Result<()>) -> io::Result<()> + Send + Sync + 'static {}

impl<F: Fn(&dyn Fn(OwnedFd) -> io::Result<()>) -> io::Result<()> + Send + Sync + 'static> Work for F {}

/// The one user and the one group of a user namespace. Without root, no more can be mapped.
pub struct IdMap {
    uids: String,
    gids: String,
}

impl IdMap {
    /// Takes the user ID and the group ID that a process has inside the namespace, and those that it has outside.
    pub fn new(inside: (u32, u32), outside: (u32, u32)) -> Self {
        Self { uids: format!("{} {} 1", inside.0, outside.0), gids: format!("{} {} 1", inside.1, outside.1) }
    }

    /// Moves the calling child into a new user namespace with these IDs.
    pub fn enter_new_namespace(&self) -> io::Result<()> {
        unshare(UnshareFlags::NEWUSER)?;
        write_file(c"/proc/self/setgroups", "deny")?;
        write_file(c"/proc/self/uid_map", &self.uids)?;
        write_file(c"/proc/self/gid_map", &self.gids)
    }
}

/// Fails if this user may not create the namespaces that containers need. The error names the setting to change.
pub fn ensure_permitted() -> Result<()> {
    Namespace::create().map(drop)
}

fn why_forbidden() -> String {
    let value_of = |setting: &str| fs::read_to_string(format!("/proc/sys/{}", setting.replace('.', "/")));
    let restriction =
        RESTRICTIONS.iter().find(|(setting, bad, _)| value_of(setting).is_ok_and(|value| value.trim() == *bad));
    let cure = match restriction {
        Some((setting, _, good)) => format!("allow them with `sudo sysctl -w {setting}={good}`"),
        None => "in a container, allow them with `--privileged`".to_owned(),
    };
    format!("pods that really run need user namespaces, which this machine forbids; {cure}")
}

fn own_network() -> io::Result<OwnedFd> {
    Ok(open(c"/proc/self/ns/net", OFlags::CLOEXEC, Mode::empty())?)
}

pub(super) fn write_file(path: &CStr, text: &str) -> io::Result<()> {
    Ok(write(open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes()).map(drop)?)
}

pub(super) fn unshare(flags: UnshareFlags) -> io::Result<()> {
    #[expect(unsafe_code, reason = "the call is unsafe for the sake of a flag that is never passed")]
    // SAFETY: `UnshareFlags::FILES`, which could take descriptors from other threads, is not among the callers' flags.
    Ok(unsafe { unshare_unsafe(flags) }?)
}

/// Runs `work` in a child process, and returns the file descriptors that `work` sends back.
fn from_child(work: impl Work) -> io::Result<Vec<OwnedFd>> {
    let (receiver, sender) = UnixStream::pair()?;
    // `work` runs between fork and exec, so the program that is then executed only has to exit.
    let mut command = child::detached("/bin/true");
    before_exec(&mut command, move || work(&|descriptor| send_descriptor(&sender, &descriptor)));
    command.status()?;
    std::iter::from_fn(|| receive_descriptor(&receiver).transpose()).collect()
}

pub(super) fn send_descriptor(socket: &UnixStream, descriptor: &OwnedFd) -> io::Result<()> {
    let (mut space, descriptors) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [descriptor.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    Ok(sendmsg(socket, &[IoSlice::new(b".")], &mut control, SendFlags::empty()).map(drop)?)
}

/// Receives the next descriptor, or returns `None` once all have been received.
pub(super) fn receive_descriptor(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    match recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC)
    {
        Ok(_) | Err(Errno::AGAIN) => Ok(control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        })),
        Err(error) => Err(error.into()),
    }
}

fn exactly<const N: usize>(descriptors: Vec<OwnedFd>) -> io::Result<[OwnedFd; N]> {
    descriptors.try_into().map_err(|_| io::Error::other("this process has too many open files"))
}
