//! Stores a container's output in files for `oc logs`, and streams new output to `oc logs -f`.

use std::{
    fs::{self, File},
    io, mem,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use tokio::sync::{
    broadcast::{self, error::TryRecvError},
    watch,
};

/// The log of one run of a container has at most two files of about this size. The older is dropped when the newer is
/// full.
const FILE_BYTES: u64 = 5 << 20;
/// A line that is longer than this is stored in pieces.
const LINE_BYTES: usize = 16 << 10;
/// How much a follower (a reader for `logs -f`) reads at once. It must be enough for the longest stored line.
const BATCH_BYTES: usize = 4 * LINE_BYTES;
/// How many log files a follower may fall behind. There has to be a limit, because a file that was rotated away takes
/// disk space until its followers have read it.
const MOST_FILES_BEHIND: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub at: Timestamp,
    /// The line's text. It ends in a line break, unless it is a piece of a longer line.
    pub text: Vec<u8>,
}

/// Chooses which run of a container to read the output of: the latest run, or the run before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Run {
    Latest,
    Previous,
}

/// The output of one container.
pub struct Log {
    folder: PathBuf,
    /// The writer is `None` between runs. Its lock also keeps the files from being renamed while they are read.
    writer: Mutex<Option<Writer>>,
}

/// Writes one run's output to the log. Dropping it tells the readers for `logs -f` that the run is over.
pub struct Recording<'a>(&'a Log);

/// Cuts one stream of output into the log's lines. Dropping it records a last line that has no line break.
pub struct Lines<'a> {
    log: &'a Log,
    unfinished: Vec<u8>,
}

struct Writer {
    file: Arc<File>,
    size: u64,
    /// How many lines could not be written since the last one that could.
    lost_lines: u64,
    /// Sends each new file to the readers for `logs -f` when the log moves on to it.
    next_files: broadcast::Sender<Arc<File>>,
    written: watch::Sender<()>,
}

/// A reader for `logs -f`. It reads a run's files at its own pace, so that it misses nothing and never holds the
/// container up.
pub struct Follower {
    file: Arc<File>,
    position: u64,
    next_files: broadcast::Receiver<Arc<File>>,
    written: watch::Receiver<()>,
}

impl Log {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, writer: Mutex::default() }
    }

    /// Starts the log of a new run. The latest run becomes the previous one.
    pub fn begin(&self) -> io::Result<Recording<'_>> {
        let (mut writer, folder) = (self.lock(), &self.folder);
        fs::create_dir_all(folder)?;
        for (latest, previous) in files(folder, Run::Latest).into_iter().zip(files(folder, Run::Previous)) {
            if_it_exists(fs::remove_file(&previous))?;
            if_it_exists(fs::rename(latest, previous))?;
        }
        let file = Arc::new(File::create_new(&files(folder, Run::Latest)[1])?);
        let (next_files, written) = (broadcast::Sender::new(MOST_FILES_BEHIND), watch::Sender::new(()));
        *writer = Some(Writer { file, size: 0, lost_lines: 0, next_files, written });
        Ok(Recording(self))
    }

    /// Returns a run's lines so far, and a [`Follower`] that reads further lines if more may come. Fails with
    /// `NotFound` if there has been no such run.
    pub fn read(&self, run: Run) -> io::Result<(Vec<Line>, Option<Follower>)> {
        let (writer, [older, newer]) = (self.lock(), files(&self.folder, run));
        let stored = [if_it_exists(fs::read(older))?.unwrap_or_default(), fs::read(newer)?];
        let follower = writer.as_ref().filter(|_| run == Run::Latest).map(Writer::follower);
        drop(writer);
        Ok((stored.iter().flat_map(|stored| decode(whole_lines(stored))).collect(), follower))
    }

    /// Returns a run's output so far as the container wrote it, or `None` if there has been no such run.
    pub fn text(&self, run: Run) -> io::Result<Option<Vec<u8>>> {
        Ok(if_it_exists(self.read(run))?.map(|(lines, _)| lines.into_iter().flat_map(|line| line.text).collect()))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Writer>> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recording<'_> {
    /// Starts a stream of output. Each stream has its own unfinished line, so that no line is mixed from two.
    pub fn lines(&self) -> Lines<'_> {
        Lines { log: self.0, unfinished: Vec::new() }
    }
}

