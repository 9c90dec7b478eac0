//! Reads a column of strings that are all in its dictionary as their positions there.
//!
//! The `parquet` crate would count a reference for each string, which takes longer than all else that is done with it.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};

use super::pages::Pages;
use super::vetting::after_string;

pub struct Dictionary {
    page: Bytes,
    /// Where each string's length starts, and then where the last string ends.
    edges: Vec<usize>,
}

impl Dictionary {
    /// Takes the first of `pages`, and puts a dictionary of the positions themselves in its place.
    pub fn take_from(pages: &mut Pages) -> Result<Self> {
        let wrong = || ParquetError::General("a dictionary is missing or cut short".into());
        let Some(Page::DictionaryPage { buf: page, num_values, .. }) = pages.get_next_page()?
        else {
            return Err(wrong());
        };
        let (mut edges, mut rest) = (vec![0], &page[..]);
        for _ in 0..num_values {
            rest = after_string(rest).ok_or_else(wrong)?;
            edges.push(page.len() - rest.len());
        }
        let buf = (0..num_values).flat_map(u32::to_le_bytes).collect();
        pages.give_first(Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        });
        Ok(Self { page, edges })
    }

    #[inline]
    pub fn get(&self, position: i32) -> &[u8] {
        &self.page
            [self.edges[position as usize] + size_of::<u32>()..self.edges[position as usize + 1]]
    }
}
