//! The files of a `Files`, and how a durable call tells whether they are the same as before.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_formats::{Entry, Stamp};
use tindra_store::Digest;
use tindra_store::vault::Vault;

use crate::context::unique_digest;
use crate::reuse::call::{self, Listing, StandIn};
use crate::reuse::{Fact, read_message, write_message};

/// The outer `Arc` shows whether a plan has kept its argument; a reader takes only the inner one.
#[derive(Clone)]
pub(super) struct Listed(Arc<Arc<[Entry]>>);

/// What is kept about a file that was met when it had only just changed.
#[derive(Serialize, Deserialize)]
struct Hashed {
    content: Digest,
    /// Whether it was hashed when it could no longer change and keep its stamp.
    is_final: bool,
}

impl Listed {
    pub(super) fn new(entries: impl Into<Arc<[Entry]>>) -> Self {
        Self(Arc::new(entries.into()))
    }

    /// For a reader, each of whose partitions names its own files.
    pub(super) fn into_entries(self) -> Arc<[Entry]> {
        Arc::clone(&self.0)
    }

    /// For any other use. All that a durable plan makes then depends on every file.
    pub(super) fn look(&self) -> &Arc<[Entry]> {
        call::depends_on(|| self.content());
        &self.0
    }

    fn content(&self) -> Fact {
        let entries = Arc::clone(&*self.0);
        Arc::new(move |vault| {
            Digest::of(&Vec::from_iter(entries.iter().map(|it| identify(vault, it))))
        })
    }

    fn listing(&self) -> Listing {
        let entries = Arc::clone(&*self.0);
        Listing {
            as_listed: Arc::new(move |_| {
                Digest::of(&Vec::from_iter(entries.iter().map(Entry::listed)))
            }),
            content: self.content(),
            witness: Arc::<Arc<_>>::downgrade(&self.0),
        }
    }
}

impl Serialize for Listed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match call::stands_in(|| StandIn::Listing(self.listing())) {
            true => serializer.serialize_unit(),
            false => self.look().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::new)
    }
}

/// Names a file's content. It is read only if it has changed so recently that its stamp proves nothing.
pub(super) fn identify(vault: &dyn Vault, entry: &Entry) -> Digest {
    // A file that cannot be read is left for its task to report.
    let Ok(Stamp { digest: stamp, is_fresh }) = entry.stamp() else { return unique_digest() };
    let name = Digest::of(&("hashed file", stamp));
    let content = match read_message(vault, name) {
        None if !is_fresh => return stamp,
        Some(Hashed { content, is_final: true }) => content,
        _ => {
            let Ok(content) = entry.content_digest() else { return unique_digest() };
            write_message(vault, name, &Hashed { content, is_final: !is_fresh });
            content
        }
    };
    Digest::of(&(stamp, content))
}
