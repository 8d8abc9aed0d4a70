//! Compiles components in a child process, into a cache on disk that the host maps.
//!
//! The compiler takes hundreds of megabytes and does not give them back, and a component could make it crash or hang.
//! In a child, none of that touches the host.
//!
//! The cache's code is for this very CPU. Code that is compiled ahead runs on some other, so it assumes the least.

use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use rustix::process::{Resource, Rlimit};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

use bulkhead_telemetry::metrics::METRICS;

const COMPILERS_AT_ONCE: usize = 2;
const COMPILER_TIME: Duration = Duration::from_secs(900);
const COMPILER_MEMORY: u64 = 8 << 30;
/// Past this, the entries that were used longest ago go.
const CACHE_BYTES: u64 = 2 << 30;

pub struct CompileCache {
    engine: Engine,
    folder: PathBuf,
    precompiled: Option<PathBuf>,
    /// Of all that makes compiled code fit this engine and this CPU.
    compatibility: u64,
    compilers: Semaphore,
}

impl CompileCache {
    pub fn new(engine: Engine, folder: PathBuf) -> Result<Self> {
        let advice = || format!("cannot use the cache folder {}; choose another with --cache-dir", folder.display());
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(advice)?;
        ensure_trusted(&folder).with_context(advice)?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let compilers = Semaphore::new(COMPILERS_AT_ONCE);
        Ok(Self { engine, folder, precompiled: None, compatibility: hasher.finish(), compilers })
    }

    pub fn with_precompiled(self, precompiled: Option<PathBuf>) -> Result<Self> {
        if let Some(folder) = &precompiled {
            ensure_trusted(folder).with_context(|| format!("cannot use --precompiled {}", folder.display()))?;
        }
        Ok(Self { precompiled, ..self })
    }

    pub async fn get(&self, digest: &str, bytes: Vec<u8>) -> Result<Component> {
        if let Some(entry) = self.precompiled.as_ref().map(|it| precompiled_entry(it, digest)).filter(|it| it.exists())
        {
            match self.map(&entry) {
                Ok(component) => return Ok(component),
                Err(error) => tracing::warn!(?entry, error = format!("{error:#}"), "precompiled code is unusable"),
            }
        }
        let entry = self.folder.join(format!("{digest}-{:016x}.cwasm", self.compatibility));
        if let Ok(component) = self.map(&entry) {
            return Ok(component);
        }
        let _compiler = self.compilers.acquire().await;
        // Another plugin may be the same component.
        if let Ok(component) = self.map(&entry) {
            return Ok(component);
        }
        let began = Instant::now();
        let compiled = tokio::time::timeout(COMPILER_TIME, run_compiler(bytes, &entry)).await;
        compiled.map_err(|_| anyhow!("compiling it took more than {COMPILER_TIME:?}"))??;
        METRICS.compilations.with_label_values::<&str>(&[]).inc();
        tracing::info!(digest, took = ?began.elapsed(), "compiled a component");
        self.map(&entry)
    }

    #[allow(unsafe_code)]
    fn map(&self, entry: &Path) -> Result<Component> {
        ensure_trusted(entry)?;
        // SAFETY: The entry is native code and is trusted as such. Only this user, root or the folder's group (a pod's
        // `fsGroup`) can write there, and our compiler completes each entry before naming it and never changes it.
        let component = unsafe { Component::deserialize_file(&self.engine, entry) }?;
        _ = File::open(entry).and_then(|file| file.set_modified(SystemTime::now()));
        Ok(component)
    }
}

fn ensure_trusted(path: &Path) -> Result<()> {
    let metadata = fs::metadata(path)?;
    let owned = metadata.uid() == 0 || metadata.uid() == rustix::process::geteuid().as_raw();
    ensure!(owned && metadata.mode() & 0o002 == 0, "it holds native code, and another user can write to it");
    Ok(())
}

