//! A bounded folder of files that only its owner can read.
//!
//! A file appears by rename and never changes, so processes share the folder without a lock: a reader keeps what it
//! has opened, whoever evicts it. Its modification time says when it was last used. Whatever is unreadable is a miss.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::digest::Key;

const DRAFT_PREFIX: &str = "draft-";
/// What even an empty file costs.
const BLOCK: u64 = 4096;
/// Packs hold nearly all the bytes, and most are never read, so they go ahead of the small files that were used up to
/// this much earlier.
const PACK_HANDICAP: Duration = Duration::from_secs(24 * 3600);

/// What a file holds; its name ends in this.
#[derive(Clone, Copy)]
pub(crate) enum FileKind {
    /// A manifest, a config or a component, as the registry sent it.
    Document,
    /// The paths of a layer.
    Index,
    /// The files of a layer.
    Pack,
    /// Nothing: its presence says that a registry let certain credentials read certain content.
    Receipt,
    /// The signatures that were found for a plugin.
    Signatures,
    /// The digest that a tag had last.
    Tag,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Document => "document",
            Self::Index => "index",
            Self::Pack => "pack",
            Self::Receipt => "receipt",
            Self::Signatures => "signatures",
            Self::Tag => "tag",
        }
    }
}

pub(crate) struct Cache {
    dir: PathBuf,
    bound: u64,
    /// How much may be added before the folder is measured again.
    allowance: Mutex<u64>,
}

impl Cache {
    pub fn new(parent: &Path, bound: u64) -> Self {
        Self { dir: parent.join("images"), bound, allowance: Mutex::new(0) }
    }

    pub fn bound(&self) -> u64 {
        self.bound
    }

    pub fn open(&self, kind: FileKind, key: Key) -> Option<File> {
        let file = File::open(self.path(kind, key)).ok()?;
        // On a read-only disk nothing is evicted either.
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// The first `limit` bytes of a file.
    pub fn read(&self, kind: FileKind, key: Key, limit: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(kind, key)?.take(limit).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Stores bytes without waiting for the disk, so the reader must be able to tell if a crash has cut them short.
    pub fn write(&self, kind: FileKind, key: Key, bytes: &[u8]) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(bytes)?;
        self.commit(kind, key, draft).map(drop)
    }

    pub fn remove(&self, kind: FileKind, key: Key) {
        // Another process may have been first.
        let _ = fs::remove_file(self.path(kind, key));
    }

    /// A file that no reader sees until it is committed, and that goes when dropped.
    pub fn draft(&self) -> io::Result<NamedTempFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.dir)?;
        // The lock tells `trim` that the writer lives. Where there are no locks, `trim` cannot take one either.
        let _ = draft.as_file().try_lock();
        Ok(draft)
    }

    pub fn commit(&self, kind: FileKind, key: Key, draft: NamedTempFile) -> io::Result<File> {
        let file = draft.persist(self.path(kind, key))?;
        // Its last write may be long ago, and writes are timed by a coarser clock than uses.
        file.set_modified(SystemTime::now())?;
        let size = file.metadata()?.len().max(BLOCK);
        let mut allowance = self.allowance.lock();
        *allowance = match allowance.checked_sub(size) {
            Some(rest) => rest,
            // Other processes write here too, so measure well before the space seems used up.
            None => self.trim()?.min(self.bound / 64),
        };
        Ok(file)
    }

    /// Removes abandoned drafts, then the least recently used files until the rest fit. Returns the space left.
    fn trim(&self) -> io::Result<u64> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let entry = entry?;
            let Ok(metadata) = entry.metadata() else { continue };
            let path = entry.path();
            let used = metadata.modified()?;
            if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
                // A draft is unlocked for a moment after it is created.
                let settled = used.elapsed().is_ok_and(|idle| idle > Duration::from_secs(10));
                if settled && File::open(&path).is_ok_and(|draft| draft.try_lock().is_ok()) {
                    let _ = fs::remove_file(path);
                }
                continue;
            }
            let is_pack = path.extension().is_some_and(|extension| extension == FileKind::Pack.extension());
            let rank = if is_pack { used.checked_sub(PACK_HANDICAP).unwrap_or(used) } else { used };
            files.push((rank, metadata.len().max(BLOCK), path));
        }
        files.sort_unstable();
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in files {
            if total <= self.bound {
                break;
            }
            let _ = fs::remove_file(path);
            total -= size;
        }
        Ok(self.bound - total)
    }

    fn path(&self, kind: FileKind, key: Key) -> PathBuf {
        self.dir.join(hex::encode(key.0)).with_extension(kind.extension())
    }
}
