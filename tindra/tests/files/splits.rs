//! Properties that hold wherever a file is cut.

use proptest::collection::vec;
use proptest::prelude::*;
use tindra::Files;
use tindra::files::{CsvStyle, Escapes};

use crate::{ENGINE, bad_input, config};

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn lines_are_those_of_the_standard_library(text in "\n(a|é|🦀|\r|\n|\r\n){0,30}a?\n", size in 1..20_u64) {
        let files = Files::from_bytes("a", text.clone()).split_size(size);
        prop_assert_eq!(ENGINE.read_lines(files).collect().wait().unwrap(), text.lines().collect::<Vec<_>>());
    }

    #[test]
    fn what_another_csv_writer_wrote_reads_back(
        rows in vec(("[a ,\"\r\né]{0,5}", "k[a ,\"\r\né]{0,5}"), 0..6),
        quotes_all: bool,
        size in 1..20_u64,
    ) {
        let style = if quotes_all { ::csv::QuoteStyle::Always } else { ::csv::QuoteStyle::Necessary };
        let mut builder = ::csv::WriterBuilder::new();
        let mut writer = builder.quote_style(style).terminator(::csv::Terminator::CRLF).from_writer(Vec::new());
        writer.write_record(["x", "y"]).unwrap();
        rows.iter().for_each(|row| writer.serialize(row).unwrap());
        let files = Files::from_bytes("a", writer.into_inner().unwrap()).keep_spaces().split_size(size);
        prop_assert_eq!(ENGINE.read_csv::<(String, String)>(files).collect().wait().unwrap(), rows);
    }

    #[test]
    fn what_we_wrote_reads_back(
        rows in vec(("[a ,;|\t\"\r\né]{0,4}", "[a ,;|\t\"\r\né]{0,4}"), 0..6),
        separator in prop::sample::select(vec![',', ';', '\t', '|']),
        size in 1..20_u64,
    ) {
        let mut text = Vec::new();
        CsvStyle::new().header(["x", "y"]).separator(separator).write(&mut text, &rows).unwrap();
        let files = Files::from_bytes("a", text).split_size(size);
        prop_assert_eq!(ENGINE.read_csv::<(String, String)>(files).collect().wait().unwrap(), rows);
    }

    #[test]
    fn malformed_csv_has_one_outcome(text in "(a|,|\"| |\r|\n|a,a\n|a,\"){0,20}", size in 1..20_u64, limit in 3..40_usize) {
        let files = Files::from_bytes("a", format!("x,y\n{text}")).max_record_size(limit);
        let read = |files| ENGINE.read_csv::<Vec<String>>(files).collect().wait().map_err(bad_input);
        prop_assert_eq!(read(files.clone().split_size(size)), read(files));
    }

    #[test]
    fn any_dialect_has_one_outcome(
        text in "(a|,|\"| |\r|\n|\r\n|#|\\\\|N|a,a\n|\n#){0,20}",
        switches in vec(any::<bool>(), 7),
        size in 1..9_u64,
    ) {
        let options: [fn(Files) -> Files; 7] = [
            |files| files.escapes(Escapes::InQuotes),
            |files| files.escapes(Escapes::Everywhere),
            |files| files.comment('#'),
            |files| files.skip_rows(1).no_header(),
            Files::no_quotes,
            Files::allow_short_rows,
            Files::keep_blank_rows,
        ];
        let chosen = options.iter().zip(switches).filter(|(_, is_on)| *is_on);
        let files = chosen.fold(Files::from_bytes("a", format!("x,y\n{text}")), |files, (set, _)| set(files));
        let read = |files: Files| {
            let bad = ENGINE.accumulator();
            let rows = ENGINE.read_csv::<Vec<String>>(files.skip_and_list_bad_records(&bad)).collect();
            rows.wait().map(|rows| (rows, bad.value())).map_err(bad_input)
        };
        prop_assert_eq!(read(files.clone().split_size(size)), read(files));
    }
}
