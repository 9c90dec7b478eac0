//! Splits a line into words: longest runs of letters, lower-cased.

/// Lends each word of `line` to `take`.
#[inline]
pub fn each_word(line: &str, mut take: impl FnMut(&str)) {
    if !line.is_ascii() {
        let words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        return words.for_each(|word| take(&word.to_lowercase()));
    }
    // Most lines need no decoding, and can be lower-cased at once.
    let line = line.to_ascii_lowercase();
    let (bytes, mut at) = (line.as_bytes(), 0);
    while at < bytes.len() {
        let start = at;
        while bytes.get(at).is_some_and(u8::is_ascii_lowercase) {
            at += 1;
        }
        if at > start {
            take(&line[start..at]);
        }
        at += 1;
    }
}
