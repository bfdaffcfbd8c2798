//! Migrates a volume's data from the pod's own folder, where an earlier release of fauxmetal may have stored it, to the
//! volume's folder.

use std::{fs, io, path::Path};

/// Moves the files of `old`, a pod's own copy of a volume's data, into the folder `volume`. A file that `volume`
/// already has is not overwritten. Such files stay in `old`, which is then renamed with the extension `.unmerged`.
pub fn move_into_volume(old: &Path, volume: &Path) -> io::Result<()> {
    fs::create_dir_all(volume)?;
    if !merge(old, volume)? {
        let aside = old.with_added_extension("unmerged");
        tracing::warn!("{} has files of the same names as those now in {}", volume.display(), aside.display());
        fs::rename(old, aside)?;
    }
    Ok(())
}

/// Moves each file that `to` lacks, without following links. Returns whether everything was moved, in which case `from`
/// is gone.
fn merge(from: &Path, to: &Path) -> io::Result<bool> {
    let mut is_whole = true;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        match target.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => fs::rename(entry.path(), target)?,
            found => is_whole &= found?.is_dir() && entry.file_type()?.is_dir() && merge(&entry.path(), &target)?,
        }
    }
    if is_whole {
        fs::remove_dir(from)?;
    }
    Ok(is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_file_is_lost_or_overwritten() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        for name in ["old/deep/mine", "old/deep/both", "volume/deep/both"] {
            fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            fs::write(path(name), name).unwrap();
        }
        move_into_volume(&path("old"), &path("volume")).unwrap();

        let found = ["volume/deep/mine", "volume/deep/both", "old.unmerged/deep/both"];
        let found = found.map(|name| fs::read_to_string(path(name)).unwrap());
        assert_eq!(found, ["old/deep/mine", "volume/deep/both", "old/deep/both"]);
        assert!(!path("old").exists());
    }
}
