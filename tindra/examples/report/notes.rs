//! Notes on standard error about groups that are probably faults of the input.

use foldhash::{HashMap, HashMapExt};
use unicode_normalization::UnicodeNormalization;

use crate::amount::Amount;
use crate::{Key, Totals, common};

/// A spreadsheet's row of totals cannot be told from data for certain, so it is only pointed out.
pub fn point_out_totals_rows(groups: &[(Key, Totals)]) {
    let labels = ["total", "totals", "grand total", "subtotal", "sum"];
    let is_label = |key: &Key| {
        labels.iter().any(|label| key.trim_end_matches(':').eq_ignore_ascii_case(label))
    };
    let is_half_of_all = |sum: &Amount| {
        let all = groups.iter().fold(Totals::default(), |all, (_, totals)| all.add(totals.clone()));
        all.count > 2 && sum.to_string() != "0" && all.sum.to_decimal() == sum.times(2).to_decimal()
    };
    for (key, totals) in groups {
        if is_label(key) || (key.is_empty() && totals.count == 1 && is_half_of_all(&totals.sum)) {
            common::tell(format_args!(
                "note: the key {key:?} looks like a totals row; if it is one, remove it from the input"
            ));
        }
    }
}

/// Keys such as `North` and `north.` are kept apart, but are often one thing typed in two ways.
pub fn point_out_lookalikes(groups: &[(Key, Totals)]) {
    let mut seen = HashMap::with_capacity(groups.len());
    for (key, _) in groups {
        let mut plain = Key::new(key.trim());
        if plain.is_ascii() {
            plain.make_ascii_lowercase();
        } else {
            plain = plain.nfkc().collect::<Key>().to_lowercase();
        }
        plain.truncate(plain.trim_end_matches('.').len());
        if let Some(other) = seen.insert(plain, key) {
            return common::tell(format_args!(
                "note: keys that differ only in letter case, character width, outer spaces or a final period are counted apart, such as {other:?} and {key:?}"
            ));
        }
    }
}
