//! Titles and comments above a header that no names help to find.
//!
//! What is surely a comment is passed over. What may be a title or a comment is refused.

use super::cells::{self, Room};
use super::top::{Top, TopRow};
use crate::text::Text;
use crate::text::records::{Framing, Records};
use crate::trouble::{Fault, Trouble, excerpt};

/// How many rows are looked at.
pub const GLANCE: usize = 20;

fn is_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit())
}

fn has_number(row: &TopRow) -> bool {
    row.cells().any(|cell| is_number(&cell))
}

fn is_like_header(row: &TopRow, text: Text<'_>) -> bool {
    let notation = &text.options.notation;
    !row.cells().any(|cell| cell.is_empty() || is_number(&cell) || notation.is_null_marker(&cell))
}

/// Prose has a space after its commas, where the row below it has none.
fn is_prose(line: &str, below: &TopRow) -> bool {
    let spaced = format!("{} ", char::from(below.syntax.separator));
    line.contains(&spaced) && !below.line.contains(&spaced)
}

/// The top of the file, without the lines that start with `#` if they cannot be the header.
pub fn skip_comments(top: Top<'_>) -> Result<Top<'_>, Trouble> {
    if !top.text.starts_with(b'#')? {
        return Ok(top);
    }
    let Some((comments, text)) = hashed_lines(top.text)? else { return Ok(top) };
    let below = Top::read(text, GLANCE)?;
    let Some(header) = below.best(&[], 1) else { return Ok(top) };
    if !is_like_header(header, text) {
        return Ok(top);
    }
    let data = below.row_after(header);
    let is_of_other_width = |line: &String| {
        let room = Room { kept: 0, limit: usize::MAX };
        let width = cells::split(header.syntax, line, room, &mut Vec::new());
        !width.is_ok_and(|width| width.cells == header.len())
    };
    let has_numbers_below = data.is_some_and(has_number);
    let is_table = data.is_none_or(|data| data.len() == header.len());
    let is_comment =
        |line: &String| is_of_other_width(line) || (has_numbers_below && is_prose(line, header));
    let first = &comments[0];
    if is_table && (has_numbers_below || first.starts_with("# ")) && comments.iter().all(is_comment)
    {
        return Ok(below);
    }
    if first.starts_with("# ") && (has_numbers_below || is_prose(first, header)) {
        let message = format!(
            "{} may be a comment or the header; set `Files::comment` to '#' if it is a comment, \
             or else `Files::skip_rows` to 0",
            excerpt(first)
        );
        return Err(Trouble::Record(top.text.form.start, Fault::new(message).unskippable()));
    }
    Ok(top)
}

/// The first lines, which start with `#`, and the text below them.
fn hashed_lines(mut text: Text<'_>) -> Result<Option<(Vec<String>, Text<'_>)>, Trouble> {
    const MOST_BYTES: usize = 64 << 10;
    let mut records = Records::open(text, text.form.start..u64::MAX, Framing::AnyBreak)?;
    let (mut lines, mut bytes) = (Vec::new(), 0);
    // Whatever is wrong with these lines is left to the reader.
    while bytes < MOST_BYTES && matches!(records.advance(), Ok(true)) {
        let Ok(line) = records.text() else { break };
        bytes += line.len() + 1;
        if line.starts_with('#') {
            lines.push(line.into_owned());
        } else if !line.is_empty() {
            text.form.start = records.offset();
            return Ok(Some((lines, text)));
        }
    }
    Ok(None)
}

/// Refuses a file in which a table starts below the first row, which is prose or of another width.
pub fn check_is_no_title(top: &Top<'_>) -> Result<(), Trouble> {
    let first = top.best(&[], 1);
    if let Some(first) = first
        && let Some(second) = top.row_after(first).filter(|second| second.len() == first.len())
        && is_prose(&first.line, second)
        && is_like_header(second, top.text)
        && top.row_after(second).is_some_and(has_number)
    {
        let message = format!(
            "{} may be a title; set `Files::skip_rows` to {} if it is, or else to 0",
            excerpt(&first.line),
            top.text.line_at(second.offset)? - 1,
        );
        return Err(Trouble::Record(first.offset, Fault::new(message).unskippable()));
    }
    let is_no_table = |first: &TopRow| {
        first.width() == 1 || top.row_after(first).is_some_and(|next| next.len() != first.len())
    };
    for rows in &top.views {
        let Some(at) = start_of_table(rows, top.text.options.short_rows) else { continue };
        let (title, header) = (&rows[0], &rows[at]);
        // As `first` is split, the file would be refused anyway. For another separator, more proof is needed.
        let is_likely = if first.is_none_or(|first| first.syntax == header.syntax) {
            header.cells().next().is_some_and(|cell| !is_number(&cell))
        } else {
            first.is_some_and(is_no_table) && !has_number(header) && has_number(&rows[at + 1])
        };
        if is_likely {
            let otherwise = if title.width() > header.width() {
                "if rows leave out their last cells, set `Files::allow_short_rows`"
            } else {
                "if it is the header, give it a name for each column, or set `Files::separator`"
            };
            let message = format!(
                "{} has {} cells, like the rows below it and unlike {} above; if that is a title or \
                 a comment, set `Files::skip_rows` to {}; {otherwise}",
                excerpt(&header.line),
                header.len(),
                excerpt(&title.line),
                top.text.line_at(header.offset)? - 1,
            );
            return Err(Trouble::Record(header.offset, Fault::new(message).unskippable()));
        }
    }
    Ok(())
}

/// The first full row of those that are alike down to the last, if it is not the first of all.
fn start_of_table(rows: &[TopRow], allows_short_rows: bool) -> Option<usize> {
    // The last row of a short file may be a footer.
    let rows = match rows {
        [.., above, last] if last.len() < above.len() => &rows[..rows.len() - 1],
        _ => rows,
    };
    let len = rows.last()?.len();
    let alike = rows.iter().rposition(|row| row.len() != len).map_or(0, |unlike| unlike + 1);
    let width = rows[alike..].iter().map(TopRow::width).max()?;
    let at = alike + rows[alike..].iter().position(|row| row.width() == width)?;
    let is_title = |row: &TopRow| row.width() < width || (row.width() > len && !allows_short_rows);
    (width > 1 && at > 0 && at + 1 < rows.len() && rows[..at].iter().all(is_title)).then_some(at)
}
