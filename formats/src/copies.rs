//! Lets a cluster's worker read its own copy of an input, whatever its time.
//!
//! Before any byte of a copy is handed on, the piece around it has been compared with the driver's, by
//! digest. A worker remembers what it has compared for as long as its copy stays the same.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};
use tindra_store::{Digest, codec, mounts};

use crate::disk::{Listed, Version};
use crate::trouble::Trouble;

const PIECE_BYTES: u64 = 4 << 20;
const MOST_REMEMBERED: usize = 1 << 18;

type Ask = dyn Fn(Bytes) -> io::Result<Bytes> + Send + Sync;

/// A worker's way to its driver's files.
pub(crate) struct Originals {
    ask: Box<Ask>,
    /// Digests of the questions that have had a good answer.
    compared: Mutex<HashSet<Digest>>,
}

/// Files are also read outside tasks, where there is nothing to pass this through.
static ORIGINALS: OnceLock<Originals> = OnceLock::new();

/// Has this process, which must be only a worker, accept copies. `ask` calls the driver's [`answer`].
pub fn accept(ask: impl Fn(Bytes) -> io::Result<Bytes> + Send + Sync + 'static) {
    ORIGINALS.get_or_init(|| Originals { ask: Box::new(ask), compared: Mutex::default() });
}

pub(crate) fn originals() -> Option<&'static Originals> {
    ORIGINALS.get()
}

#[derive(Serialize, Deserialize)]
struct Question {
    listed: Listed,
    /// What the worker has at that path.
    copy: Version,
    /// `None` asks only whether that is the driver's own file.
    piece: Option<u64>,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    SameFile,
    /// With the digest of the piece, if one was named.
    OtherFile(Option<Digest>),
    /// The driver's file is no longer as it was listed.
    Changed,
}

/// Answers a worker, on its driver. It reads up to 4 MiB.
pub fn answer(question: &[u8]) -> Result<Bytes, Box<Failure>> {
    let Question { listed, copy, piece } = codec::decode_message(question)?;
    let look = || {
        let file = File::open(&listed.path)?;
        let digest = piece.map(|piece| digest_of(&file, piece)).transpose()?;
        io::Result::Ok(match Version::of(&file.metadata()?) {
            own if !listed.matches(&own) => Answer::Changed,
            own if own == copy => Answer::SameFile,
            _ => Answer::OtherFile(digest),
        })
    };
    let answer = match look() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Answer::Changed,
        answer => answer.map_err(|error| {
            let message = format!("the driver cannot read its own file to compare it: {error}");
            Box::new(Failure::new(FailureKind::Io, message))
        })?,
    };
    Ok(codec::encode_message(&answer).into())
}

/// It leaves the file's position as it was.
fn digest_of(mut file: &File, piece: u64) -> io::Result<Digest> {
    let position = file.stream_position()?;
    file.seek(SeekFrom::Start(piece * PIECE_BYTES))?;
    let digest = Digest::of_stream(file.take(PIECE_BYTES))?;
    file.seek(SeekFrom::Start(position)).map(|_| digest)
}

impl Originals {
    /// Whether the file at the listed path has to be compared. Fails if it is sure to differ.
    pub(crate) fn is_copy(
        &self,
        listed: &Listed,
        file: &File,
        found: &Version,
    ) -> io::Result<bool> {
        let question = Question { listed: listed.clone(), copy: *found, piece: None };
        if found.len != listed.len {
            self.ask(&question)?;
            return Err(differs());
        }
        if !listed.matches(found) {
            return Ok(true);
        }
        // Different files can have one time, as from an archive. But a network file system is taken
        // to be shared, since some give a file another inode on each machine.
        let is_shared = || mounts::of_file(file, |mount| !mount.is_own_disk()) == Some(true);
        let is_same = || Ok(is_shared() || matches!(self.ask(&question)?, Answer::SameFile));
        Ok(!self.unless_known(&question, is_same)?)
    }

    /// Fails unless these bytes of `file`, which is a copy, are those of the driver's file.
    pub(crate) fn compare(
        &self,
        listed: &Listed,
        (file, copy): (&File, &Version),
        bytes: Range<u64>,
    ) -> io::Result<()> {
        for piece in bytes.start / PIECE_BYTES..bytes.end.div_ceil(PIECE_BYTES) {
            let question = Question { listed: listed.clone(), copy: *copy, piece: Some(piece) };
            let is_alike = || match self.ask(&question)? {
                Answer::OtherFile(digest) => Ok(digest == Some(digest_of(file, piece)?)),
                _ => Ok(true),
            };
            if !self.unless_known(&question, is_alike)? {
                return Err(differs());
            }
        }
        Ok(())
    }

    /// Whether `holds`, which is not called if it has held for this question before.
    fn unless_known(
        &self,
        question: &Question,
        holds: impl FnOnce() -> io::Result<bool>,
    ) -> io::Result<bool> {
        let name = Digest::of(question);
        if self.compared.lock().contains(&name) {
            return Ok(true);
        }
        if !holds()? {
            return Ok(false);
        }
        let mut compared = self.compared.lock();
        if compared.len() == MOST_REMEMBERED {
            compared.clear();
        }
        compared.insert(name);
        Ok(true)
    }

