//! Runs a scenario on a control plane of its own.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use serde_json::Value;

use super::file::Scenario;
use super::host::Host;
use super::registry::Registry;
use super::server::Servers;
use super::stage::Stage;
use super::variables::Variables;
use bulkhead_control_plane::{ControlPlane, Options};
use bulkhead_supervisor::{Files, Loader};

const LOG_LINES_SHOWN: usize = 60;

pub struct Runner {
    pub component: PathBuf,
    pub loader: Loader,
    /// Has each host find the code that `loader` has compiled.
    pub host_environment: Vec<(&'static str, OsString)>,
    /// How long a step waits for what it expects.
    pub patience: Duration,
}

/// A scenario that did not pass.
pub struct Failure {
    cause: anyhow::Error,
    log: String,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", format!("{:#}", self.cause).trim_end())?;
        let lines: Vec<_> = self.log.lines().collect();
        if !lines.is_empty() {
            let skipped = lines.len().saturating_sub(LOG_LINES_SHOWN);
            let extent = if skipped > 0 { format!(", without its first {skipped} lines") } else { String::new() };
            writeln!(f, "\nThe plugin's log{extent}:\n{}", lines[skipped..].join("\n"))?;
        }
        Ok(())
    }
}

impl Runner {
    /// The outer error is one of this machine, such as a missing program, which no other scenario would escape.
    pub async fn run(&self, scenario: &Scenario) -> Result<Result<(), Failure>> {
        let mut variables = Variables::default();
        let _registry = Registry::serve(&scenario.images, &mut variables).await?;
        let servers = Servers::serve(&scenario.servers, &mut variables).await?;
        let settings = variables.expand(&scenario.settings).context("settings")?;
        let host = Host::new(&self.component, &bulkhead_yaml::to_string(&settings), &self.host_environment)?;

        let (plane, crds) =
            tokio::try_join!(ControlPlane::start(Options::default()), async { Ok(self.crds(&host).await) })?;
        let mut stage = Stage { host, admin: plane.admin()?, plane, servers, variables, patience: self.patience };
        let played = async { play(&mut stage, scenario, &crds?).await }.await;
        Ok(played.map_err(|cause| Failure { cause, log: stage.host.log() }))
    }

    /// This compiles the plugin too, so the host finds it in the cache.
    async fn crds(&self, host: &Host) -> Result<Vec<Value>> {
        let loaded = self.loader.load(&Files::of_component(&self.component, Some(&host.settings))).await;
        let settings = host.settings.display().to_string();
        let refused = |cause: String| anyhow!("the plugin is refused: {}", cause.replace(&settings, "settings"));
        loaded.map_err(|refusal| refused(refusal.to_string()))?.manifest.crds()
    }
}

async fn play(stage: &mut Stage, scenario: &Scenario, crds: &[Value]) -> Result<()> {
    for crd in crds {
        stage.admin.apply(crd).await.context("the plugin's CRDs")?;
    }
    let mut given = scenario.given.clone();
    for manifest in &mut given {
        manifest.object = stage.variables.expand(&manifest.object).context("given")?;
    }
    stage.admin.apply_manifests(&given).await.context("given")?;
    let kubeconfig = stage.plane.host_kubeconfig();
    tokio::try_join!(stage.plane.start_garbage_collector(), stage.host.start(&kubeconfig))?;
    for (step, number) in scenario.steps.iter().zip(1..) {
        step.take(stage).await.with_context(|| format!("step {number}"))?;
    }
    stage.host.check()
}
