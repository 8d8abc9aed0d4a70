//! Compiles components in a child process, into a cache on disk that the host maps.
//!
//! The compiler takes hundreds of megabytes and does not give them back, and a component could make it crash or hang.
//! In a child, none of that touches the host.
//!
//! The cache's code is for this very CPU. Code that is compiled ahead runs on some other, so it assumes the least.
//!
//! Hosts may share the cache. On a network file system, a file that one replaces or removes vanishes from under another
//! that has mapped it. So a host holds a shared lock on each entry that it has mapped, and a locked entry is left alone.

use std::convert::Infallible;
use std::fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use bulkhead_budget::Budget;
use bytesize::ByteSize;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

use crate::Compiler;
use crate::compiler::{self, INVALID, LARGE_BYTES};
use crate::input::Input;
use bulkhead_telemetry::metrics::METRICS;

const COMPILERS_AT_ONCE: usize = 2;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// Past this, the entries that were used longest ago go.
const CACHE_BYTES: u64 = 2 << 30;

/// Keeps an entry in the cache while it is mapped.
#[derive(Clone)]
pub struct EntryLock {
    _file: Arc<File>,
}

pub struct CompileCache {
    compiler: Compiler,
    engine: Engine,
    folder: PathBuf,
    precompiled: Option<PathBuf>,
    /// Of all that makes compiled code fit this engine and this CPU.
    compatibility: u64,
    compilers: Semaphore,
    large_turn: Semaphore,
}

impl CompileCache {
    pub fn new(compiler: Compiler, engine: Engine, folder: PathBuf) -> Result<Self> {
        let advice = || format!("cannot use the cache folder {}; choose another with --cache-dir", folder.display());
        let folder = trusted_folder(&folder).with_context(advice)?;
        let mut hasher = DefaultHasher::new();
        // Users who share a folder do not trust each other's entries, so each has its own.
        rustix::process::geteuid().as_raw().hash(&mut hasher);
        compiler.hash(&mut hasher);
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let compilers = Semaphore::new(COMPILERS_AT_ONCE);
        Ok(Self {
            compiler,
            engine,
            folder,
            precompiled: None,
            compatibility: hasher.finish(),
            compilers,
            large_turn: Semaphore::new(1),
        })
    }

    pub fn with_precompiled(self, precompiled: Option<PathBuf>) -> Result<Self> {
        if let Some(folder) = &precompiled {
            let trusted = || ensure_trusted(&fs::metadata(folder)?);
            trusted().with_context(|| format!("cannot use --precompiled {}", folder.display()))?;
        }
        Ok(Self { precompiled, ..self })
    }

    pub async fn get(&self, digest: &str, input: &mut Input, budget: &Arc<Budget>) -> Result<(Component, EntryLock)> {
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
        let component = input.move_to_disk(&self.folder).await;
        let component =
            component.with_context(|| format!("cannot write to the cache folder {}", self.folder.display()))?;
        let bytes = component.metadata()?.len();
        tokio::select! {
            compiled = self.fill(&entry, digest, &component, budget) => compiled,
            never = report_progress(digest, bytes) => match never {},
        }
    }

    async fn fill(
        &self,
        entry: &Path,
        digest: &str,
        component: &File,
        budget: &Arc<Budget>,
    ) -> Result<(Component, EntryLock)> {
        let is_large = component.metadata()?.len() >= LARGE_BYTES;
        let _turn = if is_large { Some(self.large_turn.acquire().await) } else { None };
        let _compiler = self.compilers.acquire().await;
        // Another plugin may be the same component.
        if let Ok(component) = self.map(entry) {
            return Ok(component);
        }
        // If there is an entry, it is damaged.
        remove_unless_mapped(entry);
        let began = Instant::now();
        compiler::run(self.compiler, component, entry, budget).await?;
        METRICS.compilations.with_label_values::<&str>(&[]).inc();
        tracing::info!(digest, took = ?began.elapsed(), compiler = %self.compiler, "compiled a component");
        self.map(entry)
    }

