//! Bounded zstd decompression.

use std::io::{self, Write};

use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};

/// The decoder holds up to twice this much. `zstd -19` uses 8 MiB.
const MAX_WINDOW: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("is not valid zstd: {0}")]
    Frame(#[from] FrameDecoderError),
    #[error("is not valid zstd: {0}")]
    Block(#[from] io::Error),
    #[error("is not valid zstd: it is cut short or fails its checksum")]
    Damaged,
    #[error("takes the manifests past the limit of {} MiB", bulkhead_yaml::MAX_BYTES >> 20)]
    TooLarge,
}

/// The content of all frames, if that is at most `limit` bytes.
pub fn zstd(input: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
    // Measuring first means that a bomb is refused without being stored, and that the buffer never has to grow.
    let length = copy_frames(input, &mut io::sink(), limit)?;
    let mut content = Vec::with_capacity(length);
    copy_frames(input, &mut content, limit)?;
    Ok(content)
}

fn copy_frames(mut input: &[u8], output: &mut impl Write, limit: usize) -> Result<usize, Error> {
    let mut length = 0;
    loop {
        match StreamingDecoder::new_with_max_window_size(&mut input, MAX_WINDOW) {
            Ok(mut frame) => {
                length += io::copy(&mut io::Read::take(&mut frame, (limit - length) as u64 + 1), output)? as usize;
                if length > limit {
                    return Err(Error::TooLarge);
                }
                let stated = frame.decoder.get_checksum_from_data();
                if stated.is_some() && stated != frame.decoder.get_calculated_checksum() {
                    return Err(Error::Damaged);
                }
            }
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                input = input.get(length as usize..).ok_or(Error::Damaged)?;
            }
            Err(error) => return Err(error.into()),
        }
        if input.is_empty() {
            return Ok(length);
        }
    }
}

#[cfg(test)]
pub mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    pub fn compress(text: &str) -> Vec<u8> {
        compress_to_vec(text.as_bytes(), CompressionLevel::Fastest)
    }

    #[test]
    fn frames_are_joined_and_skippable_ones_skipped() {
        let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec();
        assert_eq!(zstd(&[compress("one "), skippable, compress("two")].concat(), 7).unwrap(), b"one two");
    }

    #[test]
    fn the_limit_covers_all_frames_together() {
        assert!(matches!(zstd(&[compress("one "), compress("two")].concat(), 6), Err(Error::TooLarge)));
    }

    #[test]
    fn a_bomb_is_refused_without_reading_it_through() {
        // 32 GiB in blocks of one repeated byte, with no last block: reading on to the end would be another error.
        let bomb = [b"\x28\xb5\x2f\xfd\x00\x38".to_vec(), b"\x02\x00\x10#".repeat(1 << 18)].concat();
        assert!(matches!(zstd(&bomb, 1 << 20), Err(Error::TooLarge)));
    }

    #[test]
    fn damage_never_passes_for_other_content() {
        let text = "kind: ConfigMap\n".repeat(9);
        let whole = compress(&text);
        for at in 0..whole.len() {
            assert!(zstd(&whole[..at], 1000).is_err(), "cut at {at}");
            let mut flipped = whole.clone();
            flipped[at] ^= 0x10;
            assert!(zstd(&flipped, 1000).ok().is_none_or(|content| content == text.as_bytes()), "flipped at {at}");
        }
    }
}
