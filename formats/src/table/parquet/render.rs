//! Any value as text: plain numbers, ISO dates, and JSON for what is nested.

use std::fmt::{self, Write};

use chrono::{DateTime, NaiveDate, NaiveDateTime};

use super::array::Array;
use super::schema::{Meaning, Zone};
use super::values::Texts;
use crate::table::value::known::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::table::value::scaled::write_scaled;

impl Array {
    /// A slot as text that lasts as long as the batch. A null is empty.
    pub fn text(&self, at: usize) -> &str {
        let all = || {
            let mut texts = Texts::default();
            (0..self.len).for_each(|at| texts.push(|text| _ = self.render(at, text)));
            texts
        };
        match self.meaning {
            Meaning::Folder => self.node.folder_value.as_deref(),
            Meaning::Text | Meaning::Json | Meaning::Uuid | Meaning::LongDecimal(_) => {
                self.values.texts.get(at)
            }
            _ => self.rendered.get_or_init(all).get(at),
        }
        .unwrap_or_default()
    }

    pub fn to_text(&self, at: usize) -> String {
        let mut text = String::new();
        let _ = self.render(at, &mut text);
        text
    }

    fn render(&self, at: usize, out: &mut String) -> fmt::Result {
        let integer = || self.values.integer(at);
        match self.meaning {
            _ if self.is_null(at) => Ok(()),
            Meaning::Bool => write!(out, "{}", integer() != 0),
            Meaning::Whole => write!(out, "{}", integer()),
            Meaning::Float32 => write!(out, "{:?}", self.values.floats[at] as f32),
            Meaning::Float64 => write!(out, "{:?}", self.values.floats[at]),
            Meaning::Decimal(scale) => write_scaled(out, integer(), scale),
            Meaning::Date => match integer().try_into().ok().and_then(NaiveDate::from_epoch_days) {
                Some(date) => write!(out, "{date}"),
                None => write!(out, "day {} from 1970", integer()),
            },
            Meaning::Time(unit) => {
                let nanos = integer() * i128::from(unit);
                match moment(nanos).filter(|_| (0..NANOS_PER_DAY).contains(&nanos)) {
                    Some(moment) => write!(out, "{}", moment.time()),
                    None => write!(out, "nanosecond {nanos} from midnight"),
                }
            }
            Meaning::Timestamp(unit, zone) => {
                let nanos = integer() * i128::from(unit);
                match moment(nanos) {
                    Some(moment) if zone == Zone::Local => write!(out, "{moment:?}"),
                    Some(moment) => write!(out, "{moment:?}Z"),
                    None => write!(out, "nanosecond {nanos} from 1970"),
                }
            }
            Meaning::Binary => match str::from_utf8(self.values.blobs.get(at)) {
                Ok(text) => out.write_str(text),
                Err(_) => {
                    out.push_str("\\x");
                    self.values.blobs.get(at).iter().try_for_each(|byte| write!(out, "{byte:02x}"))
                }
            },
            Meaning::Struct | Meaning::List | Meaning::Map => self.render_json(at, out),
            Meaning::Nothing => Ok(()),
            Meaning::Text
            | Meaning::Json
            | Meaning::Uuid
            | Meaning::LongDecimal(_)
            | Meaning::Folder => out.write_str(self.text(at)),
        }
    }

    fn render_json(&self, at: usize, out: &mut String) -> fmt::Result {
        let quoted = |text: String| serde_json::Value::String(text);
        let comma = |index: usize| if index == 0 { "" } else { "," };
        match self.meaning {
            _ if self.is_null(at) => out.write_str("null"),
            Meaning::Bool
            | Meaning::Whole
            | Meaning::Decimal(_)
            | Meaning::LongDecimal(_)
            | Meaning::Json => self.render(at, out),
            Meaning::Float32 | Meaning::Float64 if self.values.floats[at].is_finite() => {
                self.render(at, out)
            }
            Meaning::Struct => {
                out.push('{');
                for (index, child) in self.children.iter().enumerate() {
                    write!(out, "{}{}:", comma(index), quoted(child.node.name.clone()))?;
                    child.render_json(at, out)?;
                }
                out.write_char('}')
            }
            Meaning::List => {
                out.push('[');
                for (index, element) in self.elements(at).enumerate() {
                    out.push_str(comma(index));
                    self.children[0].render_json(element, out)?;
                }
                out.write_char(']')
            }
            Meaning::Map => {
                out.push('{');
                for (index, entry) in self.elements(at).enumerate() {
                    write!(out, "{}{}:", comma(index), quoted(self.children[0].to_text(entry)))?;
                    self.children[1].render_json(entry, out)?;
                }
                out.write_char('}')
            }
            _ => write!(out, "{}", quoted(self.to_text(at))),
        }
    }
}

fn moment(nanos: i128) -> Option<NaiveDateTime> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    Some(DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)?.naive_utc())
}
