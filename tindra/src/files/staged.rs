//! An output folder on its way. That of a durable call is taken up again after a restart, and committed once.

use serde::{Deserialize, Serialize};
use tindra_formats::{Attempts, Output, Part, Staging, Writing};
use tindra_lineage::Failure;

use crate::job::Begun;
use crate::reuse::Effect;

pub(super) struct Staged {
    staging: Staging,
    effect: Option<Effect>,
}

/// The note of a durable call whose folder is in place.
#[derive(Serialize, Deserialize)]
struct Committed {
    records: u64,
}

impl Staged {
    pub(super) fn begin(
        output: &Output,
        writing: Writing,
        effect: Option<Effect>,
    ) -> Result<Begun<Self>, Box<Failure>> {
        if let Some(effect) = effect.as_ref().filter(|effect| effect.is_resumed()) {
            // If someone has removed the folder since, they want it written again.
            let committed = match effect.note()? {
                Some(Committed { records }) if Staging::exists(output)? => Some(records),
                _ => Staging::committed(output, &effect.token())?,
            };
            if let Some(records) = committed {
                effect.set_note(&Committed { records })?;
                Staging::tidy(output, &effect.token());
                return Ok(Begun::Committed(records));
            }
            effect.clear_note()?;
        }
        let staging =
            Staging::begin(output, writing, effect.as_ref().map(Effect::token).as_deref())?;
        Ok(Begun::Staging(Self { staging, effect }))
    }

    pub(super) fn attempts(&self) -> Attempts {
        self.staging.attempts()
    }

    pub(super) fn commit(&self, parts: Vec<Option<Part>>) -> Result<u64, Box<Failure>> {
        let parts: Vec<Part> = parts
            .into_iter()
            .collect::<Option<_>>()
            .expect("a task without a part does not succeed");
        let records = parts.iter().map(|part| part.records).sum();
        self.staging.commit(parts)?;
        self.effect.as_ref().map_or(Ok(()), |effect| effect.set_note(&Committed { records }))?;
        Ok(records)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if self.effect.as_ref().is_some_and(Effect::is_suspended) {
            self.staging.keep();
        }
    }
}
