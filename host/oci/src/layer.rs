//! Turns a layer's archive, as it arrives, into an index and a pack.
//!
//! The pack holds each file as a zstd frame of its own. That takes about the space of the download, and any file can
//! then be read without unpacking another. No path from an archive is ever a path on our disk.

use std::{
    cell::Cell,
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

use bulkhead_budget::Reservation;
use flate2::bufread::MultiGzDecoder;
use oci_spec::image::Digest;
use tar::EntryType;
use zstd::zstd_safe::{CCtx, CParameter};

use crate::{
    Error, Result,
    cache::{Cache, FileKind},
    digest::{Hasher, Key},
    error::excerpt,
    index::{self, Extent, Index, IndexWriter, Node},
    window::ZstdReader,
};

/// A larger file is listed, but not kept.
pub(crate) const MAX_FILE: u64 = 128 << 20;
const MAX_UNPACKED: u64 = 16 << 30;
/// The tar crate holds an entry's long name and attributes in memory.
const MAX_HEADERS: u64 = 1 << 20;
const BUFFER: usize = 64 << 10;

/// An unpacked layer. It stays readable when the cache evicts it.
pub(crate) struct Layer {
    pub index: Index,
    /// The index alone answers listings, so it is of use after the pack is evicted.
    pub pack: Option<Pack>,
}

pub(crate) struct Pack(File);

impl Pack {
    pub fn open(cache: &Cache, index: &Index) -> Option<Self> {
        cache.open(FileKind::Pack, index.pack).map(Self)
    }

    pub fn read(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let mut content = Vec::with_capacity(extent.size as usize);
        if extent.size > 0 {
            let frame = zstd::Decoder::new(ReadAt(&self.0, extent.offset))?.single_frame();
            // Asking for one byte more makes the decoder reach the checksum.
            frame.take(extent.size + 1).read_to_end(&mut content)?;
        }
        if content.len() as u64 == extent.size { Ok(content) } else { Err(io::Error::other("a pack is damaged")) }
    }
}

impl Layer {
    /// The layer's index, if it is cached.
    pub fn open_index(cache: &Cache, key: Key) -> Option<Self> {
        Some(Self { index: Index::open(cache.open(FileKind::Index, key)?)?, pack: None })
    }

    /// The layer, if all of it is cached.
    pub fn open_whole(cache: &Cache, key: Key) -> Option<Self> {
        let index = Self::open_index(cache, key)?.index;
        Some(Self { pack: Some(Pack::open(cache, &index)?), index })
    }

    /// Reads a download of `size` bytes to its end, and caches it under `key` only if it matches `digest`.
    pub fn unpack(
        cache: &Cache,
        key: Key,
        digest: &Digest,
        size: u64,
        download: impl Read,
        reservation: Option<Arc<Reservation>>,
    ) -> Result<Self> {
        let mut pack_key = Key([0; 32]);
        getrandom::fill(&mut pack_key.0).map_err(|cause| Error::unavailable(format!("no random bytes: {cause}")))?;
        let index = cache.draft().map_err(Error::disk)?;
        let pack = cache.draft().map_err(Error::disk)?;
        let mut paths = Paths { index: IndexWriter::new(index.as_file(), pack_key, size)?, known: HashSet::new() };
        let mut files = Files::new(pack.as_file(), cache.bound())?;

        let mut download = BufReader::with_capacity(BUFFER, Hashed(download, Hasher::like(digest)?));
        decompress(&mut download, reservation)
            .map_err(malformed)
            .and_then(|tar| read_archive(tar, &mut paths, &mut files))?;
        io::copy(&mut download, &mut io::sink()).map_err(malformed)?;
        download.into_inner().1.verify(digest)?;

        paths.finish().and(files.finish()).map_err(Error::disk)?;
        pack.as_file().sync_data().and(index.as_file().sync_data()).map_err(Error::disk)?;
        let pack = cache.commit(FileKind::Pack, pack_key, pack).map_err(Error::disk)?;
        let index = cache.commit(FileKind::Index, key, index).map_err(Error::disk)?;
        let index = Index::open(index).ok_or_else(|| Error::unavailable("cannot read the image cache back"))?;
        Ok(Self { index, pack: Some(Pack(pack)) })
    }
}

/// Goes by the content, as container runtimes do: media types are often wrong, and one digest must mean one thing.
fn decompress<'a>(
    mut download: impl BufRead + 'a,
    reservation: Option<Arc<Reservation>>,
) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    download.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = io::Cursor::new(magic.clone()).chain(download);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(ZstdReader::new(whole, reservation)),
        _ => Box::new(whole),
    })
}

