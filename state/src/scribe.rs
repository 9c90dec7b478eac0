//! The thread that syncs parcels and enters them, in groups, so that no task waits for the disk.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use parking_lot::{Condvar, Mutex};
use tindra_store::Digest;
use tindra_store::vault::{Deposit, Losses, Parcel, Receipt};

use crate::index::{Index, RowId};

/// Changes gather for this long after a commit, unless someone waits. A kill loses those.
const PAUSE: Duration = Duration::from_millis(10);
/// Past so many bytes in memory, or in files that the size limit does not count yet, a deposit waits.
const MOST_INLINE_BYTES: u64 = 4 << 20;
const MOST_FILE_BYTES: u64 = 256 << 20;

pub(crate) enum Change {
    Enter { deposit: Deposit, owner: Option<Digest>, receipt: Option<Receipt> },
    Use(RowId),
    DropOwner(Digest),
    Trim,
}

pub(crate) struct Scribe {
    desk: Arc<Desk>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Desk {
    index: Arc<Index>,
    /// How many bytes the parcels may take.
    room: Box<dyn Fn() -> u64 + Send + Sync>,
    inbox: Mutex<Inbox>,
    has_work: Condvar,
    has_written: Condvar,
}

#[derive(Default)]
struct Inbox {
    changes: Vec<Change>,
    inline_bytes: u64,
    file_bytes: u64,
    /// How many changes have been sent, and how many of those are made or lost.
    sent: u64,
    settled: u64,
    is_awaited: bool,
    is_stopping: bool,
    losses: Losses,
}

impl Scribe {
    pub(crate) fn start(
        index: Arc<Index>,
        room: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (inbox, has_work, has_written) = Default::default();
        let desk = Arc::new(Desk { index, room: Box::new(room), inbox, has_work, has_written });
        let own = Arc::clone(&desk);
        let thread =
            thread::Builder::new().name("tindra-scribe".into()).spawn(move || own.run())?;
        Ok(Self { desk, thread: Mutex::new(Some(thread)) })
    }

    pub(crate) fn send(&self, change: Change) {
        let mut inbox = self.desk.inbox.lock();
        let parcel = change.parcel();
        if inbox.is_stopping {
            drop(inbox);
            return parcel.into_iter().for_each(|parcel| self.desk.discard(parcel));
        }
        match parcel {
            Some(Parcel::Inline(bytes)) => inbox.inline_bytes += bytes.len() as u64,
            Some(Parcel::File { bytes, .. }) => inbox.file_bytes += bytes,
            None => {}
        }
        let is_crowded = parcel.is_some()
            && (inbox.inline_bytes > MOST_INLINE_BYTES
                || inbox.file_bytes > MOST_FILE_BYTES.min((self.desk.room)() / 4));
        inbox.changes.push(change);
        inbox.sent += 1;
        if inbox.changes.len() == 1 {
            self.desk.has_work.notify_one();
        }
        drop(inbox);
        if is_crowded {
            self.flush();
        }
    }

    pub(crate) fn flush(&self) {
        let mut inbox = self.desk.inbox.lock();
        let sent = inbox.sent;
        if !inbox.changes.is_empty() {
            inbox.is_awaited = true;
            self.desk.has_work.notify_one();
        }
        self.desk.has_written.wait_while(&mut inbox, |inbox| inbox.settled < sent);
    }

    pub(crate) fn losses(&self) -> Losses {
        self.desk.inbox.lock().losses.clone()
    }

    /// Makes the changes that have been sent, and no more.
    pub(crate) fn stop(&self) {
        self.desk.inbox.lock().is_stopping = true;
        self.desk.has_work.notify_one();
        let thread = self.thread.lock().take();
        // A receipt may hold the last reference to the folder.
        if let Some(other) = thread.filter(|it| it.thread().id() != thread::current().id()) {
            let _ = other.join();
        }
    }
}

impl Change {
    fn parcel(&self) -> Option<&Parcel> {
        if let Self::Enter { deposit, .. } = self { Some(&deposit.parcel) } else { None }
    }
}

impl Desk {
    fn run(&self) {
        let mut next_commit = Instant::now();
        loop {
            let mut inbox = self.inbox.lock();
            self.has_work.wait_while(&mut inbox, |it| it.changes.is_empty() && !it.is_stopping);
            let is_patient = |inbox: &mut Inbox| !inbox.is_awaited && !inbox.is_stopping;
            self.has_work.wait_while_until(&mut inbox, is_patient, next_commit);
            let (changes, sent) = (mem::take(&mut inbox.changes), inbox.sent);
            (inbox.inline_bytes, inbox.file_bytes, inbox.is_awaited) = (0, 0, false);
            drop(inbox);
            if changes.is_empty() {
                return;
            }
            let written = self.write(changes);
            next_commit = Instant::now() + PAUSE;
            let mut inbox = self.inbox.lock();
            if let Err(error) = written {
                let latest = Some(self.index.disk().failure(&error));
                inbox.losses = Losses { count: inbox.losses.count + 1, latest };
            }
            inbox.settled = sent;
            self.has_written.notify_all();
        }
    }

    /// Fails only if a deposit is lost.
    fn write(&self, mut changes: Vec<Change>) -> io::Result<()> {
        let room = (self.room)();
        // It would push out all the rest, and then go itself.
        let too_large = |change: &mut Change| change.parcel().is_some_and(|it| it.bytes() > room);
        let refused: Vec<_> = changes.extract_if(.., too_large).collect();
        refused.iter().filter_map(Change::parcel).for_each(|parcel| self.discard(parcel));
        let parcels = || changes.iter().filter_map(Change::parcel);
        match self.commit(&changes, room) {
            Ok(()) => {
                for change in &changes {
                    if let Change::Enter { receipt: Some(receipt), .. } = change {
                        receipt();
                    }
                }
                Ok(())
            }
            Err(error) => {
                parcels().for_each(|parcel| self.discard(parcel));
                parcels().next().map_or(Ok(()), |_| Err(error))
            }
        }
    }

    fn commit(&self, changes: &[Change], room: u64) -> io::Result<()> {
        let files = changes.iter().filter_map(|change| change.parcel()?.file_name());
        let disk = self.index.disk();
        disk.sync(&disk.blocks, &Vec::from_iter(files))?;
        self.index.edit(room, |edit| {
            changes.iter().try_for_each(|change| match change {
                Change::Enter { deposit, owner, .. } => edit.enter(deposit, *owner),
                Change::Use(row) => edit.note_use(*row),
                Change::DropOwner(owner) => edit.drop_owner(*owner),
                Change::Trim => Ok(()),
            })
        })
    }

    fn discard(&self, parcel: &Parcel) {
        if let Some(name) = parcel.file_name() {
            self.index.disk().remove(&self.index.disk().blocks, name);
        }
    }
}
