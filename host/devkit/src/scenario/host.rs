//! The host under test: this very program's `run`, as a child process that can be stopped and started.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};

use bulkhead_control_plane::{Port, Process, Scratch};
use bulkhead_telemetry::logging;

pub struct Host {
    process: Option<Process>,
    environment: Vec<(&'static str, OsString)>,
    port: Port,
    folder: Scratch,
    /// The plugin's settings file, in the plugin folder.
    pub settings: PathBuf,
}

impl Host {
    /// Gives it a copy of the plugin, so that a build in the meantime does not change what is tested.
    pub fn new(component: &Path, settings: &str, environment: &[(&'static str, OsString)]) -> Result<Self> {
        let folder = Scratch::new("scenario")?;
        let copy = folder.path().join(component.file_name().unwrap_or_default()).with_extension("wasm");
        fs::copy(component, &copy).with_context(|| format!("cannot read {}", component.display()))?;
        let settings_file = copy.with_extension("yaml");
        fs::write(&settings_file, settings)?;
        Ok(Self {
            process: None,
            environment: environment.into(),
            port: Port::reserve()?,
            folder,
            settings: settings_file,
        })
    }

    /// Returns once it is ready.
    pub async fn start(&mut self, kubeconfig: &Path) -> Result<()> {
        ensure!(self.process.is_none(), "the host is running already");
        let mut command = Command::new(env::current_exe()?);
        // What the user has set for a real cluster must not reach this one.
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            let prefixed = ["BULKHEAD_", "KUBERNETES_", "OTEL_"].iter().any(|prefix| name.starts_with(prefix));
            if prefixed || name.to_ascii_lowercase().ends_with("_proxy") {
                command.env_remove(name);
            }
        }
        command.args(["run", "--listen", &self.port.address().to_string(), "--plugins"]).arg(self.folder.path());
        command.env("KUBECONFIG", kubeconfig).envs(self.environment.clone());
        command.env("BULKHEAD_LOG_LEVEL", logging::level().as_str());

        let mut config = kube::Config::new(format!("http://{}", self.port.address()).parse()?);
        config.default_retry = false;
        let probes = config.try_into()?;
        let process = self.process.insert(Process::spawn(command, &self.log_file())?);
        process.wait_until_ready(&probes).await
    }

    pub async fn stop(&mut self) -> Result<()> {
        self.process.take().context("the host is not running")?.terminate().await
    }

    /// Fails if it has ended unasked.
    pub fn check(&mut self) -> Result<()> {
        self.process.as_mut().map_or(Ok(()), Process::ensure_running)
    }

    /// Over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    fn log_file(&self) -> PathBuf {
        self.folder.path().join("host.log")
    }
}
