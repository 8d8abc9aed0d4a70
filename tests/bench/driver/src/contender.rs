//! The programs that are compared, and what their processes use.

use std::borrow::Cow;
use std::cell::Cell;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_control_plane::{Port, Process, Scratch};
use procfs::process::Process as Proc;
use rustix::process::Signal;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::sleep;
use wasm_encoder::{ComponentSection, CustomSection};

use crate::stage::{PATIENCE, Stage, sum_of_series};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Contender {
    Bulkhead,
    ControllerRuntime,
    /// With a process for each controller.
    ControllerRuntimeApart,
    Kube,
    KubeApart,
}

impl Contender {
    pub const IN_ONE_PROCESS: [Self; 3] = [Self::Bulkhead, Self::ControllerRuntime, Self::Kube];
    pub const ALL: [Self; 5] =
        [Self::Bulkhead, Self::ControllerRuntime, Self::ControllerRuntimeApart, Self::Kube, Self::KubeApart];

    pub fn label(self) -> &'static str {
        match self {
            Self::Bulkhead => "Bulkhead",
            Self::ControllerRuntime => "controller-runtime",
            Self::ControllerRuntimeApart => "controller-runtime, five processes",
            Self::Kube => "kube-rs",
            Self::KubeApart => "kube-rs, five processes",
        }
    }
}

/// What `make bench` has built.
#[derive(Clone)]
pub struct Programs {
    host: PathBuf,
    plugin: Vec<u8>,
    /// The `config` that makes the plugin one controller.
    config: fn(&str) -> Value,
    go_plugin: PathBuf,
    compile_cache: PathBuf,
    controller_runtime: PathBuf,
    /// With types for a hundred controllers, whose code the other workloads are not to be charged.
    controller_runtime_hundred: PathBuf,
    kube: PathBuf,
    webapp: PathBuf,
    controller_runtime_webapp: PathBuf,
}

impl Programs {
    pub fn in_target(target: &Path, host: PathBuf) -> Result<Self> {
        let plugin = target.join("wasm32-unknown-unknown/plugin/bench_plugin.wasm");
        Ok(Self {
            host,
            plugin: fs::read(&plugin).with_context(|| format!("cannot read {}: run `make bench`", plugin.display()))?,
            config: |controller| json!({"controller": controller}),
            go_plugin: target.join("peers/controller-runtime.wasm"),
            compile_cache: target.join("peers/compile-cache"),
            controller_runtime: target.join("peers/controller-runtime"),
            controller_runtime_hundred: target.join("peers/controller-runtime-hundred"),
            kube: target.join("peers/release/kube-peer"),
            webapp: target.join("wasm32-unknown-unknown/plugin/webapp.wasm"),
            controller_runtime_webapp: target.join("peers/controller-runtime-webapp"),
        })
    }

    /// The same, but Bulkhead runs the code of the controller-runtime peer.
    pub fn with_go_plugin(&self) -> Result<Self> {
        let plugin = fs::read(&self.go_plugin).with_context(|| format!("cannot read {}", self.go_plugin.display()))?;
        Ok(Self { plugin, config: |controller| json!({"args": ["no address", controller]}), ..self.clone() })
    }

    /// The plugin's size, and the CPU time that loading it takes with an empty compile cache.
    pub fn compile_afresh(&self) -> Result<(usize, Duration)> {
        let of_children = || {
            let stat = Proc::myself()?.stat()?;
            let ticks = u64::try_from(stat.cutime + stat.cstime)?;
            anyhow::Ok(Duration::from_secs(ticks) / u32::try_from(procfs::ticks_per_second())?)
        };
        let cache = Scratch::new("bench")?;
        let before = of_children()?;
        Self { compile_cache: cache.path().join("cache"), ..self.clone() }.install(
            &["any".into()],
            &Scratch::new("bench")?,
            None,
        )?;
        Ok((self.plugin.len(), of_children()? - before))
    }

    /// Fills a folder with a plugin for each controller, and the compile cache with their code.
    fn install(&self, controllers: &[String], folder: &Scratch, remote: Option<&str>) -> Result<()> {
        for (position, controller) in controllers.iter().enumerate() {
            // With bytes of its own, each is compiled and mapped on its own, as unrelated plugins are.
            let mut component = self.plugin.clone();
            CustomSection { name: Cow::from(position.to_string()), data: Cow::default() }
                .append_to_component(&mut component);
            folder.write(&format!("{controller}.wasm"), component)?;
            let mut settings = json!({"config": (self.config)(controller), "limits": {"requestsPerSecond": 1_000_000}});
            if let Some(origin) = remote.filter(|_| controller == "clusters") {
                let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
                let clusters = json!([{"namespace": "fleet", "origins": [origin], "rules": rules}]);
                settings["allow"] = json!({"clusters": clusters});
            }
            folder.write(&format!("{controller}.yaml"), settings.to_string())?;
        }
        let checked = self.host("check", folder).output()?;
        ensure!(checked.status.success(), "the plugins are refused: {}", String::from_utf8_lossy(&checked.stderr));
        Ok(())
    }

