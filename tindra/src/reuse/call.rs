//! One durable call of a plan, and all that its closures can depend on.
//!
//! That is the code, the argument, and whatever the plan looks at while it runs. The argument's files
//! and datasets are left out, since each partition names its own, unless the plan looks at those too.
//! serde and a plan's own code give no way to pass a context, so the call is kept in a thread-local.

use std::any::{Any, type_name};
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::panic::Location;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tindra_executor::Posted;
use tindra_executor::remote::EndpointId;
use tindra_lineage::{Failure, TaskId};
use tindra_store::vault::{Vault, VaultResult};
use tindra_store::{Digest, Tables};

use crate::context::{Keeper, Run, State, unique_digest};
use crate::deep::{Deep, with_stack};

/// Raise this whenever the blocks of an earlier release would mean something else to this one.
const BLOCKS_VERSION: u32 = 3;

/// The name of some content, found when a job needs it, where blocking does no harm. In doubt it is unique.
pub(crate) type Fact = Arc<dyn Fn(&dyn Vault) -> Digest + Send + Sync>;

/// Finds what must stay the same about a type from one build to the next. `None` if it cannot be seen.
pub(crate) type ShapeOf = fn() -> Option<Digest>;

#[cfg(feature = "durable")]
pub(crate) fn shape_of<T: Deserialize<'static>>() -> Option<Digest> {
    tindra_store::Shape::<T>::find().map(|shape| shape.digest)
}

/// Nothing can ask for it, so it is not compiled for each type.
#[cfg(not(feature = "durable"))]
#[expect(clippy::extra_unused_type_parameters, reason = "callers are the same in every build")]
pub(crate) fn shape_of<T: Deserialize<'static>>() -> Option<Digest> {
    None
}

/// Names a value of the user's by its content.
pub(crate) fn value_digest<T: Serialize + ?Sized>(value: &T) -> Digest {
    let content = Digest::of_value(value).unwrap_or_else(|_| unique_digest());
    Digest::of(&(type_name::<T>(), content))
}

fn executable() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| {
        // A deploy may have put another file at the path that this one was started from.
        let file = File::open("/proc/self/exe").or_else(|_| File::open(std::env::current_exe()?));
        file.and_then(Digest::of_stream).unwrap_or_else(|_| unique_digest())
    });
    *DIGEST
}

/// An accumulator, as stored updates reach it.
pub(crate) trait Tallied: Send + Sync {
    fn id(&self) -> EndpointId;
    fn replay(&self, task: TaskId, posted: Posted) -> Result<(), Box<Failure>>;
}

/// A part of an argument that does not count by what serde shows of it.
pub(crate) enum StandIn {
    /// With the key of the call that made it.
    Dataset(Fact),
    /// A dataset that was not made by a durable call, as errors show it.
    Stranger(String),
    Broadcast(Fact),
    Accumulator(Arc<dyn Tallied>, ShapeOf),
    Listing(Listing),
    /// It has no bearing on results.
    Setting,
    /// Any of the rest, in a hash table. They are told apart by their order, and there they have none.
    Unordered,
}

pub(crate) const UNORDERED: &str = "a durable job's argument cannot hold files, datasets, broadcasts or \
                                    accumulators in a hash table; use a `BTreeMap` or a `Vec`";

/// The files of a `Files`.
pub(crate) struct Listing {
    pub(crate) as_listed: Fact,
    pub(crate) content: Fact,
    /// Alive for as long as the `Files` is, or a clone.
    pub(crate) witness: Weak<dyn Any + Send + Sync>,
}

thread_local! {
    static PLAN: RefCell<Option<Planner>> = const { RefCell::new(None) };
    static ARGUMENT: Cell<Option<Vec<StandIn>>> = const { Cell::new(None) };
}

#[derive(Clone)]
enum Planner {
    Driver(Arc<DurableCall>),
    /// It builds the same operators, and the driver tells its tasks the rest.
    Worker,
}

pub(crate) struct DurableCall {
    pub(super) state: Arc<State>,
    pub(super) keeper: Option<Arc<Keeper>>,
    pub(super) plan: Arc<str>,
    version: Option<Digest>,
    findings: Mutex<Findings>,
    terms: OnceLock<Terms>,
    key: OnceLock<Digest>,
    run: Mutex<Option<Arc<Run>>>,
}