    fn ask(&self, question: &Question) -> io::Result<Answer> {
        let answer = (self.ask)(codec::encode_message(question).into())?;
        match codec::decode_message(&answer).map_err(|failure| io::Error::other(failure.message))? {
            Answer::Changed => Err(Trouble::changed().into()),
            answer => Ok(answer),
        }
    }
}

fn differs() -> io::Error {
    let reason = "a node's copy of the file differs from the driver's; copy it to every node again";
    Trouble::File(reason.into()).into()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;
    use crate::unchanged::Unchanged;

    const LEN: usize = 2 * PIECE_BYTES as usize + 10;
    const LISTED_AT: Duration = Duration::new(1_700_000_000, 500);

    /// A driver's file, and a worker that finds another at its path.
    struct Scene {
        folder: tempfile::TempDir,
        listed: Listed,
        originals: &'static Originals,
        questions: Arc<AtomicUsize>,
    }

    impl Scene {
        fn new() -> Self {
            let (folder, questions) = (tempfile::tempdir().unwrap(), Arc::<AtomicUsize>::default());
            let count = Arc::clone(&questions);
            let ask = Box::new(move |question: Bytes| {
                count.fetch_add(1, Ordering::Relaxed);
                answer(&question).map_err(|failure| io::Error::other(failure.message))
            });
            let originals = Box::leak(Box::new(Originals { ask, compared: Mutex::default() }));
            let (path, modified) =
                (folder.path().join("original"), Some(LISTED_AT.as_nanos() as i128));
            let listed = Listed { path: path.into(), len: LEN as u64, modified };
            let scene = Self { folder, listed, originals, questions };
            scene.save("original", &[7; LEN], LISTED_AT);
            scene
        }

        fn save(&self, name: &str, bytes: &[u8], time: Duration) {
            let path = self.folder.path().join(name);
            fs::write(&path, bytes).unwrap();
            File::options()
                .write(true)
                .open(path)
                .unwrap()
                .set_modified(UNIX_EPOCH + time)
                .unwrap();
        }

        fn read(&self, name: &str, range: Range<usize>) -> Result<Vec<u8>, String> {
            let file = File::open(self.folder.path().join(name)).unwrap();
            let mut bytes = Vec::new();
            let read = Unchanged::new(file, self.listed.clone(), Some(self.originals));
            let read = read.and_then(|mut file| {
                file.seek(range.start as u64)?;
                file.take(range.len() as u64).read_to_end(&mut bytes)
            });
            read.map(|_| bytes).map_err(|error| format!("{:?}", Trouble::from(error)))
        }

        fn questions(&self) -> usize {
            self.questions.load(Ordering::Relaxed)
        }
    }

    #[test]
    fn a_copy_with_another_time_is_read_and_each_piece_compared_once() {
        let scene = Scene::new();
        scene.save("copy", &[7; LEN], Duration::from_secs(5));
        assert_eq!(scene.read("copy", 3..9).unwrap(), [7; 6]);
        assert_eq!(scene.questions(), 1);
        assert!((0..2).all(|_| scene.read("copy", 0..LEN).unwrap() == [7; LEN]));
        assert_eq!(scene.questions(), 3);
    }

    #[test]
    fn one_other_byte_or_length_is_caught_even_in_a_copy_that_was_right_before() {
        let scene = Scene::new();
        scene.save("copy", &[7; LEN], Duration::from_secs(5));
        scene.read("copy", 0..LEN).unwrap();
        for (second, at) in (6..).zip([0, PIECE_BYTES as usize, LEN - 1]) {
            let mut bytes = vec![7; LEN];
            bytes[at] = 8;
            scene.save("copy", &bytes, Duration::from_secs(second));
            assert!(scene.read("copy", at..at + 1).unwrap_err().contains("copy it to every node"));
        }
        scene.save("copy", &[7; LEN + 1], LISTED_AT);
        assert!(scene.read("copy", 0..1).unwrap_err().contains("copy it to every node"));
    }

    #[cfg(unix)]
    #[test]
    fn the_same_length_and_time_do_not_vouch_for_another_file() {
        let scene = Scene::new();
        scene.save("copy", &[8; LEN], LISTED_AT);
        assert!(scene.read("copy", 0..1).unwrap_err().contains("copy it to every node"));
    }

    #[test]
    fn a_file_that_the_driver_cannot_read_is_not_said_to_have_changed_unless_it_is_gone() {
        let scene = Scene::new();
        scene.save("copy", &[7; LEN], Duration::from_secs(5));
        fs::remove_file(&scene.listed.path).unwrap();
        assert!(scene.read("copy", 0..1).unwrap_err().contains("changed after"));
        fs::create_dir(&scene.listed.path).unwrap();
        let error = scene.read("copy", 0..1).unwrap_err();
        assert!(error.starts_with("Io(") && error.contains("driver cannot read"), "{error}");
    }

    #[test]
    fn the_drivers_own_file_is_not_compared_and_fails_as_changed_once_it_has() {
        let scene = Scene::new();
        assert!((0..2).all(|_| scene.read("original", 0..LEN).is_ok()));
        assert!(scene.questions() <= 1);
        for bytes in [&[8; LEN][..], &[7; 5]] {
            scene.save("original", bytes, 2 * LISTED_AT);
            assert!(scene.read("original", 0..1).unwrap_err().contains("changed after"));
        }
    }
}
