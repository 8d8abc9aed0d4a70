//! Reads files of a bounded size.

use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};

use bulkhead_sandbox::LARGEST_COMPONENT;

/// On a thread that may block, so that a slow disk holds up no watch. An error names the file.
pub(crate) async fn read<T: Send + 'static>(path: &Path, read: fn(&Path) -> Result<T>) -> Result<T> {
    let owned = path.to_owned();
    tokio::task::spawn_blocking(move || read(&owned)).await?.with_context(|| path.display().to_string())
}

pub async fn read_component(path: &Path) -> Result<Vec<u8>> {
    read(path, |path| read_file(path, LARGEST_COMPONENT)).await
}

/// Refuses what is not a plain file, since opening a pipe would wait for ever.
pub(crate) fn read_file(path: &Path, largest: u64) -> Result<Vec<u8>> {
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= largest, "it is larger than {} MiB", largest >> 20);
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    std::fs::File::open(path)?.take(largest).read_to_end(&mut bytes)?;
    Ok(bytes)
}
