//! What all readers share: a dataset's node over an [`Input`], and how its tasks report to the engine.

use std::mem::take;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use tindra_executor::Task;
use tindra_formats::{
    Cut, Division, FileTrouble, Format, Input, Options, Parser, Reader, Survey, Wanted,
};
use tindra_lineage::Node;
use tindra_store::Digest;

use super::Files;
use super::bad_records::SkipCounters;
use super::host::caller_of;
use super::listed::identify;
use crate::error::invalid;
use crate::graph::{Meta, Operator, Prelude};
use crate::reuse::{Content, ShapeOf, call, shape_of};
use crate::{Engine, TaskContext};

/// What tells one reader from another.
pub(super) struct Reading {
    pub(super) operator: &'static str,
    pub(super) format: Format,
    pub(super) wanted: Wanted,
    pub(super) shape: ShapeOf,
    /// Whether a record holds its file's position in the listing.
    pub(super) tells_file: bool,
}

impl Reading {
    pub(super) fn records<T: Deserialize<'static>>(
        operator: &'static str,
        format: Format,
        files: &Files,
    ) -> Self {
        let (wanted, shape) = (Wanted::of::<T>(&files.options.columns), shape_of::<T>);
        Self { operator, format, wanted, shape, tells_file: false }
    }

    pub(super) fn lines(operator: &'static str) -> Self {
        let (wanted, shape) = (Wanted::of::<String>(&[]), shape_of::<String>);
        Self { operator, format: Format::Lines, wanted, shape, tells_file: false }
    }
}

/// Names each partition by its files. Those are looked at once, for the reader and its survey both.
fn namer(input: &Arc<Input>, options: Options, tells_file: bool) -> impl Fn() -> Content + use<> {
    let (input, names) = (Arc::clone(input), Arc::new(OnceLock::new()));
    move || {
        let (input, names, options) = (input.clone(), Arc::clone(&names), options.clone());
        Content::Named(Box::new(move |vault| {
            let name = |position, entry: &_| {
                Digest::of(&(identify(vault, entry), &options, tells_file.then_some(position)))
            };
            names.get_or_init(|| input.identities(name)).clone()
        }))
    }
}

/// Opens the partitions of some files.
#[derive(Clone)]
pub(super) struct Source {
    input: Arc<Input>,
    cuts: Option<Prelude<Vec<Cut>>>,
    node: Arc<Node>,
    skipped: SkipCounters,
}

impl Source {
    #[track_caller]
    pub(super) fn new(
        engine: &Engine,
        Reading { operator, format, wanted, shape, tells_file }: Reading,
        Files { entries, options, skipped }: Files,
    ) -> (Meta, Self) {
        let core = engine.core();
        let division = if call::is_durable() {
            Division::ByFile
        } else {
            Division::ForCores(core.parallelism)
        };
        let mistake = options.conditions.iter().find_map(|condition| condition.check().err());
        let input =
            Arc::new(Input::new(entries.into_entries(), options.clone(), format, wanted, division));
        let content = namer(&input, options, tells_file);
        call::reads_as(shape);
        let mut meta = Operator::new(core, operator, input.partitions()).content(content()).build();
        if let Some(mistake) = mistake {
            meta.refuse(invalid(mistake));
        }
        let mut cuts = None;
        if input.needs_survey() {
            let pieces =
                Operator::new(core, "find_quotes", input.partitions()).content(content()).build();
            // Whether it is made depends on the files, so it goes by its reader and not by its number.
            pieces
                .provenance
                .iter()
                .zip(&meta.provenance)
                .for_each(|(own, reader)| own.serves(reader));
            let input = Arc::clone(&input);
            let survey = move |task: &Task, partition| {
                input.survey(partition, &caller_of(task)).unwrap_or_else(|trouble| {
                    fail(task, &input, trouble);
                    Survey::default()
                })
            };
            let prelude =
                Prelude::new("find quotes", &pieces, pieces.job("survey", survey), |all| {
                    Ok(Survey::chain(all))
                });
            prelude.helps(&mut meta);
            cuts = Some(prelude);
        }
        let node = Arc::clone(&meta.node);
        (meta, Self { input, cuts, node, skipped })
    }

    pub(super) fn open<P: Parser>(&self, task: &Task, partition: usize) -> TaskReader<P> {
        let Self { input, cuts, node, skipped } = self;
        let cuts = cuts.as_ref().and_then(|cuts| cuts.get(task));
        let cuts = cuts.map_or(&[][..], Vec::as_slice);
        TaskReader {
            reader: Reader::<P>::new(Arc::clone(input), partition, cuts, caller_of(task)),
            task: task.clone(),
            context: TaskContext::new(task, node, partition),
            skipped: skipped.clone(),
        }
    }
}

/// The bytes that have been read are reported once in so many records.
const COUNT_BYTES_EVERY: u64 = 1024;

#[cold]
fn fail(task: &Task, input: &Input, trouble: FileTrouble) {
    task.fail(input.blame(trouble, &caller_of(task)));
}

pub(super) struct TaskReader<P: Parser> {
    reader: Reader<P>,
    task: Task,
    context: TaskContext,
    skipped: SkipCounters,
}

impl<P: Parser> TaskReader<P> {
    #[cold]
    fn count_bytes(&mut self) {
        self.task.counters().input_bytes.add(self.reader.take_bytes());
    }

    fn report(&mut self) {
        self.count_bytes();
        self.skipped.add(&self.context, take(&mut self.reader.skipped));
    }

    /// Lends the next record to `take`, and returns what that makes of it.
    #[inline]
    pub(super) fn next<U>(&mut self, take: impl FnMut(P::Item<'_>) -> U) -> Option<U> {
        if self.task.should_stop() {
            return None;
        }
        match self.reader.read(take) {
            Ok(Some(record)) => {
                if self.task.counters().records_read.add(1) % COUNT_BYTES_EVERY == 1 {
                    self.count_bytes();
                }
                return Some(record);
            }
            Ok(None) => {
                self.report();
                self.context.finish();
            }
            Err(trouble) => fail(&self.task, &self.reader.input, trouble),
        }
        None
    }
}

// An operator such as `take` may never read to the end.
impl<P: Parser> Drop for TaskReader<P> {
    fn drop(&mut self) {
        self.report();
    }
}
