//! The built `bulkhead run` as a child process.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};
use bulkhead_control_plane::{Port, Process, Scratch, kubeconfig};
use http::StatusCode;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{Cluster, Proxy, bulkhead, component, eventually, http_client};

const LOG_LINES_SHOWN: usize = 100;

/// A host with a plugin folder of its own. It can be stopped and started again, and is killed on drop.
pub struct Host {
    process: Option<Process>,
    server: String,
    certificate_pem: String,
    token_file: PathBuf,
    flags: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    client: reqwest::Client,
    port: Port,
    folder: Scratch,
}

impl Host {
    /// A host for this cluster that has no plugins yet and does not run yet.
    pub fn new(cluster: &Cluster) -> Self {
        let host = Self {
            process: None,
            server: cluster.plane().url(),
            certificate_pem: cluster.plane().certificate_pem(),
            token_file: cluster.token_file(),
            flags: Vec::new(),
            environment: Vec::new(),
            client: http_client(),
            port: Port::reserve().expect("a port"),
            folder: Scratch::new("host").expect("a folder"),
        };
        fs::create_dir(host.plugins()).expect("a plugin folder");
        host
    }

    /// A ready host with one plugin and its `config`.
    pub async fn run(cluster: &Cluster, crate_name: &str, config: Value) -> Self {
        let mut host = Self::new(cluster);
        host.configure(crate_name, config).install(crate_name).start().await;
        host
    }

    /// The plugin folder.
    pub fn plugins(&self) -> PathBuf {
        self.folder.path().join("plugins")
    }

    /// Puts a crate's component into the plugin folder, under the crate's name.
    pub fn install(&mut self, crate_name: &str) -> &mut Self {
        self.install_as(crate_name, crate_name)
    }

    /// Puts a crate's component into the plugin folder as `<plugin>.wasm`.
    pub fn install_as(&mut self, plugin: &str, crate_name: &str) -> &mut Self {
        self.write(&format!("{plugin}.wasm"), fs::read(component(crate_name)).expect("a readable component"))
    }

    /// Writes a `<plugin>.yaml` that has only `config`.
    pub fn configure(&mut self, plugin: &str, config: Value) -> &mut Self {
        self.settings(plugin, json!({"config": config}))
    }

    /// Writes a whole `<plugin>.yaml`.
    pub fn settings(&mut self, plugin: &str, settings: Value) -> &mut Self {
        self.write(&format!("{plugin}.yaml"), format!("{settings:#}\n"))
    }

    /// Puts any file into the plugin folder in one step, so that a running host never sees half of it.
    pub fn write(&mut self, file: &str, content: impl AsRef<[u8]>) -> &mut Self {
        let staged = self.folder.write("staged", content).expect("room for a file");
        fs::rename(staged, self.plugins().join(file)).expect("the plugin folder");
        self
    }

    /// Adds flags, from the next start on.
    pub fn args(&mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, from the next start on.
    pub fn env(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Gives the host a cache folder that is empty at first, in place of the one that all tests share.
    pub fn own_cache(&mut self) -> PathBuf {
        let cache = self.folder.path().join("cache");
        self.env("BULKHEAD_CACHE_DIR", &cache);
        cache
    }

    /// Reaches the API server through a proxy, from the next start on.
    pub fn through(&mut self, proxy: &Proxy) -> &mut Self {
        self.server = proxy.url();
        self
    }

    /// Is the user whose token this file holds, from the next start on.
    pub fn with_token(&mut self, file: PathBuf) -> &mut Self {
        self.token_file = file;
        self
    }

    /// Starts the host and waits until it is ready.
    pub async fn start(&mut self) {
        self.spawn();
        self.wait_until_ready().await;
    }

    /// Starts the host without waiting.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "the host is already running");
        let config = kubeconfig(&self.server, &self.certificate_pem, &json!({"tokenFile": self.token_file}));
        let mut command = bulkhead();
        command.args(["run", "--listen", &self.port.address().to_string(), "--plugins"]).arg(self.plugins());
        command.args(&self.flags).env("KUBECONFIG", self.folder.write("kubeconfig", config).expect("a kubeconfig"));
        command.envs(self.environment.iter().cloned());
        self.process = Some(Process::spawn(command, &self.log_file()).expect("the host starts"));
    }

    /// Waits until `/readyz` answers 200. Fails at once if the host exits.
    pub async fn wait_until_ready(&mut self) {
        let client = self.client.clone();
        let url = self.url("/readyz");
        let ready = || async {
            let reply = client.get(&url).send().await?;
            ensure!(reply.status().is_success(), "/readyz says: {}", reply.text().await?);
            Ok(())
        };
        self.process().wait_until(ready).await.unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// Sends a signal.
    pub fn signal(&mut self, signal: Signal) {
        self.process().signal(signal).unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// Sends `SIGTERM` and insists on a clean exit.
    pub async fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = self.wait_for_exit().await;
        assert!(status.success(), "the host answered SIGTERM with {status}");
    }

    /// Sends `SIGKILL` and waits for its effect.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Waits until the host exits.
    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        let status = eventually("the host exits", async || self.process().exit_status()?.context("it runs")).await;
        self.process = None;
        status
    }

    /// The address of a path on the host's own server.
    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.port.address())
    }

    /// The status and body of a path on the host's own server.
    pub async fn get(&self, path: &str) -> Result<(StatusCode, String)> {
        let reply = self.client.get(self.url(path)).send().await?;
        Ok((reply.status(), reply.text().await?))
    }

    /// One scrape of `/metrics`.
    pub async fn metrics(&self) -> Result<Metrics> {
        let (status, text) = self.get("/metrics").await?;
        ensure!(status.is_success(), "/metrics answers {status}");
        Ok(Metrics(text))
    }

    /// All that the host has logged, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    /// Waits for a line of the log that holds all these parts, and returns it.
    #[track_caller]
    pub fn expect_log(&self, parts: &[&str]) -> impl Future<Output = String> {
        eventually("the host logs a line", async move || {
            let log = self.log();
            let line = log.lines().find(|line| parts.iter().all(|part| line.contains(part)));
            line.map(str::to_owned).with_context(|| format!("none has {parts:?}"))
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.process.as_ref().expect("the host is running").id()
    }

    /// The host's resident memory in bytes. Linux only.
    pub fn resident_memory(&self) -> u64 {
        self.memory("VmRSS:")
    }

    /// The most resident memory that the host has had since its start, in bytes. Linux only.
    pub fn peak_memory(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).expect("the host's status");
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        kibibytes.expect("the host is alive").trim().parse::<u64>().expect("a number") * 1024
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the host is running")
    }

    fn log_file(&self) -> PathBuf {
        self.folder.path().join("host.log")
    }
}

impl Drop for Host {
    /// The test runner shows this only for a test that fails, whether by a panic or by an error.
    fn drop(&mut self) {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        eprintln!("--- the log of the host at {} ends with:\n{end}", self.port.address());
    }
}

/// Metrics in Prometheus's text format.
#[derive(Clone, Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series that have this name and at least these labels. It is an error if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let values = self.0.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let own = if series.is_empty() { String::new() } else { format!(",{}", series.strip_prefix('{')?) };
            let wanted = labels.iter().all(|(label, value)| own.contains(&format!(",{label}={value:?}")));
            value.parse::<f64>().ok().filter(|_| wanted)
        });
        values.reduce(|sum, value| sum + value).with_context(|| format!("there is no series {name} with {labels:?}"))
    }
}
