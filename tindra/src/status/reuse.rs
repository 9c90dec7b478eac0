//! How much of a durable job was found in the state folder, and why the rest was not.

use std::fmt;

use itertools::Itertools;
use tindra_lineage::{self as lineage, Miss};

/// What the tasks of a [durable](crate::durable) job or stage found in the state folder.
///
/// It displays as a sentence, whose wording may change. A stage that was skipped, since all that it
/// leads to was stored, counts neither way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reuse {
    reused: u64,
    /// In step with `REASONS`.
    computed: [u32; REASON_COUNT],
}

/// Why a task's output was not in the state folder.
///
/// A change is one from the last time that the same plan ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MissReason {
    /// The plan had not run on this folder.
    FirstRun,
    /// The executable or the plan's version has changed.
    CodeChanged,
    /// The argument has changed, or something else that the plan looked at.
    ArgumentChanged,
    /// The type of the stored records has changed.
    RecordTypeChanged,
    /// Its input is new or has changed.
    InputChanged,
    /// It depends on a source or a service that has no [version](crate::Dataset::version).
    UnknownInput,
    /// It has side effects, which are skipped only when an interrupted call is resumed.
    SideEffects,
    /// An earlier run did not get so far, or its output has been evicted.
    NotStored,
    /// Its stored output was damaged or missing.
    Damaged,
}

struct Described {
    reason: MissReason,
    miss: Miss,
    name: &'static str,
    clause: &'static str,
}

const REASON_COUNT: usize = 9;

const REASONS: [Described; REASON_COUNT] = {
    const fn is(reason: MissReason, miss: Miss, [name, clause]: [&'static str; 2]) -> Described {
        Described { reason, miss, name, clause }
    }
    use MissReason as R;
    [
        is(R::FirstRun, Miss::FirstRun, ["first_run", "had not run before"]),
        is(R::CodeChanged, Miss::CodeChanged, ["code_changed", "had other code"]),
        is(R::ArgumentChanged, Miss::ArgumentChanged, ["argument_changed", "had another argument"]),
        is(
            R::RecordTypeChanged,
            Miss::RecordTypeChanged,
            ["record_type_changed", "had another type of record"],
        ),
        is(R::InputChanged, Miss::InputChanged, ["input_changed", "had new or changed input"]),
        is(R::UnknownInput, Miss::UnknownInput, ["unknown_input", "read a source with no version"]),
        is(R::SideEffects, Miss::SideEffects, ["side_effects", "had side effects"]),
        is(R::NotStored, Miss::NotStored, ["not_stored", "had not finished or had been evicted"]),
        is(R::Damaged, Miss::Damaged, ["damaged", "had been damaged"]),
    ]
};

impl MissReason {
    /// Its name in lower case, such as `input_changed`.
    pub fn as_str(self) -> &'static str {
        self.described().name
    }

    fn described(self) -> &'static Described {
        REASONS.iter().find(|it| it.reason == self).expect("every reason is described")
    }
}

impl Reuse {
    /// How many tasks loaded their output.
    pub fn reused(&self) -> u64 {
        self.reused
    }

    /// How many computed it.
    pub fn computed(&self) -> u64 {
        self.computed.iter().copied().map(u64::from).sum()
    }

    /// Why tasks had to compute their output: each reason, with its number of tasks.
    ///
    /// ```
    /// # use tindra::status::MissReason;
    /// # use tindra::{Action, Engine, Plans};
    /// # fn total(engine: &Engine, end: u64) -> Action<u64> { engine.range(0..end, 2).sum() }
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = Engine::builder().state_dir("state", Plans::new().queued("total", total)).build()?;
    /// engine.durable(total, 10).wait()?;
    /// let reuse = engine.status().jobs()[0].reuse();
    /// assert_eq!(Vec::from_iter(reuse.reasons()), [(MissReason::FirstRun, 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn reasons(&self) -> impl Iterator<Item = (MissReason, u64)> + use<> {
        let counts = REASONS.iter().zip(self.computed).filter(|(_, tasks)| *tasks > 0);
        counts.map(|(described, tasks)| (described.reason, tasks.into()))
    }

    pub(super) fn count(&mut self, task: lineage::Reuse) {
        match REASONS.iter().position(|it| lineage::Reuse::Miss(it.miss) == task) {
            Some(reason) => self.computed[reason] = self.computed[reason].saturating_add(1),
            None => self.reused += 1,
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.reused += other.reused;
        for (own, other) in self.computed.iter_mut().zip(other.computed) {
            *own = own.saturating_add(other);
        }
    }
}

impl fmt::Display for Reuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} tasks were reused", self.reused, self.reused + self.computed())?;
        let reasons =
            self.reasons().map(|(reason, tasks)| format!("{tasks} {}", reason.described().clause));
        match self.computed() {
            0 => f.write_str("."),
            _ => write!(f, "; {}.", reasons.format(", ")),
        }
    }
}
