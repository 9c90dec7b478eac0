//! gzip and zstd, both ways.

use std::io::{self, BufRead, BufReader, Read, Write};

use flate2::bufread::GzDecoder;
use serde::{Deserialize, Serialize};

use crate::trouble::Trouble;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// That of a file which starts with `head`.
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second form is a skippable frame, with which parallel compressors begin.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub(crate) fn by_name(name: &str) -> Option<Self> {
        [Self::Gzip, Self::Zstd].into_iter().find(|it| name.ends_with(it.extension()))
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        }
    }

    pub(crate) fn check_is_built(self) -> Result<(), &'static str> {
        match self {
            Self::Zstd if cfg!(not(feature = "zstd")) => Err("zstd needs tindra's `zstd` feature"),
            Self::Gzip | Self::Zstd => Ok(()),
        }
    }

    /// `window` is the most memory that a zstd frame may ask for.
    #[cfg_attr(not(feature = "zstd"), expect(unused_variables, reason = "gzip's window is fixed"))]
    pub(crate) fn decoder(self, input: Box<dyn Read>, window: u64) -> io::Result<impl Read> {
        self.check_is_built().map_err(|message| Trouble::File(message.into()))?;
        Ok(Decompressed(match self {
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut decoder = zstd::Decoder::new(input)?;
                let largest = if usize::BITS < 64 { 30 } else { 31 };
                decoder.window_log_max(window.max(1).ilog2().clamp(10, largest))?;
                Box::new(decoder)
            }
            _ => {
                let input = BufReader::with_capacity(32 << 10, input);
                Box::new(GzipMembers(Some(GzDecoder::new(input))))
            }
        }))
    }
}

/// Joins the members of a gzip file, passing over the zeros with which `tar` and `dd` pad them.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let input = member.get_mut();
            let rest = input.fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                0 if rest.is_empty() => self.0 = None,
                0 => self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner())),
                zeros => input.consume(zeros),
            }
        }
        Ok(0)
    }
}

/// Tells a decoder's own complaints, which no retry cures, from the system's.
struct Decompressed(Box<dyn Read>);

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match Trouble::from(error) {
            Trouble::Io(error) if error.raw_os_error().is_some() => error,
            // zstd's errors are only text.
            Trouble::Io(error) if error.to_string().contains("memory") => Trouble::File(format!(
                "the file was compressed with a longer window than there is room for ({error}); \
                 raise `Files::max_zstd_window` if it is set, or decompress the file first"
            ))
            .into(),
            Trouble::Io(error) => Trouble::File(format!(
                "the compressed data is damaged or cut short ({error}); get a whole copy of the file"
            ))
            .into(),
            trouble => trouble.into(),
        })
    }
}

/// Writes one gzip member, one zstd frame or plain bytes. Those written in turn read as one.
pub(crate) enum Compressor<W: Write> {
    Plain(W),
    Gzip(Box<flate2::write::GzEncoder<W>>),
    #[cfg(feature = "zstd")]
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Compressor<W> {
    pub fn new(compression: Option<Compression>, out: W) -> io::Result<Self> {
        compression.map_or(Ok(()), Compression::check_is_built).map_err(io::Error::other)?;
        Ok(match compression {
            None => Self::Plain(out),
            #[cfg(feature = "zstd")]
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Some(_) => Self::Gzip(flate2::write::GzEncoder::new(out, Default::default()).into()),
        })
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(out) => out.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            #[cfg(feature = "zstd")]
            Self::Zstd(encoder) => encoder.write_all(bytes),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(out) => Ok(out),
            Self::Gzip(encoder) => encoder.finish(),
            #[cfg(feature = "zstd")]
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
