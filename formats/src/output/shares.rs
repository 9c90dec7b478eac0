//! Makes one part of what several tasks have written, each for a share of one partition.
//!
//! A share's file has no header, and the columns that the shares have agreed on. The commit writes
//! the header and puts the files end to end, which gzip and zstd allow too.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use itertools::Itertools;
use tindra_lineage::Failure;

use super::part::PartFile;
use super::{Attempts, Encoder, Part};

impl Attempts {
    /// Where a task writes that has only a share of `partition`.
    pub fn for_share_of(&self, partition: usize) -> Self {
        let mut share = self.for_pieces();
        share.shared_partition = Some(partition);
        share
    }

    /// The pieces of a part are not synced, since the whole will be.
    fn for_pieces(&self) -> Self {
        let mut pieces = self.clone();
        pieces.output.skips_sync = true;
        pieces
    }

    /// In a share, gives `encoder` the partition's columns. A first record decides those, and each
    /// hash map would put them in an order of its own.
    pub(super) fn align<T>(
        &self,
        encoder: &mut impl Encoder<T>,
        first: Option<&T>,
    ) -> Result<(), Box<Failure>> {
        let Some((partition, first)) = self.shared_partition.zip(first) else {
            return Ok(());
        };
        if let Some(own) = encoder.columns_for(first).map_err(|it| self.output.refusal(&it))? {
            let agreed = self.agree_on_columns(partition, own);
            encoder.write_share(agreed.map_err(|error| self.output.io_failure(&error))?);
        }
        Ok(())
    }

    /// The first share to propose columns wins. Shares may run on several hosts, so they meet in the folder.
    fn agree_on_columns(&self, partition: usize, own: Vec<String>) -> io::Result<Vec<String>> {
        let path = Path::new(&self.folder).join(format!("{partition}.columns"));
        let proposal = self.create_file()?;
        fs::write(&proposal, serde_json::to_vec(&own)?)?;
        match proposal.persist_noclobber(&path) {
            Ok(()) => Ok(own),
            Err(lost) if lost.error.kind() == io::ErrorKind::AlreadyExists => {
                Ok(serde_json::from_slice(&fs::read(path)?)?)
            }
            Err(failed) => Err(failed.error),
        }
    }

    /// One part for each partition. `parts` are in order, with the shares of a partition in a row.
    pub(super) fn whole_parts(&self, parts: Vec<Part>) -> io::Result<Vec<Part>> {
        let mut whole = Vec::new();
        for (shared_partition, run) in &parts.into_iter().chunk_by(|part| part.shared_partition) {
            match shared_partition {
                None => whole.extend(run),
                Some(_) => whole.push(self.join_shares(&run.collect_vec())?),
            }
        }
        Ok(whole)
    }

    fn join_shares(&self, shares: &[Part]) -> io::Result<Part> {
        let mut by_folder = BTreeMap::<&str, Vec<&PartFile>>::new();
        for share in shares {
            for file in &share.files {
                let pieces = by_folder.entry(&file.folder).or_default();
                pieces.extend((share.records > 0).then_some(file));
            }
        }
        let first = shares.iter().find(|share| share.records > 0).unwrap_or(&shares[0]);
        let join = |(folder, pieces): (&str, Vec<_>)| {
            Ok(PartFile {
                folder: folder.into(),
                ..self.concatenate(&first.facts.header, &pieces)?
            })
        };
        Ok(Part {
            records: shares.iter().map(|share| share.records).sum(),
            files: by_folder.into_iter().map(join).collect::<io::Result<_>>()?,
            facts: first.facts.clone(),
            shared_partition: None,
        })
    }

    /// Each piece is removed once it is copied, so the disk needs room for only one more.
    fn concatenate(&self, header: &[u8], pieces: &[&PartFile]) -> io::Result<PartFile> {
        let (mut whole, rest) = match pieces {
            [first, rest @ ..] if header.is_empty() => (PartFile::clone(first), rest),
            _ => (self.for_pieces().write_bytes(header)?, pieces),
        };
        // Not in append mode, in which the kernel cannot do the copying.
        let mut file = File::options().write(true).open(self.path_of(&whole))?;
        file.seek(SeekFrom::End(0))?;
        for piece in rest {
            io::copy(&mut File::open(self.path_of(piece))?, &mut file)?;
            fs::remove_file(self.path_of(piece))?;
            whole.bytes += piece.bytes;
        }
        if !self.output.skips_sync {
            file.sync_all()?;
        }
        Ok(whole)
    }
}
