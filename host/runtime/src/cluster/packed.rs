//! Text that is kept compressed where that pays.

use std::borrow::Cow;
use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

/// Shorter text gains too little for the time that it takes.
const SHORTEST: usize = 512;
const LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = RefCell::new(Compressor::new(LEVEL).ok());
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

#[derive(Debug, Eq)]
pub(super) enum Packed {
    Plain(Box<str>),
    Compressed { bytes: Box<[u8]>, length: u32 },
}

impl Packed {
    pub fn compress(self) -> Self {
        let Self::Plain(text) = &self else { return self };
        let Ok(length) = u32::try_from(text.len()) else { return self };
        let compress = || COMPRESSOR.with_borrow_mut(|it| it.as_mut()?.compress(text.as_bytes()).ok());
        match (text.len() >= SHORTEST).then(compress).flatten() {
            // A copy, since shrinking the buffer would leave a gap behind each object.
            Some(bytes) if bytes.len() < text.len() => Self::Compressed { bytes: bytes.as_slice().into(), length },
            _ => self,
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            Self::Compressed { bytes, length } => {
                let text = DECOMPRESSOR.with_borrow_mut(|it| it.decompress(bytes, *length as usize));
                text.ok().and_then(|text| String::from_utf8(text).ok()).expect("this process compressed it").into()
            }
        }
    }

    pub fn text_size(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Compressed { length, .. } => *length as usize,
        }
    }

    pub fn stored_size(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Compressed { bytes, .. } => bytes.len(),
        }
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            // One text always compresses to the same bytes.
            (Self::Compressed { bytes, .. }, Self::Compressed { bytes: other, .. }) => bytes == other,
            _ => self.text() == other.text(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_reads_back_and_equals_itself_in_either_form() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [0, 1, SHORTEST - 1, SHORTEST, 5000, 300_000] {
            for last in ['a', 'z', char::MAX] {
                let text: String = (0..length).map(|_| random.char('a'..=last)).collect();
                let plain = |suffix| Packed::Plain(format!("{text}{suffix}").into());
                let packed = plain("").compress();
                assert_eq!(packed.text(), text);
                assert!(packed == plain("") && packed == plain("").compress());
                assert!(packed != plain("!") && packed != plain("!").compress());
                assert!(packed.stored_size() <= text.len());
            }
        }
    }

    #[test]
    fn repetitive_text_takes_less_room() {
        assert!(Packed::Plain("key: value\n".repeat(200).into()).compress().stored_size() < 100);
    }
}
