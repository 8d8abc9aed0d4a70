//! A report as text for a terminal.

use std::borrow::Cow;

use bulkhead_telemetry::logging::one_line;
use bulkhead_telemetry::report::{Block, Cell};

/// One long cell does not push the rest of its column aside.
const WIDEST_COLUMN: usize = 80;

pub fn render(blocks: &[Block]) -> String {
    blocks.iter().map(block).collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(title, state) => heading(title, state.as_ref()),
        Block::Note(note) => format!("  {}\n", one_line(note)),
        Block::Warning(warning) => format!("  ! {}\n", one_line(warning)),
        Block::Table { title, columns, rows, .. } if title.is_empty() => table(columns, rows),
        Block::Table { title, columns, rows, .. } => format!("  {}:\n{}", one_line(title), table(columns, rows)),
        Block::Meter { .. } => String::new(),
        Block::Plugin { title, state, blocks, .. } => heading(title, Some(state)) + &render(blocks),
    }
}

fn heading(title: &str, state: Option<&Cell>) -> String {
    let state = state.map(|state| format!(" ({})", one_line(&state.text))).unwrap_or_default();
    format!("\n{}{state}\n", one_line(title))
}

fn table(columns: &[&str], rows: &[Vec<Cell>]) -> String {
    let head = (!columns.is_empty()).then(|| columns.iter().map(|column| column.to_uppercase().into()).collect());
    let body = rows.iter().map(|row| row.iter().map(|cell| one_line(&cell.text)).collect());
    let rows: Vec<Vec<Cow<'_, str>>> = head.into_iter().chain(body).collect();
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).map(|width| width.min(WIDEST_COLUMN)).collect();
    let line = |row: &Vec<Cow<'_, str>>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("    {}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
