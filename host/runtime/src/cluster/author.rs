//! Which field manager made a change.
//!
//! An event does not say, but the server puts the time into the `managedFields` entry of whoever has set a field. Those
//! times are whole seconds, so a cached object keeps a [`Stamp`] of who has written in its latest second. The author of
//! the next change is then the one entry that the stamp does not account for.
//!
//! This is done for every event, so it searches the text and does not parse it. That is sound because a quote within
//! a name is escaped, and because `manager` comes before `subresource` and `time` however the server orders an entry.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use memchr::memmem::Finder;

use super::json::{Members, Text};

static MANAGER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""manager":""#));
static TIME: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""time":""#));
static STATUS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""subresource":"status""#));

const TIME_LENGTH: usize = "2026-01-01T00:00:00Z".len();
const MOST_MANAGERS: usize = 4;
/// The server allows no longer name.
const LONGEST_NAME: usize = 128;
/// An entry of an earlier second than this many ago has nothing to do with an event that comes now.
const RECENT_SECONDS: i64 = 2;
const SLOTS: u16 = 64;

thread_local! {
    /// The same few managers write all the time, so their authors are made once. The slot follows from a stamp's sum.
    static KNOWN: RefCell<[Option<Arc<Authors>>; SLOTS as usize]> = const { RefCell::new([const { None }; _]) };
}

/// The latest second in which an object was written, and a sum that stands for those who wrote then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
// It then fits into the padding of an `Object`.
#[repr(Rust, packed(2))]
pub(super) struct Stamp {
    second: u32,
    sum: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manager {
    pub name: Box<str>,
    /// It wrote through the `status` subresource.
    pub is_status: bool,
    digest: u16,
}

/// Who made a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    /// Just one if it is certain.
    pub managers: Vec<Manager>,
    /// If not, these have written in the same second before, and it was one of them unless it only removed fields.
    pub is_certain: bool,
}

/// Those who have written an object in its latest second.
#[derive(Default)]
pub struct LastWriters {
    pub(super) stamp: Stamp,
    authors: Option<Arc<Authors>>,
}

/// What can be said of a change that one of some managers has made.
struct Authors {
    any: Arc<Author>,
    each: Vec<Arc<Author>>,
}

/// One entry of `managedFields`.
#[derive(Clone, Copy, Default)]
struct Entry<'a> {
    /// From the quote before its manager's name to the next entry's.
    text: &'a str,
    /// Up to the first quote, and not unescaped.
    name: &'a str,
    is_status: bool,
    digest: u16,
}

/// The entries of the latest second.
#[derive(Default)]
struct Latest<'a> {
    stamp: Stamp,
    first: [Entry<'a>; MOST_MANAGERS],
    count: usize,
}

impl Stamp {
    pub fn of(metadata: &Members<'_>) -> Self {
        Latest::of(metadata).stamp
    }
}

impl LastWriters {
    pub(super) fn of(metadata: &Members<'_>) -> Self {
        let Latest { stamp, first, count } = Latest::of(metadata);
        let entries = &first[..count.min(MOST_MANAGERS)];
        let authors = (!entries.is_empty()).then(|| {
            KNOWN.with_borrow_mut(|known| {
                let slot = &mut known[usize::from(stamp.sum % SLOTS)];
                slot.take_if(|authors| !authors.are_of(entries));
                slot.get_or_insert_with(|| Arc::new(Authors::of(entries))).clone()
            })
        });
        Self { stamp, authors }
    }

    /// Who has made this version of the object out of one with the stamp `before`, if that can be told.
    pub(super) fn author(self, before: Stamp) -> Option<Arc<Author>> {
        let stamp = self.stamp;
        let Authors { any, each } = self.authors.as_deref().filter(|it| !it.each.is_empty())?;
        let author = if stamp.second > before.second {
            if each.len() == 1 { &each[0] } else { any }
        } else if stamp.second < before.second {
            return None;
        } else if let Some(joined) = any.managers.iter().position(|it| before.sum.wrapping_add(it.digest) == stamp.sum)
        {
            &each[joined]
        } else if Timestamp::now().as_second() - i64::from(stamp.second) <= RECENT_SECONDS {
            any
        } else {
            return None;
        };
        Some(author.clone())
    }
}