    /// Puts `examples/webapp` into a folder and its code into the compile cache, and returns its CRD.
    pub fn install_webapp(&self, folder: &Scratch, url: &str) -> Result<Value> {
        let plugin = fs::read(&self.webapp).with_context(|| format!("cannot read {}", self.webapp.display()))?;
        folder.write("webapp.wasm", plugin)?;
        // The peer has no controller either.
        folder.write("webapp.yaml", "paused: true")?;
        let printed = self.host("crds", folder).args(["--webhook-url", url]).output()?;
        ensure!(printed.status.success(), "webapp is refused: {}", String::from_utf8_lossy(&printed.stderr));
        Ok(bulkhead_yaml::document(&String::from_utf8(printed.stdout)?)?)
    }

    /// Serves its webhooks under the certificate in the folder.
    pub fn webapp(&self, contender: Contender, folder: &Scratch, probes: SocketAddr, webhooks: SocketAddr) -> Command {
        if contender != Contender::Bulkhead {
            let mut command = Command::new(&self.controller_runtime_webapp);
            command.env_clear().args([probes.to_string(), webhooks.port().to_string()]).arg(folder.path());
            return command;
        }
        let mut command = self.host("run", folder);
        command.arg(format!("--listen={probes}")).arg("--webhook-cert-dir").arg(folder.path());
        command.args([format!("--webhook-listen={webhooks}"), format!("--webhook-url=https://{webhooks}")]);
        command
    }

    fn host(&self, verb: &str, folder: &Scratch) -> Command {
        let mut command = Command::new(&self.host);
        command.env_clear().arg(verb).arg("--plugins").arg(folder.path()).arg("--cache-dir").arg(&self.compile_cache);
        command
    }

    fn command(
        &self,
        contender: Contender,
        controllers: &[String],
        folder: &Scratch,
        address: &str,
    ) -> Result<Command> {
        // Unrelated operators share no code in the CPU's caches, and neither do the plugins.
        let own_copy = |program: &Path| {
            let copy = folder.path().join(&controllers[0]);
            fs::copy(program, &copy).map(|_| Command::new(copy))
        };
        let mut command = match contender {
            Contender::Bulkhead => {
                let mut command = self.host("run", folder);
                command.args(["--listen", address]);
                return Ok(command);
            }
            Contender::ControllerRuntime if controllers.len() > 10 => Command::new(&self.controller_runtime_hundred),
            Contender::ControllerRuntime => Command::new(&self.controller_runtime),
            Contender::ControllerRuntimeApart => own_copy(&self.controller_runtime)?,
            Contender::Kube => Command::new(&self.kube),
            Contender::KubeApart => own_copy(&self.kube)?,
        };
        command.env_clear().arg(address).args(controllers);
        Ok(command)
    }
}

/// Summed over a contender's processes. Memory is in bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub resident: f64,
    /// The part of `resident` that no file backs.
    pub anonymous: f64,
    pub peak: f64,
    pub cpu: Duration,
}

/// A contender's processes. Dropping it kills them.
pub struct Running {
    pub contender: Contender,
    began: Instant,
    pub ready_after: Duration,
    /// The kernel keeps no such figure, so it is the most that `usage` has seen.
    pub anonymous_peak: Cell<f64>,
    processes: Vec<(Process, Port)>,
    http: reqwest::Client,
    _folder: Scratch,
}

impl Running {
    /// Returns once all caches are filled.
    pub async fn start(
        contender: Contender,
        controllers: &[String],
        programs: &Programs,
        stage: &Stage,
    ) -> Result<Self> {
        Self::spawn(contender, controllers, programs, stage)?.until_ready().await
    }

    /// Returns at once.
    pub fn spawn(contender: Contender, controllers: &[String], programs: &Programs, stage: &Stage) -> Result<Self> {
        let folder = Scratch::new("bench")?;
        if contender == Contender::Bulkhead {
            programs.install(controllers, &folder, Some(&stage.plane.url()))?;
        }
        let apart = matches!(contender, Contender::ControllerRuntimeApart | Contender::KubeApart);
        let command = |controllers: &[String]| {
            let port = Port::reserve()?;
            anyhow::Ok((programs.command(contender, controllers, &folder, &port.address().to_string())?, port))
        };
        let commands = controllers.chunks(if apart { 1 } else { usize::MAX }).map(command).collect::<Result<_>>()?;
        Self::launch(contender, commands, folder, stage)
    }

