//! The flags of every command that loads plugins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use bytesize::ByteSize;
use futures::future::join_all;

use bulkhead_budget::Budget;
use bulkhead_oci::Images;
use bulkhead_sandbox::{Compiler, Sandbox};
use bulkhead_supervisor::{Loaded, Loader, Logins, Refusal, Sources, TrustedKeys, namespace_name, scan};

use super::registry::RegistryFlags;

#[derive(Clone, Default, clap::Args)]
pub struct LoadFlags {
    /// Where compiled plugins and images are kept [default: $XDG_CACHE_HOME/bulkhead, or ~/.cache/bulkhead]
    #[arg(long, env = "BULKHEAD_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// A folder from `bulkhead precompile`, which is looked in before the cache and never written
    #[arg(long, env = "BULKHEAD_PRECOMPILED", value_name = "DIR")]
    precompiled: Option<PathBuf>,

    /// `cranelift` makes the fastest code, and `winch` is done much sooner [default: winch for dev, else cranelift]
    #[arg(long, env = "BULKHEAD_COMPILER", value_name = "NAME", conflicts_with = "precompiled")]
    compiler: Option<Compiler>,

    /// The most memory for the host, its plugins and the compiler together, such as 512Mi [default: nine tenths of the
    /// cgroup's limit, or else half of the machine's memory]
    #[arg(long, env = "BULKHEAD_MEMORY_BUDGET", value_name = "SIZE", value_parser = memory_budget)]
    memory_budget: Option<ByteSize>,

    /// Refuse any plugin whose settings file has no `allow`
    #[arg(long, env = "BULKHEAD_REQUIRE_GRANTS")]
    require_grants: bool,

    /// A PEM file of public keys, or a folder of them; a plugin from a registry must have a cosign signature by one
    #[arg(long, env = "BULKHEAD_TRUSTED_KEYS", value_name = "PATH")]
    trusted_keys: Option<PathBuf>,

    /// For a command that shows what a plugin declares, and runs none.
    #[arg(skip)]
    describes_only: bool,

    #[command(flatten)]
    images: RegistryFlags,
}

/// All the flags of a command that only reads a folder.
#[derive(clap::Args)]
pub struct FolderFlags {
    /// The folder of `.wasm` plugins and their settings files
    #[arg(long, env = "BULKHEAD_PLUGINS", value_name = "DIR")]
    pub plugins: PathBuf,

    #[command(flatten)]
    pub load: LoadFlags,
}

/// Where a host takes its plugins from.
#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct OriginFlags {
    /// The folder of `.wasm` plugins and their settings files; a host follows its changes as they happen
    #[arg(long, env = "BULKHEAD_PLUGINS", value_name = "DIR")]
    pub plugins: Option<PathBuf>,

    /// The namespace whose Plugin objects the host runs, beside the plugins of its folder
    #[arg(long, env = "BULKHEAD_PLUGIN_NAMESPACE", value_name = "NAMESPACE", value_parser = namespace_name)]
    pub plugin_namespace: Option<String>,
}

impl LoadFlags {
    pub fn new(cache_dir: Option<PathBuf>, compiler: Compiler) -> Self {
        Self { cache_dir, compiler: Some(compiler), ..Self::default() }
    }

    /// Changes the default, unless there is code that needs no compiling at all.
    pub fn prefer(&mut self, compiler: Compiler) {
        if self.precompiled.is_none() {
            self.compiler.get_or_insert(compiler);
        }
    }

    pub fn only_describing(self) -> Self {
        Self { describes_only: true, ..self }
    }

    pub fn cache_dir(&self) -> Result<PathBuf> {
        let standard = std::env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
        let standard = standard.or_else(|| Some(std::env::home_dir()?.join(".cache"))).map(|it| it.join("bulkhead"));
        self.cache_dir.clone().or(standard).context("there is no home folder for the cache: pass --cache-dir")
    }

    pub fn loader(&self) -> Result<Loader> {
        let cache_dir = self.cache_dir()?;
        let require_grants = self.require_grants;
        let budget = Budget::new(self.memory_budget.unwrap_or_else(Budget::default_size));
        let sandbox = Sandbox::new(cache_dir.join("compiled"), budget, self.compiler.unwrap_or_default())?;
        let sandbox = sandbox.with_precompiled(self.precompiled.clone())?;
        let sources = Sources {
            images: Images::new(cache_dir, self.images.clone().into())?,
            logins: Logins::DockerConfig,
            trusted_keys: self.trusted_keys.as_deref().map(TrustedKeys::read).transpose()?.map(Arc::new),
        };
        Ok(Loader { sandbox, sources, require_grants, describes_only: self.describes_only })
    }

    /// Loads each plugin of a folder, in order of name, with no cluster.
    pub async fn load_all(&self, folder: Option<&Path>) -> Result<Vec<Result<Loaded, Refusal>>> {
        let Some(folder) = folder else { return Ok(Vec::new()) };
        let found = scan(folder)?;
        let loader = self.loader()?;
        Ok(join_all(found.values().map(|files| loader.load(files))).await)
    }
}

fn memory_budget(text: &str) -> Result<ByteSize, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size >= Budget::SMALLEST => Ok(size),
        _ => Err(format!("it must be a size of at least {}, such as 512Mi or 2Gi", Budget::SMALLEST)),
    }
}