    #[allow(unsafe_code)]
    fn map(&self, entry: &Path) -> Result<(Component, EntryLock)> {
        let file = File::open(entry)?;
        // A file system that has no locks is used without them.
        if let Err(removing @ TryLockError::WouldBlock) = file.try_lock_shared() {
            bail!(io::Error::from(removing));
        }
        ensure_trusted(&file.metadata()?)?;
        // SAFETY: The entry is native code and is trusted as such. Only this user, root or the folder's group (a pod's
        // `fsGroup`) can write there, and our compiler completes each entry before naming it and never changes it.
        let component = unsafe { Component::deserialize_file(&self.engine, entry) }?;
        _ = file.set_modified(SystemTime::now());
        Ok((component, EntryLock { _file: Arc::new(file) }))
    }
}

/// Says at once that a large component is being compiled, and of any that it still is.
async fn report_progress(digest: &str, bytes: u64) -> Infallible {
    let began = Instant::now();
    let size = ByteSize(bytes);
    if bytes >= LARGE_BYTES {
        tracing::info!(digest, %size, "compiling a large component; `bulkhead precompile` can do that ahead");
    }
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        tracing::info!(digest, %size, seconds = began.elapsed().as_secs(), "still compiling");
    }
}

/// Many network volumes give every file one owner, or let everyone write. Native code is then kept elsewhere.
fn trusted_folder(wanted: &Path) -> Result<PathBuf> {
    let create = |folder: &Path| {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        fs::metadata(folder)
    };
    let Err(distrust) = ensure_trusted(&create(wanted)?) else { return Ok(wanted.into()) };
    let private = std::env::temp_dir().join(format!("bulkhead-compiled-{}", rustix::process::geteuid().as_raw()));
    if !create(&private).is_ok_and(|metadata| ensure_trusted(&metadata).is_ok() && !private.is_symlink()) {
        return Err(distrust);
    }
    tracing::warn!(folder = ?wanted, instead = ?private, "another user can write the cache, so no code is kept there");
    Ok(private)
}

fn ensure_trusted(metadata: &Metadata) -> Result<()> {
    let owned = metadata.uid() == 0 || metadata.uid() == rustix::process::geteuid().as_raw();
    ensure!(owned && metadata.mode() & 0o002 == 0, "it holds native code, and another user can write to it");
    Ok(())
}

/// The child's side: compiles the component on standard input into the cache entry `entry`.
pub fn compile_standard_input(compiler: Compiler, entry: &Path, memory: u64) -> Result<()> {
    compiler::confine(memory);
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let code = compile(&compiler.engine()?, &bytes)?;
    let folder = entry.parent().context("the entry has no folder")?;
    let write = || {
        evict(folder, CACHE_BYTES)?;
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
        let entry = precompiled_entry(folder, &hex::encode(Sha256::digest(bytes)));
        // It may be that of another version of the host.
        remove_unless_mapped(&entry);
        store(&code, folder, &entry)
    };
    write().with_context(|| format!("cannot write to {}", folder.display()))
}

/// Naming a target stops the compiler from using the features that it finds on this CPU.
fn baseline_config() -> Result<Config> {
    let mut config = Compiler::Cranelift.config();
    config.target(&format!("{}-unknown-linux-gnu", std::env::consts::ARCH))?;
    Ok(config)
}

/// wasmtime itself refuses an entry that another version of it has made.
fn precompiled_entry(folder: &Path, digest: &str) -> PathBuf {
    folder.join(format!("{digest}.cwasm"))
}

fn compile(engine: &Engine, bytes: &[u8]) -> Result<Vec<u8>> {
    let code = engine.precompile_component(bytes);
    code.map_err(|error| anyhow!("{INVALID}: {}", error.root_cause()))
}

