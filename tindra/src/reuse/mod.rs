//! Storing what the tasks of durable calls compute, and finding it again.
//!
//! As a plan runs, each dataset gets a [`Provenance`]: how it was made. Before a job starts, the driver
//! turns those into a name for each partition, and hands them to the [`Memo`] of each stage, cache and
//! async operator. A task then asks its memo, and computes only if nothing has its name.

mod action;
mod answers;
pub(crate) mod call;
mod identity;
mod memo;
mod names;
mod provenance;
mod script;
mod visit;

pub(crate) use self::action::{DurableAction, Effect};
pub(crate) use self::answers::{AnswerLog, KnownAnswers};
pub(crate) use self::call::{DurableCall, Fact, ShapeOf, Site, Tallied, shape_of, value_digest};
pub(crate) use self::memo::Memo;
pub(crate) use self::provenance::{Content, Provenance, Role};
pub(crate) use self::script::{ResultStage, Work, read_message, write_message};
pub(crate) use self::visit::{Visit, decode_block, import_block};
