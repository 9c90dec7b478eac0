//! The answers that an async operator has had for one partition, kept as they arrive.
//!
//! They are a row of small parcels, the *segments*. An answer is found by its record, since the input
//! may come in another order the next time, and each is used once, since a record may come twice.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_executor::Task;
use tindra_lineage::Failure;
use tindra_store::vault::{Deposit, Depot, Parcel, ParcelReader, ParcelWriter};
use tindra_store::{Digest, Purpose, Reservation, codec};

use super::memo::{Lookup, Memo, Question};
use crate::Data;

const SEGMENT_BYTES: usize = 48 << 10;
/// Answers come back in about the order asked, so a few segments serve at a time.
const OPEN_SEGMENTS: usize = 4;
/// A call may cost money, so its answer is among the last things to be evicted.
const COST: Duration = Duration::from_secs(3600);

/// The digest of each record, with its encoded answer.
type Segment = Vec<(Digest, Bytes)>;

/// Takes new answers, on any thread.
pub(crate) struct AnswerLog {
    memo: Arc<Memo>,
    depot: Depot,
    name: Digest,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    number: u32,
    segment: Segment,
    bytes: usize,
}

/// Those from before this task.
pub(crate) struct KnownAnswers {
    log: Arc<AnswerLog>,
    /// In order of record.
    places: Vec<Place>,
    open: VecDeque<(u32, Segment)>,
    _memory: Reservation,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    record: Digest,
    is_unused: bool,
    segment: u32,
    index: u32,
}

impl Memo {
    /// `None` if the answers are not to be kept.
    pub(crate) fn answers(
        self: &Arc<Self>,
        task: &Task,
        partition: usize,
    ) -> Result<Option<KnownAnswers>, Box<Failure>> {
        let lookup: Option<Lookup> = self.ask(&Question::Look { partition, record_limit: None })?;
        let Some(Lookup { depot, name, .. }) = lookup else { return Ok(None) };
        let log = AnswerLog { memo: Arc::clone(self), depot, name, pending: Mutex::default() };
        let (mut places, mut segment) = (Vec::new(), 0);
        while let Some(parcel) = log.find(segment)?.filter(|_| !task.should_stop()) {
            let records = log.read(segment, parcel).into_iter().map(|(record, _)| record);
            let place = |(record, index)| Place { record, is_unused: true, segment, index };
            places.extend(records.zip(0..).map(place));
            segment += 1;
        }
        places.sort_unstable();
        log.pending.lock().number = segment;
        let _memory = task.account().hold(Purpose::Working, size_of_val(&places[..]));
        Ok(Some(KnownAnswers { log: Arc::new(log), places, open: VecDeque::new(), _memory }))
    }
}

impl AnswerLog {
    /// Keeps an answer, from the next [`flush`](Self::flush) at the latest.
    pub(crate) fn add<U: Data>(&self, record: Digest, answer: &U) -> Result<(), Box<Failure>> {
        let answer = Bytes::from(codec::encode(answer)?);
        let mut pending = self.pending.lock();
        pending.bytes += size_of::<Digest>() + answer.len();
        pending.segment.push((record, answer));
        let is_full = pending.bytes >= SEGMENT_BYTES;
        drop(pending);
        if is_full { self.flush() } else { Ok(()) }
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.pending.lock().segment.is_empty()
    }

    pub(crate) fn flush(&self) -> Result<(), Box<Failure>> {
        // Held to the end, so that the segments are entered in order.
        let mut pending = self.pending.lock();
        if pending.segment.is_empty() {
            return Ok(());
        }
        let next = Pending { number: pending.number + 1, ..Pending::default() };
        let Pending { number, segment, .. } = mem::replace(&mut *pending, next);
        let name = self.name_of(number);
        let mut parcel = ParcelWriter::new(&self.depot, name);
        parcel.message(&segment)?;
        self.memo.ask(&Question::Deposit(Deposit { name, parcel: parcel.finish()?, cost: COST }))
    }

    fn name_of(&self, segment: u32) -> Digest {
        Digest::of(&(self.name, segment))
    }

    fn find(&self, segment: u32) -> Result<Option<Parcel>, Box<Failure>> {
        self.memo.ask(&Question::Find(self.name_of(segment)))
    }

    /// One that is damaged has no answers.
    fn read(&self, segment: u32, parcel: Parcel) -> Segment {
        let opened = ParcelReader::open(&self.depot, self.name_of(segment), parcel);
        opened.and_then(|mut parcel| parcel.message()).unwrap_or_default()
    }
}

impl KnownAnswers {
    pub(crate) fn log(&self) -> &Arc<AnswerLog> {
        &self.log
    }

    /// An answer for the record with this digest that has not been taken before.
    pub(crate) fn take<U: Data>(&mut self, record: Digest) -> Option<U> {
        let at = self.places.partition_point(|it| (it.record, it.is_unused) < (record, true));
        let place = self.places.get_mut(at).filter(|place| place.record == record)?;
        place.is_unused = false;
        let Place { segment, index, .. } = *place;
        if self.open.iter().all(|(number, _)| *number != segment) {
            self.open.truncate(OPEN_SEGMENTS - 1);
            self.open.push_front((segment, self.log.read(segment, self.log.find(segment).ok()??)));
        }
        let (_, answers) = self.open.iter().find(|(number, _)| *number == segment)?;
        // Another attempt at the task may have written the segment anew.
        let (_, answer) = answers.get(index as usize).filter(|(own, _)| *own == record)?;
        codec::decode(answer).ok()
    }
}
