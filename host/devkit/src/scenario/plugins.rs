//! The builds that scenarios run: the one under test, and those that their steps name.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use serde_json::Value;

use super::webhooks::Webhooks;
use bulkhead_control_plane::Scratch;
use bulkhead_supervisor::{Files, Loader};

pub struct Plugins {
    /// That of the plugin under test.
    pub(super) name: String,
    /// Has each host find the code that `loader` has compiled, and serve webhooks.
    pub(super) host_environment: Vec<(&'static str, OsString)>,
    under_test: PathBuf,
    loader: Loader,
    webhooks: Webhooks,
    folder: Scratch,
}

/// A build with settings that it accepts.
#[derive(Clone)]
pub struct Plugin {
    pub name: String,
    pub component: PathBuf,
    pub settings: Value,
    pub crds: Vec<Value>,
}

impl Plugins {
    /// Copies the component, so that a build in the meantime does not change what is tested.
    pub fn new(component: &Path, loader: Loader, mut host_environment: Vec<(&'static str, OsString)>) -> Result<Self> {
        let folder = Scratch::new("plugins")?;
        let name = name_of(component);
        let under_test = folder.path().join(format!("{name}.wasm"));
        fs::copy(component, &under_test).with_context(|| format!("cannot read {}", component.display()))?;
        let webhooks = Webhooks::new()?;
        host_environment.extend(webhooks.host_environment());
        Ok(Self { name, host_environment, under_test, loader, webhooks, folder })
    }

    /// Compiles a build, or else the one under test, so that the host finds it in the cache.
    pub(super) async fn load(&self, name: &str, build: Option<&Path>, settings: Value) -> Result<Plugin> {
        let component = build.unwrap_or(&self.under_test);
        let settings_file = self.folder.write("settings", bulkhead_yaml::to_string(&settings))?;
        let mut files = Files::of_component(component, Some(&settings_file));
        files.name = name.into();
        let loaded = self.loader.load(&files).await.map_err(|refusal| {
            let folder = format!("{}/", self.folder.path().display());
            anyhow!("the plugin is refused: {}", refusal.to_string().replace(&folder, ""))
        })?;
        Ok(Plugin { name: name.into(), component: component.into(), settings, crds: self.webhooks.crds_of(&loaded)? })
    }
}

pub fn name_of(component: &Path) -> String {
    component.file_stem().unwrap_or_default().to_string_lossy().into()
}
