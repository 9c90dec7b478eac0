//! How a task sends a finished file to an object store: as an upload that only the commit completes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tindra_store::Purpose;

use super::unique_id;
use crate::caller::Caller;
use crate::names;
use crate::objects::{Expecting, Location, Store, wait};

/// S3 takes no smaller piece but the last, and no more pieces than this.
const LEAST_PIECE: u64 = 5 << 20;
const MOST_PIECES: u64 = 10_000;
const MOST_IN_FLIGHT: usize = 4;
/// What the name of an upload's receipt has after its job's id.
pub const RECEIPT: &str = "upload-";

/// The prefix that a job's tasks upload to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Destination {
    pub location: Location,
    pub job: String,
    /// That of the parts' names.
    pub ending: String,
}

/// An upload that nobody has completed is billed and cannot be seen. Its receipt is a hidden object
/// that holds this, so that the next job can abort what a killed one has left.
#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub key: String,
    pub upload: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Upload {
    pub receipt: Receipt,
    pub receipt_key: String,
    pub pieces: Vec<String>,
}

/// Takes an upload back, unless it is kept.
struct Unfinished(Arc<dyn Store>, Option<Upload>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(Upload { receipt, receipt_key, .. }) = self.1.take() {
            drop(self.0.abort_upload(&receipt.key, &receipt.upload, Some(receipt_key)));
        }
    }
}

impl Destination {
    /// The key of a file, given its path inside the output.
    pub fn key(&self, inside: &str) -> String {
        self.location.as_folder() + inside
    }

    pub fn upload(&self, path: &Path, key: String, caller: &Caller) -> io::Result<Upload> {
        let (store, file) = (self.location.store()?, File::open(path)?);
        let receipt = Receipt { upload: wait(caller, store.begin_upload(&key))?, key };
        let receipt_key = self.key(&names::hidden(&self.job, &format!("{RECEIPT}{}", unique_id())));
        let mut upload = Upload { receipt, receipt_key, pieces: Vec::new() };
        let mut unfinished = Unfinished(Arc::clone(&store), Some(upload.clone()));
        let receipt = serde_json::to_vec(&upload.receipt)?.into();
        wait(caller, store.put(&upload.receipt_key, receipt, Expecting::Anything))?;
        upload.pieces = send(&*store, &upload.receipt, file, caller)?;
        unfinished.1 = None;
        Ok(upload)
    }
}

fn send(
    store: &dyn Store,
    Receipt { key, upload }: &Receipt,
    file: File,
    caller: &Caller,
) -> io::Result<Vec<String>> {
    let len = file.metadata()?.len();
    let size = LEAST_PIECE.max(len.div_ceil(MOST_PIECES));
    let (mut memory, piece_bytes) = (caller.reserve(Purpose::Working), size.min(len) as usize);
    let (mut under_way, mut tags) = (VecDeque::new(), Vec::new());
    memory.iter_mut().for_each(|memory| memory.resize(piece_bytes));
    for index in 0..len.div_ceil(size).max(1) as usize {
        // One piece is always allowed, and more as far as the budget has room.
        let wanted = (under_way.len() + 1) * piece_bytes;
        if under_way.len() == MOST_IN_FLIGHT || memory.as_mut().is_some_and(|it| !it.covers(wanted))
        {
            tags.extend(under_way.pop_front().map(|oldest| wait(caller, oldest)).transpose()?);
        }
        let mut bytes = Vec::with_capacity(piece_bytes);
        (&file).take(size).read_to_end(&mut bytes)?;
        under_way.push_back(store.upload_piece(key, upload, index, bytes.into()));
    }
    for piece in under_way {
        tags.push(wait(caller, piece)?);
    }
    Ok(tags)
}
