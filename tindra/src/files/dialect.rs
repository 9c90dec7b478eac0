//! The options of `Files` that say how a program has written its tables.

use super::{DecimalMark, Escapes, Files};

impl Files {
    /// Sets the ASCII character between CSV cells. By default each file's header tells which of
    /// comma, tab, semicolon and bar it is.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop:items\nquay:2\n").separator(':');
    /// assert_eq!(engine.read_csv::<(String, u64)>(sales).collect().wait()?, [("quay".into(), 2)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn separator(mut self, separator: char) -> Self {
        self.options.separator = Some(separator);
        self
    }

    /// Says how numbers in cells of text are written. Without it, only plain ones such as `-1234.5` are read.
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::DecimalMark;
    /// # let engine = tindra::Engine::new()?;
    /// let sums = Files::from_bytes("sums.csv", "shop;sum\nquay;1.234,5\n").decimal_mark(DecimalMark::Comma);
    /// assert_eq!(engine.read_csv::<f64>(sums.columns(["sum"])).collect().wait()?, [1234.5]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.options.notation.decimal_mark = Some(mark.inner());
        self
    }

    /// Takes the first CSV record as data. All cells are then read, by position.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let shops = Files::from_bytes("shops.csv", "quay\nmill\n").no_header();
    /// assert_eq!(engine.read_csv::<String>(shops).collect().wait()?, ["quay", "mill"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn no_header(mut self) -> Self {
        self.options.no_header = true;
        self
    }

    /// Takes quotes in CSV as ordinary text, as many tab-separated exports mean them.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let titles = Files::from_bytes("books.tsv", "title\n\"Hi\" and after\n").no_quotes();
    /// assert_eq!(engine.read_csv::<String>(titles).collect().wait()?, ["\"Hi\" and after"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn no_quotes(mut self) -> Self {
        self.options.no_quotes = true;
        self
    }

    /// Keeps the spaces round unquoted CSV cells, which are otherwise dropped.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let shops = Files::from_bytes("shops.csv", "shop\n quay \n").keep_spaces();
    /// assert_eq!(engine.read_csv::<String>(shops).collect().wait()?, [" quay "]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn keep_spaces(mut self) -> Self {
        self.options.keep_spaces = true;
        self
    }

    /// Reads a backslash in CSV as an escape. By default it is text.
    ///
    /// ```
    /// use tindra::files::Escapes;
    /// use tindra::{Engine, Files};
    ///
    /// let part = Files::from_bytes("part.csv", "shop\n\"the \\\"Old\\\" mill\"\n").escapes(Escapes::InQuotes);
    /// assert_eq!(Engine::new()?.read_csv::<String>(part).collect().wait()?, ["the \"Old\" mill"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn escapes(mut self, escapes: Escapes) -> Self {
        self.options.escapes = Some(escapes.inner());
        self
    }

    /// Skips the first `lines` of each file, whatever they hold. Empty ones count.
    ///
    /// If neither the record type nor [`columns`](Self::columns) names any columns, the next row is then taken for the
    /// header, even if it looks like a title.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let shops = Files::from_bytes("shops.csv", "Our shops\n\nshop\nquay\n").skip_rows(2);
    /// assert_eq!(engine.read_csv::<String>(shops).collect().wait()?, ["quay"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn skip_rows(mut self, lines: usize) -> Self {
        self.options.skip_rows = Some(lines as u64);
        self
    }

    /// Skips lines that start with this ASCII character, unless they are inside a quoted cell.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let shops = Files::from_bytes("shops.csv", "shop\nquay\n# closed: pier\nmill\n").comment('#');
    /// assert_eq!(engine.read_csv::<String>(shops).collect().wait()?, ["quay", "mill"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn comment(mut self, mark: char) -> Self {
        self.options.comment = Some(mark);
        self
    }

    /// Lets a CSV row leave out its last cells, which are then nulls. By default such a row is a bad record.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,coupon\nquay\nmill,SPRING\n").allow_short_rows();
    /// let coupons = engine.read_csv::<Option<String>>(sales.columns(["coupon"]));
    /// assert_eq!(coupons.collect().wait()?, [None, Some("SPRING".into())]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn allow_short_rows(mut self) -> Self {
        self.options.short_rows = true;
        self
    }

    /// Takes a CSV row of bare separators for a record of nulls, and so too an empty line in a file
    /// of one column. By default neither is a record.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let shops = Files::from_bytes("shops.csv", "shop\n\nquay\n").keep_blank_rows();
    /// assert_eq!(engine.read_csv::<Option<String>>(shops).collect().wait()?, [None, Some("quay".into())]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn keep_blank_rows(mut self) -> Self {
        self.options.keep_blank_rows = true;
        self
    }

    /// Reads these cells as nulls, like empty ones. In quotes they are text, if the field takes that.
    ///
    /// In JSON Lines they may also be bare words, such as Python's `NaN`.
    ///
    /// ```
    /// use tindra::{Engine, Files};
    ///
    /// let counts = Files::from_bytes("counts.csv", "items\n3\nNA\n").null_markers(["NA"]);
    /// assert_eq!(Engine::new()?.read_csv::<Option<u8>>(counts).collect().wait()?, [Some(3), None]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn null_markers(mut self, markers: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.notation.null_markers = markers.into_iter().map(Into::into).collect();
        self
    }

    /// Reads `""` as empty text rather than as a null, as PostgreSQL means it.
    ///
    /// Where nulls have [a marker](Self::null_markers), an unquoted empty cell is text too, unless
    /// `""` is among the markers.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let notes = Files::from_bytes("notes.csv", "id,note\n1,\"\"\n2,\n").empty_as_text();
    /// let notes = engine.read_csv::<Option<String>>(notes.columns(["note"]));
    /// assert_eq!(notes.collect().wait()?, [Some(String::new()), None]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn empty_as_text(mut self) -> Self {
        self.options.notation.empty_as_text = true;
        self
    }

    /// Reads numbers with a currency sign, which is dropped, and with brackets or a last `-` for a minus.
    ///
    /// ```
    /// use tindra::files::DecimalMark;
    /// use tindra::{Engine, Files};
    ///
    /// let ledger = Files::from_bytes("ledger.csv", "sum\n\"($1,200.50)\"\n").accounting_numbers();
    /// let sums = Engine::new()?.read_csv::<f64>(ledger.decimal_mark(DecimalMark::Point)).collect().wait()?;
    /// assert_eq!(sums, [-1200.5]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn accounting_numbers(mut self) -> Self {
        self.options.notation.accounting = true;
        self
    }

    /// Adds a format, as for `strftime`, in which dates or times are written. ISO forms need none.
    ///
    /// It applies to fields of the type [`Date`](super::Date), or of a type from `chrono`, `jiff` or `time`. A cell to
    /// which two formats give different meanings is refused.
    ///
    /// ```
    /// use chrono::NaiveDate;
    /// use tindra::{Engine, Files};
    ///
    /// let days = Files::from_bytes("days.csv", "day\n01/02/2025\n").date_format("%d/%m/%Y");
    /// let days = Engine::new()?.read_csv::<NaiveDate>(days).collect().wait()?;
    /// assert_eq!(days[0].to_string(), "2025-02-01");
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn date_format(mut self, format: impl Into<String>) -> Self {
        self.options.notation.date_formats.push(format.into());
        self
    }
}
