//! The blocks that are kept under one name: those of a shuffle, or of a cache.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::index::IndexBuilder;
use crate::space::Group;
use crate::{Account, Block, BlockError, Destination, Index, Sizes};

/// Tells a block from the others on its shelf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockKey {
    /// The partition that it was computed for.
    pub partition: u32,
    /// Which computation of that partition it came from.
    pub version: u64,
}

/// Some buckets of one version of a shuffle, which a cluster's worker has fetched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// The version of the shuffle.
    pub version: u64,
    /// The buckets.
    pub buckets: Range<u32>,
}

/// Blocks that are used, evicted and released together.
pub struct Shelf {
    group: Arc<Group>,
    blocks: Mutex<HashMap<BlockKey, Arc<Block>>>,
    /// The latest, with the version of the shuffle that it is of.
    index: Mutex<Option<(u64, Arc<IndexBuilder>)>>,
    /// The last few, oldest first.
    excerpts: Mutex<VecDeque<(Excerpt, Arc<Index>)>>,
}

impl Shelf {
    pub(crate) fn new(group: Arc<Group>) -> Arc<Self> {
        let (blocks, index, excerpts) = Default::default();
        Arc::new(Self { group, blocks, index, excerpts })
    }

    /// Makes its blocks count for the share of the account's pool, unless they have a pool already.
    pub fn belongs_to(&self, account: &Account) {
        self.group.belongs_to(account);
    }

    /// The pool that its blocks count for.
    pub fn pool(&self) -> Arc<str> {
        self.group.share().map(|share| Arc::clone(&share.pool)).unwrap_or_default()
    }

    /// Where to write a block for it, whose memory counts against `account`.
    pub fn destination(&self, account: &Arc<Account>) -> Destination {
        self.belongs_to(account);
        Destination {
            group: Arc::clone(&self.group),
            account: Arc::clone(account),
            is_result: false,
        }
    }

    /// Keeps `block`, in the place of any with the same key.
    pub fn put(&self, key: BlockKey, block: Arc<Block>) {
        let replaced = self.blocks.lock().insert(key, block);
        drop(replaced);
    }

    /// The block with this key.
    pub fn get(&self, key: BlockKey) -> Option<Arc<Block>> {
        self.blocks.lock().get(&key).cloned()
    }

    /// The sizes of all its blocks.
    pub fn sizes(&self) -> Sizes {
        let blocks: Vec<_> = self.blocks.lock().values().cloned().collect();
        blocks.iter().fold(Sizes::default(), |sum, block| sum + block.sizes())
    }

    /// See [`Block::bucket_records`]. A block that is missing has none.
    pub fn bucket_records(&self, key: BlockKey) -> Result<Vec<(u32, u64)>, BlockError> {
        self.get(key).map_or(Ok(Vec::new()), |block| block.bucket_records())
    }

    /// An index over the blocks that `keys` lists, which have so many `buckets`, for a job with
    /// this account. `keys` is not called if the last index was of the same version.
    ///
    /// Fails with the keys of the blocks that are missing, or with none if `keys` gives `None`.
    pub fn index(
        &self,
        version: u64,
        keys: impl FnOnce() -> Option<Vec<BlockKey>>,
        buckets: u32,
        account: &Account,
    ) -> Result<Arc<Index>, Vec<BlockKey>> {
        let mut latest = self.index.lock();
        let known = latest.as_ref().filter(|(known, _)| *known == version);
        let builder = match known {
            Some((_, builder)) => Arc::clone(builder),
            None => {
                let builder = self.start_index(keys().ok_or_else(Vec::new)?, buckets)?;
                Arc::clone(&latest.insert((version, Arc::new(builder))).1)
            }
        };
        drop(latest);
        Ok(builder.finish(&self.group, account))
    }

    fn start_index(
        &self,
        keys: Vec<BlockKey>,
        buckets: u32,
    ) -> Result<IndexBuilder, Vec<BlockKey>> {
        let (all, mut blocks, mut missing) = (self.blocks.lock(), Vec::new(), Vec::new());
        for key in keys {
            match all.get(&key) {
                Some(block) => blocks.push((key, &**block)),
                None => missing.push(key),
            }
        }
        match missing.is_empty() {
            true => Ok(IndexBuilder::new(blocks, buckets, self.group.space.slots)),
            false => Err(missing),
        }
    }

    /// An index over this excerpt, if one is kept.
    pub fn excerpt(&self, wanted: &Excerpt) -> Option<Arc<Index>> {
        let kept = self.excerpts.lock();
        kept.iter().find(|(excerpt, _)| excerpt == wanted).map(|(_, index)| Arc::clone(index))
    }

    /// Makes an index over `blocks`, which are an excerpt of a shuffle with so many `buckets`. As
    /// many are kept as there are slots, since the next tasks may read them too.
    pub fn add_excerpt(
        &self,
        excerpt: Excerpt,
        blocks: &[(BlockKey, Arc<Block>)],
        buckets: u32,
        account: &Account,
    ) -> Arc<Index> {
        let blocks = blocks.iter().map(|(key, block)| (*key, &**block)).collect();
        let index = IndexBuilder::new(blocks, buckets, 1).finish(&self.group, account);
        let mut kept = self.excerpts.lock();
        let oldest = (kept.len() >= self.group.space.slots).then(|| kept.pop_front());
        kept.push_back((excerpt, Arc::clone(&index)));
        // The oldest goes outside the lock, since destructors of records are user code.
        drop((kept, oldest));
        index
    }

    /// Drops some of its blocks. Those who are reading them can finish.
    pub fn remove(&self, doomed: impl Fn(BlockKey) -> bool) {
        // Records are dropped outside the locks, since their destructors are user code.
        let blocks: Vec<_> = self.blocks.lock().extract_if(|key, _| doomed(*key)).collect();
        let index = self.index.lock().take();
        let excerpts = std::mem::take(&mut *self.excerpts.lock());
        drop((blocks, index, excerpts));
    }

    /// Its blocks, with nothing else of it holding them.
    pub fn into_blocks(self) -> Vec<Arc<Block>> {
        self.blocks.into_inner().into_values().collect()
    }
}
