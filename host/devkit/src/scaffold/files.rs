//! The files of a project, and those of this repository that the binary has.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context as _, Result};

/// Text by relative path.
pub type Files = BTreeMap<String, String>;
pub(super) type Embedded = &'static [(&'static str, &'static str)];

/// The text of a file of this repository.
macro_rules! text {
    ($($part:literal),+) => { include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $($part),+)) };
}
pub(super) use text;

pub(super) fn within(folder: &str, files: Embedded) -> Files {
    files.iter().map(|(name, text)| (format!("{folder}{name}"), (*text).to_owned())).collect()
}

pub fn write(folder: &Path, files: &Files) -> Result<()> {
    for (name, text) in files {
        let path = folder.join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, text)?;
            if text.starts_with("#!/") { fs::set_permissions(&path, PermissionsExt::from_mode(0o755)) } else { Ok(()) }
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