#[derive(Default)]
struct Findings {
    argument: Digest,
    /// What else tells this call from another, whatever the build.
    key_facts: Vec<Deep<Fact>>,
    /// What else its closures may depend on.
    facts: Vec<Fact>,
    shapes: Vec<ShapeOf>,
    accumulators: Vec<Arc<dyn Tallied>>,
    /// How many operators and jobs of each kind it has made.
    made: HashMap<&'static str, u32>,
    /// If its argument has a hash table, where it has made each.
    sources: Option<HashSet<(&'static str, &'static Location<'static>)>>,
}

/// What a call's closures can depend on.
#[derive(Clone, Copy, PartialEq, Serialize, serde::Deserialize)]
pub(super) struct Terms {
    pub(super) code: Digest,
    pub(super) argument: Digest,
    /// Of the types that it reads files as, and of its accumulators.
    pub(super) shapes: Digest,
}

/// One operator or job of a call. Source lines move, so it is known as the n-th of its kind.
#[derive(Clone)]
pub(crate) struct Site {
    pub(super) call: Arc<DurableCall>,
    kind: &'static str,
    number: u32,
}

/// The digest of an argument, and the parts of it that are not in that.
pub(crate) fn survey<A: Serialize>(argument: &A) -> (Digest, Vec<StandIn>) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            ARGUMENT.take();
        }
    }
    ARGUMENT.set(Some(Vec::new()));
    let _leave = Leave;
    let digest = Digest::of_value(argument).unwrap_or_else(|_| unique_digest());
    (digest, ARGUMENT.take().unwrap_or_default())
}

/// Whether an argument is being [surveyed](survey). If so, the caller should serialize as a unit.
pub(crate) fn stands_in(part: impl FnOnce() -> StandIn) -> bool {
    let Some(mut parts) = ARGUMENT.take() else { return false };
    let part = part();
    let is_lost = Tables::now().open > 0 && !matches!(part, StandIn::Setting);
    parts.push(if is_lost { StandIn::Unordered } else { part });
    ARGUMENT.set(Some(parts));
    true
}

/// Whether a durable plan is running on this thread, in any process.
pub(crate) fn is_durable() -> bool {
    PLAN.with_borrow(Option::is_some)
}

fn current() -> Option<Arc<DurableCall>> {
    PLAN.with_borrow(|planner| match planner {
        Some(Planner::Driver(call)) => Some(Arc::clone(call)),
        _ => None,
    })
}

/// Notes that the plan on this thread, if there is one, has come by some content.
pub(crate) fn depends_on(fact: impl FnOnce() -> Fact) {
    if let Some(call) = current() {
        let fact = fact();
        call.findings.lock().facts.push(fact);
    }
}

/// The same for a value that is at hand.
pub(crate) fn looks_at<T: Serialize>(value: T) -> T {
    depends_on(|| {
        let digest = value_digest(&value);
        Arc::new(move |_| digest)
    });
    value
}

/// Notes that the plan on this thread, if there is one, has made an accumulator.
pub(crate) fn has_made(accumulator: impl FnOnce() -> Arc<dyn Tallied>, shape: ShapeOf) {
    current().inspect(|call| _ = call.findings.lock().add_accumulator(accumulator(), shape));
}

/// Notes that the plan on this thread, if there is one, reads files as a type of this shape.
pub(crate) fn reads_as(shape: ShapeOf) {
    current().inspect(|call| call.findings.lock().shapes.push(shape));
}

/// Repeats a plan on a cluster's worker.
pub(crate) fn repeat<R>(is_durable: bool, plan: impl FnOnce() -> R) -> R {
    as_planner(is_durable.then_some(Planner::Worker), plan)
}

fn as_planner<R>(planner: Option<Planner>, plan: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            PLAN.take();
        }
    }
    PLAN.set(planner);
    let _leave = Leave;
    plan()
}

impl Findings {
    /// Returns its position, which shows whether two in an argument are the same.
    fn add_accumulator(&mut self, accumulator: Arc<dyn Tallied>, shape: ShapeOf) -> usize {
        let known = self.accumulators.iter().position(|it| it.id() == accumulator.id());
        known.unwrap_or_else(|| {
            self.accumulators.push(accumulator);
            self.shapes.push(shape);
            self.accumulators.len() - 1
        })
    }
}

impl DurableCall {
    pub(crate) fn new(
        state: &Arc<State>,
        keeper: Option<Arc<Keeper>>,
        plan: Arc<str>,
        version: Option<Digest>,
    ) -> Arc<Self> {
        let (findings, terms, key, run) = Default::default();
        Arc::new(Self {
            state: Arc::clone(state),
            keeper,
            plan,
            version,
            findings,
            terms,
            key,
            run,
        })
    }

