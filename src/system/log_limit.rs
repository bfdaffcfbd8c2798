//! Limits the size of a log to which a running program appends, by removing the log's oldest part.
//!
//! The file is shortened in place, since the program keeps it open and would go on writing to a renamed one.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
};

/// A log is always shortened by a multiple of this many bytes, so that a reader can work out its new position.
const STEP: u64 = 2 << 20;

/// Removes the start of a log that has two `STEP`s or more, so that between one and two remain. A line that the program
/// appends in the instant before the file is truncated is lost.
pub fn shorten(path: &Path) -> io::Result<()> {
    let mut log = File::options().read(true).write(true).open(path)?;
    let removed = (log.metadata()?.len() / STEP).saturating_sub(1) * STEP;
    if removed == 0 {
        return Ok(());
    }
    log.seek(SeekFrom::Start(removed))?;
    let (mut part, mut length) = (Vec::new(), 0);
    // The loop also copies the lines that are appended during the copy.
    while log.read_to_end(&mut part)? > 0 {
        log.write_all_at(&part, length)?;
        length += part.len() as u64;
        part.clear();
    }
    log.set_len(length)
}

/// If a log has been shortened since a reader reached its end, moves the reader back to its first unread byte.
pub fn keep_up(reader: &mut File) -> io::Result<()> {
    let position = reader.stream_position()?;
    let removed = position.saturating_sub(reader.metadata()?.len()).next_multiple_of(STEP);
    reader.seek(SeekFrom::Start(position.saturating_sub(removed))).map(drop)
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    #[test]
    fn a_log_keeps_its_end_and_neither_its_writer_nor_its_reader_loses_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("program.log");
        let mut writer = File::options().create(true).append(true).open(&path).unwrap();
        let (mut reader, mut written, mut read) = (File::open(&path).unwrap(), Vec::new(), Vec::new());
        for steps in [1, 1, 0, 3] {
            let mut burst = vec![0; (steps * STEP + 7) as usize];
            fastrand::Rng::with_seed(steps).fill(&mut burst);
            writer.write_all(&burst).unwrap();
            reader.read_to_end(&mut read).unwrap();
            writer.write_all(b"unread").unwrap();
            written.extend([&burst[..], b"unread"].concat());

            shorten(&path).unwrap();
            let kept = fs::read(&path).unwrap();
            assert!(written.ends_with(&kept) && kept.len() as u64 / STEP == 1);
            keep_up(&mut reader).unwrap();
            reader.read_to_end(&mut read).unwrap();
            assert!(read == written);
        }
    }
}
