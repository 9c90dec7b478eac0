//! A condition on a column of a known type: for row groups by their statistics, and then for each row.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeInclusive;
use std::sync::Arc;

use parquet::basic::ColumnOrder;
use parquet::file::metadata::{FileMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use uuid::Uuid;

use super::array::Array;
use super::decoder::units_of;
use super::schema::{Leaf, Meaning, Node, Zone};
use crate::condition::{CellTest, Condition, Operand, OperandKind, Spans};
use crate::table::value::known::{Known, NANOS_PER_DAY};
use crate::table::value::scaled::Scaled;
use crate::table::value::{Cell, Null};
use crate::trouble::Fault;

pub struct Filter {
    /// Among the record's columns, and then those that are only tested.
    pub position: usize,
    column: Arc<Node>,
    takes_null: bool,
    test: Test,
}

enum Test {
    /// Whether any value passes. It only looks for nulls.
    Constant(bool),
    Integers(Spans<Scaled>),
    Floats(Spans<f64>),
    Bytes(Spans<Vec<u8>>),
    /// Text, to be read as the condition's values are.
    Cells(CellTest),
}

impl Filter {
    pub fn new(
        condition: &Condition,
        column: &Arc<Node>,
        position: usize,
    ) -> Result<Self, Box<Fault>> {
        let mut holds = column.type_name();
        if matches!(column.meaning, Meaning::Timestamp(_, Zone::Utc)) {
            holds += ", such as 2025-03-31T00:00:00Z";
        }
        let number = |operand: &Operand, scale| match &*operand.text {
            "inf" => Some(Scaled { units: i128::MAX, has_rest: true }),
            "-inf" => Some(Scaled { units: i128::MIN, has_rest: true }),
            text => Scaled::parse(text, scale),
        };
        let integers = |key: &dyn Fn(&Operand) -> Option<Scaled>| {
            condition.keyed(&holds, key).map(Test::Integers)
        };
        let moments = |kinds: &[Known], unit: i128| {
            integers(&|operand| {
                let cell = Cell::plain(&operand.text);
                let nanos = kinds.iter().find_map(|kind| kind.nanos(&cell));
                Some(Scaled::divided(nanos.filter(|_| operand.kind != OperandKind::Number)?, unit))
            })
        };
        let is_text = condition.operands().all(|operand| operand.kind == OperandKind::Text);
        let test = match column.meaning {
            _ if condition.operands().next().is_none() => {
                Test::Constant(!condition.spans.is_empty())
            }
            Meaning::Nothing => Test::Constant(false),
            Meaning::Bool => {
                integers(&|it| Some(Scaled::exactly(it.text.parse::<bool>().ok()?.into())))?
            }
            Meaning::Whole => integers(&|it| number(it, 0))?,
            Meaning::Decimal(scale) => integers(&|it| number(it, scale))?,
            Meaning::Date => moments(&[Known::Date], NANOS_PER_DAY)?,
            Meaning::Time(unit) => moments(&[Known::Time], unit.into())?,
            Meaning::Timestamp(unit, Zone::Utc) => moments(&[Known::Instant], unit.into())?,
            Meaning::Timestamp(unit, Zone::Local) => moments(&[Known::DateTime], unit.into())?,
            Meaning::Timestamp(unit, Zone::Either) => {
                moments(&[Known::Instant, Known::DateTime], unit.into())?
            }
            Meaning::Float32 => Test::Floats(
                condition.keyed(&holds, |it| it.text.parse::<f32>().ok().map(f64::from))?,
            ),
            Meaning::Float64 => Test::Floats(condition.keyed(&holds, |it| it.text.parse().ok())?),
            Meaning::Uuid => Test::Bytes(
                condition
                    .keyed(&holds, |it| Some(it.text.parse::<Uuid>().ok()?.to_string().into()))?,
            ),
            Meaning::Text | Meaning::Json | Meaning::Binary if is_text => {
                Test::Bytes(condition.keyed(&holds, |it| Some(it.text.clone().into_bytes()))?)
            }
            Meaning::Text => Test::Cells(CellTest::new(condition)?),
            Meaning::LongDecimal(_) => {
                Test::Cells(CellTest::of_kind(condition, OperandKind::Number)?)
            }
            _ => integers(&|_| None)?,
        };
        Ok(Self { position, column: Arc::clone(column), takes_null: condition.takes_null, test })
    }

    /// False only if the statistics prove that no row of `group` passes.
    pub fn may_pass(&self, file: &FileMetaData, group: &RowGroupMetaData) -> bool {
        let Some(leaf) = &self.column.leaf else { return true };
        let Some(statistics) = group.column(leaf.position).statistics() else { return true };
        let nulls = statistics.null_count_opt();
        if self.takes_null && nulls != Some(0) {
            return true;
        }
        // Before orders were recorded, every type was compared as if it were signed.
        let is_ordered = !statistics.is_min_max_deprecated()
            && !matches!(
                file.column_order(leaf.position),
                ColumnOrder::UNDEFINED | ColumnOrder::UNKNOWN
            );
        nulls != Some(group.num_rows() as u64)
            && self.overlaps(leaf, statistics, is_ordered).unwrap_or(true)
    }

    fn overlaps(&self, leaf: &Leaf, statistics: &Statistics, is_ordered: bool) -> Option<bool> {
        let bytes =
            || statistics.min_bytes_opt().zip(statistics.max_bytes_opt()).filter(|_| is_ordered);
        match &self.test {
            Test::Constant(passes) => Some(*passes),
            Test::Integers(spans) => {
                let (least, most): (i128, i128) = match statistics {
                    _ if leaf.is_unsigned && !is_ordered => return None,
                    Statistics::Boolean(it) => ((*it.min_opt()?).into(), (*it.max_opt()?).into()),
                    Statistics::Int32(it) if leaf.is_unsigned => {
                        ((*it.min_opt()? as u32).into(), (*it.max_opt()? as u32).into())
                    }
                    Statistics::Int32(it) => ((*it.min_opt()?).into(), (*it.max_opt()?).into()),
                    Statistics::Int64(it) if leaf.is_unsigned => {
                        ((*it.min_opt()? as u64).into(), (*it.max_opt()? as u64).into())
                    }
                    Statistics::Int64(it) => ((*it.min_opt()?).into(), (*it.max_opt()?).into()),
                    Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_) => {
                        (units_of(bytes()?.0)?, units_of(bytes()?.1)?)
                    }
                    _ => return None,
                };
                (least <= most)
                    .then(|| spans.overlaps(&Scaled::exactly(least), &Scaled::exactly(most)))
            }
            Test::Floats(spans) => {
                let (least, most): (f64, f64) = match statistics {
                    Statistics::Float(it) => ((*it.min_opt()?).into(), (*it.max_opt()?).into()),
                    Statistics::Double(it) => (*it.min_opt()?, *it.max_opt()?),
                    _ => return None,
                };
                // Not so if either is NaN.
                (least <= most).then(|| spans.overlaps(&least, &most))
            }
            Test::Bytes(_) if self.column.meaning == Meaning::Uuid => None,
            Test::Bytes(spans) => bytes().map(|(least, most)| spans.overlaps::<[u8]>(least, most)),
            Test::Cells(_) => None,
        }
    }

    /// Keeps those of `rows` that pass. One that cannot be tested is kept too, and put in `faults`.
    pub fn sift(
        &self,
        array: &Array,
        rows: &mut Vec<usize>,
        faults: &mut Vec<(usize, Box<Fault>)>,
    ) {
        let values = &array.values;
        let mut keep = |passes: &mut dyn FnMut(usize) -> bool| {
            rows.retain(|&at| if array.is_null(at) { self.takes_null } else { passes(at) });
        };
        match &self.test {
            Test::Constant(passes) => keep(&mut |_| *passes),
            Test::Integers(spans) => match only_range(spans) {
                Some(range) if array.present.is_empty() && !values.narrow.is_empty() => {
                    keep_within(&values.narrow, range, rows);
                }
                _ => keep(&mut |at| spans.contains(&Scaled::exactly(values.integer(at)))),
            },
            Test::Floats(spans) => keep(&mut |at| spans.contains(&values.floats[at])),
            Test::Bytes(spans) if array.meaning == Meaning::Binary => {
                keep(&mut |at| spans.contains(values.blobs.get(at)))
            }
            Test::Bytes(spans) => keep(&mut |at| spans.contains(array.text(at).as_bytes())),
            Test::Cells(test) => keep(&mut |at| {
                let null = if array.notation.is_null_marker(array.text(at)) {
                    Null::Yes
                } else {
                    Null::No
                };
                let cell = Cell::new(array.text(at).into(), null, &array.notation);
                test.passes(&cell).map_err(|fault| faults.push((at, fault))).unwrap_or(true)
            }),
        }
    }
}

fn only_range(spans: &Spans<Scaled>) -> Option<RangeInclusive<i64>> {
    let [span] = &spans.0[..] else { return None };
    let least = match span.low {
        Included(low) => low.units.checked_add(low.has_rest.into())?,
        Excluded(low) => low.units.checked_add(1)?,
        Unbounded => i64::MIN.into(),
    };
    let most = match span.high {
        Included(high) => high.units,
        Excluded(high) => high.units.checked_sub((!high.has_rest).into())?,
        Unbounded => i64::MAX.into(),
    };
    Some(least.try_into().ok()?..=most.try_into().ok()?)
}

/// With no branch on the outcome, which the processor could not foresee.
fn keep_within(values: &[i64], range: RangeInclusive<i64>, rows: &mut Vec<usize>) {
    let mut kept = 0;
    for index in 0..rows.len() {
        let value = values[rows[index]];
        rows[kept] = rows[index];
        kept += usize::from((value >= *range.start()) & (value <= *range.end()));
    }
    rows.truncate(kept);
}