    /// Calls `plan`, which must be given the only copy of `argument`.
    pub(crate) fn make<A: Serialize, R>(
        self: &Arc<Self>,
        argument: A,
        plan: impl FnOnce(A) -> R,
    ) -> R {
        let tables = Tables::now().with_several_entries;
        let listings = self.take_argument(type_name::<A>(), survey(&argument));
        let has_table = Tables::now().with_several_entries > tables;
        self.findings.lock().sources = has_table.then(HashSet::new);
        let output = as_planner(Some(Planner::Driver(Arc::clone(self))), || plan(argument));
        let mut findings = self.findings.lock();
        for Listing { as_listed, content, witness } in listings {
            findings.key_facts.push(Deep::new(as_listed));
            // A closure has captured it, and may look at it in a task.
            findings.facts.extend((witness.strong_count() > 0).then_some(content));
        }
        output
    }

    fn take_argument(
        &self,
        type_name: &'static str,
        (digest, parts): (Digest, Vec<StandIn>),
    ) -> Vec<Listing> {
        let (mut findings, mut listings, mut positions) =
            (self.findings.lock(), Vec::new(), Vec::new());
        for part in parts {
            match part {
                StandIn::Dataset(key) => findings.key_facts.push(Deep::new(key)),
                StandIn::Broadcast(content) => {
                    findings.facts.push(Arc::clone(&content));
                    findings.key_facts.push(Deep::new(content));
                }
                StandIn::Accumulator(accumulator, shape) => {
                    positions.push(findings.add_accumulator(accumulator, shape));
                }
                StandIn::Listing(listing) => listings.push(listing),
                StandIn::Stranger(_) | StandIn::Setting | StandIn::Unordered => {}
            }
        }
        findings.argument = Digest::of(&(digest, positions));
        findings.facts.push(Arc::new(move |_| Digest::of(&type_name)));
        listings
    }

    /// It may block.
    pub(super) fn terms(&self) -> Terms {
        *self.terms.get_or_init(|| {
            let findings = self.findings.lock();
            let facts = Vec::from_iter(findings.facts.iter().map(|fact| fact(&*self.state.vault)));
            let shapes = Vec::from_iter(findings.shapes.iter().map(|shape| self.shape(*shape)));
            let code = (BLOCKS_VERSION, &self.plan, self.version.unwrap_or_else(executable));
            let argument = Digest::of(&(findings.argument, facts));
            Terms { code: Digest::of(&code), argument, shapes: Digest::of(&shapes) }
        })
    }

    /// Without a version, the executable stands for every type.
    pub(super) fn shape(&self, shape: ShapeOf) -> Digest {
        self.version.map_or_else(Digest::default, |_| shape().unwrap_or_else(executable))
    }

    /// What makes it the same call after a deploy. It may block.
    pub(crate) fn key(&self) -> Digest {
        *self.key.get_or_init(|| {
            let findings = self.findings.lock();
            let facts =
                findings.key_facts.iter().map(|fact| with_stack(|| fact(&*self.state.vault)));
            Digest::of(&(&self.plan, findings.argument, Vec::from_iter(facts)))
        })
    }

    pub(super) fn run(&self) -> VaultResult<Arc<Run>> {
        let mut run = self.run.lock();
        match &*run {
            Some(run) => Ok(Arc::clone(run)),
            None => Ok(run.insert(self.state.runs.open(self.key(), self.keeper.clone())?).clone()),
        }
    }

    pub(super) fn accumulators(&self) -> Vec<Arc<dyn Tallied>> {
        self.findings.lock().accumulators.clone()
    }
}

impl Site {
    /// The next of this kind in the plan on this thread, if that is a durable one on the driver.
    ///
    /// Whether one of a kind is made may depend on the input only if they all compute the same.
    pub(crate) fn next(kind: &'static str) -> Option<Self> {
        let call = current()?;
        let number = *call.findings.lock().made.entry(kind).and_modify(|it| *it += 1).or_default();
        Some(Self { call, kind, number })
    }

    /// Notes where its operator is written. Those of a loop over a hash table come in any order, so
    /// that their numbers say nothing.
    pub(super) fn is_at(&self, source: &'static Location<'static>) {
        let mut findings = self.call.findings.lock();
        if findings.sources.take_if(|sources| !sources.insert((self.kind, source))).is_some() {
            findings.facts.push(Arc::new(|_| unique_digest()));
        }
    }

    /// The same in every call of its plan.
    pub(super) fn place(&self) -> Digest {
        Digest::of(&(&self.call.plan, self.kind, self.number))
    }

    /// Names the closures that it has.
    pub(super) fn digest(&self) -> Digest {
        Digest::of(&(self.call.terms(), self.kind, self.number))
    }
}
