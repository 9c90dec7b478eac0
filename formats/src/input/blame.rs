//! Puts the file's name and the line to trouble. Lines are counted only now, so reading need not.

use tindra_lineage::{Failure, FailureKind};

use super::shape::Format;
use super::{FileTrouble, Input};
use crate::source::Stop;
use crate::text::Text;
use crate::text::framing::{Framing, LineCounter};
use crate::trouble::Trouble;

impl Input {
    #[cold]
    pub fn blame(&self, (file, trouble): FileTrouble, stop: &Stop) -> Failure {
        let name = &self.entries[file].name;
        let (kind, message) = match trouble {
            Trouble::Stopped => (FailureKind::Cancelled, trouble.to_string()),
            Trouble::Io(error) => (FailureKind::Io, format!("cannot read {name}: {error}")),
            Trouble::File(message) | Trouble::NoColumn(message) => {
                (FailureKind::BadInput, format!("{name}: {message}"))
            }
            Trouble::Record(offset, fault) => {
                let line = match self.line_at(file, offset, stop) {
                    Ok(line) => line + fault.lines_in,
                    Err(trouble) => return self.blame((file, trouble), stop),
                };
                let column =
                    fault.column.map(|column| format!(", column {column}")).unwrap_or_default();
                (FailureKind::BadInput, format!("{name}, line {line}{column}: {}", fault.message))
            }
        };
        Failure::new(kind, message)
    }

    fn line_at(&self, file: usize, offset: u64, stop: &Stop) -> Result<u64, Trouble> {
        let entry = &self.entries[file];
        let text = Text::probe(entry, &self.options, stop)?;
        let counts_cr = text.form.has_cr_lines || self.format.of(entry) == Format::Csv;
        let mut counter = LineCounter::new(if counts_cr { Framing::AnyBreak } else { Framing::Lf });
        text.scan(0..offset, |chunk| {
            counter.feed(chunk);
            None
        })?;
        Ok(counter.breaks + 1)
    }
}
