//! `bulkhead test`: scenarios against a plugin.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};

use crate::flags::LoadFlags;
use crate::print;
use crate::run::StopSignals;
use bulkhead_devkit::scenario::{Plugins, Runner, Scenario, scenario_files};
use bulkhead_sandbox::Compiler;
use bulkhead_supervisor::scan;

/// Where a project's `make build` leaves its component.
const PLUGIN_FOLDER: &str = "plugins";

#[derive(clap::Args)]
pub struct Args {
    /// Scenarios, or folders of them
    #[arg(value_name = "FILE", default_value = "tests")]
    scenarios: Vec<PathBuf>,

    /// The plugin [default: the only one in ./plugins]
    #[arg(long, env = "BULKHEAD_PLUGIN", value_name = "FILE.wasm")]
    plugin: Option<PathBuf>,

    /// Run each scenario again for each of the plugin's writes: with the host killed after it, and with its reply lost
    #[arg(long, env = "BULKHEAD_FAULTS")]
    faults: bool,

    /// How long a step waits for what it expects
    #[arg(long, env = "BULKHEAD_STEP_TIMEOUT", value_name = "SECONDS", default_value_t = 30)]
    step_timeout: u32,

    /// Where compiled plugins are kept [default: $XDG_CACHE_HOME/bulkhead, or ~/.cache/bulkhead]
    #[arg(long, env = "BULKHEAD_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// `winch` is done much sooner, and `cranelift` makes the code that `run` does
    #[arg(long, env = "BULKHEAD_COMPILER", value_name = "NAME", default_value_t = Compiler::Winch)]
    compiler: Compiler,
}

pub async fn execute(args: Args) -> Result<()> {
    let mut scenarios = Vec::new();
    for path in &args.scenarios {
        for file in scenario_files(path)? {
            scenarios.push(Scenario::read(&file)?);
        }
    }
    let load = LoadFlags::new(args.cache_dir, args.compiler);
    let component = args.plugin.map_or_else(only_plugin, Ok)?;
    let host_environment =
        vec![("BULKHEAD_CACHE_DIR", load.cache_dir()?.into()), ("BULKHEAD_COMPILER", args.compiler.to_string().into())];
    let plugins = Plugins::new(&component, load.loader()?, host_environment)?;
    let mut runner = Runner::new(plugins, Duration::from_secs(args.step_timeout.into()), args.faults);
    let mut stop = StopSignals::new()?;
    tokio::select! {
        result = run_all(&mut runner, &scenarios) => result,
        () = stop.next() => bail!("interrupted"),
    }
}

async fn run_all(runner: &mut Runner, scenarios: &[Scenario]) -> Result<()> {
    let mut failed = 0;
    for scenario in scenarios {
        let began = Instant::now();
        let file = scenario.path.display();
        match runner.run(scenario).await.with_context(|| format!("cannot run {file}"))? {
            Ok(passed) => print(&format!("ok   {file} ({:.1?})\n{passed}", began.elapsed()))?,
            Err(failure) => {
                failed += 1;
                print(&format!("FAIL {file}: {failure}\n"))?;
            }
        }
    }
    ensure!(failed == 0, "{failed} of {} scenarios failed", scenarios.len());
    Ok(())
}

fn only_plugin() -> Result<PathBuf> {
    let found = scan(Path::new(PLUGIN_FOLDER)).unwrap_or_default();
    let components: Vec<_> = found.values().filter_map(|files| files.component().transpose()).collect::<Result<_>>()?;
    match components[..] {
        [only] => Ok(only.into()),
        [] => bail!("there is no plugin in ./{PLUGIN_FOLDER}: run `make build`, or pass --plugin"),
        _ => bail!("there are {} plugins in ./{PLUGIN_FOLDER}: choose one with --plugin", components.len()),
    }
}
