//! Splits a line into words: longest runs of letters, lower-cased.

use compact_str::CompactString;

/// A `CompactString` holds a short word without allocating.
pub fn words(mut line: String) -> impl Iterator<Item = CompactString> {
    if line.is_ascii() {
        line.make_ascii_lowercase();
    } else {
        line = line
            .split(|c: char| !c.is_alphabetic())
            .map(|word| word.to_lowercase() + " ")
            .collect();
    }
    // Either way, all that is not ASCII is now part of a word, so there is no need to decode.
    let in_word = |byte: &u8| byte.is_ascii_lowercase() || !byte.is_ascii();
    let mut at = 0;
    std::iter::from_fn(move || {
        while !in_word(line.as_bytes().get(at)?) {
            at += 1;
        }
        let start = at;
        while line.as_bytes().get(at).is_some_and(in_word) {
            at += 1;
        }
        Some(line[start..at].into())
    })
}
