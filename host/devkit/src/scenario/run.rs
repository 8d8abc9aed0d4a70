//! Runs a scenario on a control plane of its own.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::file::{Action, OneOrMany, Scenario, Step};
use super::host::Host;
use super::pattern;
use super::registry::Registry;
use super::variables::Variables;
use bulkhead_control_plane::{Admin, ControlPlane, Options, describe};
use bulkhead_supervisor::{Files, Loader};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LOG_LINES_SHOWN: usize = 60;

pub struct Runner {
    pub component: PathBuf,
    pub loader: Loader,
    pub cache_dir: PathBuf,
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
        let settings = variables.expand(&scenario.settings).context("settings")?;
        let host = Host::new(&self.component, &bulkhead_yaml::to_string(&settings), &self.cache_dir)?;

        let (plane, crds) =
            tokio::try_join!(ControlPlane::start(Options::default()), async { Ok(self.crds(&host).await) })?;
        let mut stage = Stage { host, admin: plane.admin()?, plane, variables, patience: self.patience };
        let played = async { stage.play(scenario, &crds?).await }.await;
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

struct Stage {
    // Before the control plane, to be dropped first.
    host: Host,
    admin: Admin,
    plane: ControlPlane,
    variables: Variables,
    patience: Duration,
}

impl Stage {
    async fn play(&mut self, scenario: &Scenario, crds: &[Value]) -> Result<()> {
        for crd in crds {
            self.admin.apply(crd).await.context("the plugin's CRDs")?;
        }
        let mut given = scenario.given.clone();
        for manifest in &mut given {
            manifest.object = self.variables.expand(&manifest.object).context("given")?;
        }
        self.admin.apply_manifests(&given).await.context("given")?;
        let kubeconfig = self.plane.host_kubeconfig();
        tokio::try_join!(self.plane.start_garbage_collector(), self.host.start(&kubeconfig))?;
        for (step, number) in scenario.steps.iter().zip(1..) {
            self.take(step).await.with_context(|| format!("step {number}"))?;
        }
        self.host.check()
    }

    async fn take(&mut self, step: &Step) -> Result<()> {
        let mut last = Value::Null;
        match &step.action {
            Action::Apply(objects) => {
                for object in self.expand(objects)? {
                    last = self.admin.apply(&object).await?;
                }
            }
            Action::Patch(patches) => {
                for patch in self.expand(patches)? {
                    last = self.admin.patch_with_status(&patch).await?;
                }
            }
            Action::Delete(objects) => {
                for object in self.expand(objects)? {
                    self.admin.delete(&object).await?;
                }
            }
            Action::Expect(patterns) => {
                for pattern in self.expand(patterns)? {
                    last = self.wait(async |stage| stage.expect(&pattern).await).await?;
                }
            }
            Action::Absent(patterns) => {
                for pattern in self.expand(patterns)? {
                    self.wait(async |stage| stage.expect_absent(&pattern).await).await?;
                }
            }
            Action::Log(text) => {
                let text = self.variables.expand_text(text)?;
                self.wait(async |stage| stage.expect_log(&text)).await?;
            }
            Action::Stop => self.host.stop().await?,
            Action::Start => self.host.start(&self.plane.host_kubeconfig()).await?,
            Action::Restart => {
                self.host.stop().await?;
                self.host.start(&self.plane.host_kubeconfig()).await?;
            }
        }
        if let Some(name) = &step.name {
            self.variables.set(name, last);
        }
        Ok(())
    }

    fn expand(&self, objects: &OneOrMany) -> Result<Vec<Value>> {
        objects.0.iter().map(|object| self.variables.expand(object)).collect()
    }

    /// Repeats a check until it passes, and fails with its last error.
    async fn wait<T>(&mut self, check: impl AsyncFn(&Self) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            self.host.check()?;
            match check(self).await {
                Err(_) if began.elapsed() < self.patience => sleep(POLL_INTERVAL).await,
                result => return result.with_context(|| format!("after {:?}", self.patience)),
            }
        }
    }

    async fn expect(&self, pattern: &Value) -> Result<Value> {
        let candidates = self.candidates(pattern).await?;
        if let Some(found) = pattern::find(pattern, &candidates) {
            return Ok(found.clone());
        }
        match pattern::difference(pattern, &candidates) {
            Some(lines) => bail!("{} is not as expected (- wanted, + actual):\n{lines}", describe(pattern)),
            None if pattern["metadata"]["name"].is_string() => bail!("{} does not exist", describe(pattern)),
            None => bail!("there is no {} with metadata like {}", describe(pattern), pattern["metadata"]),
        }
    }

    async fn expect_absent(&self, pattern: &Value) -> Result<()> {
        let candidates = self.candidates(pattern).await?;
        let Some(found) = pattern::find(pattern, &candidates) else { return Ok(()) };
        match &found["metadata"]["finalizers"] {
            Value::Null => bail!("{} is still there", describe(found)),
            finalizers => bail!("{} is still there, with the finalizers {finalizers}", describe(found)),
        }
    }

    fn expect_log(&self, text: &str) -> Result<()> {
        ensure!(self.host.log().contains(text), "the log does not have {text:?}");
        Ok(())
    }

    async fn candidates(&self, pattern: &Value) -> Result<Vec<Value>> {
        if pattern["metadata"]["name"].is_string() {
            Ok(self.admin.get(pattern).await?.into_iter().collect())
        } else {
            self.admin.list(pattern).await
        }
    }
}
