//! Checks the lengths inside a page that the `parquet` crate trusts. It would panic on wrong ones, or make room for them.

use bytes::Bytes;
use itertools::Itertools;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::damaged;
use crate::trouble::Trouble;

/// The length of a string that no page can hold.
const STOPPER: [u8; 4] = i32::MAX.to_le_bytes();

/// Returns the bytes to decode the page from.
pub fn vetted(page: &mut Page, column: &ColumnDescriptor) -> Result<Bytes, Trouble> {
    let bytes = page.buffer().clone();
    if let Page::DataPage { def_level_encoding, rep_level_encoding, .. } = &*page
        && [
            (def_level_encoding, column.max_def_level()),
            (rep_level_encoding, column.max_rep_level()),
        ]
        .iter()
        .any(|&(encoding, most)| most > 0 && *encoding != Encoding::RLE)
    {
        // Only the oldest writers pack levels so, and do not say where they end.
        return Ok(bytes);
    }
    let wrong = || damaged("a page has wrong lengths in it");
    let mut rest = after_levels(page, column).ok_or_else(wrong)?;
    let levels = bytes.slice(..bytes.len() - rest.len());
    let mut deltas = || pass_deltas(&mut rest, page.num_values().into()).ok_or_else(wrong);
    match page.encoding() {
        Encoding::DELTA_BINARY_PACKED => {
            // An empty list would still give its first number, if one were asked for.
            if deltas()? == 0
                && let Page::DataPage { encoding, .. } | Page::DataPageV2 { encoding, .. } = page
            {
                *encoding = Encoding::PLAIN;
                return Ok(levels);
            }
        }
        Encoding::DELTA_LENGTH_BYTE_ARRAY => drop(deltas()?),
        Encoding::DELTA_BYTE_ARRAY if deltas()? != deltas()? => return Err(wrong()),
        encoding
            if column.physical_type() == Physical::BYTE_ARRAY
                && (encoding == Encoding::PLAIN || page.is_dictionary_page()) =>
        {
            // How many strings will be asked for is not known here. One too many now gives an error.
            let whole = bytes.len() - after_strings(rest).len();
            return Ok([&bytes[..whole], &STOPPER].concat().into());
        }
        _ => {}
    }
    Ok(bytes)
}

fn after_levels<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    let bytes = &page.buffer()[..];
    match page {
        Page::DictionaryPage { .. } => Some(bytes),
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            bytes.get(*def_levels_byte_len as usize + *rep_levels_byte_len as usize..)
        }
        Page::DataPage { .. } => {
            let levels = [column.max_rep_level(), column.max_def_level()];
            levels.iter().filter(|&&most| most > 0).try_fold(bytes, |rest, _| after_string(rest))
        }
    }
}

#[inline]
pub fn after_string(bytes: &[u8]) -> Option<&[u8]> {
    let (len, rest) = bytes.split_first_chunk()?;
    rest.get(u32::from_le_bytes(*len) as usize..)
}

/// The most bytes that a string of a dictionary takes.
pub fn longest_string(bytes: &[u8]) -> usize {
    let rests = std::iter::successors(Some(bytes), |rest| after_string(rest));
    rests.map(<[u8]>::len).tuple_windows().map(|(before, after)| before - after).max().unwrap_or(0)
}

fn after_strings(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = after_string(bytes) {
        bytes = rest;
    }
    bytes
}

/// Passes over a list in `DELTA_BINARY_PACKED`, and returns how many numbers it has, if at `most` so many.
fn pass_deltas(bytes: &mut &[u8], most: u64) -> Option<u64> {
    if bytes.is_empty() {
        return Some(0);
    }
    let (block, miniblocks, count) = (varint(bytes)?, varint(bytes)?, varint(bytes)?);
    let (_first, miniblock) = (varint(bytes)?, block.checked_div(miniblocks)?);
    let mut left = (count <= most && miniblock > 0).then_some(count.saturating_sub(1))?;
    while left > 0 {
        let _least = varint(bytes)?;
        for &bits in bytes.split_off(..miniblocks.try_into().ok()?)? {
            if left > 0 {
                *bytes = bytes.get((miniblock.checked_mul(bits.into())? / 8).try_into().ok()?..)?;
                left = left.saturating_sub(miniblock);
            }
        }
    }
    Some(count)
}

pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..len)?;
    Some(digits.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}
