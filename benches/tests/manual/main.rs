//! Checks the manual. Its Rust snippets are this crate's doctests.

mod pages;
mod tutorial;
