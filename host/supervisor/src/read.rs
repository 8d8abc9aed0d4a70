//! Reads files of a bounded size.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use bytes::Bytes;

use crate::refusal::transient;
use bulkhead_budget::{Account, Counted};
use bulkhead_sandbox::LARGEST_COMPONENT;

/// On a thread that may block, so that a slow disk holds up no watch. An error names the file.
pub(crate) async fn read<T: Send + 'static>(path: &Path, read: fn(&Path) -> Result<T>) -> Result<T> {
    let owned = path.to_owned();
    tokio::task::spawn_blocking(move || read(&owned)).await?.with_context(|| path.display().to_string())
}

pub async fn read_component(path: &Path) -> Result<Vec<u8>> {
    read(path, |path| read_file(path, LARGEST_COMPONENT)).await
}

/// Waits until the memory budget has room for the file, which counts as the plugin's work until it is dropped.
pub(crate) async fn read_counted(path: &Path, account: &Arc<Account>) -> Result<Bytes> {
    let size = read(path, |path| size_of_file(path, LARGEST_COMPONENT)).await?;
    let owned = path.to_owned();
    let reading = async move { tokio::task::spawn_blocking(move || read_file(&owned, size)).await? };
    let counted = Counted::read(account, size, reading).await.map_err(|shortage| transient(shortage.into()));
    counted.flatten().map(Bytes::from_owner).with_context(|| path.display().to_string())
}

/// Refuses what is not a plain file, since opening a pipe would wait for ever.
fn size_of_file(path: &Path, largest: u64) -> Result<u64> {
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= largest, "it is larger than {} MiB", largest >> 20);
    Ok(metadata.len())
}

pub(crate) fn read_file(path: &Path, largest: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size_of_file(path, largest)? as usize);
    std::fs::File::open(path)?.take(largest).read_to_end(&mut bytes)?;
    Ok(bytes)
}