    /// Each command is to serve its probes and metrics at its port.
    pub fn launch(
        contender: Contender,
        commands: Vec<(Command, Port)>,
        folder: Scratch,
        stage: &Stage,
    ) -> Result<Self> {
        let http = bulkhead_test_support::http_client();
        let began = Instant::now();
        let spawn = |(mut command, port): (Command, Port)| {
            command.env("KUBECONFIG", stage.plane.host_kubeconfig());
            anyhow::Ok((Process::spawn(command, &folder.path().join("log"))?, port))
        };
        let processes = commands.into_iter().map(spawn).collect::<Result<_>>()?;
        Ok(Self {
            contender,
            began,
            ready_after: Duration::ZERO,
            anonymous_peak: Cell::default(),
            processes,
            http,
            _folder: folder,
        })
    }

    pub async fn until_ready(mut self) -> Result<Self> {
        let urls: Vec<_> = self.processes.iter().map(|(_, port)| format!("http://{}/readyz", port.address())).collect();
        for url in urls {
            while !self.http.get(&url).send().await.is_ok_and(|reply| reply.status().is_success()) {
                self.processes.iter_mut().try_for_each(|(process, _)| process.ensure_running())?;
                ensure!(self.began.elapsed() < PATIENCE, "{} is not ready", self.contender.label());
                sleep(Duration::from_millis(10)).await;
                self.usage()?;
            }
        }
        Ok(Self { ready_after: self.began.elapsed(), ..self })
    }

    pub fn usage(&self) -> Result<Usage> {
        let mut usage = Usage::default();
        for (process, _) in &self.processes {
            let process = Proc::new(process.id().try_into()?)?;
            let stat = process.stat()?;
            let status = process.status()?;
            ensure!(
                stat.cminflt == 0,
                "{} has run a child process, which would not be counted",
                self.contender.label()
            );
            let bytes = |kib: Option<u64>| kib.map(|kib| kib as f64 * 1024.0).context("the process has ended");
            usage.resident += bytes(status.vmrss)?;
            usage.anonymous += bytes(status.rssanon)?;
            usage.peak += bytes(status.vmhwm)?;
            usage.cpu += Duration::from_secs(stat.utime + stat.stime) / u32::try_from(procfs::ticks_per_second())?;
        }
        self.anonymous_peak.update(|peak| peak.max(usage.anonymous));
        Ok(usage)
    }

    /// CPU time comes in ticks of 10 ms, and an idle process gets one now and then.
    pub fn has_worked(&self, before: &Usage, after: &Usage) -> bool {
        after.cpu > before.cpu + Duration::from_millis(10 * self.processes.len() as u64)
    }

    /// Waits until it has stopped working and `check` passes. Asking anyone sooner would cost them CPU.
    pub async fn finish(&self, check: impl AsyncFn() -> Result<()>) -> Result<Usage> {
        let began = Instant::now();
        let mut busy = (Instant::now(), self.usage()?);
        loop {
            sleep(Duration::from_millis(100)).await;
            let usage = self.usage()?;
            if self.has_worked(&busy.1, &usage) {
                busy = (Instant::now(), usage);
            } else if busy.0.elapsed() > Duration::from_secs(1) {
                match check().await {
                    Ok(()) => return Ok(usage),
                    Err(_) if began.elapsed() < PATIENCE => busy.0 = Instant::now(),
                    Err(error) => return Err(error.context(format!("{} left a wrong state", self.contender.label()))),
                }
            }
            ensure!(began.elapsed() < 2 * PATIENCE, "{} never stops working", self.contender.label());
        }
    }

    /// The sum of a metric's series.
    pub async fn metric(&self, name: &str) -> Result<f64> {
        let mut sum = 0.0;
        for (_, port) in &self.processes {
            let text = self.http.get(format!("http://{}/metrics", port.address())).send().await?.text().await?;
            sum += sum_of_series(&text, name, |_| true)?;
        }
        Ok(sum)
    }

    pub async fn reconciles(&self) -> Result<f64> {
        self.metric("controller_runtime_reconcile_total").await
    }

    pub async fn check_has_run(&self, keys: usize) -> Result<()> {
        ensure!(self.reconciles().await? >= keys as f64, "some keys have not run");
        Ok(())
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.processes.iter_mut().try_for_each(|(process, _)| process.signal(signal))
    }
}
