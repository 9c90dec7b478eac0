//! Dates and times: from any ISO form, or a given format, to the one form that the user's type reads.
//!
//! serde has no date type, so those of `chrono`, `jiff` and `time` are known by how they describe
//! themselves. The type checks that the day exists.

use std::any::type_name;
use std::borrow::Cow;
use std::fmt::{self, Write};

use chrono::format::{Parsed, StrftimeItems};
use chrono::{NaiveDate, NaiveTime};
use itertools::Itertools;
use serde::de::Expected;

/// How a type wants its text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Date,
    Time,
    DateTime,
    /// A date and time with an offset from UTC.
    Instant,
    /// The same two, as the `time` crate writes them.
    SpacedDateTime,
    SpacedInstant,
}

impl Spelling {
    pub const ALL: [Self; 6] = [
        Self::Date,
        Self::DateTime,
        Self::Instant,
        Self::Time,
        Self::SpacedDateTime,
        Self::SpacedInstant,
    ];

    /// Costs nothing for a visitor of another crate. One of the user's own has its own format.
    #[inline(always)]
    pub fn asked_by<V: Expected>(visitor: &V) -> Option<Self> {
        let name = type_name::<V>();
        // The commonest are known without asking.
        if (name.starts_with("chrono::") && name.ends_with("::NaiveDateVisitor"))
            || (name.starts_with("tindra::") && name.ends_with("::DateVisitor"))
        {
            return Some(Self::Date);
        } else if name.starts_with("chrono::") && name.ends_with("::DateTimeVisitor") {
            return Some(Self::Instant);
        }
        let is_known = name.starts_with("chrono::")
            || name.starts_with("<jiff::")
            || name.starts_with("time::serde::");
        if is_known { Self::of(visitor) } else { None }
    }

    #[inline]
    fn of(visitor: &impl Expected) -> Option<Self> {
        struct Lookup(Option<Spelling>);
        impl Write for Lookup {
            fn write_str(&mut self, description: &str) -> fmt::Result {
                self.0 = Spelling::described_as(description);
                Ok(())
            }
        }
        let mut lookup = Lookup(None);
        write!(lookup, "{}", visitor as &dyn Expected).ok().and(lookup.0)
    }

    pub(super) fn described_as(description: &str) -> Option<Self> {
        Some(match description {
            "a formatted date string" | "a date string" | "a `Date`" => Self::Date,
            "a formatted time string" | "a time string" | "a `Time`" => Self::Time,
            "a formatted date and time string" | "a datetime string" => Self::DateTime,
            "an RFC 3339 formatted date and time string"
            | "a timestamp string"
            | "an RFC3339-formatted `OffsetDateTime`" => Self::Instant,
            "a `PlainDateTime`" | "a `PrimitiveDateTime`" => Self::SpacedDateTime,
            "an `OffsetDateTime`" => Self::SpacedInstant,
            _ => return None,
        })
    }

    /// Whether `text` has the usual form, and so needs no respelling.
    #[inline]
    pub(super) fn surely_takes(self, text: &[u8]) -> bool {
        let at = |index: usize, byte: u8| text.get(index) == Some(&byte);
        let has_seconds = at(4, b'-') && at(16, b':');
        let end = text.get("2025-03-31T14:05:00".len()..).unwrap_or_default();
        let fraction =
            end.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
        match (self, &end[fraction..]) {
            (Self::Date, _) => text.len() == 10 && at(4, b'-'),
            (Self::DateTime, []) => has_seconds && at(10, b'T'),
            (Self::Instant, [b'Z'] | [b'+' | b'-', _, _, b':', _, _]) => has_seconds,
            _ => false,
        }
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Date => "a date",
            Self::Time => "a time of day",
            Self::DateTime | Self::SpacedDateTime => "a date and time without an offset",
            Self::Instant | Self::SpacedInstant => "a date and time with an offset",
        }
    }
}

pub fn check_formats(formats: &[String]) -> Result<(), String> {
    match formats.iter().find(|format| StrftimeItems::new(format).parse().is_err()) {
        Some(format) => Err(format!(
            "{format:?} is no date format; give `Files::date_format` one such as \"%d/%m/%Y %H:%M\""
        )),
        None => Ok(()),
    }
}

/// Whether chrono would accept a date in this format unasked, and get it wrong.
pub fn is_mistaken_for_iso(format: &str) -> bool {
    let sample = NaiveDate::from_ymd_opt(2001, 2, 3).unwrap_or_default();
    let mut text = String::new();
    let _ = write!(text, "{}", sample.and_time(NaiveTime::MIN).and_utc().format(format));
    NaiveDate::parse_and_remainder(&text, "%Y-%m-%d")
        .is_ok_and(|(date, rest)| date != sample && !rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The text to give the type. `None` if the type might guess, or two formats disagree.
pub fn respell<'a>(text: &'a str, spelling: Spelling, formats: &[String]) -> Option<Cow<'a, str>> {
    let formatted = by_formats(text, formats).ok()?;
    match Moment::parse(formatted.as_deref().unwrap_or(text)).and_then(|it| it.spell(spelling)) {
        Some(spelt) => Some(spelt.into()),
        None if formatted.is_some() => None,
        // chrono would take `01-02-03` for a day in the year 1.
        None if text.split_once('-').is_some_and(|(first, _)| matches!(first.len(), 1..=3)) => None,
        None => Some(text.into()),
    }
}

