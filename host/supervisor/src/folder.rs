//! Which plugins a folder holds.
//!
//! The folder is looked at again and again rather than watched. That sees through a ConfigMap volume's swap of links,
//! works on any file system, and tells a file that is still being written from one that has settled.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

/// A change takes effect once two scans in a row have seen it.
const SCAN_INTERVAL: Duration = Duration::from_millis(300);

/// A file, and enough of its metadata to tell that it has changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Stamped {
    path: PathBuf,
    /// None for a link that leads nowhere.
    stamp: Option<(u64, u64, i64, i64)>,
}

impl Stamped {
    fn of(path: PathBuf) -> Self {
        Self { stamp: fs::metadata(&path).ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec())), path }
    }
}

/// The files of one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files {
    pub name: String,
    components: Vec<Stamped>,
    settings: Vec<Stamped>,
}

impl Files {
    /// A component, with the given settings file or else the one beside it.
    pub fn of_component(component: &Path, settings: Option<&Path>) -> Self {
        let beside = ["yaml", "yml"].map(|extension| component.with_extension(extension));
        let settings: Vec<_> =
            settings.map_or_else(|| beside.into_iter().filter(|it| it.exists()).collect(), |it| vec![it.into()]);
        Self {
            name: component.file_stem().unwrap_or_default().to_string_lossy().into(),
            components: vec![Stamped::of(component.into())],
            settings: settings.into_iter().map(Stamped::of).collect(),
        }
    }

    pub fn component(&self) -> Result<Option<&Path>> {
        at_most_one(&self.components)
    }

    pub fn settings(&self) -> Result<Option<&Path>> {
        at_most_one(&self.settings)
    }

    /// Where its settings file is, or would be.
    pub(crate) fn settings_path(&self) -> PathBuf {
        let beside = || self.components.first().map(|component| component.path.with_extension("yaml"));
        self.settings.first().map(|file| file.path.clone()).or_else(beside).unwrap_or_default()
    }

    /// Since the scan. What was read from the file may then be only a part of it.
    pub(crate) async fn settings_have_changed(&self) -> bool {
        let scanned = self.settings.clone();
        let compare = move || scanned.iter().any(|file| Stamped::of(file.path.clone()) != *file);
        tokio::task::spawn_blocking(compare).await.unwrap_or(true)
    }
}

/// The name goes into labels, headers and field managers.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let rule = "1 to 50 letters, digits, hyphens, underscores and dots";
    ensure!(plain && (1..=50).contains(&name.len()), "a plugin's name must be {rule}: rename {name:?}");
    Ok(())
}

fn at_most_one(files: &[Stamped]) -> Result<Option<&Path>> {
    match files {
        [one, other, ..] => bail!("both {} and {} exist: remove one", one.path.display(), other.path.display()),
        _ => Ok(files.first().map(|file| file.path.as_path())),
    }
}

/// By name. Hidden files, and those that are neither components nor settings, are passed over.
pub fn scan(folder: &Path) -> Result<BTreeMap<String, Files>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = paths.with_context(|| format!("cannot read the plugin folder {}", folder.display()))?;
    paths.sort();
    let mut found = BTreeMap::<String, Files>::new();
    for path in paths {
        let (Some(stem), Some(extension)) = (path.file_stem(), path.extension()) else { continue };
        let name = stem.to_string_lossy().into_owned();
        let extension = extension.to_ascii_lowercase();
        let is_component = extension == "wasm";
        if !name.starts_with('.') && (is_component || extension == "yaml" || extension == "yml") {
            let files = found.entry(name.clone()).or_insert_with(|| Files { name, ..Files::default() });
            if is_component { &mut files.components } else { &mut files.settings }.push(Stamped::of(path));
        }
    }
    Ok(found)
}

/// Scans a folder again and again.
pub(crate) struct Scanner {
    folder: PathBuf,
    previous: BTreeMap<String, Files>,
    failing: bool,
}

impl Scanner {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, previous: BTreeMap::new(), failing: false }
    }

    /// Waits for the next scan, and returns each name with its files, or with none while those are still changing.
    ///
    /// A name that it leaves out is gone. A folder that cannot be read says nothing of any name.
    pub async fn next(&mut self) -> Option<BTreeMap<String, Option<Files>>> {
        tokio::time::sleep(SCAN_INTERVAL).await;
        let folder = self.folder.clone();
        let found = tokio::task::spawn_blocking(move || scan(&folder)).await.unwrap_or_else(|error| Err(error.into()));
        let was_failing = std::mem::replace(&mut self.failing, found.is_err());
        if let (Err(error), false) = (&found, was_failing) {
            tracing::error!(error = format!("{error:#}"), "the plugins run on as they are");
        }
        let previous = std::mem::replace(&mut self.previous, found.ok()?);
        let found = &self.previous;
        let settled = |name: &String| found.get(name).filter(|files| previous.get(name) == Some(files)).cloned();
        Some(found.keys().chain(previous.keys()).map(|name| (name.clone(), settled(name))).collect())
    }
}
