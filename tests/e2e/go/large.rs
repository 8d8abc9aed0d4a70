//! A Go plugin takes long to compile, and the host goes on meanwhile.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::operator::built;
use crate::guests::stage::Stage;
use crate::support::*;

/// A compiler that cannot finish, however fast the machine is.
struct Stopped(Pid);

impl Drop for Stopped {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::KILL);
    }
}

fn stop_compiler(host: &Host) -> Result<Stopped> {
    let threads = fs::read_dir(format!("/proc/{}/task", host.id()))?.flatten();
    let children: String = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()).collect();
    let child = children.split_whitespace().next().context("the host has no child")?;
    // Until it runs the new program, the host's thread waits for it.
    ensure!(fs::read_to_string(format!("/proc/{child}/cmdline"))?.contains("compile-component"), "it is starting");
    let child = Pid::from_raw(child.parse()?).context("a process")?;
    kill_process(child, Signal::STOP)?;
    Ok(Stopped(child))
}

#[tokio::test]
#[ignore = "needs Go: run `make test-go`"]
async fn compiling_shows_progress_stays_in_the_budget_and_holds_up_no_other_plugin() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.host.own_cache();
    // That is less than the compiler would ask for.
    stage.host.args(["--memory-budget", "1Gi", "--compiler", "winch"]);
    stage.host.write("large.wasm", built("webhooks.wasm")?).spawn();
    stage.host.expect_log(&["compiling a large component"]).await;
    let _compiler = eventually("the compiler runs", async || stop_compiler(&stage.host)).await;

    stage.order("small", "small", &json!({"say": "here"})).await;
    stage.install("small", json!({}));
    stage.expect_answer("small", json!({"result": "here"})).await;
    stage.host.expect_log(&["still compiling"]).await;
    let taken = stage.host.metrics().await?.sum("bulkhead_memory_used_bytes", &[("use", "compiler")])?;
    assert!(taken > 0.0 && taken < f64::from(1 << 30), "{taken}");
    Ok(())
}
