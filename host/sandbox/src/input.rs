//! A component on its way to the compiler.
//!
//! It waits for its turn on disk. In memory it would hold a part of the budget that the compiler may be waiting for.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub enum Input {
    InMemory(Arc<dyn AsRef<[u8]> + Send + Sync>),
    OnDisk(File),
}

impl Input {
    /// Moves it into a file in `folder`, which has no name and so goes with it.
    pub async fn move_to_disk(&mut self, folder: &Path) -> io::Result<File> {
        let file = match self {
            Self::OnDisk(file) => return file.try_clone(),
            Self::InMemory(bytes) => {
                let bytes = bytes.clone();
                let mut file = tempfile::tempfile_in(folder)?;
                tokio::task::spawn_blocking(move || file.write_all((*bytes).as_ref()).map(|()| file)).await??
            }
        };
        *self = Self::OnDisk(file.try_clone()?);
        Ok(file)
    }
}