pub fn advice(text: &str, spelling: Spelling, formats: &[String]) -> &'static str {
    let Ok(formatted) = by_formats(text, formats) else {
        return "it fits two of `Files::date_format`, with different meanings; keep one";
    };
    match Moment::parse(formatted.as_deref().unwrap_or(text)) {
        Some(moment) if moment.spell(spelling).is_some() => {
            "no such day or time exists; correct it, or set `Files::date_format` if it is not ISO"
        }
        Some(Moment { date: None, .. }) => "it has no date, so read it as a time of day",
        Some(Moment { offset: Some(_), .. }) => {
            "it has an offset, so read it as a type such as `DateTime<Utc>`"
        }
        Some(_) => "it has a date and no offset, so read it as a type such as `NaiveDateTime`",
        None if formats.is_empty() => {
            "only ISO forms such as 2025-03-31 14:05:00 are read unasked; \
             set `Files::date_format` to its format, such as \"%d/%m/%Y\" or \"%m/%d/%Y %H:%M\""
        }
        None => {
            "it is not ISO, and fits no format given by `Files::date_format`; correct it, or add its format"
        }
    }
}

struct Ambiguous;

/// What `text` is in ISO form, by whichever formats fit it.
fn by_formats(text: &str, formats: &[String]) -> Result<Option<String>, Ambiguous> {
    formats
        .iter()
        .filter_map(|format| by_format(text, format))
        .dedup()
        .at_most_one()
        .or(Err(Ambiguous))
}

fn by_format(text: &str, format: &str) -> Option<String> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    // `%Y` would take `25` for the year 25.
    if parsed.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
        return None;
    }
    if parsed.offset().is_some() || parsed.timestamp().is_some() {
        return Some(format!("{:?}", parsed.to_datetime().ok()?));
    }
    let has_date = parsed.year().or(parsed.year_mod_100()).is_some()
        || parsed.month().or(parsed.day()).is_some();
    Some(match (has_date, parsed.hour_mod_12().is_some()) {
        (true, true) => format!("{:?}", parsed.to_naive_datetime_with_offset(0).ok()?),
        (true, false) => format!("{:?}", parsed.to_naive_date().ok()?),
        (false, _) => format!("{:?}", parsed.to_naive_time().ok()?),
    })
}

/// The digits of an ISO date, time or both.
struct Moment<'a> {
    date: Option<[&'a str; 3]>,
    time: [&'a str; 3],
    fraction: &'a str,
    offset: Option<Offset<'a>>,
}

struct Offset<'a> {
    sign: &'a str,
    digits: [&'a str; 3],
}

const MIDNIGHT: [&str; 3] = ["00"; 3];

impl<'a> Moment<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut moment = Self { date: None, time: MIDNIGHT, fraction: "0", offset: None };
        let mut rest = text;
        if text.as_bytes().get(2) != Some(&b':') {
            moment.date = Some(groups(&mut rest, 4, '-', 3)?);
            if rest.is_empty() {
                return Some(moment);
            }
            rest = rest.strip_prefix(['T', ' '])?;
        }
        let len_with_time = rest.len();
        moment.time = groups(&mut rest, 2, ':', 2)?;
        let has_seconds = len_with_time - rest.len() >= "hhmmss".len();
        if let Some(after) = rest.strip_prefix(['.', ',']).filter(|_| has_seconds) {
            (moment.fraction, rest) =
                after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        }
        moment.offset = match rest.trim_start_matches(' ') {
            "" => None,
            "Z" | "UTC" => Some(Offset { sign: "+", digits: MIDNIGHT }),
            offset => {
                let (sign, mut rest) =
                    offset.split_at_checked(1).filter(|(sign, _)| "+-".contains(sign))?;
                let digits = groups(&mut rest, 2, ':', 1).filter(|_| rest.is_empty())?;
                Some(Offset { sign, digits })
            }
        };
        Some(moment)
    }

    /// `None` if that would lose something, or make something up.
    fn spell(&self, spelling: Spelling) -> Option<String> {
        use Spelling::*;
        let is_midnight = self.time == MIDNIGHT && self.fraction.bytes().all(|digit| digit == b'0');
        let fits = self.date.is_some() == (spelling != Time)
            && self.offset.is_some() == matches!(spelling, Instant | SpacedInstant)
            && (spelling != Date || is_midnight);
        if !fits {
            return None;
        }
        let is_spaced = matches!(spelling, SpacedDateTime | SpacedInstant);
        let mut text = String::with_capacity(40);
        if let Some([year, month, day]) = self.date {
            text.extend([year, "-", month, "-", day]);
            if spelling == Date {
                return Some(text);
            }
            text.push(if is_spaced { ' ' } else { 'T' });
        }
        let [hour, minute, second] = self.time;
        text.extend([hour, ":", minute, ":", second, ".", self.fraction]);
        if let Some(Offset { sign, digits: [hours, minutes, seconds] }) = self.offset {
            text.extend([if is_spaced { " " } else { "" }, sign, hours, ":", minutes]);
            if is_spaced || seconds != "00" {
                text.extend([":", seconds]);
            }
        }
        Some(text)
    }
}

/// Takes `first` digits and then pairs, up to three groups and at least `least`, with or without
/// `separator` between them. Those that are missing are zero.
fn groups<'a>(
    text: &mut &'a str,
    first: usize,
    separator: char,
    least: usize,
) -> Option<[&'a str; 3]> {
    let mut groups = MIDNIGHT;
    let is_separated = text.get(first..)?.starts_with(separator);
    for (index, group) in groups.iter_mut().enumerate() {
        let rest =
            if index > 0 && is_separated { text.strip_prefix(separator) } else { Some(*text) };
        let split = rest.and_then(|rest| rest.split_at_checked(if index == 0 { first } else { 2 }));
        match split.filter(|(digits, _)| digits.bytes().all(|byte| byte.is_ascii_digit())) {
            Some(split) => (*group, *text) = split,
            None if index < least => return None,
            None => break,
        }
    }
    Some(groups)
}
