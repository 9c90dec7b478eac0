//! Checks the counts inside a page of delta-encoded strings, for which the `parquet` crate makes room unseen.

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::damaged;
use crate::trouble::Trouble;

pub fn check(page: &Page, column: &ColumnDescriptor) -> Result<(), Trouble> {
    let lists = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return Ok(()),
    };
    let checked = after_levels(page, column).and_then(|mut rest| {
        (0..lists).try_for_each(|_| pass_lengths(&mut rest, page.num_values().into()))
    });
    checked.ok_or_else(|| damaged("a page has a wrong list of lengths"))
}

fn after_levels<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    let mut rest = &page.buffer()[..];
    if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = page {
        return rest.get(*def_levels_byte_len as usize + *rep_levels_byte_len as usize..);
    }
    for _ in [column.max_rep_level(), column.max_def_level()].iter().filter(|&&most| most > 0) {
        let (len, levels) = rest.split_first_chunk()?;
        rest = levels.get(u32::from_le_bytes(*len) as usize..)?;
    }
    Some(rest)
}

/// Passes over a list in `DELTA_BINARY_PACKED`, if it has at `most` so many numbers.
fn pass_lengths(bytes: &mut &[u8], most: u64) -> Option<()> {
    if bytes.is_empty() {
        return Some(());
    }
    let (block, miniblocks, count) = (varint(bytes)?, varint(bytes)?, varint(bytes)?);
    let (_first, miniblock) = (varint(bytes)?, block.checked_div(miniblocks)?);
    let mut left = (count <= most && miniblock > 0).then_some(count.saturating_sub(1))?;
    while left > 0 {
        let _least = varint(bytes)?;
        for &bits in bytes.split_off(..miniblocks.try_into().ok()?)? {
            if left > 0 {
                let len = miniblock.checked_mul(bits.into())? / 8;
                *bytes = bytes.get(len as usize..).unwrap_or_default();
                left = left.saturating_sub(miniblock);
            }
        }
    }
    Some(())
}

pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..len)?;
    Some(digits.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}
