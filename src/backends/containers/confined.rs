//! Opens a path as a container would see it, so that no link of an image can lead out of the image's root.

use std::{fs::File, io, path::Path};

use rustix::{
    fs::{Mode, OFlags, ResolveFlags, openat2},
    io::Errno,
};

/// Opens `path` as if the folder `root` were `/`.
pub fn open_in(root: &File, path: &Path, flags: OFlags) -> io::Result<File> {
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    loop {
        match openat2(root, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve) {
            // The kernel asks for another attempt if anything on this machine was renamed while it followed a `..`.
            Err(Errno::AGAIN) => {}
            opened => return Ok(opened?.into()),
        }
    }
}
