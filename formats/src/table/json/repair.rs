//! What data frames write in JSON that the user's type refuses: `1.0` for an integer, `NaN` for no
//! value, and dates in other forms. Only a line that has been refused is respelt.

use std::ops::Range;

use serde_json::{Error, Result as Parsed};

use crate::options::Notation;
use crate::table::value::date::{self, Spelling};
use crate::table::value::number;
use crate::trouble::{Fault, excerpt, shorten};

/// After this many repairs of one value each, all whole numbers are respelt at once.
const SINGLE_REPAIRS: usize = 16;
/// So that the time for a line stays in proportion to its length.
const MOST_REPAIRS: usize = 64;

#[inline]
pub fn parse<T>(
    line: &str,
    notation: &Notation,
    mut parse: impl FnMut(&str) -> Parsed<T>,
) -> Result<T, Box<Fault>> {
    parse(line).or_else(|error| repair(line, error, notation, &mut parse))
}

#[cold]
pub fn repair<T>(
    line: &str,
    mut error: Error,
    notation: &Notation,
    parse: &mut dyn FnMut(&str) -> Parsed<T>,
) -> Result<T, Box<Fault>> {
    let mut text = line.to_owned();
    'repairs: for repairs in 0..MOST_REPAIRS {
        // What is left after the error does not change with the length of what is before it.
        let left = text.len().saturating_sub(error.column());
        // Of a string's spellings, only one that gets further is right.
        let is_string = value_at(&text, &error).is_some_and(|at| text[at].starts_with('"'));
        for repaired in repairs_of(&text, &error, notation, repairs < SINGLE_REPAIRS) {
            match parse(&repaired) {
                Ok(value) => return Ok(value),
                Err(next) if !is_string || repaired.len().saturating_sub(next.column()) < left => {
                    (text, error) = (repaired, next);
                    continue 'repairs;
                }
                Err(_) => {}
            }
        }
        break;
    }
    Err(malformed(line, &text, &error))
}

/// The lines that `text` may mean, given what is wrong with it.
fn repairs_of(text: &str, error: &Error, notation: &Notation, is_single: bool) -> Vec<String> {
    let whole = |word: &str| number::whole(word).filter(|_| word.contains(['.', 'e', 'E']));
    let culprit = value_at(text, error);
    let one =
        |new: &str| culprit.clone().map(|at| [&text[..at.start], new, &text[at.end..]].concat());
    let written = culprit.clone().map_or("", |at| &text[at]);
    if let Some(string) = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        let string = string.replace("\\/", "/");
        let dates = Spelling::ALL
            .into_iter()
            .filter_map(|it| date::respell(&string, it, &notation.date_formats));
        let dates =
            dates.filter(|date| *date != string).filter_map(|date| one(&format!("\"{date}\"")));
        return dates.chain(one("null").filter(|_| notation.is_null_marker(&string))).collect();
    }
    if let Some(digits) = whole(written).filter(|_| is_single) {
        return Vec::from_iter(one(&digits));
    }
    // The error in a flattened struct or a tagged enum is placed at the object's end.
    let all = replace_words(text, |word| {
        if error.is_data() {
            whole(word)
        } else {
            notation.is_null_marker(word).then(|| "null".into())
        }
    });
    Vec::from_iter((all != text).then_some(all))
}

/// The strings, numbers and bare words of a line.
fn values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_between = |byte: &u8| byte.is_ascii_whitespace() || b"{}[],:".contains(byte);
    let (bytes, mut end) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|byte| !is_between(byte))?;
        let mut is_escaped = true;
        let len = match bytes[start] {
            b'"' => bytes[start..]
                .iter()
                .position(|&byte| {
                    let closes = !is_escaped && byte == b'"';
                    is_escaped = !is_escaped && byte == b'\\';
                    closes
                })
                .map(|closing| closing + 1),
            _ => bytes[start..].iter().position(is_between),
        };
        end = len.map_or(bytes.len(), |len| start + len);
        Some(start..end)
    })
}

fn value_at(text: &str, error: &Error) -> Option<Range<usize>> {
    values(text).find(|value| value.start < error.column() && error.column() <= value.end)
}

fn replace_words(text: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for at in values(text) {
        if let Some(new) = replacement(&text[at.clone()]) {
            replaced.extend([&text[copied..at.start], &new]);
            copied = at.end;
        }
    }
    replaced + &text[copied..]
}

/// `error` is of `text`, which is `line` with some values before the error respelt.
#[cold]
fn malformed(line: &str, text: &str, error: &Error) -> Box<Fault> {
    let message = error.to_string();
    let mut message =
        shorten(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause), 300);
    let written = value_at(text, error).map_or("", |at| &text[at]);
    let is_of_type = |given| message.starts_with(&format!("invalid type: {given}"));
    let advice = if !error.is_data() && matches!(written, "NaN" | "Infinity" | "-Infinity") {
        message = format!("{written} is not JSON, though Python writes it");
        "; to read it as null, add it to `Files::null_markers`"
    } else if line.trim_start().starts_with('[') {
        "; if the file is one JSON array, convert it to JSON Lines, with one value a line"
    } else if !error.is_data() {
        "; in JSON Lines each line must be one whole JSON value"
    } else if is_of_type("null") || message.starts_with("missing field") {
        "; if it may have no value, make the field an `Option`"
    } else if is_of_type("string") {
        "; to read strings as numbers, name the fields with `Files::columns`; \
         if it stands for no value, add it to `Files::null_markers`"
    } else if written.starts_with('"') && !message.starts_with("unknown") {
        message = format!("cannot read {}: {message}", shorten(written, 60));
        let has_digit = written.contains(|c: char| c.is_ascii_digit());
        if has_digit {
            "; if it is a date that is not ISO, set `Files::date_format` to its format"
        } else {
            ""
        }
    } else {
        ""
    };
    let end = (error.column() + line.len()).saturating_sub(text.len());
    let column = line.char_indices().take_while(|(at, _)| *at < end).count();
    let shown = match line.char_indices().nth(column.saturating_sub(50)) {
        Some((start @ 1.., _)) if column > 60 => {
            excerpt(&format!("…{}", shorten(&line[start..], 60)))
        }
        _ => excerpt(line),
    };
    Fault::new(format!("{message} in {shown}{advice}")).in_column(column.max(1))
}
