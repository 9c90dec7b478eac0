//! Numbers as spreadsheets write them. Nothing here guesses: the decimal mark is given or absent.

use crate::options::DecimalMark;

const GROUPERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Respells a number written with `mark` as Rust would write it. `None` if it is not one.
pub(super) fn respell(text: &str, mark: DecimalMark) -> Option<String> {
    let (mark, other) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign = &text[..text.len() - unsigned.len()];
    let (whole, rest) =
        unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups: Vec<&str> = whole.split(|c| c == other || GROUPERS.contains(&c)).collect();
    if let [first, middle @ .., last] = &groups[..] {
        // Groups of two in the middle are the Indian way.
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle.iter().all(|group| (2..=3).contains(&group.len()))
            && last.len() == 3;
        if !is_grouped {
            return None;
        }
    }
    let digits = groups.concat();
    let plain = format!("{sign}{digits}{}", rest.replacen(mark, ".", 1));
    let is_number =
        digits.bytes().all(|byte| byte.is_ascii_digit()) && plain.parse::<f64>().is_ok();
    is_number.then_some(plain)
}

/// Names the cause and the remedy, if `text` is a number in another notation than `mark`'s.
pub(super) fn advice(text: &str, mark: Option<DecimalMark>) -> Option<&'static str> {
    let fits = |mark| respell(text, mark).is_some();
    match (fits(DecimalMark::Point), fits(DecimalMark::Comma), mark) {
        (true, false, Some(DecimalMark::Comma)) | (false, true, Some(DecimalMark::Point)) => {
            Some("it does not fit the decimal mark given by `Files::decimal_mark`")
        }
        (false, false, _) | (.., Some(_)) => None,
        _ if text.parse::<f64>().is_ok() => None,
        (false, true, None) => {
            Some("it seems to have a decimal comma; if so, set `Files::decimal_mark` to comma")
        }
        (true, false, None) => {
            Some("it seems to have thousands separators; if so, set `Files::decimal_mark` to point")
        }
        (true, true, None) => Some(
            "it has a decimal comma or a thousands separator; \
             set `Files::decimal_mark` to comma or point to say which",
        ),
    }
}
