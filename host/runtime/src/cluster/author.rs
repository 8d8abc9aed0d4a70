//! Which field manager made a change.
//!
//! An event does not say, but the server puts the time into the `managedFields` entry of whoever has set a field. Those
//! times are whole seconds, so a cached object keeps a [`Stamp`] of who has written in its latest second. The author of
//! the next change is then the one entry that the stamp does not account for.
//!
//! This is done for every event, so it searches the text and does not parse it. That is sound because a quote within
//! a name is escaped, and because `manager` comes before `subresource` and `time` however the server orders an entry.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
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
    stamp: Stamp,
    managers: Vec<Manager>,
}

impl Stamp {
    pub fn of(metadata: &Members<'_>) -> Self {
        let (second, entries) = latest_entries(metadata);
        Self { second, sum: entries.into_iter().map(digest).fold(0, u16::wrapping_add) }
    }
}

impl LastWriters {
    pub(super) fn of(metadata: &Members<'_>, stamp: Stamp) -> Self {
        let manager = |entry: &str| {
            let Text(name) = serde_json::Deserializer::from_str(entry).into_iter().next()?.ok()?;
            let name = name[..name.floor_char_boundary(LONGEST_NAME)].into();
            Some(Manager { name, is_status: is_status(entry), digest: digest(entry) })
        };
        let (_, entries) = latest_entries(metadata);
        Self { stamp, managers: entries.into_iter().filter_map(manager).take(MOST_MANAGERS).collect() }
    }

    /// Who has made this version of the object out of one with the stamp `before`, if that can be told.
    pub(super) fn author(self, before: Stamp) -> Option<Arc<Author>> {
        let Self { stamp, mut managers } = self;
        let is_certain = if stamp.second > before.second {
            managers.len() == 1
        } else if stamp.second < before.second {
            return None;
        } else if let Some(joined) = managers.iter().position(|it| before.sum.wrapping_add(it.digest) == stamp.sum) {
            managers = vec![managers.swap_remove(joined)];
            true
        } else if Timestamp::now().as_second() - i64::from(stamp.second) <= RECENT_SECONDS {
            false
        } else {
            return None;
        };
        (!managers.is_empty()).then(|| Arc::new(Author { managers, is_certain }))
    }
}

/// The latest second, and the entries that have it. Each runs from its manager's name to that of the next.
fn latest_entries<'a>(metadata: &Members<'a>) -> (u32, Vec<&'a str>) {
    let all = metadata.get("managedFields").unwrap_or_default();
    let mut starts = MANAGER.find_iter(all.as_bytes()).map(|found| found + MANAGER.needle().len() - 1).peekable();
    let mut latest = "";
    let mut entries = Vec::new();
    while let Some(start) = starts.next() {
        let entry = &all[start..starts.peek().copied().unwrap_or(all.len())];
        let time =
            TIME.find(entry.as_bytes()).and_then(|found| entry[found + TIME.needle().len()..].get(..TIME_LENGTH));
        let Some(time) = time.filter(|time| *time >= latest) else { continue };
        if time > latest {
            latest = time;
            entries.clear();
        }
        entries.push(entry);
    }
    let second = (!latest.is_empty()).then(|| latest.parse::<Timestamp>().ok()).flatten();
    (second.and_then(|time| time.as_second().try_into().ok()).unwrap_or(0), entries)
}

fn is_status(entry: &str) -> bool {
    STATUS.find(entry.as_bytes()).is_some()
}

fn digest(entry: &str) -> u16 {
    let name = entry.bytes().skip(1).take_while(|byte| *byte != b'"');
    name.fold(1 + u16::from(is_status(entry)), |digest, byte| digest.wrapping_mul(257).wrapping_add(byte.into()))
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
        let author = LastWriters::of(&after, Stamp::of(&after)).author(Stamp::of(&Members::of(&before)))?;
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
    fn a_removal_is_not_blamed_on_an_earlier_writer() {
        assert_eq!(author(&[("a", 5000)], &[("a", 5000)]), None);
        assert_eq!(author(&[("a", 9), ("b", 0)], &[("a", 9)]), None);
    }
}
