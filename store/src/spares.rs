//! Empty pages that one job has left for the next.
//!
//! The allocator gives freed memory back to the OS, and taking it again costs more than filling it.
//! Spare pages are kept only in room that nothing else wants, and only for a few seconds.

use std::any::TypeId;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::block::chunk::Body;
use crate::{Account, RecordType};

/// Pages come and go so many at a time, so that threads seldom meet.
pub(crate) const BUNDLE_PAGES: usize = 16;
const KEPT_FOR: Duration = Duration::from_secs(5);

/// Pages of one kind can stand in for each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PageKind {
    pub(crate) records: TypeId,
    pub(crate) is_packed: bool,
}

#[derive(Default)]
pub(crate) struct Spares {
    bytes: AtomicUsize,
    state: Mutex<State>,
    /// Has `sweep` called at a time. Without it, none are kept.
    pub(crate) alarm: OnceLock<Box<dyn Fn(Instant) + Send + Sync>>,
}

#[derive(Default)]
struct State {
    /// Oldest first. No list is empty.
    bundles: HashMap<PageKind, VecDeque<Bundle>>,
    is_alarm_set: bool,
    is_closed: bool,
}

struct Bundle {
    pages: Vec<Body>,
    bytes: usize,
    expires: Instant,
}

impl Spares {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Keeps `pages`, if all the spares then take no more than `room`.
    fn keep(&self, kind: PageKind, pages: Vec<Body>, room: usize) {
        let bytes = pages.iter().map(Body::allocated).sum();
        if self.bytes() + bytes > room {
            return;
        }
        let (mut state, expires) = (self.state.lock(), Instant::now() + KEPT_FOR);
        let Some(alarm) = self.alarm.get().filter(|_| !state.is_closed) else { return };
        state.bundles.entry(kind).or_default().push_back(Bundle { pages, bytes, expires });
        self.bytes.fetch_add(bytes, Relaxed);
        if !std::mem::replace(&mut state.is_alarm_set, true) {
            drop(state);
            alarm(expires);
        }
    }

    /// Some pages of this kind. If there are none, as many of another kind are freed, so that what the
    /// caller allocates can take their place.
    pub(crate) fn take(&self, kind: PageKind) -> Vec<Body> {
        if self.bytes() == 0 {
            return Vec::new();
        }
        let own = self.remove(&mut self.state.lock(), kind, VecDeque::pop_back);
        own.map(|bundle| bundle.pages).unwrap_or_else(|| {
            self.shrink_to(self.bytes().saturating_sub(1));
            Vec::new()
        })
    }

    /// Frees the oldest, until the rest take no more than `room`.
    pub(crate) fn shrink_to(&self, room: usize) {
        while self.bytes() > room {
            let mut state = self.state.lock();
            let Some((kind, _)) = state.oldest() else { return };
            let _freed = self.remove(&mut state, kind, VecDeque::pop_front);
            drop(state);
        }
    }

    /// Frees them all, and keeps no more.
    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
        self.shrink_to(0);
    }

    /// Frees those that have expired by `now`, and sets the alarm for the next.
    pub(crate) fn sweep(&self, now: Instant) {
        loop {
            let mut state = self.state.lock();
            let oldest = state.oldest();
            state.is_alarm_set = oldest.is_some();
            let Some((kind, expires)) = oldest else { return };
            let expired =
                (expires <= now).then(|| self.remove(&mut state, kind, VecDeque::pop_front));
            drop(state);
            if expired.is_none() {
                return self.alarm.get().into_iter().for_each(|alarm| alarm(expires));
            }
        }
    }

    fn remove(
        &self,
        state: &mut State,
        kind: PageKind,
        pick: fn(&mut VecDeque<Bundle>) -> Option<Bundle>,
    ) -> Option<Bundle> {
        let bundles = state.bundles.get_mut(&kind)?;
        let bundle = pick(bundles)?;
        if bundles.is_empty() {
            state.bundles.remove(&kind);
        }
        self.bytes.fetch_sub(bundle.bytes, Relaxed);
        Some(bundle)
    }
}

/// Keeps these empty pages as spares, as far as the engine of `account` has room.
pub(crate) fn recycle(account: &Account, of: RecordType, mut pages: Vec<Body>) {
    let is_packed = |page: &Body| matches!(page, Body::Packed(_));
    while let Some(last) = pages.last() {
        let kind = PageKind { records: of.id, is_packed: is_packed(last) };
        let alike = pages.iter().rev().take_while(|page| is_packed(page) == kind.is_packed);
        let bundle = pages.split_off(pages.len() - alike.take(BUNDLE_PAGES).count());
        account.spares().keep(kind, bundle, account.room_for_spares());
    }
}

impl State {
    fn oldest(&self) -> Option<(PageKind, Instant)> {
        let first = |(kind, own): (&PageKind, &VecDeque<Bundle>)| (*kind, own[0].expires);
        self.bundles.iter().map(first).min_by_key(|(_, expires)| *expires)
    }
}

impl std::fmt::Debug for Spares {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Spares").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
