//! The host under test: this very program's `run`, as a child process that can be stopped and started.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};

use super::plugins::Plugin;
use bulkhead_control_plane::{Port, Process, Scratch, plain_http};
use bulkhead_telemetry::logging;
use bulkhead_telemetry::status::Status;

pub struct Host {
    process: Option<Process>,
    environment: Vec<(&'static str, OsString)>,
    /// For its own routes.
    client: kube::Client,
    /// The reconciles that failed before its last start.
    earlier_errors: u64,
    port: Port,
    folder: Scratch,
}

impl Host {
    /// It has no plugin yet, and does not run.
    pub fn new(kubeconfig: &str, environment: &[(&'static str, OsString)]) -> Result<Self> {
        let folder = Scratch::new("scenario")?;
        let mut environment = environment.to_vec();
        environment.push(("KUBECONFIG", folder.write("kubeconfig", kubeconfig)?.into()));
        let port = Port::reserve()?;
        let client = plain_http(port.address())?.try_into()?;
        Ok(Self { process: None, environment, client, earlier_errors: 0, port, folder })
    }

    /// Puts a plugin into its folder, in the place of any of that name.
    pub fn put(&self, plugin: &Plugin) -> Result<()> {
        let Plugin { name, component, settings, .. } = plugin;
        let bytes = fs::read(component).with_context(|| format!("cannot read {}", component.display()))?;
        self.folder.write(&format!("{name}.wasm"), bytes)?;
        self.folder.write(&format!("{name}.yaml"), bulkhead_yaml::to_string(settings)).map(drop)
    }

    /// Returns once it is ready.
    pub async fn start(&mut self) -> Result<()> {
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
        command.envs(self.environment.clone());
        command.env("BULKHEAD_LOG_LEVEL", logging::level().as_str());
        let process = self.process.insert(Process::spawn(command, &self.log_file())?);
        process.wait_until_ready(&self.client).await
    }

    /// With SIGTERM, which lets running reconciles end.
    pub async fn stop(&mut self) -> Result<()> {
        self.take_process().await?.terminate().await
    }

    /// With SIGKILL.
    pub async fn kill(&mut self) -> Result<()> {
        self.take_process().await.map(drop)
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Fails if it has ended unasked.
    pub fn check(&mut self) -> Result<()> {
        self.process.as_mut().map_or(Ok(()), Process::ensure_running)
    }

    pub async fn status(&self) -> Result<Status> {
        serde_json::from_str(&self.get("/status").await?).context("cannot read the host's status")
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> Result<String> {
        self.get("/metrics").await
    }

    /// How many reconciles have failed, over all its starts.
    pub async fn errors(&self) -> Result<u64> {
        let plugins = if self.is_running() { self.status().await?.plugins } else { Vec::new() };
        let controllers = plugins.iter().flat_map(|plugin| &plugin.controllers);
        Ok(self.earlier_errors + controllers.map(|controller| controller.errors).sum::<u64>())
    }

    /// Over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    async fn take_process(&mut self) -> Result<Process> {
        self.check()?;
        self.earlier_errors = self.errors().await?;
        self.process.take().context("the host is not running")
    }

    async fn get(&self, path: &str) -> Result<String> {
        ensure!(self.is_running(), "the host is not running");
        let answer = self.client.request_text(http::Request::get(path).body(Vec::new())?).await;
        answer.with_context(|| format!("the host does not answer at {path}"))
    }

    fn log_file(&self) -> PathBuf {
        self.folder.path().join("host.log")
    }
}
