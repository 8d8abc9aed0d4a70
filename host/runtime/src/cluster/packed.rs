//! An object's two texts in one allocation, each compressed where that pays.
//!
//! Content is long and seldom read, so it gets zstd. Metadata is short and read for every event, and most of it is the
//! same as in other objects of its kind. So it gets LZ4, with some of theirs as the dictionary.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use zstd::bulk::{Compressor, Decompressor};

/// Shorter content gains too little for the time that it takes.
const SHORTEST_CONTENT: usize = 512;
const LEVEL: i32 = 1;
/// All of a dictionary is hashed for each object.
const DICTIONARY_BYTES: usize = 1024;
/// A cache with fewer objects does without one.
const FIRST_SAMPLE: u64 = 16;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = RefCell::new(Compressor::new(LEVEL).ok());
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A text is compressed if it takes fewer bytes than its length. Nothing that the host reads is as long as 4 GiB.
#[derive(Debug)]
pub(super) struct Packed {
    bytes: Box<[u8]>,
    /// Unless the metadata is plain.
    dictionary: Option<Arc<Dictionary>>,
    content_start: u32,
    metadata_length: u32,
    content_length: u32,
}

#[derive(Debug)]
pub(super) struct Dictionary(Vec<u8>);

/// Makes the dictionaries of one kind of object.
#[derive(Default)]
pub(super) struct Sampler {
    seen: u64,
    latest: Option<Arc<Dictionary>>,
}

impl Sampler {
    /// It takes a sample each time that the count has doubled. So a dictionary soon fits the commonest objects, and
    /// however they come and go, they keep only a few dictionaries alive.
    pub fn dictionary_for(&mut self, object: &Packed) -> Option<Arc<Dictionary>> {
        self.seen += 1;
        if self.seen >= FIRST_SAMPLE && self.seen.is_power_of_two() {
            let metadata = object.metadata();
            let earlier = self.latest.iter().flat_map(|dictionary| &dictionary.0).copied();
            self.latest = Some(Arc::new(Dictionary(metadata.bytes().chain(earlier).take(DICTIONARY_BYTES).collect())));
        }
        self.latest.clone()
    }
}

impl Packed {
    pub fn plain(metadata: &str, content: &str) -> Self {
        Self {
            bytes: [metadata.as_bytes(), content.as_bytes()].concat().into(),
            dictionary: None,
            content_start: metadata.len() as u32,
            metadata_length: metadata.len() as u32,
            content_length: content.len() as u32,
        }
    }

    pub fn compress(self, dictionary: Option<Arc<Dictionary>>) -> Self {
        debug_assert_eq!(self.stored_size(), self.text_size(), "it is compressed already");
        let (metadata, content) = self.stored();
        let short_metadata = dictionary.as_ref().map(|dictionary| compress_with_dict(metadata, &dictionary.0));
        let short_metadata = short_metadata.filter(|short| short.len() < metadata.len());
        let compress = || COMPRESSOR.with_borrow_mut(|it| it.as_mut()?.compress(content).ok());
        let short_content = (content.len() >= SHORTEST_CONTENT).then(compress).flatten();
        let short_content = short_content.filter(|short| short.len() < content.len());
        let metadata = short_metadata.as_deref().unwrap_or(metadata);
        Self {
            bytes: [metadata, short_content.as_deref().unwrap_or(content)].concat().into(),
            dictionary: dictionary.filter(|_| short_metadata.is_some()),
            content_start: metadata.len() as u32,
            ..self
        }
    }

    pub fn metadata(&self) -> Cow<'_, str> {
        let (stored, _) = self.stored();
        match &self.dictionary {
            Some(dictionary) => unpacked(decompress_with_dict(stored, self.metadata_length as usize, &dictionary.0)),
            None => as_text(stored),
        }
    }

    pub fn content(&self) -> Cow<'_, str> {
        let (_, stored) = self.stored();
        let length = self.content_length as usize;
        if stored.len() == length {
            return as_text(stored);
        }
        unpacked(DECOMPRESSOR.with_borrow_mut(|it| it.decompress(stored, length)))
    }

    pub fn text_size(&self) -> usize {
        self.metadata_length as usize + self.content_length as usize
    }

    pub fn stored_size(&self) -> usize {
        self.bytes.len()
    }

    fn stored(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(self.content_start as usize)
    }
}

fn as_text(stored: &[u8]) -> Cow<'_, str> {
    str::from_utf8(stored).expect("it was text when it was stored").into()
}

fn unpacked<E>(bytes: Result<Vec<u8>, E>) -> Cow<'static, str> {
    bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok()).expect("this process compressed it").into()
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        let (content, others) = (self.stored().1, other.stored().1);
        (self.metadata_length, self.content_length) == (other.metadata_length, other.content_length)
            && self.metadata() == other.metadata()
            // One text always compresses to the same bytes.
            && if content.len() == others.len() { content == others } else { self.content() == other.content() }
    }
}

impl Eq for Packed {}

#[cfg(test)]
mod tests {
    use super::*;

    fn compressed(sampler: &mut Sampler, metadata: &str, content: &str) -> Packed {
        let plain = Packed::plain(metadata, content);
        let dictionary = sampler.dictionary_for(&plain);
        plain.compress(dictionary)
    }

    #[test]
    fn any_text_reads_back_and_equals_itself_in_every_form() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sampler = Sampler::default();
        for length in [0, 1, SHORTEST_CONTENT - 1, SHORTEST_CONTENT, 5000, 100_000, 0, 3, 20] {
            for last in ['a', 'z', char::MAX] {
                let [metadata, content] =
                    [(); 2].map(|()| String::from_iter((0..length).map(|_| random.char('a'..=last))));
                let packed = compressed(&mut sampler, &metadata, &content);
                assert_eq!((&*packed.metadata(), &*packed.content()), (&*metadata, &*content));
                assert!(packed.stored_size() <= packed.text_size());
                assert!(packed == Packed::plain(&metadata, &content));
                assert!(packed == compressed(&mut sampler, &metadata, &content));
                let changed = |text: &str| format!("!{}", &text[text.ceil_char_boundary(1)..]);
                assert!(packed != compressed(&mut sampler, &changed(&metadata), &content));
                assert!(packed != compressed(&mut sampler, &metadata, &changed(&content)));
                assert!(packed != Packed::plain(&metadata, &changed(&content)));
            }
        }
    }

    #[test]
    fn repetitive_content_takes_less_room() {
        assert!(Packed::plain("", &"key: value\n".repeat(200)).compress(None).stored_size() < 100);
    }

    #[test]
    fn metadata_shrinks_to_what_is_its_own_even_if_the_first_objects_were_unlike_it() {
        let mut sampler = Sampler::default();
        (0..40).for_each(|_| drop(compressed(&mut sampler, &"unlike".repeat(500), "")));
        let metadata =
            |number| format!(r#"{{"name":"web-{number}","namespace":"shop","labels":{{"team":"checkout"}}}}"#);
        let objects: Vec<_> = (0..10_000).map(|number| compressed(&mut sampler, &metadata(number), "")).collect();
        assert!(objects[100..].iter().all(|object| object.stored_size() < object.text_size() / 2));
        let mut dictionaries: Vec<_> = objects.iter().flat_map(|it| &it.dictionary).map(Arc::as_ptr).collect();
        dictionaries.dedup();
        assert!(dictionaries.len() < 12, "{}", dictionaries.len());
    }
}
