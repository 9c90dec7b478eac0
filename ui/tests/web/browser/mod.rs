//! The pages in headless Chromium.

mod cancelling;
mod driver;
mod looks;
mod updates;
