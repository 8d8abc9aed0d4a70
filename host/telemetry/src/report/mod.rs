//! Documents as headings, notes and tables: what to show, apart from whether it becomes a page or text.

mod connections;
mod explanation;
mod overview;
mod plugin;

pub use explanation::{explanation, matches};
use jiff::Timestamp;
pub use overview::status;

use crate::explanation::Subject;

pub enum Block {
    /// A main part, with its state.
    Heading(String, Option<Cell>),
    Note(String),
    Warning(String),
    /// `minor` ones are folded away on the page.
    Table {
        title: String,
        columns: &'static [&'static str],
        rows: Vec<Vec<Cell>>,
        minor: bool,
    },
    /// How `total` is used. A note beside it has the same in words.
    Meter {
        total: u64,
        parts: Vec<(&'static str, u64)>,
    },
    /// All of one plugin. The page folds it away until a [`Link::Plugin`] leads there.
    Plugin {
        name: String,
        title: String,
        state: Cell,
        blocks: Vec<Block>,
    },
}

#[derive(Default)]
pub struct Cell {
    pub text: String,
    pub link: Option<Link>,
    pub tone: Tone,
}

pub enum Link {
    Plugin(String),
    Explanation(Subject),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
}

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }
}

impl Cell {
    fn toned(text: impl ToString, tone: Tone) -> Self {
        Self { tone, ..text.into() }
    }

    fn bad(text: impl ToString) -> Self {
        Self::toned(text, Tone::Bad)
    }

    fn plugin(name: &str) -> Self {
        Self { link: Some(Link::Plugin(name.into())), ..name.into() }
    }

    fn explained(text: impl ToString, subject: Subject) -> Self {
        Self { link: Some(Link::Explanation(subject)), ..text.into() }
    }

    fn key(plugin: &str, key: &str) -> Self {
        Self::explained(key, Subject::key(plugin, key))
    }

    /// `kind` may name another cluster too.
    fn object(kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let subject = Subject::object(kind.split('@').next().unwrap_or_default(), namespace, name);
        Self::explained(Subject::object(kind, namespace, name), subject)
    }
}

/// None if there are no rows.
fn table(title: &str, columns: &'static [&'static str], rows: impl Iterator<Item = Vec<Cell>>) -> Option<Block> {
    let rows: Vec<_> = rows.collect();
    (!rows.is_empty()).then(|| Block::Table { title: title.into(), columns, rows, minor: false })
}

fn folded(table: Option<Block>) -> Option<Block> {
    let Block::Table { title, columns, rows, .. } = table? else { return None };
    Some(Block::Table { title, columns, rows, minor: true })
}

/// A table with a heading of its own. Neither, if there are no rows.
fn section(title: &str, columns: &'static [&'static str], rows: impl Iterator<Item = Vec<Cell>>) -> Vec<Block> {
    table("", columns, rows).map_or(Vec::new(), |table| vec![Block::Heading(title.into(), None), table])
}

/// As in `1 key` and `2 keys`.
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn ago(time: Timestamp, now: Timestamp) -> String {
    format!("{} ago", span(now.duration_since(time).as_secs_f64()))
}

fn due(time: Timestamp, now: Timestamp) -> String {
    if time <= now { "now".into() } else { format!("in {}", span(time.duration_since(now).as_secs_f64())) }
}

fn span(seconds: f64) -> String {
    match seconds.max(0.0) {
        seconds @ ..0.01 => format!("{:.1} ms", seconds * 1e3),
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..120.0 => format!("{seconds:.0} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.0} h", seconds / 3600.0),
    }
}
