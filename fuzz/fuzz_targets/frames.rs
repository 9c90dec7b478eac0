//! A scratch file's frame gives back what was sealed in it, and damage is an error, never a panic
//! or a huge allocation.
//!
//!     cargo +nightly fuzz run frames -- -malloc_limit_mb=64 -max_total_time=120

#![no_main]

use libfuzzer_sys::fuzz_target;
use tindra_store::codec::{open_frame, seal_frame};

fuzz_target!(|input: &[u8]| {
    let [place, flip, raw @ ..] = input else { return };
    let mut frame = seal_frame(raw).unwrap();
    assert_eq!(open_frame(&frame).unwrap(), raw);

    let place = usize::from(*place) % frame.len();
    assert!(open_frame(&frame[..place]).is_err());
    frame[place] ^= flip.max(&1);
    assert!(open_frame(&frame).is_err());

    // With a true checksum, any bytes reach the length check and the decompressor.
    let _ = open_frame(&[&crc32fast::hash(raw).to_le_bytes(), raw].concat());
});
