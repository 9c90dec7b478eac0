//! Whether a key's job is the one that is asked for.

use tindra_lineage::FailureKind;
use tindra_state::{NewJob, Records, StoredJob};

use crate::{Error, Plans};

/// Whether this very job has been accepted. Fails if another has its key.
pub(super) fn has_job(records: &Records, plans: &Plans, asked: &NewJob) -> Result<bool, Error> {
    let Some(StoredJob { asked: earlier, .. }) = records.job(&asked.key)? else { return Ok(false) };
    // A function may have several names.
    let function = |name: &str| Some(plans.find_queued(|it| *it.name == *name)?.0.id);
    let difference = match function(&earlier.plan) == function(&asked.plan) {
        true if earlier.argument_digest == asked.argument_digest => return Ok(true),
        true => "argument",
        false => "plan",
    };
    let message = format!(
        "the key {:?} belongs to a job with another {difference}; choose another key, or `forget` that job",
        asked.key
    );
    Err(Error::new(FailureKind::KeyTaken, message))
}
