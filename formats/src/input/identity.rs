//! What a partition's records depend on, beside the options and the type that they are read as.

use tindra_store::Digest;

use super::Input;
use super::shape::Format;
use crate::caller::plain_thread;
use crate::source::Entry;
use crate::table::wanted::Asked;

impl Input {
    /// A name for the content of each partition, given one for each file. It may read a header.
    pub fn identities(&self, of_file: impl Fn(usize, &Entry) -> Digest) -> Vec<Digest> {
        let files: Vec<_> = self
            .entries
            .iter()
            .enumerate()
            .map(|(at, entry)| of_file(self.listed_at(at), entry))
            .collect();
        let header = self.header_to_agree_with();
        let name = |files: &[Digest], bytes| Digest::of(&(files, bytes, &header));
        self.shares.iter().map(|share| name(&files[share.files.clone()], &share.bytes)).collect()
    }

    /// Where columns are taken by position, a file is refused unless its header is the first file's.
    fn header_to_agree_with(&self) -> Option<&[String]> {
        let is_checked = matches!(self.wanted.asked, Asked::AllByPosition)
            && self
                .entries
                .iter()
                .any(|entry| matches!(self.format.of(entry), Format::Csv | Format::Parquet));
        if !is_checked {
            return None;
        }
        let first = self.first_header(&plain_thread()).ok().flatten()?;
        Some(&first.names)
    }
}
