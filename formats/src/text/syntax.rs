//! The grammar of CSV: what each byte means, given those before it.
//!
//! [`Syntax::step`] is its only definition. Finding where a record ends, splitting it into cells
//! and surveying a piece of a file all follow that, and only skip bytes that it would pass over.
//!
//! Whether a line break ends a record depends on all that came before. But few states are possible
//! at any byte. So each piece of a file can work out, on its own, which state it would end in from
//! each of them; chaining those gives every piece's start.

use memchr::{memchr, memchr2, memchr3, memmem};
use serde::{Deserialize, Serialize};

use crate::options::Escapes;
use crate::trouble::{Fault, excerpt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syntax {
    pub separator: u8,
    pub has_quotes: bool,
    pub escapes: Option<Escapes>,
    pub comment: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    RecordStart,
    /// The cell has only spaces so far: a quote opens it.
    CellStart,
    /// In an unquoted cell: a quote is an inch mark.
    Bare,
    /// After a backslash in an unquoted cell.
    BareEscaped,
    Quoted,
    QuotedEscaped,
    /// Just after a quote in a quoted cell: another makes it an escaped quote.
    Closed,
    Comment,
}

impl State {
    const ALL: [Self; 8] = [
        Self::RecordStart,
        Self::CellStart,
        Self::Bare,
        Self::BareEscaped,
        Self::Quoted,
        Self::QuotedEscaped,
        Self::Closed,
        Self::Comment,
    ];

    pub fn is_in_quotes(self) -> bool {
        matches!(self, Self::Quoted | Self::QuotedEscaped)
    }
}

impl Syntax {
    /// The state after `byte`. A record has ended when that is `RecordStart`.
    #[inline(always)]
    pub fn step(self, state: State, byte: u8) -> State {
        use State::*;
        match (state, byte) {
            (BareEscaped, _) => Bare,
            (Quoted, b'"') => Closed,
            (Quoted, b'\\') if self.escapes.is_some() => QuotedEscaped,
            (Quoted | QuotedEscaped, _) => Quoted,
            (_, b'\n' | b'\r') => RecordStart,
            (Comment, _) => Comment,
            (RecordStart, _) if Some(byte) == self.comment => Comment,
            _ if byte == self.separator => CellStart,
            (RecordStart | CellStart | Closed, b'"') if self.has_quotes => Quoted,
            (RecordStart | CellStart, b' ') => CellStart,
            (_, b'\\') if self.has_bare_escapes() => BareEscaped,
            _ => Bare,
        }
    }

    #[inline]
    pub fn has_bare_escapes(self) -> bool {
        self.escapes == Some(Escapes::Everywhere)
    }

    /// How many bytes at the start of a record can be split at every separator.
    #[inline]
    pub fn plain_run(self, record: &[u8]) -> usize {
        match self.has_quotes {
            _ if self.has_bare_escapes() => 0,
            true => memchr(b'"', record).unwrap_or(record.len()),
            false => record.len(),
        }
    }

    /// How many of `bytes` leave a quoted cell as it is.
    #[inline(always)]
    pub fn quoted_run(self, bytes: &[u8]) -> usize {
        let end = match self.escapes {
            None => find_near(b'"', bytes),
            Some(_) => memchr2(b'"', b'\\', bytes),
        };
        end.unwrap_or(bytes.len())
    }

    /// Finds the byte that ends the current record. If there is none, `state` is left ready for
    /// the bytes that follow.
    #[inline]
    pub fn find_end(self, state: &mut State, bytes: &[u8]) -> Option<usize> {
        self.run(state, bytes, |rest| memchr3(b'"', b'\n', b'\r', rest))
    }

    /// Moves over all of `bytes`.
    fn pass(self, state: &mut State, mut bytes: &[u8]) {
        let next = |rest: &[u8]| match self.comment {
            None => memchr(b'"', rest),
            Some(_) => memchr3(b'"', b'\n', b'\r', rest),
        };
        while let Some(end) = self.run(state, bytes, next) {
            bytes = &bytes[end + 1..];
        }
    }

    /// Steps up to the end of a record. Outside quotes, it jumps to the byte that `next` finds.
    #[inline]
    fn run(
        self,
        state: &mut State,
        bytes: &[u8],
        next: impl Fn(&[u8]) -> Option<usize>,
    ) -> Option<usize> {
        let mut at = 0;
        loop {
            if *state == State::Quoted {
                at += self.quoted_run(&bytes[at..]);
                *state = self.step(State::Quoted, *bytes.get(at)?);
                at += 1;
            } else if self.can_jump(*state) && *bytes.get(at)? != b'"' {
                let (rest, found) = (&bytes[at..], next(&bytes[at..]));
                // Most records have no quote, and what is before their end does not matter.
                if let Some(end) = found.filter(|&end| rest[end] != b'"') {
                    *state = State::RecordStart;
                    return Some(at + end);
                }
                let plain = &rest[..found.unwrap_or(rest.len())];
                *state = self.after_plain(*state, plain);
                at += plain.len();
            }
            *state = self.step(*state, *bytes.get(at)?);
            if *state == State::RecordStart {
                return Some(at);
            }
            at += 1;
        }
    }

    /// Whether only quotes and line breaks can change what follows.
    #[inline(always)]
    fn can_jump(self, state: State) -> bool {
        let is_plain = matches!(state, State::CellStart | State::Bare)
            || (state == State::RecordStart && self.comment.is_none());
        is_plain && !self.has_bare_escapes()
    }

    /// The state after unquoted bytes with no quote among them, which their last few decide.
    fn after_plain(self, state: State, plain: &[u8]) -> State {
        let last = plain.iter().rposition(|&byte| byte != b' ' || byte == self.separator);
        let (state, tail) = last.map_or((state, plain), |last| (State::Bare, &plain[last..]));
        tail.iter().take(2).fold(state, |state, &byte| self.step(state, byte))
    }

    /// A record that fails to end, to split or to fit may have quotes escaped with a backslash.
    #[cold]
    pub fn blame_escapes(self, record: &[u8], mut fault: Box<Fault>) -> Box<Fault> {
        if self.has_quotes && self.escapes.is_none() && memmem::find(record, b"\\\"").is_some() {
            fault.message = format!(
                "{} seems to escape a quote with a backslash; if so, set `Files::escapes` to in-quotes \
                 for a file from Spark, or to everywhere for one from MySQL",
                excerpt(&String::from_utf8_lossy(&record[..record.len().min(256)]))
            );
        }
        fault
    }

    /// Whether the record that starts with `bytes` has more than `most` cells.
    pub fn is_wider_than(self, most: usize, bytes: &[u8]) -> bool {
        if memchr::memchr_iter(self.separator, bytes).count() < most {
            return false;
        }
        let mut state = State::RecordStart;
        let mut separators = bytes.iter().filter(|&&byte| {
            state = self.step(state, byte);
            state == State::CellStart && byte == self.separator
        });
        separators.nth(most.saturating_sub(1)).is_some()
    }
}

/// As `memchr`. Most cells are too short to repay a call to that, so this first tests a word at a time.
#[inline(always)]
pub fn find_near(byte: u8, bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    const NEAR: usize = 32;
    let mut at = 0;
    while let Some(word) = bytes[at..].first_chunk() {
        if at == NEAR {
            return memchr(byte, &bytes[at..]).map(|found| at + found);
        }
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        let zero_bytes = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zero_bytes != 0 {
            return Some(at + zero_bytes.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    bytes[at..].iter().position(|&other| other == byte).map(|found| at + found)
}

/// The state that some bytes end in, for each state that they could start in.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Transition([State; 8]);

impl Transition {
    /// That of no bytes.
    pub const IDENTITY: Self = Self(State::ALL);

    pub fn extend(&mut self, syntax: Syntax, bytes: &[u8]) {
        let before = self.0;
        for (index, state) in before.into_iter().enumerate() {
            // They soon agree on one or two states, and each of those is followed once.
            match before[..index].iter().position(|&earlier| earlier == state) {
                Some(earlier) => self.0[index] = self.0[earlier],
                None => syntax.pass(&mut self.0[index], bytes),
            }
        }
    }

    pub fn apply(self, state: State) -> State {
        self.0[state as usize]
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    #[test]
    fn skipping_bytes_agrees_with_stepping_over_each() {
        let escapes = [None, Some(Escapes::InQuotes), Some(Escapes::Everywhere)];
        let texts =
            (0..=4).flat_map(|len| vec![*b"a, \"\\#\n"; len].into_iter().multi_cartesian_product());
        let texts = texts.collect_vec();
        for (separator, has_quotes, escapes, comment, start) in
            iproduct!(*b", ", [false, true], escapes, [None, Some(b'#')], State::ALL)
        {
            let syntax = Syntax { separator, has_quotes, escapes, comment };
            for text in &texts {
                let (mut stepped, mut first_end) = (start, None);
                for (at, &byte) in text.iter().enumerate() {
                    stepped = syntax.step(stepped, byte);
                    first_end = first_end.or((stepped == State::RecordStart).then_some(at));
                }
                let mut transition = Transition::IDENTITY;
                transition.extend(syntax, text);
                let found = (transition.apply(start), syntax.find_end(&mut { start }, text));
                assert_eq!(found, (stepped, first_end), "{syntax:?} {start:?} {text:?}");
            }
        }
    }
}
