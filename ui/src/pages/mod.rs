//! The pages. `maud` escapes every value, and nothing here opts out.

mod action;
mod durable;
mod engine;
mod findings;
mod frame;
mod graph;
mod job;
mod layout;
mod list;
mod parts;
mod pools;
mod site;
mod stages;
mod summary;
mod table;
mod timeline;

pub(crate) use self::action::action;
pub(crate) use self::engine::engine;
pub(crate) use self::frame::missing;
pub(crate) use self::job::job;
pub(crate) use self::list::list;
pub(crate) use self::parts::{long_source, task_state};
pub(crate) use self::site::Site;
