//! The `bulkhead` command, one file for each subcommand.

mod build_go;
mod check;
mod completions;
mod crds;
mod dev;
mod explain;
mod flags;
mod inspect;
mod manifests;
mod new;
mod precompile;
mod push;
mod rbac;
mod reload;
mod replay;
mod replicas;
mod retry;
mod run;
mod status;
mod test;
mod text;
mod update;
mod wit;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use bulkhead_sandbox::{Compiler, compile_standard_input};
use bulkhead_telemetry::logging;

/// Runs Kubernetes controllers as sandboxed WebAssembly components.
#[derive(Parser)]
#[command(name = "bulkhead", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    log: flags::LogFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run the plugins in a folder against a cluster
    Run(run::Args),
    /// Run the plugins in a folder against a throwaway control plane on this machine
    Dev(dev::Args),
    /// Have a running `bulkhead dev` take up the changes in its folder, and wait until they run
    Reload(reload::Args),
    /// Show a plugin's controllers, watches, permissions and settings
    Inspect(inspect::Args),
    /// Print the CRDs of the plugins in a folder, ready for `kubectl apply --server-side -f -`
    Crds(crds::Args),
    /// Print the least RBAC that the host and the plugins in a folder need, ready for `kubectl apply -f -`
    Rbac(rbac::Args),
    /// Print all that a plugin needs to run as a Plugin object, ready for `kubectl apply --server-side -f -`
    Manifests(manifests::Args),
    /// Load the plugins in a folder with no cluster, and fail if any is refused
    Check(flags::FolderFlags),
    /// Publish a plugin to an OCI registry
    Push(push::Args),
    /// Compile plugins ahead, for any CPU of this architecture
    Precompile(precompile::Args),
    /// Create a project for a plugin, in Rust, Python, JavaScript or TypeScript
    New(new::Args),
    /// Refresh a project's copy of the SDK and the contract
    Update(update::Args),
    /// Build a controller-runtime operator as a plugin
    BuildGo(build_go::Args),
    /// Run scenarios against a plugin, each on a throwaway control plane
    Test(test::Args),
    /// Write out the WIT contract, to build a plugin with any other toolchain
    Wit(wit::Args),
    /// Show what a running host is doing
    Status(status::Args),
    /// Say why an object is stuck: which keys it concerns, their last runs, and what they wait for
    Explain(explain::Args),
    /// Run an object's key now, whatever its backoff
    Retry(retry::Args),
    /// Run a recorded reconcile again, with no cluster
    Replay(replay::Args),
    /// Print a script that completes these commands and flags in a shell
    Completions(completions::Args),
    /// The host's own child process
    #[command(hide = true)]
    CompileComponent { compiler: Compiler, entry: PathBuf, memory: u64 },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.log.init();
    match execute(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", logging::one_line(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    // This one thread serves watches, requests and probes. Guests have their own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(args) => run::execute(args).await,
            Command::Dev(args) => dev::execute(args).await,
            Command::Reload(args) => reload::execute(args).await,
            Command::Inspect(args) => inspect::execute(args).await,
            Command::Crds(args) => crds::execute(args).await,
            Command::Rbac(args) => rbac::execute(args).await,
            Command::Manifests(args) => manifests::execute(args).await,
            Command::Check(args) => check::execute(args).await,
            Command::Push(args) => push::execute(args).await,
            Command::Precompile(args) => precompile::execute(args).await,
            Command::New(args) => new::execute(args),
            Command::Update(args) => update::execute(args),
            Command::BuildGo(args) => build_go::execute(args),
            Command::Test(args) => test::execute(args).await,
            Command::Wit(args) => wit::execute(args),
            Command::Status(args) => status::execute(args).await,
            Command::Explain(args) => explain::execute(args).await,
            Command::Retry(args) => retry::execute(args).await,
            Command::Replay(args) => replay::execute(args).await,
            Command::Completions(args) => completions::execute(args, Cli::command()),
            Command::CompileComponent { compiler, entry, memory } => compile_standard_input(compiler, &entry, memory),
        }
    });
    runtime.shutdown_background();
    result
}

/// As a stream of YAML documents.
fn print_objects(objects: impl IntoIterator<Item = serde_json::Value>) -> Result<()> {
    print(&objects.into_iter().map(|object| format!("---\n{}", bulkhead_yaml::to_string(&object))).collect::<String>())
}

/// Writes to standard output. A reader that has had enough, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
