//! Programs written against each release's whole public API. They must compile and pass for ever.
//!
//! Never edit a release's folder: CI checks its files against `SHA256SUMS`. Add a folder instead.

#[rustfmt::skip]
#[allow(clippy::all, deprecated, reason = "later lints cannot be answered by an edit")]
mod v0_1;
