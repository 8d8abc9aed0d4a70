//! `bulkhead explain`: what the replicas know of one object.

use anyhow::{Context as _, Result};
use bulkhead_telemetry::report;

use crate::flags::SubjectFlags;
use crate::{Output, print, replicas, text};

#[derive(clap::Args)]
pub struct Args {
    /// For people, or for programs
    #[arg(long, short, env = "BULKHEAD_OUTPUT", value_enum, default_value = "text")]
    output: Output,

    #[command(flatten)]
    subject: SubjectFlags,
}

pub async fn execute(args: Args) -> Result<()> {
    let (subject, replicas) = args.subject.resolve().await?;
    let mut answers = replicas::explain(&replicas, &subject).await?.into_iter().map(|(_, answer)| answer);
    let mut explanation = answers.next().context("no host has answered")?;
    answers.for_each(|other| explanation.merge(other));
    print(&match args.output {
        Output::Json => format!("{}\n", serde_json::to_string(&explanation)?),
        Output::Text => text::render(&report::explanation(&explanation)),
    })
}
