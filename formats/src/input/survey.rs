//! What a piece of a file must know of the pieces before it: the state of the quotes, and the line;
//! or, if the file is compressed, where in its text the piece starts.

use serde::{Deserialize, Serialize};

use super::layout::{Share, WHOLE};
use super::shape::{Content, Format};
use super::{FileTrouble, Input};
use crate::caller::Caller;
use crate::options::{Escapes, OnBadRecord};
use crate::text::lines::LineFinder;
use crate::text::records::Framing;
use crate::text::syntax::{State, Transition};
use crate::trouble::Trouble;

/// What one partition passes on to the next. The default is that of a file's last piece.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Survey(Option<Findings>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Findings {
    transition: Transition,
    breaks: u64,
    text_end: u64,
}

/// How things stand where a partition starts.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cut {
    pub(super) state: State,
    /// The line breaks before it. They are counted only if bad records are to be listed.
    pub(super) breaks: u64,
    /// In a compressed file, its offset in the text.
    pub(super) text_offset: u64,
}

impl Survey {
    /// The cut at the start of each partition, and at the end of the last.
    pub fn chain(surveys: impl IntoIterator<Item = Self>) -> Vec<Cut> {
        let mut cut = Cut::default();
        let ends = surveys.into_iter().map(|Self(findings)| {
            cut =
                findings.map_or_else(Cut::default, |Findings { transition, breaks, text_end }| {
                    Cut {
                        state: transition.apply(cut.state),
                        breaks: cut.breaks + breaks,
                        text_offset: cut.text_offset.max(text_end),
                    }
                });
            cut
        });
        [Cut::default()].into_iter().chain(ends).collect()
    }
}

impl Input {
    /// Whether all partitions must be surveyed before any is read.
    pub fn needs_survey(&self) -> bool {
        let hides_breaks =
            !self.options.no_quotes || self.options.escapes == Some(Escapes::Everywhere);
        let is_csv =
            |share: &Share| self.format.of(&self.entries[share.files.start]) == Format::Csv;
        let pieces = self.shares.iter().filter(|share| share.bytes != WHOLE);
        let is_text =
            |share: &&Share| self.format.of(&self.entries[share.files.start]) != Format::Parquet;
        pieces.filter(is_text).any(|piece| {
            self.options.bad_records == OnBadRecord::List
                || (hides_breaks && is_csv(piece))
                || self.entries[piece.files.start].compression.is_some()
        })
    }

    pub fn survey(&self, partition: usize, caller: &Caller) -> Result<Survey, FileTrouble> {
        let share = &self.shares[partition];
        if share.bytes.end == WHOLE.end {
            return Ok(Survey(None));
        }
        let findings = self.survey_piece(share, caller);
        findings.map(Survey).map_err(|trouble| FileTrouble { file: share.files.start, trouble })
    }

    fn survey_piece(
        &self,
        Share { files, bytes }: &Share,
        caller: &Caller,
    ) -> Result<Option<Findings>, Trouble> {
        let shape = self.shape(files.start, true, caller)?;
        if matches!(shape.content, Content::Parquet(_)) {
            return Ok(None);
        }
        let text = self.text(files.start, &shape, caller);
        let mut findings = Findings { transition: Transition::IDENTITY, breaks: 0, text_end: 0 };
        if let Some(compression) = text.form.compression {
            let expansion =
                text.entry.expansion(compression, self.options.zstd_window(), caller)?;
            return Ok(Some(Findings {
                text_end: (bytes.end as f64 * expansion) as u64,
                ..findings
            }));
        }
        if !text.is_seekable() {
            return Ok(None);
        }
        if let Framing::Csv(syntax) = shape.framing {
            text.scan(bytes.start.max(shape.form.start)..bytes.end, |chunk| {
                findings.transition.extend(syntax, chunk);
                None
            })?;
        }
        if self.options.bad_records == OnBadRecord::List {
            findings.breaks = LineFinder::open(text, bytes.start)?.breaks_before(bytes.end)?;
        }
        Ok(Some(findings))
    }
}