async fn run_compiler(bytes: Vec<u8>, entry: &Path) -> Result<()> {
    // This name leads to the running program even after its file has been replaced.
    let host = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(host);
    command.arg("compile-component").arg(entry).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().context("cannot start the compiler")?;
    if let Some(mut input) = child.stdin.take() {
        // If the compiler ends early, its own words say why.
        _ = input.write_all(&bytes).await;
    }
    drop(bytes);
    let output = child.wait_with_output().await?;
    if output.status.success() {
        return Ok(());
    }
    match String::from_utf8_lossy(&output.stderr).lines().next() {
        Some(cause) => bail!("{}", cause.trim_start_matches("error: ")),
        None => bail!("the compiler ended with {}", output.status),
    }
}

/// The child's side: compiles the component on standard input into the cache entry `entry`.
pub fn compile_standard_input(entry: &Path) -> Result<()> {
    _ = rustix::process::nice(5);
    _ = rustix::process::setrlimit(
        Resource::Data,
        Rlimit { current: Some(COMPILER_MEMORY), maximum: Some(COMPILER_MEMORY) },
    );
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let code = compile(&crate::engine()?, &bytes)?;
    let folder = entry.parent().context("the entry has no folder")?;
    let write = || {
        evict(folder)?;
        store(&code, folder, entry)
    };
    write().with_context(|| format!("cannot write to the cache folder {}", folder.display()))
}

/// Compiles a component into `folder`, in this process, for Linux on any CPU of this architecture.
pub fn precompile(bytes: &[u8], folder: &Path) -> Result<()> {
    crate::check_header(bytes)?;
    let code = compile(&Engine::new(&baseline_config()?)?, bytes)?;
    let write = || {
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        store(&code, folder, &precompiled_entry(folder, &hex::encode(Sha256::digest(bytes))))
    };
    write().with_context(|| format!("cannot write to {}", folder.display()))
}

/// Naming a target stops the compiler from using the features that it finds on this CPU.
fn baseline_config() -> Result<Config> {
    let mut config = crate::config();
    config.target(&format!("{}-unknown-linux-gnu", std::env::consts::ARCH))?;
    Ok(config)
}

/// wasmtime itself refuses an entry that another version of it has made.
fn precompiled_entry(folder: &Path, digest: &str) -> PathBuf {
    folder.join(format!("{digest}.cwasm"))
}

fn compile(engine: &Engine, bytes: &[u8]) -> Result<Vec<u8>> {
    let code = engine.precompile_component(bytes);
    code.map_err(|error| anyhow!("it is not a whole and valid component: {}", error.root_cause()))
}

/// The folder decides who may read an entry: an image's is written by one user and read by another.
fn store(code: &[u8], folder: &Path, entry: &Path) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(code)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    draft.as_file().sync_all()?;
    draft.persist(entry)?;
    Ok(())
}

/// A host that has mapped an entry keeps it, removed or not.
fn evict(folder: &Path) -> std::io::Result<()> {
    let describe = |entry: fs::DirEntry| entry.metadata().ok().map(|it| (it.mtime(), it.len(), entry.path()));
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > CACHE_BYTES {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[tokio::test]
    #[allow(unsafe_code)]
    async fn precompiled_code_loads_on_a_cpu_with_no_optional_feature() -> Result<()> {
        let cache = tempfile::tempdir()?;
        let ahead = tempfile::tempdir()?;
        let mut config = baseline_config()?;
        // SAFETY: Denying a feature only makes wasmtime refuse code that uses it.
        unsafe { config.detect_host_feature(|_| Some(false)) };
        let plain = CompileCache::new(Engine::new(&config)?, cache.path().into())?;
        let plain = plain.with_precompiled(Some(ahead.path().into()))?;
        let digest = hex::encode(Sha256::digest(EMPTY_COMPONENT));
        let entry = precompiled_entry(ahead.path(), &digest);

        store(&compile(&crate::engine()?, EMPTY_COMPONENT)?, ahead.path(), &entry)?;
        assert!(plain.map(&entry).is_err() || !cfg!(target_arch = "x86_64"), "code for this CPU would have done");
        precompile(EMPTY_COMPONENT, ahead.path())?;
        plain.get(&digest, Vec::new()).await.map(drop)
    }
}
