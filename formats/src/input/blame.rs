//! Puts the file's name and the line to trouble.

use tindra_lineage::{Failure, FailureKind};

use super::shape::Format;
use super::{FileTrouble, Input};
use crate::caller::Caller;
use crate::text::Text;
use crate::trouble::{Fault, Trouble};

impl Input {
    #[cold]
    pub fn blame(&self, FileTrouble { file, trouble }: FileTrouble, caller: &Caller) -> Failure {
        let name = &self.entries[file].name;
        let naming_other = |other: Option<usize>, mut failure: Failure| {
            let other = other.map(|file| &self.entries[file].name);
            failure.message.extend(other.map(|name| format!(" (the other file is {name})")));
            failure
        };
        match trouble {
            Trouble::Stopped => Failure::new(FailureKind::Cancelled, trouble.to_string()),
            Trouble::Io(error) => {
                Failure::new(FailureKind::Io, format!("cannot read {name}: {error}"))
            }
            Trouble::File(message) | Trouble::NoColumn(message) => {
                Failure::bad_input(name, Fault::new(message).on_line(None))
            }
            Trouble::Table(fault) => {
                naming_other(fault.other_file, Failure::bad_input(name, fault.on_line(None)))
            }
            Trouble::Failed(failure) => {
                Failure { message: format!("{name}: {}", failure.message), ..*failure }
            }
            Trouble::Record(offset, fault) => match self.line_at(file, offset, caller) {
                Ok(line) => naming_other(
                    fault.other_file,
                    Failure::bad_input(name, fault.on_line(Some(line))),
                ),
                Err(trouble) => self.blame(FileTrouble { file, trouble }, caller),
            },
        }
    }

    fn line_at(&self, file: usize, offset: u64, caller: &Caller) -> Result<u64, Trouble> {
        let entry = &self.entries[file];
        let text = Text::probe(entry, &self.options, self.format.of(entry) == Format::Csv, caller)?;
        Ok(text.line_at(offset)?)
    }
}
