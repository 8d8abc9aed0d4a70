//! `bulkhead completions`: a script for a shell.

use anyhow::Result;
use clap_complete::Shell;

use crate::print;

#[derive(clap::Args)]
#[command(after_help = "For the running shell:\n  \
    bash  source <(bulkhead completions bash)\n  \
    zsh   source <(bulkhead completions zsh)\n  \
    fish  bulkhead completions fish | source")]
pub struct Args {
    shell: Shell,
}

pub fn execute(Args { shell }: Args, all: clap::Command) -> Result<()> {
    // The generator would offer hidden commands too.
    let mut shown = clap::Command::new("bulkhead")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, "bulkhead", &mut script);
    print(&String::from_utf8(script)?)
}
