//! Numbers, text and names in few bytes.

use std::sync::Arc;

use crate::cluster::Key;

/// Each then takes one byte.
const MOST_WORDS: usize = 127;

/// How a key is written, given the key of the run. Most calls are for that very name, or for one made from it.
const NO_KEY: u64 = 0;
const SAME_KEY: u64 = 1;
const DERIVED_KEY: u64 = 2;
const OTHER_KEY: u64 = 3;

/// The verbs, kinds and managers that a controller's records have in common. Further ones are spelled out.
#[derive(Clone, Default)]
pub(super) struct Words {
    known: Vec<Arc<str>>,
    bytes: usize,
}

impl Words {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

pub(super) struct Writer<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub words: &'a mut Words,
}

/// Seven bits to a byte.
pub(super) fn push_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub(super) fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// Puts the length in front.
pub(super) fn push_framed(bytes: &mut Vec<u8>, content: &[u8]) {
    push_number(bytes, content.len() as u64);
    bytes.extend_from_slice(content);
}

pub(super) fn take_framed<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(bytes)?;
    bytes.split_off(..length as usize)
}

impl Writer<'_> {
    pub fn number(&mut self, number: u64) {
        push_number(self.bytes, number);
    }

    pub fn text(&mut self, text: &str) {
        push_framed(self.bytes, text.as_bytes());
    }

    pub fn word(&mut self, word: &str) {
        let Words { known: words, bytes } = &mut *self.words;
        let mut position = words.iter().position(|known| **known == *word);
        if position.is_none() && words.len() < MOST_WORDS {
            position = Some(words.len());
            words.push(word.into());
            *bytes += word.len() + 3 * size_of::<Arc<str>>();
        }
        self.number(position.map_or(0, |position| position as u64 + 1));
        if position.is_none() {
            self.text(word);
        }
    }

    pub fn key(&mut self, key: &Key) {
        self.text(key.namespace().unwrap_or_default());
        self.text(key.name());
    }

    pub fn key_beside(&mut self, key: Option<&Key>, own: &Key) {
        let Some(key) = key else { return self.number(NO_KEY) };
        if key == own {
            return self.number(SAME_KEY);
        }
        match around(key.name(), own.name()).filter(|_| key.namespace() == own.namespace()) {
            Some((prefix, suffix)) => {
                self.number(DERIVED_KEY);
                self.text(prefix);
                self.text(suffix);
            }
            None => {
                self.number(OTHER_KEY);
                self.key(key);
            }
        }
    }
}

/// What `name` has before and after `part`. Only its ends are tried, since a search costs more than it saves.
fn around<'a>(name: &'a str, part: &str) -> Option<(&'a str, &'a str)> {
    name.strip_prefix(part).map(|suffix| ("", suffix)).or_else(|| Some((name.strip_suffix(part)?, "")))
}

/// Each read gives none if the bytes are not what a [`Writer`] wrote.
pub(super) struct Reader<'a> {
    pub bytes: &'a [u8],
    pub words: &'a Words,
}

impl<'a> Reader<'a> {
    pub fn number(&mut self) -> Option<u64> {
        take_number(&mut self.bytes)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(take_framed(&mut self.bytes)?).ok()
    }

    pub fn word(&mut self) -> Option<&'a str> {
        match self.number()?.checked_sub(1) {
            Some(position) => self.words.known.get(position as usize).map(|word| &**word),
            None => self.text(),
        }
    }

    pub fn key(&mut self) -> Option<Key> {
        Some(Key::new(Some(self.text()?), self.text()?))
    }

    pub fn key_beside(&mut self, own: &Key) -> Option<Option<Key>> {
        Some(match self.number()? {
            NO_KEY => None,
            SAME_KEY => Some(own.clone()),
            DERIVED_KEY => Some(Key::new(own.namespace(), &[self.text()?, own.name(), self.text()?].concat())),
            _ => Some(self.key()?),
        })
    }
}