impl Authors {
    fn of(entries: &[Entry<'_>]) -> Self {
        let managers: Vec<_> = entries.iter().filter_map(Entry::manager).collect();
        let alone = |manager: &Manager| Arc::new(Author { managers: vec![manager.clone()], is_certain: true });
        let each = managers.iter().map(alone).collect();
        Self { any: Arc::new(Author { managers, is_certain: false }), each }
    }

    /// A name with an escape in it is never taken for a known one.
    fn are_of(&self, entries: &[Entry<'_>]) -> bool {
        let is_same = |(manager, entry): (&Manager, &Entry<'_>)| {
            *manager.name == *entry.name && manager.is_status == entry.is_status && !entry.name.contains('\\')
        };
        self.each.len() == entries.len() && self.any.managers.iter().zip(entries).all(is_same)
    }
}

impl<'a> Entry<'a> {
    fn of(text: &'a str) -> Self {
        let name = text[1..].split('"').next().unwrap_or_default();
        let is_status = STATUS.find(text.as_bytes()).is_some();
        let mix = |digest: u16, byte: u8| digest.wrapping_mul(257).wrapping_add(byte.into());
        Self { text, name, is_status, digest: name.bytes().fold(1 + u16::from(is_status), mix) }
    }

    fn manager(&self) -> Option<Manager> {
        let Text(name) = serde_json::Deserializer::from_str(self.text).into_iter().next()?.ok()?;
        let name = name[..name.floor_char_boundary(LONGEST_NAME)].into();
        Some(Manager { name, is_status: self.is_status, digest: self.digest })
    }
}

impl<'a> Latest<'a> {
    fn of(metadata: &Members<'a>) -> Self {
        let mut latest = Self::default();
        let Some(all) = metadata.get("managedFields") else { return latest };
        let mut starts = MANAGER.find_iter(all.as_bytes()).map(|found| found + MANAGER.needle().len() - 1).peekable();
        let mut latest_time = "";
        while let Some(start) = starts.next() {
            let text = &all[start..starts.peek().copied().unwrap_or(all.len())];
            let time = TIME.find(text.as_bytes()).and_then(|at| text[at + TIME.needle().len()..].get(..TIME_LENGTH));
            let Some(time) = time.filter(|time| *time >= latest_time) else { continue };
            if time > latest_time {
                latest_time = time;
                latest.stamp.sum = 0;
                latest.count = 0;
            }
            latest.add(Entry::of(text));
        }
        latest.stamp.second = seconds(latest_time).unwrap_or(0);
        latest
    }

    fn add(&mut self, entry: Entry<'a>) {
        self.stamp.sum = self.stamp.sum.wrapping_add(entry.digest);
        if let Some(place) = self.first.get_mut(self.count) {
            *place = entry;
        }
        self.count += 1;
    }
}

/// The server writes a time in only one way, which is much quicker to read than all of RFC 3339.
fn seconds(time: &str) -> Option<u32> {
    let part = |at: usize| time.get(at..at + 2)?.parse().ok();
    let year = time.get(..4)?.parse().ok()?;
    let time = DateTime::new(year, part(5)?, part(8)?, part(11)?, part(14)?, part(17)?, 0).ok()?;
    Offset::UTC.to_timestamp(time).ok()?.as_second().try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each entry is a manager, and how many seconds ago it wrote.
    fn author(before: &[(&str, i64)], after: &[(&str, i64)]) -> Option<(String, bool)> {
        // Ahead of the clock, so that it is still recent however slowly this runs.
        let now = Timestamp::now().as_second() + 600;
        let metadata = |entries: &[(&str, i64)]| {
            let entry = |(manager, ago): &(&str, i64)| {
                let fields = json!({r#"k:{"manager":"decoy","time":"2999-01-01T00:00:00Z"}"#: {}});
                json!({"fieldsV1": fields, "manager": manager, "time": Timestamp::from_second(now - ago).unwrap()})
            };
            json!({"managedFields": entries.iter().map(entry).collect::<Vec<_>>()}).to_string()
        };
        let [before, after] = [before, after].map(metadata);
        let after = Members::of(&after);
        let author = LastWriters::of(&after).author(Stamp::of(&Members::of(&before)))?;
        Some((author.managers.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" or "), author.is_certain))
    }

    #[test]
    fn the_author_is_whoever_is_new_in_the_latest_second() {
        let certain = |name: &str| Some((name.into(), true));
        assert_eq!(author(&[], &[("a \"b\"", 0)]), certain("a \"b\""));
        assert_eq!(author(&[("a", 9), ("b", 5)], &[("a", 0), ("b", 5)]), certain("a"));
        assert_eq!(author(&[("a", 9), ("b", 0)], &[("a", 0), ("b", 0)]), certain("a"));
    }

    #[test]
    fn a_second_write_within_a_second_is_not_certain() {
        let both = [("a", 0), ("b", 0), ("c", 5)];
        assert_eq!(author(&both, &both), Some(("a or b".into(), false)));
    }

    #[test]
    fn writers_whose_digests_have_the_same_sum_are_told_apart() {
        assert_eq!(Entry::of(r#""ab""#).digest % SLOTS, Entry::of(r#""ba""#).digest % SLOTS);
        for name in ["ab", "ba", "ab"] {
            assert_eq!(author(&[], &[(name, 0)]), Some((name.into(), true)));
        }
    }

    #[test]
    fn a_time_is_read_as_the_server_writes_it() {
        assert_eq!(seconds("2026-02-03T04:05:06Z"), Some(1_770_091_506));
        for unreadable in ["", "2026-02-30T04:05:06Z", "1969-12-31T23:59:59Z", "2026-02-03T04:05:é6", "----"] {
            assert_eq!(seconds(unreadable), None, "{unreadable}");
        }
    }

    #[test]
    fn a_removal_is_not_blamed_on_an_earlier_writer() {
        assert_eq!(author(&[("a", 5000)], &[("a", 5000)]), None);
        assert_eq!(author(&[("a", 9), ("b", 0)], &[("a", 9)]), None);
    }
}
