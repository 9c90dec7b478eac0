//! Puts the file's name and the line to trouble.

use tindra_lineage::{Failure, FailureKind};

use super::shape::Format;
use super::{FileTrouble, Input};
use crate::source::Stop;
use crate::text::Text;
use crate::trouble::{Fault, Trouble};

impl Input {
    #[cold]
    pub fn blame(&self, FileTrouble { file, trouble }: FileTrouble, stop: &Stop) -> Failure {
        let name = &self.entries[file].name;
        match trouble {
            Trouble::Stopped => Failure::new(FailureKind::Cancelled, trouble.to_string()),
            Trouble::Io(error) => {
                Failure::new(FailureKind::Io, format!("cannot read {name}: {error}"))
            }
            Trouble::File(message) | Trouble::NoColumn(message) => {
                Failure::bad_input(name, Fault::new(message).on_line(None))
            }
            Trouble::Record(offset, fault) => match self.line_at(file, offset, stop) {
                Ok(line) => {
                    let other = fault.other_file.map(|file| &self.entries[file].name);
                    let mut failure = Failure::bad_input(name, fault.on_line(Some(line)));
                    failure
                        .message
                        .extend(other.map(|name| format!(" (the other file is {name})")));
                    failure
                }
                Err(trouble) => self.blame(FileTrouble { file, trouble }, stop),
            },
        }
    }

    fn line_at(&self, file: usize, offset: u64, stop: &Stop) -> Result<u64, Trouble> {
        let entry = &self.entries[file];
        let text = Text::probe(entry, &self.options, self.format.of(entry) == Format::Csv, stop)?;
        Ok(text.line_at(offset)?)
    }
}