fn read_archive(tar: impl Read, paths: &mut Paths, files: &mut Files) -> Result<()> {
    let allowance = Cell::new(MAX_HEADERS);
    let mut archive = tar::Archive::new(LimitedReader(BufReader::with_capacity(BUFFER, tar), &allowance));
    let mut unpacked = 0u64;
    for entry in archive.entries().map_err(malformed)? {
        let mut entry = entry.map_err(malformed)?;
        let size = entry.size();
        unpacked = unpacked.saturating_add(size).saturating_add(MAX_HEADERS - allowance.get());
        if unpacked > MAX_UNPACKED {
            return Err(Error::too_large("the unpacked layer", MAX_UNPACKED));
        }
        allowance.set(u64::MAX);
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let node = match entry.header().entry_type() {
            EntryType::XGlobalHeader => None,
            EntryType::Directory => Some(Node::Directory),
            // The oldest archives mark a directory only by its name.
            EntryType::Regular if name.ends_with('/') => Some(Node::Directory),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Some(Node::File(files.add(&mut entry, size)?))
            }
            EntryType::Symlink => Some(Node::Symlink(target)),
            EntryType::Link => Some(Node::HardLink(normalise(&target))),
            _ => Some(Node::Special),
        };
        io::copy(&mut entry, &mut io::sink()).map_err(malformed)?;
        if let Some(node) = node {
            paths.add(&normalise(&name), node)?;
        }
        allowance.set(MAX_HEADERS);
    }
    Ok(())
}

fn malformed(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::invalid(format!("not a tar archive: {}", excerpt(cause))))
}

fn normalise(name: &str) -> String {
    let mut parts = Vec::new();
    for part in name.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// Records entries, together with the directories that their names only imply.
struct Paths<'a> {
    index: IndexWriter<&'a File>,
    /// Directories that need no further record; with each, all its ancestors. Forgetting them only repeats records.
    known: HashSet<Key>,
}

impl Paths<'_> {
    fn add(&mut self, path: &str, node: Node) -> Result<()> {
        index::check_path(path)?;
        let (parent, name) = index::split(path);
        if path.is_empty() || parent.split('/').any(|part| part.starts_with(".wh.")) {
            return Ok(());
        }
        if self.known.len() > 20_000 {
            self.known.clear();
        }
        self.add_directory(parent)?;
        match (name.strip_prefix(".wh."), node) {
            (Some(".wh..opq"), _) => self.index.add(parent, &Node::Opaque),
            (Some(""), _) => Ok(()),
            (Some(hidden), _) => self.index.add(&index::join(parent, hidden), &Node::Whiteout),
            (None, Node::Directory) => self.add_directory(path),
            (None, node) => {
                if self.known.contains(&Key::of(&[path])) {
                    self.known.clear();
                }
                self.index.add(path, &node)
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        self.index.finish()
    }

    fn add_directory(&mut self, mut path: &str) -> Result<()> {
        let mut new = Vec::new();
        while !path.is_empty() && self.known.insert(Key::of(&[path])) {
            new.push(path);
            path = index::split(path).0;
        }
        new.iter().rev().try_for_each(|path| self.index.add(path, &Node::Directory))
    }
}

/// Writes the pack.
struct Files<'a> {
    out: Counted<BufWriter<&'a File>>,
    compressor: CCtx<'static>,
    buffer: Vec<u8>,
    limit: u64,
}

impl<'a> Files<'a> {
    fn new(pack: &'a File, limit: u64) -> Result<Self> {
        let mut compressor = CCtx::create();
        for parameter in [CParameter::CompressionLevel(1), CParameter::ChecksumFlag(true)] {
            compressor.set_parameter(parameter).map_err(|_| Error::unavailable("cannot set up zstd"))?;
        }
        Ok(Self { out: Counted(BufWriter::with_capacity(BUFFER, pack), 0), compressor, buffer: vec![0; BUFFER], limit })
    }

    fn add(&mut self, mut content: impl Read, size: u64) -> Result<Extent> {
        let extent = Extent { offset: self.out.1, size };
        if size == 0 || size > MAX_FILE {
            return Ok(extent);
        }
        let mut frame = zstd::Encoder::with_context(&mut self.out, &mut self.compressor);
        frame.set_pledged_src_size(Some(size)).map_err(Error::disk)?;
        for done in (0..size as usize).step_by(BUFFER) {
            let piece = &mut self.buffer[..BUFFER.min(size as usize - done)];
            content.read_exact(piece).map_err(malformed)?;
            frame.write_all(piece).map_err(Error::disk)?;
        }
        frame.finish().map_err(Error::disk)?;
        if self.out.1 > self.limit {
            return Err(Error::too_large("the layer", self.limit).about("--image-cache-size is too small"));
        }
        Ok(extent)
    }

    fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

struct Hashed<R>(R, Hasher);

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.update(&buffer[..*count]))
    }
}

/// Fails once it has read more than the allowance, which its owner renews.
struct LimitedReader<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let rest = self.1.get().checked_sub(count as u64);
        self.1.set(rest.ok_or_else(|| io::Error::other(Error::too_large("an entry's header", MAX_HEADERS)))?);
        Ok(count)
    }
}

struct Counted<W>(W, u64);

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1 += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Reads from an offset of its own, so that threads can share the file.
struct ReadAt<'a>(&'a File, u64);

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
    }
}
