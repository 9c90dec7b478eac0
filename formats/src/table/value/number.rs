//! Numbers as spreadsheets and data frames write them. Nothing here guesses: the decimal mark is
//! given or absent.

use std::str::FromStr;

use crate::options::{DecimalMark, Notation};

const GROUPERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const MINUS: [char; 2] = ['-', '−'];
/// Those of `u128::MAX`.
const MOST_DIGITS: usize = 39;

/// Respells a number written in `notation` as Rust would write it. `None` if it is not one.
pub fn respell(text: &str, notation: &Notation) -> Option<String> {
    respell_as(text, notation.decimal_mark, notation.accounting)
}

fn respell_as(text: &str, mark: Option<DecimalMark>, is_accounting: bool) -> Option<String> {
    let (is_negative, unsigned) =
        if is_accounting { split_amount(text)? } else { split_sign(text) };
    let plain = mark.map_or(Some(unsigned.to_owned()), |mark| ungroup(unsigned, mark))?;
    let is_number =
        plain.starts_with(|c: char| c.is_ascii_digit() || c == '.') && plain.parse::<f64>().is_ok();
    is_number.then(|| if is_negative { format!("-{plain}") } else { plain })
}

fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix(MINUS) {
        Some(unsigned) => (true, unsigned),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Takes off a currency sign, and a minus or brackets, in whichever order they come.
fn split_amount(text: &str) -> Option<(bool, &str)> {
    let (is_negative, unsigned) = match without_currency(text) {
        // A spreadsheet's accounting format shows zero as a dash.
        Some("-") => (false, "0"),
        Some(rest) => split_debit(rest),
        None => {
            let (is_negative, rest) = split_debit(text);
            (is_negative, without_currency(rest).unwrap_or(rest))
        }
    };
    Some((is_negative, unsigned)).filter(|_| !unsigned.is_empty())
}

fn split_debit(text: &str) -> (bool, &str) {
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let debit = bracketed.or_else(|| text.strip_suffix(MINUS));
    let (is_negative, unsigned) = debit.map_or_else(|| split_sign(text), |debit| (true, debit));
    (is_negative, unsigned.trim())
}

fn without_currency(text: &str) -> Option<&str> {
    let is_currency =
        |c| matches!(c, '$' | '¢'..='¥' | '฿' | '₠'..='\u{20cf}' | '￥' | '￡' | '￦');
    // As in `R$` and `US$`.
    let after_country = text.trim_start_matches(|c: char| c.is_ascii_uppercase());
    let signed = if text.len() - after_country.len() <= 2 { after_country } else { text };
    signed.strip_prefix(is_currency).or_else(|| text.strip_suffix(is_currency)).map(str::trim)
}

fn ungroup(unsigned: &str, mark: DecimalMark) -> Option<String> {
    let (mark, other) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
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
    Some(groups.concat() + &rest.replacen(mark, ".", 1))
}

/// Parses also what `N` itself does not: a `−`, and a whole number written as `12.0` or `1e+05`.
pub fn parse<N: FromStr>(text: &str) -> Option<N> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    // Data frames write the whole number 12 as `12.0`, in every row.
    let digits = text.strip_suffix(".0").filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
    if let Some(Ok(number)) = digits.map(str::parse) {
        return Some(number);
    }
    let plain = respell_as(text, None, false)?;
    plain.parse().ok().or_else(|| whole(&plain)?.parse().ok())
}

/// The digits of a plain number, if it is exactly a whole one that an integer type might hold.
pub fn whole(plain: &str) -> Option<String> {
    let (is_negative, unsigned) = split_sign(plain);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{before}{after}");
    if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = all.trim_end_matches('0');
    let zeros =
        i64::from(exponent.parse::<i32>().ok()?) + before.len() as i64 - significant.len() as i64;
    let digits = significant.trim_start_matches('0');
    if digits.is_empty() {
        return Some("0".into());
    }
    let zeros = usize::try_from(zeros).ok().filter(|zeros| digits.len() + zeros <= MOST_DIGITS)?;
    Some(format!("{}{digits}{}", if is_negative { "-" } else { "" }, "0".repeat(zeros)))
}

/// Whether `text`, which is no number in `notation`, would be one with the other decimal mark.
pub fn contradicts_mark(text: &str, notation: &Notation) -> bool {
    let other =
        |mark| if mark == DecimalMark::Point { DecimalMark::Comma } else { DecimalMark::Point };
    notation
        .decimal_mark
        .is_some_and(|mark| respell_as(text, Some(other(mark)), notation.accounting).is_some())
}

/// Names the cause and the remedy, if `text` is a number in another notation.
pub fn advice(text: &str, notation: &Notation) -> Option<&'static str> {
    if respell(text, notation).is_some() {
        return None;
    }
    if contradicts_mark(text, notation) {
        return Some("it does not fit the decimal mark given by `Files::decimal_mark`");
    }
    let fits = |mark, is_accounting| respell_as(text, mark, is_accounting).is_some();
    let [point, comma] = [DecimalMark::Point, DecimalMark::Comma].map(Some);
    Some(match (fits(point, notation.accounting), fits(comma, notation.accounting)) {
        (false, true) => {
            "it seems to have a decimal comma; if so, set `Files::decimal_mark` to comma"
        }
        (true, false) => {
            "it seems to have thousands separators; if so, set `Files::decimal_mark` to point"
        }
        (true, true) => {
            "it has a decimal comma or a thousands separator; \
             set `Files::decimal_mark` to comma or point to say which"
        }
        _ if fits(notation.decimal_mark, true) => {
            "to read currency signs, and brackets as a minus, set `Files::accounting_numbers`"
        }
        _ if fits(point, true) || fits(comma, true) => {
            "to read it as an amount, set `Files::accounting_numbers`, and `Files::decimal_mark` to point or comma"
        }
        _ => return None,
    })
}
