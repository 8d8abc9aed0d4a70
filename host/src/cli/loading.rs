//! The flags of every command that loads plugins.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use futures::future::join_all;

use crate::plugin::{Loaded, Loader, Refusal, scan};
use crate::sandbox::Sandbox;

#[derive(Clone, clap::Args)]
pub struct LoadOptions {
    /// Where compiled plugins and images are kept [default: $XDG_CACHE_HOME/bulkhead, or ~/.cache/bulkhead]
    #[arg(long, env = "BULKHEAD_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// Refuse any plugin whose settings file has no `allow`
    #[arg(long, env = "BULKHEAD_REQUIRE_GRANTS")]
    require_grants: bool,
}

impl LoadOptions {
    pub fn cache_dir(&self) -> Result<PathBuf> {
        let standard = std::env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
        let standard = standard.or_else(|| Some(std::env::home_dir()?.join(".cache"))).map(|it| it.join("bulkhead"));
        self.cache_dir.clone().or(standard).context("there is no home folder for the cache: pass --cache-dir")
    }

    pub fn loader(&self) -> Result<Loader> {
        Ok(Loader { sandbox: Sandbox::new(self.cache_dir()?.join("compiled"))?, require_grants: self.require_grants })
    }

    /// Loads each plugin of a folder, in order of name, with no cluster.
    pub async fn load_all(&self, folder: &Path) -> Result<Vec<Result<Loaded, Refusal>>> {
        let (found, loader) = (scan(folder)?, self.loader()?);
        Ok(join_all(found.values().map(|files| loader.load(files))).await)
    }
}
