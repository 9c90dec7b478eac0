//! Where records end.
//!
//! In CSV that depends on whether a line break is inside quotes, and so on all that came before.
//! But only four states are possible at any byte. So each piece of a file can work out, on its
//! own, which state it would end in from each of them; chaining those gives every piece's start.

use memchr::{memchr, memchr_iter, memchr2, memchr3};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// LF ends a record, and a CR just before it is dropped.
    Lf,
    /// CR, LF and CRLF each end a record.
    AnyBreak,
    /// As `AnyBreak`, except inside a quoted cell.
    Quoted { separator: u8 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuoteState {
    /// The cell has only spaces so far: a quote opens it.
    #[default]
    CellStart,
    /// In an unquoted cell: a quote is an inch mark.
    Bare,
    Quoted,
    /// Just after a quote in a quoted cell: another makes it an escaped quote.
    Closed,
}

impl Framing {
    /// Finds the byte that ends the current record. If there is none, `state` is left ready for
    /// the bytes that follow.
    #[inline]
    pub fn find_end(self, state: &mut QuoteState, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Lf => memchr(b'\n', bytes),
            Self::AnyBreak => memchr2(b'\n', b'\r', bytes),
            Self::Quoted { separator } => {
                state.run(separator, bytes, |rest| memchr3(b'"', b'\n', b'\r', rest))
            }
        }
    }
}

impl QuoteState {
    /// Moves over `bytes` until `find`, which must find quotes, finds something else outside them.
    #[inline]
    fn run(
        &mut self,
        separator: u8,
        bytes: &[u8],
        find: impl Fn(&[u8]) -> Option<usize>,
    ) -> Option<usize> {
        let mut at = 0;
        loop {
            let rest = &bytes[at..];
            if *self == Self::Quoted {
                at += memchr(b'"', rest)? + 1;
                *self = Self::Closed;
                continue;
            }
            let Some(found) = find(rest) else {
                *self = self.after(separator, rest);
                return None;
            };
            if rest[found] != b'"' {
                *self = Self::CellStart;
                return Some(at + found);
            }
            *self = match self.after(separator, &rest[..found]) {
                Self::CellStart | Self::Closed => Self::Quoted,
                Self::Bare | Self::Quoted => Self::Bare,
            };
            at += found + 1;
        }
    }

    /// The state after unquoted bytes among which is no quote.
    fn after(self, separator: u8, plain: &[u8]) -> Self {
        match plain.iter().rfind(|&&byte| byte != b' ' || byte == separator) {
            Some(&byte) if byte == separator || byte == b'\n' || byte == b'\r' => Self::CellStart,
            None if plain.is_empty() || self == Self::CellStart => self,
            _ => Self::Bare,
        }
    }
}

/// The state that some bytes end in, for each state that they could start in.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Transition([QuoteState; 4]);

impl Transition {
    /// That of no bytes.
    pub const IDENTITY: Self =
        Self([QuoteState::CellStart, QuoteState::Bare, QuoteState::Quoted, QuoteState::Closed]);
    /// That of a file's last piece, after which the next file starts afresh.
    pub const RESET: Self = Self([QuoteState::CellStart; 4]);

    pub fn extend(&mut self, separator: u8, bytes: &[u8]) {
        let before = self.0;
        for (index, state) in before.into_iter().enumerate() {
            // The four soon agree on one or two states, and each of those is followed once.
            match before[..index].iter().position(|&earlier| earlier == state) {
                Some(earlier) => self.0[index] = self.0[earlier],
                None => _ = self.0[index].run(separator, bytes, |rest| memchr(b'"', rest)),
            }
        }
    }

    pub fn apply(self, state: QuoteState) -> QuoteState {
        self.0[state as usize]
    }
}

/// Counts line breaks in text that arrives in chunks.
pub struct LineCounter {
    counts_cr: bool,
    after_cr: bool,
    pub breaks: u64,
}

impl LineCounter {
    pub fn new(framing: Framing) -> Self {
        Self { counts_cr: framing != Framing::Lf, after_cr: false, breaks: 0 }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> u64 {
        self.breaks += memchr_iter(b'\n', bytes).count() as u64;
        if self.counts_cr {
            let lone = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
            self.breaks += lone.count() as u64;
            self.breaks -= u64::from(self.after_cr && bytes.starts_with(b"\n"));
            self.after_cr = bytes.ends_with(b"\r");
        }
        self.breaks
    }
}
