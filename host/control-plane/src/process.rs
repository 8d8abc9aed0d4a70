//! Child processes that never outlive their owner.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal};
use tokio::time::{Instant, sleep, timeout_at};

/// Far more than a start or a stop needs, so that a busy machine is no failure.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const TAIL_LINES: usize = 40;

/// A child whose output goes to a file.
///
/// It is killed on drop and, on Linux, when this process dies in any way. It has a process group of its own, so a
/// terminal's Ctrl-C reaches only its owner, which decides what stops when.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    _keeper: mpsc::Sender<()>,
}

impl Process {
    /// Runs a command, appending its standard output and error to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Self> {
        let program = PathBuf::from(command.get_program());
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot open {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
        #[cfg(target_os = "linux")]
        die_with_parent(&mut command);

        // The parent whose death kills the child is a thread. The caller's may end early, so the child gets its own.
        let (keeper, dropped) = mpsc::channel();
        let (report, spawned) = mpsc::channel();
        std::thread::Builder::new().name("keeper".into()).spawn(move || {
            let _ = report.send(command.spawn());
            let _ = dropped.recv();
        })?;
        let child = spawned.recv()?.with_context(|| format!("cannot run {}", program.display()))?;
        let name = program.file_name().unwrap_or_default().display().to_string();
        Ok(Self { name, child, log: log.to_owned(), _keeper: keeper })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal. Fails if the child has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        Ok(rustix::process::kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Sends `SIGTERM` and waits for the child to end. One that takes minutes is killed.
    pub async fn terminate(mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let deadline = Instant::now() + PATIENCE;
        while self.exit_status()?.is_none() && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// How the child ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Fails with the end of the log if the child has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!("{} stopped ({status}); its log ends with:\n{}", self.name, self.log_tail()),
            None => Ok(()),
        }
    }

    /// Repeats a probe until it passes. Fails with the end of the log if the child ends or takes minutes.
    pub async fn wait_until<F: Future<Output = Result<()>>>(&mut self, mut probe: impl FnMut() -> F) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        let mut reason = anyhow!("no answer");
        while Instant::now() < deadline {
            self.ensure_running()?;
            match timeout_at(deadline, probe()).await {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(error)) => reason = error,
                Err(_) => break,
            }
            sleep(POLL_INTERVAL).await;
        }
        bail!("{} is not ready after {PATIENCE:?}: {reason:#}; its log ends with:\n{}", self.name, self.log_tail())
    }

    /// Waits until the child, which `client` leads to, answers at `/readyz`.
    pub async fn wait_until_ready(&mut self, client: &kube::Client) -> Result<()> {
        let probe = || async {
            client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
            Ok(())
        };
        self.wait_until(probe).await
    }

    fn log_tail(&self) -> String {
        let log = std::fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "only the child can ask for its parent-death signal")]
fn die_with_parent(command: &mut Command) {
    use rustix::process::{getpid, getppid, set_parent_process_death_signal};

    let parent = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // No signal comes for a parent that is already dead.
        if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(arm) };
}

#[cfg(test)]
mod tests {
    use rustix::process::{getpgid, test_kill_process};

    use super::*;
    use crate::Scratch;

    fn shell(script: &str, folder: &Scratch) -> Process {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(folder.path());
        Process::spawn(command, &folder.path().join("log")).unwrap()
    }

    #[tokio::test]
    async fn an_early_exit_reports_the_end_of_the_log() {
        let folder = Scratch::new("test").unwrap();
        let mut process = shell("echo first; seq 100; echo bad flag >&2; exit 3", &folder);
        let error = process.wait_until(|| async { bail!("not yet") }).await.unwrap_err().to_string();
        assert!(error.starts_with("sh stopped (exit status: 3)") && error.ends_with("100\nbad flag"), "{error}");
        assert!(!error.contains("first"), "{error}");
    }

    #[tokio::test]
    async fn a_child_outlives_the_thread_that_spawned_it() {
        let folder = Scratch::new("test").unwrap();
        let script = "until [ -e go ]; do sleep 0.05; done; touch alive; exec sleep 600";
        let mut process = std::thread::scope(|scope| scope.spawn(|| shell(script, &folder)).join().unwrap());
        folder.write("go", "").unwrap();
        let alive = folder.path().join("alive");
        process.wait_until(|| async { Ok(alive.metadata().map(drop)?) }).await.unwrap();
    }

    #[test]
    fn a_child_leads_its_own_group_and_dies_on_drop() {
        let folder = Scratch::new("test").unwrap();
        let process = shell("exec sleep 600", &folder);
        let pid = Pid::from_child(&process.child);
        assert_eq!(getpgid(Some(pid)), Ok(pid));
        drop(process);
        assert!(test_kill_process(pid).is_err());
    }
}
