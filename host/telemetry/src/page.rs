//! A report as one self-contained page with no script.

use crate::report::{Block, Cell, Link, Tone};

/// Nothing may be loaded or run, whatever ends up in the page.
pub const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A longer table scrolls within the page, so that what follows it stays in reach.
const LONGEST_TABLE: usize = 16;

/// `search` is what the search box holds, and `json` the address of the same in JSON, if there is one.
pub fn render(blocks: &[Block], search: &str, json: Option<&str>) -> String {
    let json = json.map(|address| format!("<a href=\"{}\">JSON</a>", text(address))).unwrap_or_default();
    let mut values = [text(search), json, blocks.iter().map(block).collect()].into_iter();
    // In one pass, so that no value is searched for a further slot.
    include_str!("page.html").split("{{}}").flat_map(|part| [part.into(), values.next().unwrap_or_default()]).collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(title, state) => {
            format!("<h2>{}{}</h2>\n", text(title), state.iter().map(badge).collect::<String>())
        }
        Block::Note(note) => format!("<p>{}</p>\n", text(note)),
        Block::Warning(warning) => format!("<p class=\"warning\">{}</p>\n", text(warning)),
        Block::Table { title, columns, rows, minor } => match (title.as_str(), table(columns, rows)) {
            ("", table) => table,
            (_, table) if *minor => format!("<details><summary>{}</summary>{table}</details>\n", text(title)),
            (_, table) => format!("<h3>{}</h3>{table}", text(title)),
        },
        Block::Meter { total, parts } => meter(*total, parts),
        Block::Plugin { name, title, state, blocks } => {
            let summary = format!("<summary>{}{}</summary>", text(title), badge(state));
            let blocks: String = blocks.iter().map(self::block).collect();
            // A browser unfolds what a link leads into.
            format!("<details class=\"plugin\">{summary}<div id=\"{}\">\n{blocks}</div></details>\n", anchor(name))
        }
    }
}

fn table(columns: &[&str], rows: &[Vec<Cell>]) -> String {
    let class = if rows.len() > LONGEST_TABLE { "table long" } else { "table" };
    let head: String = columns.iter().map(|column| format!("<th>{column}</th>")).collect();
    let head = if head.is_empty() { head } else { format!("<thead><tr>{head}</tr></thead>") };
    let rows: String =
        rows.iter().map(|row| format!("<tr>{}</tr>\n", row.iter().map(cell).collect::<String>())).collect();
    format!("<div class=\"{class}\"><table>{head}\n{rows}</table></div>\n")
}

fn cell(cell: &Cell) -> String {
    let content = match &cell.link {
        None => text(&cell.text),
        Some(Link::Plugin(name)) => format!("<a href=\"#{}\">{}</a>", anchor(name), text(&cell.text)),
        Some(Link::Explanation(subject)) => {
            format!("<a href=\"object?{}\">{}</a>", text(&subject.to_query()), text(&cell.text))
        }
    };
    match cell.tone {
        Tone::Plain => format!("<td>{content}</td>"),
        tone => format!("<td class=\"{}\">{content}</td>", class(tone)),
    }
}

fn badge(state: &Cell) -> String {
    format!(" <span class=\"badge {}\">{}</span>", class(state.tone), text(&state.text))
}

fn meter(total: u64, parts: &[(&str, u64)]) -> String {
    let bar = |(name, bytes): &(&str, u64)| {
        let percent = 100.0 * *bytes as f64 / total.max(1) as f64;
        format!("<i class=\"{name}\" style=\"width: {percent:.2}%\"></i>")
    };
    let bars: String = parts.iter().map(bar).collect();
    let legend: String = parts.iter().map(|(name, _)| format!("<span><i class=\"{name}\"></i>{name}</span>")).collect();
    format!("<div class=\"meter\" aria-hidden=\"true\"><b>Memory</b><div>{bars}</div>{legend}</div>\n")
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Good => "good",
        Tone::Bad => "bad",
    }
}

/// A refused file may have any name.
fn anchor(plugin: &str) -> String {
    ["plugin-"].into_iter().chain(form_urlencoded::byte_serialize(plugin.as_bytes())).collect()
}

/// Names and errors come from plugins and from whoever can write to the cluster.
fn text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
