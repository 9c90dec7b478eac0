use tindra::Files;

use crate::{ENGINE, assert_refused, bad_input, gzip, sample, utf16};

fn encoded(label: &'static str) -> impl FnOnce(Files) -> Files {
    move |files| files.encoding(label.parse().unwrap())
}

#[test]
fn a_cut_between_cr_and_lf_makes_no_extra_line() {
    assert_eq!(sample("a", "red\r\ngreen\r\nblue").lines().unwrap(), ["red", "green", "blue"]);
}

#[test]
fn empty_lines_are_lines_and_an_empty_file_has_none() {
    assert_eq!(sample("a", "\n\na\n\n").lines().unwrap(), ["", "", "a", ""]);
    assert_eq!(sample("a", "").lines().unwrap(), [""; 0]);
    assert_eq!(sample("a", "\u{feff}").lines().unwrap(), [""; 0]);
}

#[test]
fn a_lone_cr_ends_lines_only_in_a_file_without_lf() {
    assert_eq!(sample("a", "a\rb\r\rc").lines().unwrap(), ["a", "b", "", "c"]);
    assert_eq!(sample("a", "a\rb\nc\n").lines().unwrap(), ["a\rb", "c"]);
}

#[test]
fn every_way_of_saving_gives_the_same_lines() {
    let marked = "\u{feff}ñ€🦀\r\n\r\nend";
    let forms = [
        marked.as_bytes().to_vec(),
        utf16(marked, u16::to_le_bytes),
        utf16(marked, u16::to_be_bytes),
        gzip(utf16(marked, u16::to_le_bytes)),
        [gzip("ñ€🦀\n\ne"), gzip("nd\n")].concat(),
        [gzip("ñ€🦀\n"), vec![0; 3], gzip("\nend"), vec![0; 90]].concat(),
        #[cfg(feature = "zstd")]
        zstd::encode_all(marked.as_bytes(), 1).unwrap(),
    ];
    for bytes in forms {
        assert_eq!(sample("a", bytes).lines().unwrap(), ["ñ€🦀", "", "end"]);
    }
}

#[cfg(feature = "zstd")]
#[test]
fn zstd_with_a_long_window_is_read_unless_the_window_is_limited() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(30).unwrap();
    std::io::Write::write_all(&mut encoder, b"long").unwrap();
    let long = sample("a.zst", encoder.finish().unwrap());
    assert_eq!(long.lines().unwrap(), ["long"]);
    assert_refused(
        long.with(|files| files.max_zstd_window(8 << 20)).lines(),
        &["`Files::max_zstd_window`"],
    );
}

#[test]
fn a_legacy_encoding_is_refused_at_its_first_byte_and_read_when_named() {
    let legacy = sample("menu.txt", b"tea\r\nun caf\xe9\nok\n\xe5\n");
    assert_refused(legacy.lines(), &["menu.txt, line 2, column 7", "UTF-8", "`Files::encoding`"]);
    assert_eq!(
        legacy.with(encoded("windows-1252")).lines().unwrap(),
        ["tea", "un café", "ok", "å"]
    );
    assert_eq!(
        sample("a", b"\x95\x5c\n\x93\xfa").with(encoded("shift_jis")).lines().unwrap(),
        ["表", "日"]
    );
}

#[test]
fn a_byte_order_mark_outranks_the_named_encoding() {
    assert_eq!(sample("a", "\u{feff}é").with(encoded("windows-1252")).lines().unwrap(), ["é"]);
}

#[test]
fn broken_utf16_is_an_error_rather_than_a_replacement_character() {
    let lone_surrogate =
        [utf16("\u{feff}a\nb", u16::to_le_bytes), vec![0x00, 0xd8, b'c', 0]].concat();
    assert_refused(sample("a", lone_surrogate).lines(), &["line 2, column 2", "UTF-16LE"]);
    let odd_length = [utf16("\u{feff}a\n", u16::to_le_bytes), vec![b'b']].concat();
    assert_refused(sample("a", odd_length).lines(), &["line 2"]);
}

#[test]
fn utf16_without_a_mark_is_refused_until_named() {
    let unmarked = sample("a", utf16("ab\ncd", u16::to_le_bytes));
    assert_refused(unmarked.lines(), &["UTF-16", "`Files::encoding`"]);
    assert_eq!(unmarked.with(encoded("utf-16le")).lines().unwrap(), ["ab", "cd"]);
}

#[test]
fn workbooks_and_damaged_archives_are_named_as_such() {
    assert_refused(sample("a.xlsx", b"PK\x03\x04..").lines(), &["a.xlsx", "workbook"]);
    let whole = gzip("some\nlines\n");
    assert_refused(sample("a.gz", &whole[..whole.len() - 3]).lines(), &["a.gz", "cut short"]);
}

#[test]
fn the_record_limit_is_exact() {
    let limited = |text| sample("a", text).with(|files| files.max_record_size(4)).lines();
    assert_eq!(limited("1234\r\n1234\n1234").unwrap(), ["1234"; 3]);
    assert_refused(limited("a\n12345\nb"), &["line 2", "`Files::max_record_size`"]);
    assert_refused(limited("a\nb\n12345678901234567890"), &["line 3"]);
}

#[test]
fn lines_and_characters_that_straddle_buffers_stay_whole() {
    let mut expected: Vec<_> = (0..3000).map(|n| "ñ€🦀".repeat(n % 23)).collect();
    expected[1500] = "€".repeat(200_000);
    let text = expected.join("\r\n");
    for bytes in [text.clone().into_bytes(), utf16(&format!("\u{feff}{text}"), u16::to_be_bytes)] {
        for size in [4099, 100_000, u64::MAX] {
            let files = Files::from_bytes("a", bytes.clone()).split_size(size);
            assert!(ENGINE.read_lines(files).collect().wait().unwrap() == expected);
        }
    }
}

#[test]
fn a_bad_byte_far_into_a_file_has_its_line() {
    let bytes = ["fine\n".repeat(50_000).as_bytes(), b"\xff\n"].concat();
    let outcome =
        ENGINE.read_lines(Files::from_bytes("a", bytes).split_size(70_000)).count().wait();
    assert_refused(outcome.map_err(bad_input), &["line 50001, column 1"]);
}

#[test]
fn each_line_can_come_with_its_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("a", "one\ntwo\n"), ("b", ""), ("c", "three")] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let expected = [(0, "one"), (0, "two"), (2, "three")].map(|(file, line)| (file, line.into()));
    for size in [1, 5, 1 << 20] {
        let files = tindra::Files::find(folder.path()).unwrap().split_size(size);
        assert_eq!(crate::ENGINE.read_lines_by_file(files).collect().wait().unwrap(), expected);
    }
}