impl Lines<'_> {
    pub fn write(&mut self, mut output: &[u8]) {
        while !output.is_empty() {
            let room = output.len().min(LINE_BYTES - self.unfinished.len());
            let length = output[..room].iter().position(|byte| *byte == b'\n').map_or(room, |end| end + 1);
            self.unfinished.extend_from_slice(&output[..length]);
            output = &output[length..];
            if self.unfinished.ends_with(b"\n") || self.unfinished.len() == LINE_BYTES {
                self.finish();
            }
        }
    }

    fn finish(&mut self) {
        let text = mem::take(&mut self.unfinished);
        if let Some(writer) = self.log.lock().as_mut().filter(|_| !text.is_empty()) {
            writer.record(&self.log.folder, &text);
        }
    }
}

impl Drop for Lines<'_> {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

impl Writer {
    fn follower(&self) -> Follower {
        let (next_files, written) = (self.next_files.subscribe(), self.written.subscribe());
        Follower { file: self.file.clone(), position: self.size, next_files, written }
    }

    /// Appends a line to the log. If the disk is full, the line is dropped and the container runs on. Once there is
    /// room again, the log says how many lines are missing.
    fn record(&mut self, folder: &Path, text: &[u8]) {
        let mut stored = encode(text);
        if self.lost_lines > 0 {
            let gap =
                format!("fauxmetal: {} lines are missing here, since they could not be stored\n", self.lost_lines);
            stored.splice(..0, encode(gap.as_bytes()));
        }
        match self.append(folder, &stored) {
            Ok(()) => self.lost_lines = 0,
            Err(error) => {
                if self.lost_lines == 0 {
                    tracing::error!("cannot write the log in {}: {error}", folder.display());
                }
                let _ = self.file.set_len(self.size);
                self.lost_lines += 1;
            }
        }
    }

    fn append(&mut self, folder: &Path, stored: &[u8]) -> io::Result<()> {
        if self.size >= FILE_BYTES {
            let [older, newer] = files(folder, Run::Latest);
            // `newer` may be missing, if an earlier rotation renamed it and then failed to create its replacement.
            if_it_exists(fs::rename(&newer, older))?;
            (self.file, self.size) = (Arc::new(File::create_new(newer)?), 0);
            // This fails only if nobody is following the log with `logs -f`.
            let _ = self.next_files.send(self.file.clone());
        }
        self.file.write_all_at(stored, self.size)?;
        self.size += stored.len() as u64;
        self.written.send_replace(());
        Ok(())
    }
}

impl Follower {
    /// Waits for more lines. Returns `None` once the run is over and all of it has been read.
    pub async fn next(&mut self) -> io::Result<Option<Vec<Line>>> {
        let mut batch = vec![0; BATCH_BYTES];
        loop {
            // These two steps must come before the read. If they came after it, a line written in between would be
            // missed: its notification would be cleared, or the file would count as fully read.
            self.written.mark_unchanged();
            let is_file_complete = !self.next_files.is_empty() || self.next_files.is_closed();
            let length = self.file.read_at(&mut batch, self.position)?;
            let stored = whole_lines(&batch[..length]);
            if !stored.is_empty() {
                self.position += stored.len() as u64;
                return Ok(Some(decode(stored).collect()));
            }
            if !is_file_complete {
                let _ = self.written.changed().await;
                continue;
            }
            match self.next_files.try_recv() {
                Ok(file) => (self.file, self.position) = (file, 0),
                Err(TryRecvError::Closed | TryRecvError::Empty) => return Ok(None),
                Err(TryRecvError::Lagged(_)) => {
                    let limit = (MOST_FILES_BEHIND as u64 * FILE_BYTES) >> 20;
                    return Err(io::Error::other(format!("its reader has fallen more than {limit} MiB behind")));
                }
            }
        }
    }
}

