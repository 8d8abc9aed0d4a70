//! Runs plugins as WebAssembly components, within their limits. This is the only user of wasmtime.

mod arguments;
mod backtrace;
mod bindings;
mod compile;
mod compiler;
mod convert;
mod engine;
mod footprint;
mod guest;
mod handles;
mod imports;
mod input;
mod lanes;
mod memory;
mod neighbours;
mod output;
mod resident;
mod reviewer;
mod state;
mod ticker;
mod turn;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use bulkhead_budget::Budget;
pub use compile::{compile_standard_input, precompile};
pub use engine::Compiler;
pub use guest::Guest;
pub use resident::Order;
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, HasSelf, Linker};

use self::bindings::{Plugin, PluginPre};
use self::compile::{CompileCache, EntryLock};
use self::footprint::Footprint;
use self::input::Input;
use self::lanes::Lanes;
use self::state::State;

/// A component in any language fits several times over.
pub const LARGEST_COMPONENT: u64 = 128 << 20;

const EXPORT: &str = "bulkhead:controller/reconciler@";
const CONTRACT_VERSION: &str = "0.1";

pub struct Sandbox {
    cranelift: Backend,
    /// If it is there, Cranelift gets only what it cannot compile.
    winch: Option<Backend>,
    budget: Arc<Budget>,
    lanes: Arc<Lanes>,
}

/// An engine runs only the code of its own compiler.
struct Backend {
    linker: Linker<State>,
    cache: CompileCache,
}

/// A compiled and linked plugin.
#[derive(Clone)]
pub struct Program {
    /// Of the component's bytes, as `sha256:…`.
    pub digest: String,
    linked: PluginPre<State>,
    footprint: Footprint,
    lanes: Arc<Lanes>,
    _lock: EntryLock,
}

impl Backend {
    fn new(compiler: Compiler, cache_dir: PathBuf) -> Result<Self> {
        let engine = compiler.engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        Ok(Self { linker, cache: CompileCache::new(compiler, engine, cache_dir)? })
    }
}

impl Sandbox {
    /// Compiled code is kept in `cache_dir`, unless someone else can write there.
    pub fn new(cache_dir: PathBuf, budget: Arc<Budget>, compiler: Compiler) -> Result<Self> {
        let winch = (compiler == Compiler::Winch).then(|| Backend::new(compiler, cache_dir.clone())).transpose()?;
        let cranelift = Backend::new(Compiler::Cranelift, cache_dir)?;
        let engines = winch.iter().chain([&cranelift]).map(|backend| backend.linker.engine().clone());
        let lanes = Arc::new(Lanes::new(engines.collect())?);
        Ok(Self { cranelift, winch, budget, lanes })
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    /// Takes code from a folder that [`precompile`] has filled, before the cache.
    pub fn with_precompiled(mut self, folder: Option<PathBuf>) -> Result<Self> {
        self.cranelift.cache = self.cranelift.cache.with_precompiled(folder)?;
        Ok(self)
    }

    /// Where reconciles are to start, one for each thread: never on the runtime that serves watches and probes.
    pub fn runtimes(&self) -> &[tokio::runtime::Handle] {
        self.lanes.fast()
    }

    /// Compiles a component, unless that has been done before, and links it.
    ///
    /// It drops `bytes` before it waits for the compiler, so they may count against the memory budget.
    pub async fn load(&self, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Program> {
        check_header(bytes.as_ref())?;
        let examine = || (hex::encode(Sha256::digest(bytes.as_ref())), footprint::of(bytes.as_ref()), bytes);
        let (digest, footprint, bytes) = tokio::task::spawn_blocking(examine).await?;
        let (linker, (component, lock)) = self.compile(&digest, Input::InMemory(Arc::new(bytes))).await?;
        check_contract(&component)?;
        let linked = linker.instantiate_pre(&component).map_err(anyhow::Error::from);
        let linked = PluginPre::new(linked.context("it imports something that this host does not offer")?);
        let linked = linked.map_err(anyhow::Error::from).context("its exports do not match the contract")?;
        Ok(Program { digest: format!("sha256:{digest}"), linked, footprint, lanes: self.lanes.clone(), _lock: lock })
    }

    async fn compile(&self, digest: &str, mut input: Input) -> Result<(&Linker<State>, (Component, EntryLock))> {
        if let Some(Backend { linker, cache }) = &self.winch {
            match cache.get(digest, &mut input, &self.budget).await {
                Ok(compiled) => return Ok((linker, compiled)),
                Err(error) => tracing::debug!(digest, error = format!("{error:#}"), "Winch leaves it to Cranelift"),
            }
        }
        let Backend { linker, cache } = &self.cranelift;
        Ok((linker, cache.get(digest, &mut input, &self.budget).await?))
    }
}

impl Program {
    pub fn can_review(&self) -> bool {
        reviewer::Reviewer::is_exported_by(self.linked.instance_pre().component())
    }
}

fn check_header(bytes: &[u8]) -> Result<()> {
    ensure!(bytes.len() as u64 <= LARGEST_COMPONENT, "it is larger than {} MiB", LARGEST_COMPONENT >> 20);
    match bytes {
        [] => bail!("the file is empty"),
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(()),
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            bail!("it is a core module, not a component: build it for wasm32-wasip2, or link it with wasm-component-ld")
        }
        _ => bail!("it is not a WebAssembly component"),
    }
}

fn check_contract(component: &Component) -> Result<()> {
    let engine = component.engine();
    let type_ = component.component_type();
    let version = type_.exports(engine).find_map(|(name, _)| name.strip_prefix(EXPORT));
    let version =
        version.ok_or_else(|| anyhow!("it is not a Bulkhead plugin: it does not export {EXPORT}{CONTRACT_VERSION}"))?;
    let compatible = version.strip_prefix(CONTRACT_VERSION).is_some_and(|patch| patch.starts_with('.'));
    ensure!(compatible, "it was built for version {version} of the contract, and this host has {CONTRACT_VERSION}");
    Ok(())
}
