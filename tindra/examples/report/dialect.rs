//! The flags that say how the tables are written.

use clap::Args;
use tindra::Files;
use tindra::files::{DecimalMark, Escapes};

#[derive(Args)]
pub struct Dialect {
    /// The character between cells [default: found from the header]
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<char>,
    /// `point` for 1,234.5 or `comma` for 1.234,5 [default: plain numbers only]
    #[arg(long, value_name = "MARK", value_parser = decimal_mark)]
    decimal_mark: Option<DecimalMark>,
    /// Take quotes as ordinary text
    #[arg(long)]
    no_quotes: bool,
    /// Keep the spaces round cells
    #[arg(long)]
    keep_spaces: bool,
    /// Where a backslash escapes: `in-quotes` as Spark writes, or `everywhere` as MySQL does
    #[arg(long, value_name = "WHERE", value_parser = escapes)]
    escapes: Option<Escapes>,
    /// A cell that stands for no value, such as NA; may be given again
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// Pass over lines that start with this character
    #[arg(long, value_name = "CHARACTER")]
    comment: Option<char>,
    /// Pass over the first lines of each file
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// Let rows leave out their last cells
    #[arg(long)]
    short_rows: bool,
    /// Read amounts such as $5 and (12.50)
    #[arg(long)]
    accounting: bool,
    /// The widest row to accept [default: 100000]
    #[arg(long, value_name = "N")]
    max_columns: Option<usize>,
}

impl Dialect {
    pub fn apply(&self, mut files: Files) -> Files {
        if let Some(separator) = self.separator {
            files = files.separator(separator);
        }
        if let Some(mark) = self.decimal_mark {
            files = files.decimal_mark(mark);
        }
        if let Some(escapes) = self.escapes {
            files = files.escapes(escapes);
        }
        if let Some(marker) = self.comment {
            files = files.comment(marker);
        }
        if let Some(rows) = self.skip_rows {
            files = files.skip_rows(rows);
        }
        if let Some(columns) = self.max_columns {
            files = files.max_columns(columns);
        }
        if self.no_quotes {
            files = files.no_quotes();
        }
        if self.keep_spaces {
            files = files.keep_spaces();
        }
        if self.short_rows {
            files = files.allow_short_rows();
        }
        if self.accounting {
            files = files.accounting_numbers();
        }
        files.null_markers(&self.null)
    }
}

fn separator(text: &str) -> Result<char, &'static str> {
    if matches!(text, "tab" | "\\t") {
        Ok('\t')
    } else {
        text.parse().or(Err("give one character, or `tab`"))
    }
}

fn decimal_mark(text: &str) -> Result<DecimalMark, &'static str> {
    match text {
        "point" | "." => Ok(DecimalMark::Point),
        "comma" | "," => Ok(DecimalMark::Comma),
        _ => Err("give `point` or `comma`"),
    }
}

fn escapes(text: &str) -> Result<Escapes, &'static str> {
    match text {
        "in-quotes" => Ok(Escapes::InQuotes),
        "everywhere" => Ok(Escapes::Everywhere),
        _ => Err("give `in-quotes` or `everywhere`"),
    }
}
