//! `bulkhead status`: the status page of a running host, as text.

use anyhow::Result;

use crate::replicas::{DEFAULT_ADDRESS, Replica};
use crate::{Output, print, text};
use bulkhead_telemetry::report;
use bulkhead_telemetry::status::Status;

#[derive(clap::Args)]
pub struct Args {
    /// Where the host listens: its `--listen` address, or a URL
    #[arg(env = "BULKHEAD_LISTEN", default_value = DEFAULT_ADDRESS)]
    address: String,

    /// A bearer token that may get the non-resource URL /status; not needed on localhost
    #[arg(long, env = "BULKHEAD_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// For people, or for programs
    #[arg(long, short, env = "BULKHEAD_OUTPUT", value_enum, default_value = "text")]
    output: Output,
}

pub async fn execute(args: Args) -> Result<()> {
    let host = Replica::at(&args.address, args.token);
    let body = host.get("/status").await?;
    let status: Status = host.parse(&body)?;
    print(&match args.output {
        Output::Json => format!("{}\n", body.trim_end()),
        Output::Text => text::render(&report::status(&status)),
    })
}
