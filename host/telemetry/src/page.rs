//! The status page: one self-contained document with no script.

use crate::report::{Block, report};
use crate::status::Status;

/// Nothing may be loaded or run, whatever ends up in the page.
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

pub fn render(status: &Status) -> String {
    include_str!("page.html").replacen("<!-- report -->", &report(status).iter().map(block).collect::<String>(), 1)
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(title, None) => format!("<h2>{}</h2>\n", text(title)),
        Block::Heading(title, Some(state)) => {
            format!("<h2>{} <span data-state=\"{state}\">{state}</span></h2>\n", text(title), state = text(state))
        }
        Block::Note(note) => format!("<p>{}</p>\n", text(note)),
        Block::Warning(warning) => format!("<p class=\"warning\">{}</p>\n", text(warning)),
        Block::Table { title, columns, rows, minor } => {
            let head: String = columns.iter().map(|column| format!("<th>{column}</th>")).collect();
            let row =
                |cells: &Vec<String>| cells.iter().map(|cell| format!("<td>{}</td>", text(cell))).collect::<String>();
            let rows: String = rows.iter().map(|cells| format!("<tr>{}</tr>\n", row(cells))).collect();
            let table = format!("<div class=\"table\"><table><tr>{head}</tr>\n{rows}</table></div>\n");
            match (title.as_str(), minor) {
                ("", _) => table,
                (_, true) => format!("<details><summary>{}</summary>{table}</details>\n", text(title)),
                (_, false) => format!("<h3>{}</h3>{table}", text(title)),
            }
        }
    }
}

/// Names and errors come from plugins and from whoever can write to the cluster.
fn text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
