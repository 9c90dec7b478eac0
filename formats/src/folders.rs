//! Folders named `key=value`, as Hive, Spark and DuckDB write and read them.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::listing::leftovers;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// A column that a file has by the name of a folder above it.
#[derive(Clone, Debug)]
pub struct Folder {
    pub column: String,
    pub value: Option<String>,
}

impl Folder {
    pub fn parse(name: &str) -> Option<Self> {
        let (column, value) = name.split_once('=').filter(|(column, _)| !column.is_empty())?;
        let value = (value != NULL).then(|| unescape(value).into_owned());
        Some(Self { column: unescape(column).into_owned(), value })
    }

    /// Those in the path of a file, innermost first.
    pub fn above(file: &str) -> Vec<Self> {
        let names = Path::new(file).iter().rev().skip(1);
        names.filter_map(|name| Self::parse(name.to_str()?)).collect()
    }
}

/// Appends the name of the folder for a value. It is one component, and a listing does not skip it.
pub fn push_name(out: &mut String, column: &str, value: Option<&str>) {
    let start = out.len();
    let push = |out: &mut String, is_escaped: fn(char) -> bool| {
        escape(out, column, is_escaped);
        out.push('=');
        match value {
            None => out.push_str(NULL),
            // DuckDB takes `NULL` for a null too.
            Some(text) if text == NULL || text.eq_ignore_ascii_case("null") => {
                escape(out, &text[..1], |_| true);
                out.push_str(&text[1..]);
            }
            Some(text) => escape(out, text, is_escaped),
        }
    };
    push(out, |c| c.is_ascii_control() || "\"#%'*/:<=>?\\[]^{|}".contains(c));
    if out[start..].starts_with('.') || leftovers::is_leftover(&out[start..]) {
        out.truncate(start);
        push(out, |c| c.is_ascii() && !c.is_ascii_alphanumeric());
    }
}

/// Only ASCII is ever escaped, since Spark decodes each `%XX` as a character of its own.
fn escape(out: &mut String, text: &str, is_escaped: fn(char) -> bool) {
    for c in text.chars() {
        if is_escaped(c) {
            let _ = write!(out, "%{:02X}", c as u8);
        } else {
            out.push(c);
        }
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text))
}
