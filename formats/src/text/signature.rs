//! Names the files that are surely not text, by how they start.

use encoding_rs::Encoding;

use crate::compression::Compression;

const TAR_MARK_AT: usize = 257;
pub const SEARCHED: usize = 1024;

pub fn is_binary(head: &[u8]) -> bool {
    head.iter().take(SEARCHED).any(|byte| matches!(byte, 0..=8 | 0x0e..=0x19))
}

/// Says what `head`, which is decompressed, starts, and what to do. `extension` is the file's.
pub fn not_text(head: &[u8], extension: &str) -> Option<String> {
    // Text may start with the letters of a signature, as a column named `ORC` does.
    let is_binary = || is_binary(head);
    let is = |mark: &[u8], name: &str| head.starts_with(mark) && (extension == name || is_binary());
    let export = |what| format!("this is {what}, not text; export it as CSV or JSON Lines");
    let repack = |what| {
        format!("{what} is not supported; unpack the file, or compress it with gzip or zstd")
    };
    let tar_mark = head.get(TAR_MARK_AT..).unwrap_or_default();
    Some(match head {
        _ if tar_mark.starts_with(b"ustar\x0000") || tar_mark.starts_with(b"ustar  \0") => {
            "this is a tar archive, not text; unpack it, and read the folder".into()
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "this is a workbook or an archive, not text; save it as CSV or text, or unpack it"
                .into()
        }
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => repack("bzip2"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => repack("xz"),
        [b'7', b'z', 0xbc, 0xaf, ..] => repack("7z"),
        [0x04, 0x22, 0x4d, 0x18, ..] => repack("LZ4"),
        [0xff, 6, 0, 0, b's', b'N', ..] => repack("Snappy"),
        // Hadoop's codecs have no signature.
        _ if matches!(extension, "snappy" | "lz4" | "deflate") && is_binary() => repack(extension),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            "UTF-32 is not supported; save the file as UTF-8".into()
        }
        _ if Compression::of(head).is_some() => {
            "the file is compressed twice; decompress it once".into()
        }
        _ if is(b"PAR1", "parquet") => {
            "this is a Parquet file, not text; read it with `read_parquet` or `read_table`".into()
        }
        _ if is(b"ORC", "orc") => export("an ORC file"),
        _ if is(b"Obj\x01", "avro") => export("an Avro file"),
        _ if is(b"ARROW1", "arrow") => export("an Arrow file"),
        _ if is(b"SQLite format 3\0", "sqlite") => export("an SQLite database"),
        _ if is(b"PGDMP", "dump") || is(b"PGCOPY\n", "bin") => export("a binary PostgreSQL dump"),
        _ if is(b"%PDF-", "pdf") => export("a PDF document"),
        _ => return None,
    })
}

pub fn is_unmarked_utf16(head: &[u8]) -> bool {
    Encoding::for_bom(head).is_none()
        && matches!(head, [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..])
}