/// The folder decides who may read an entry: an image's is written by one user and read by another.
fn store(code: &[u8], folder: &Path, entry: &Path) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(code)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(entry) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error.into()),
        // Another host may have been first, and may have mapped its own by now.
        _ => Ok(()),
    }
}

fn remove_unless_mapped(entry: &Path) {
    // NFS gives an exclusive lock only to a writer.
    if let Ok(file) = File::options().write(true).open(entry)
        && !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
    {
        _ = fs::remove_file(entry);
    }
}

fn evict(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| entry.metadata().ok().map(|it| (it.mtime(), it.len(), entry.path()));
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > most_bytes {
            remove_unless_mapped(&path);
        }
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    fn cache_in(folder: &Path, compiler: Compiler) -> Result<CompileCache> {
        CompileCache::new(compiler, compiler.engine()?, folder.into())
    }

    #[test]
    fn the_code_of_one_compiler_is_never_taken_for_that_of_the_other() -> Result<()> {
        let volume = tempfile::tempdir()?;
        let cranelift = cache_in(volume.path(), Compiler::Cranelift)?;
        let winch = cache_in(volume.path(), Compiler::Winch)?;
        assert_ne!(cranelift.compatibility, winch.compatibility);

        let entry = volume.path().join("misnamed.cwasm");
        store(&compile(&winch.engine, EMPTY_COMPONENT)?, volume.path(), &entry)?;
        assert!(winch.map(&entry).is_ok());
        assert!(cranelift.map(&entry).is_err());
        Ok(())
    }

    #[tokio::test]
    #[allow(unsafe_code)]
    async fn precompiled_code_loads_on_a_cpu_with_no_optional_feature() -> Result<()> {
        let cache = tempfile::tempdir()?;
        let ahead = tempfile::tempdir()?;
        let mut config = baseline_config()?;
        // SAFETY: Denying a feature only makes wasmtime refuse code that uses it.
        unsafe { config.detect_host_feature(|_| Some(false)) };
        let plain = CompileCache::new(Compiler::Cranelift, Engine::new(&config)?, cache.path().into())?;
        let plain = plain.with_precompiled(Some(ahead.path().into()))?;
        let digest = hex::encode(Sha256::digest(EMPTY_COMPONENT));
        let entry = precompiled_entry(ahead.path(), &digest);

        store(&compile(&Compiler::Cranelift.engine()?, EMPTY_COMPONENT)?, ahead.path(), &entry)?;
        assert!(plain.map(&entry).is_err() || !cfg!(target_arch = "x86_64"), "code for this CPU would have done");
        precompile(EMPTY_COMPONENT, ahead.path())?;
        plain
            .get(&digest, &mut Input::InMemory(Arc::new(EMPTY_COMPONENT)), &Budget::new(Budget::SMALLEST))
            .await
            .map(drop)
    }

    #[test]
    fn a_volume_that_anyone_can_write_is_passed_over() -> Result<()> {
        let volume = tempfile::tempdir()?;
        fs::set_permissions(&volume, Permissions::from_mode(0o777))?;
        assert_ne!(cache_in(volume.path(), Compiler::Cranelift)?.folder, volume.path());
        Ok(())
    }

    #[test]
    fn code_that_a_host_has_mapped_is_neither_replaced_nor_evicted() -> Result<()> {
        let volume = tempfile::tempdir()?;
        let cache = cache_in(volume.path(), Compiler::Cranelift)?;
        let code = compile(&cache.engine, EMPTY_COMPONENT)?;
        let entry = volume.path().join("entry.cwasm");
        store(&code, volume.path(), &entry)?;
        let mapped = cache.map(&entry)?;
        let inode = fs::metadata(&entry)?.ino();

        store(&code, volume.path(), &entry)?;
        evict(volume.path(), 0)?;
        assert_eq!(fs::metadata(&entry)?.ino(), inode);

        drop(mapped);
        evict(volume.path(), 0)?;
        assert!(!entry.exists());
        Ok(())
    }
}
