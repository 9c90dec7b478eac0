//! A queued job's outcome as it is stored. Every later release must read this.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind, InputFault};
use tindra_state::{Ending, Payload, Records};
use tindra_store::codec;

use crate::Error;

/// An error without its ids, which mean nothing to a later engine.
#[derive(Serialize, Deserialize)]
struct StoredError {
    kind: FailureKind,
    message: String,
    operator: Option<String>,
    input: Option<Box<InputFault>>,
}

pub(super) fn stash_error(records: &Records, error: &Error) -> Result<Payload, Box<Failure>> {
    let Failure { kind, message, operator, input, .. } = error.failure().clone();
    records.stash(codec::encode_described(&StoredError { kind, message, operator, input })?)
}

/// Reads the outcome of a job that has ended. The outer error is one in reading it.
pub(super) fn load<R: DeserializeOwned>(
    records: &Records,
    ending: Ending,
    payload: Payload,
) -> Result<Result<R, Error>, Error> {
    let bytes = records.load(payload)?;
    Ok(match ending {
        Ending::Succeeded => Ok(decode(&bytes)?),
        Ending::Failed => {
            let StoredError { kind, message, operator, input } = decode(&bytes)?;
            Err(Failure { operator, input, ..Failure::new(kind, message) }.into())
        }
    })
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    codec::decode_described(bytes).map_err(|reason| {
        let message = format!(
            "the job's result is no `{}` ({reason}); ask for the type that its plan gave",
            std::any::type_name::<T>()
        );
        Error::new(FailureKind::Codec, message)
    })
}
