//! The schedulers under test: in a seeded simulator, in stories, and as actors.

mod actors;
mod graph;
mod rig;
mod simulator;
mod stories;