/// Encodes a line for the log file: its time, then `F` for a full line or `P` for a piece of a line, then the text.
fn encode(text: &[u8]) -> Vec<u8> {
    let (mark, text) = text.strip_suffix(b"\n").map_or(('P', text), |text| ('F', text));
    [format!("{} {mark} ", Timestamp::now()).as_bytes(), text, b"\n"].concat()
}

fn decode(stored: &[u8]) -> impl Iterator<Item = Line> {
    stored.split(|byte| *byte == b'\n').filter_map(|stored| {
        let mut parts = stored.splitn(3, |byte| *byte == b' ');
        let (at, mark, text) = (str::from_utf8(parts.next()?).ok()?.parse().ok()?, parts.next()?, parts.next()?);
        Some(Line { at, text: if mark == b"F" { [text, b"\n"].concat() } else { text.to_vec() } })
    })
}

fn whole_lines(stored: &[u8]) -> &[u8] {
    &stored[..stored.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)]
}

/// Returns the paths of a run's two files, the older first.
fn files(folder: &Path, run: Run) -> [PathBuf; 2] {
    [folder.join(format!("{run}.log.1")), folder.join(format!("{run}.log"))]
}

fn if_it_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(lines: Vec<Line>) -> Vec<u8> {
        lines.into_iter().flat_map(|line| line.text).collect()
    }

    /// Returns enough numbered lines to fill about `files` log files.
    fn flood(files: u64) -> Vec<u8> {
        (0..files * FILE_BYTES / 10_000).flat_map(|number| format!("{number:9999}\n").into_bytes()).collect()
    }

    async fn rest(mut follower: Follower) -> io::Result<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(lines) = follower.next().await? {
            all.extend(text(lines));
        }
        Ok(all)
    }

    #[test]
    fn output_reads_back_byte_for_byte_and_no_more_than_the_cap_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::new(folder.path().into());
        let first = [b"a b\n\n\xff\r\n", &[b'x'; 40_000][..], b"\nno end"].concat();
        log.begin().unwrap().lines().write(&first);
        log.begin().unwrap().lines().write(&flood(4));

        assert_eq!(text(log.read(Run::Previous).unwrap().0), first);
        assert!((FILE_BYTES..=2 * FILE_BYTES).contains(&(text(log.read(Run::Latest).unwrap().0).len() as u64)));
    }

    #[tokio::test]
    async fn a_follower_gets_all_of_its_run_even_after_the_files_are_gone() {
        let folder = tempfile::tempdir().unwrap();
        let (log, output) = (Log::new(folder.path().into()), flood(3));
        let recording = log.begin().unwrap();
        let (_, follower) = log.read(Run::Latest).unwrap();
        recording.lines().write(&output);
        drop(recording);
        log.begin().unwrap().lines().write(b"the next run\n");
        folder.close().unwrap();

        assert!(rest(follower.unwrap()).await.unwrap() == output);
    }

    #[tokio::test]
    async fn a_follower_that_is_too_far_behind_is_told() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::new(folder.path().into());
        let _recording = log.begin().unwrap();
        let (_, follower) = log.read(Run::Latest).unwrap();
        for _ in 0..=MOST_FILES_BEHIND {
            let mut writer = log.lock();
            writer.as_mut().unwrap().size = FILE_BYTES;
            writer.as_mut().unwrap().record(folder.path(), b"line\n");
        }
        let error = rest(follower.unwrap()).await.unwrap_err();
        assert_eq!(error.to_string(), "its reader has fallen more than 320 MiB behind");
    }

    #[test]
    fn lines_that_could_not_be_stored_leave_a_note() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::new(folder.path().into());
        let _recording = log.begin().unwrap();
        if let Some(writer) = &mut *log.lock() {
            let full_disk = Arc::new(File::options().write(true).open("/dev/full").unwrap());
            let file = mem::replace(&mut writer.file, full_disk);
            (0..2).for_each(|_| writer.record(folder.path(), b"lost\n"));
            writer.file = file;
            writer.record(folder.path(), b"kept\n");
        }
        let expected = b"fauxmetal: 2 lines are missing here, since they could not be stored\nkept\n";
        assert_eq!(text(log.read(Run::Latest).unwrap().0), expected);
    }
}
