//! A container's output: in files for `logs`, and as it comes for `logs -f`.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    sync::broadcast,
};

/// A run has two files of at most this size, and the older is dropped when the newer is full.
const FILE_BYTES: u64 = 5 << 20;
/// A longer line is stored in pieces.
const LINE_BYTES: u64 = 16 << 10;
/// A follower that falls behind by more lines than this misses some.
const FOLLOWER_LINES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub at: Timestamp,
    /// With its line break, unless it is a piece of a longer line.
    pub text: Vec<u8>,
}

/// The output of a container's latest run, or of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Run {
    Latest,
    Previous,
}

/// Writes the output of one run.
pub struct Log {
    folder: PathBuf,
    state: Mutex<State>,
}

struct State {
    file: File,
    size: u64,
    /// Made for the first follower.
    followers: Option<broadcast::Sender<Line>>,
    has_ended: bool,
}

impl Log {
    /// Makes the latest run the previous one.
    pub fn begin(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        for (latest, previous) in files(&folder, Run::Latest).into_iter().zip(files(&folder, Run::Previous)) {
            if_it_exists(fs::remove_file(&previous))?;
            if_it_exists(fs::rename(latest, previous))?;
        }
        let file = File::create(&files(&folder, Run::Latest)[1])?;
        Ok(Self { folder, state: Mutex::new(State { file, size: 0, followers: None, has_ended: false }) })
    }

    /// Returns at the end of the output.
    pub async fn copy_from(&self, output: impl AsyncRead + Unpin) {
        let mut output = BufReader::new(output);
        loop {
            let mut text = Vec::new();
            if !(&mut output).take(LINE_BYTES).read_until(b'\n', &mut text).await.is_ok_and(|length| length > 0) {
                break;
            }
            // On a full disk the line is lost, and the container runs on.
            let _ = self.append(Line { at: Timestamp::now(), text });
        }
        let mut state = self.lock();
        (state.followers, state.has_ended) = (None, true);
    }

    /// The lines so far, and those to come until the run ends.
    pub fn follow(&self) -> io::Result<(Vec<Line>, Option<broadcast::Receiver<Line>>)> {
        let state = &mut *self.lock();
        let subscribe = || state.followers.get_or_insert_with(|| broadcast::Sender::new(FOLLOWER_LINES)).subscribe();
        Ok((read(&self.folder, Run::Latest)?, (!state.has_ended).then(subscribe)))
    }

    /// Each line is stored with its time, and `F` if it is full or `P` if it is a piece.
    fn append(&self, line: Line) -> io::Result<()> {
        let state = &mut *self.lock();
        if state.size >= FILE_BYTES {
            let [older, newer] = files(&self.folder, Run::Latest);
            fs::rename(&newer, older)?;
            (state.file, state.size) = (File::create(newer)?, 0);
        }
        let (mark, text) = line.text.strip_suffix(b"\n").map_or(('P', &line.text[..]), |text| ('F', text));
        let stored = [format!("{} {mark} ", line.at).as_bytes(), text, b"\n"].concat();
        state.size += stored.len() as u64;
        state.followers.iter().for_each(|followers| _ = followers.send(line.clone()));
        state.file.write_all(&stored)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Fails with `NotFound` if there has been no such run.
pub fn read(folder: &Path, run: Run) -> io::Result<Vec<Line>> {
    let [older, newer] = files(folder, run);
    let stored = [if_it_exists(fs::read(older))?.unwrap_or_default(), fs::read(newer)?].concat();
    let decode = |stored: &[u8]| {
        let mut parts = stored.splitn(3, |byte| *byte == b' ');
        let (at, mark, text) = (str::from_utf8(parts.next()?).ok()?.parse().ok()?, parts.next()?, parts.next()?);
        Some(Line { at, text: if mark == b"F" { [text, b"\n"].concat() } else { text.to_vec() } })
    };
    Ok(stored.split(|byte| *byte == b'\n').filter_map(decode).collect())
}

/// The older first.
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

    fn text(folder: &Path, run: Run) -> Vec<u8> {
        read(folder, run).unwrap().into_iter().flat_map(|line| line.text).collect()
    }

    #[tokio::test]
    async fn output_reads_back_byte_for_byte_and_no_more_than_the_cap_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let first = [b"a b\n\n\xff\r\n", &[b'x'; 40_000][..], b"\nno end"].concat();
        Log::begin(folder.path().into()).unwrap().copy_from(&first[..]).await;
        let flood = [&[b'y'; 9_999][..], b"\n"].concat().repeat(2_000);
        Log::begin(folder.path().into()).unwrap().copy_from(&flood[..]).await;

        assert_eq!(text(folder.path(), Run::Previous), first);
        assert!((FILE_BYTES..=2 * FILE_BYTES).contains(&(text(folder.path(), Run::Latest).len() as u64)));
    }
}
