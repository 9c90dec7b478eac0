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
        files = self.separator.into_iter().fold(files, Files::separator);
        files = self.decimal_mark.into_iter().fold(files, Files::decimal_mark);
        files = self.escapes.into_iter().fold(files, Files::escapes);
        files = self.comment.into_iter().fold(files, Files::comment);
        files = self.skip_rows.into_iter().fold(files, Files::skip_rows);
        files = self.max_columns.into_iter().fold(files, Files::max_columns);
        files = if self.no_quotes { files.no_quotes() } else { files };
        files = if self.keep_spaces { files.keep_spaces() } else { files };
        files = if self.short_rows { files.allow_short_rows() } else { files };
        files = if self.accounting { files.accounting_numbers() } else { files };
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
