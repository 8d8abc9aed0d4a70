//! `bulkhead status`: the status page of a running host, as text.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use reqwest::StatusCode;

use crate::{Output, print};
use bulkhead_capability::log::cut;
use bulkhead_telemetry::logging::one_line;
use bulkhead_telemetry::report::{Block, report};
use bulkhead_telemetry::status::Status;

#[derive(clap::Args)]
pub struct Args {
    /// Where the host listens: its `--listen` address, or a URL
    #[arg(env = "BULKHEAD_LISTEN", default_value = "127.0.0.1:8080")]
    address: String,

    /// A bearer token that may get the non-resource URL /status; not needed on localhost
    #[arg(long, env = "BULKHEAD_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// For people, or for programs
    #[arg(long, short, env = "BULKHEAD_OUTPUT", value_enum, default_value = "text")]
    output: Output,
}

pub async fn execute(args: Args) -> Result<()> {
    let scheme = if args.address.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}/status", args.address.trim_end_matches('/'));
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build()?;
    let mut request = client.get(&url);
    if let Some(token) = &args.token {
        request = request.bearer_auth(token.trim());
    }
    let reply = async {
        let reply = request.send().await?;
        Ok::<_, reqwest::Error>((reply.status(), reply.text().await?))
    };
    let (code, body) = reply.await.map_err(|error| {
        anyhow!(
            "no status at {url} ({}): is a host running with --listen there?",
            anyhow::Error::from(error).root_cause()
        )
    })?;
    let hint = if code == StatusCode::UNAUTHORIZED { " (pass one with --token)" } else { "" };
    ensure!(code.is_success(), "{url} answers {code}: {}{hint}", one_line(cut(body.trim(), 512)));
    let status: Status =
        serde_json::from_str(&body).with_context(|| format!("{url} is not a Bulkhead host's status"))?;
    print(&match args.output {
        Output::Json => format!("{}\n", body.trim_end()),
        Output::Text => report(&status).iter().map(text).collect(),
    })
}

fn text(block: &Block) -> String {
    match block {
        Block::Heading(title, None) => format!("\n{}\n", one_line(title)),
        Block::Heading(title, Some(state)) => format!("\n{} ({})\n", one_line(title), one_line(state)),
        Block::Note(note) => format!("  {}\n", one_line(note)),
        Block::Warning(warning) => format!("  ! {}\n", one_line(warning)),
        Block::Table { title, columns, rows, .. } => {
            let head =
                (!columns.is_empty()).then(|| columns.iter().map(|column| column.to_uppercase().into()).collect());
            let rows: Vec<Vec<_>> = head
                .into_iter()
                .chain(rows.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect()))
                .collect();
            let width =
                |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
            let lines = rows.iter().map(|row| {
                let cells = row
                    .iter()
                    .enumerate()
                    .map(|(column, cell)| format!("{cell:0$}  ", width(column).unwrap_or(0).min(200)));
                format!("    {}\n", cells.collect::<String>().trim_end())
            });
            (!title.is_empty()).then(|| format!("  {}:\n", one_line(title))).into_iter().chain(lines).collect()
        }
    }
}
