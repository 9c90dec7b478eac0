//! Puts the file's name and the line to trouble.

use tindra_lineage::{Failure, FailureKind};

use super::shape::Format;
use super::{FileTrouble, Input};
use crate::source::Stop;
use crate::text::Text;
use crate::trouble::Trouble;

impl Input {
    #[cold]
    pub fn blame(&self, FileTrouble { file, trouble }: FileTrouble, stop: &Stop) -> Failure {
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
                    Err(trouble) => return self.blame(FileTrouble { file, trouble }, stop),
                };
                let joint = if fault.column.is_some() { "," } else { ":" };
                (FailureKind::BadInput, format!("{name}, line {line}{joint} {fault}"))
            }
        };
        Failure::new(kind, message)
    }

    fn line_at(&self, file: usize, offset: u64, stop: &Stop) -> Result<u64, Trouble> {
        let entry = &self.entries[file];
        let text = Text::probe(entry, &self.options, self.format.of(entry) == Format::Csv, stop)?;
        Ok(text.line_at(offset)?)
    }
}
