//! Components that misbehave before their first reconcile, and the compile cache.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};
use wasm_encoder::Instruction;

use super::handmade::{Handmade, barrage};
use super::stage::*;
use crate::support::*;

/// `bulkhead inspect`, of a plugin that this puts into `folder`.
fn inspect(folder: &Scratch, component: &[u8], settings: &Value) -> Result<Command> {
    folder.write("plugin.yaml", settings.to_string())?;
    let mut command = bulkhead();
    command.arg("inspect").arg(folder.write("plugin.wasm", component)?);
    Ok(command)
}

fn refusal(component: &[u8], settings: Value) -> Result<String> {
    let folder = Scratch::new("plugin")?;
    let output = inspect(&folder, component, &settings)?.output()?;
    ensure!(output.status.code() == Some(1), "inspect ended with {}", output.status);
    Ok(String::from_utf8(output.stderr)?)
}

#[test]
fn one_budget_covers_all_memories_and_tables() -> Result<()> {
    let growing = vec![Instruction::I32Const(200), Instruction::MemoryGrow(1), Instruction::Drop];
    for greedy in [
        Handmade { memories: vec![100; 3], ..Handmade::default() },
        Handmade { memories: vec![100], instances: 3, ..Handmade::default() },
        Handmade { memories: vec![100, 1], start: growing, ..Handmade::default() },
        Handmade { memories: vec![100], tables: vec![1_000_000; 2], ..Handmade::default() },
    ] {
        let refusal = refusal(&greedy.component(), json!({"limits": {"memory": "16Mi"}}))?;
        assert_has(&refusal, &["it needs more than 16.0 MiB of memory (limits.memory)"]);
    }
    Ok(())
}

#[test]
fn what_the_memory_limit_does_not_see_is_bounded_too() -> Result<()> {
    let many_memories = Handmade { memories: vec![0; 9], ..Handmade::default() };
    assert_has(&refusal(&many_memories.component(), json!({}))?, &["memory count too high"]);
    let many_globals = Handmade { globals: 50_000, instances: 200, ..Handmade::default() };
    assert_has(&refusal(&many_globals.component(), json!({}))?, &["instance count too high"]);
    Ok(())
}

#[test]
fn a_row_of_host_calls_that_never_yields_is_cut_short() -> Result<()> {
    assert_has(&refusal(&barrage(), json!({}))?, &["with no loop or function at which it could yield"]);
    Ok(())
}

#[test]
fn a_describe_that_dies_or_asks_too_much_refuses_the_plugin() -> Result<()> {
    let rogue = fs::read(component("rogue"))?;
    let names: Vec<_> = (0..101).map(|number| number.to_string()).collect();
    for (config, cause) in [
        (json!({"atLoad": "panic"}), "describe failed: it aborted"),
        (json!({"atLoad": {"allocate": 1000}}), "describe failed: it needs more than 16.0 MiB"),
        (json!({"secretsIn": ["a", "b"]}), "it has 3 watches, and limits.watches is 2"),
        (json!({"rules": [{"resources": names, "verbs": names}]}), "more than 10000 permissions"),
        (json!({"rules": [rule("a", &"x".repeat(513), &["get"])]}), "a name in its rules has more than 512 bytes"),
    ] {
        let mut settings = json!({"config": config, "limits": {"memory": "16Mi", "watches": 2}});
        settings["config"]["namespace"] = "any".into();
        assert_has(&refusal(&rogue, settings)?, &["plugin.wasm", cause]);
    }
    Ok(())
}

#[test]
#[allow(unsafe_code)]
fn a_plugin_runs_and_grows_with_little_address_space() -> Result<()> {
    let folder = Scratch::new("plugin")?;
    let settings = json!({"config": {"namespace": "any", "atLoad": {"allocate": 40}}});
    let mut command = inspect(&folder, &fs::read(component("rogue"))?, &settings)?;
    let limit = Rlimit { current: Some(3 << 30), maximum: Some(3 << 30) };
    // SAFETY: It makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::As, limit)?)) };
    let output = command.env("RAYON_NUM_THREADS", "2").output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[test]
fn a_damaged_cache_entry_is_replaced_and_native_code_is_no_plugin() -> Result<()> {
    let folder = Scratch::new("plugin")?;
    let plugin = Handmade { export: "other", ..Handmade::default() }.component();
    let cache = folder.path().join("cache");
    let compile = || {
        let output = inspect(&folder, &plugin, &json!({}))?.env("BULKHEAD_CACHE_DIR", &cache).output()?;
        // Only compiled code is asked for its exports.
        assert_has(&String::from_utf8(output.stderr)?, &["it is not a Bulkhead plugin"]);
        only_file(&cache.join("compiled"))
    };
    let entry = compile()?;
    let native = fs::read(&entry)?;
    let inode = fs::metadata(&entry)?.ino();
    assert_eq!(fs::metadata(compile()?)?.ino(), inode);

    for kept in [native.len() / 2, 0] {
        // While it is open, its inode cannot be given to another file.
        let damaged = fs::File::options().write(true).open(&entry)?;
        damaged.set_len(kept as u64)?;
        assert!(fs::read(compile()?)?.len() > kept);
        assert_ne!(fs::metadata(&entry)?.ino(), damaged.metadata()?.ino());
    }
    assert_has(&refusal(&native, json!({}))?, &["it is not a WebAssembly component"]);
    Ok(())
}

fn only_file(folder: &Path) -> Result<PathBuf> {
    match &fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?[..] {
        [only] => Ok(only.path()),
        other => bail!("the cache holds {other:?}"),
    }
}
