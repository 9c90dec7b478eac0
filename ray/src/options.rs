//! What a driver asks of its cluster.

use std::env;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_SILENCE_SECONDS: u32 = 8;

/// Which workers to have, and for how long.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The CPUs that Ray reserves for each worker. With none, each node has one worker, which shares its CPUs.
    pub reserved_cpus: Option<usize>,
    /// The most workers to have.
    pub max_workers: Option<usize>,
    /// How long workers are kept while there is no job, unless for ever.
    pub idle_time: Option<Duration>,
    /// Where a node keeps map outputs if it has this folder, in place of its temporary one.
    pub scratch_root: Option<PathBuf>,
}

/// How long a node or a worker may be silent. A worker is told its driver's setting.
pub(crate) fn silence_seconds() -> Result<u32, String> {
    let Some(text) = env::var_os("TINDRA_SILENCE_SECONDS") else {
        return Ok(DEFAULT_SILENCE_SECONDS);
    };
    let seconds = text.to_string_lossy().parse::<NonZeroU32>().map(NonZeroU32::get);
    seconds.ok().filter(|&seconds| seconds >= 2).ok_or_else(|| {
        format!("TINDRA_SILENCE_SECONDS is `{}`; give a whole number, 2 or more", text.display())
    })
}

/// Whether nodes may open ports of their own, unless Ray encrypts its traffic.
pub(crate) fn allows_own_ports() -> Result<bool, String> {
    match env::var_os("TINDRA_OWN_PORTS") {
        None => Ok(true),
        Some(text) if text == "0" || text == "1" => Ok(text == "1"),
        Some(text) => Err(format!("TINDRA_OWN_PORTS is `{}`; give 0 or 1", text.display())),
    }
}
