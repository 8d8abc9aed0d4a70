//! The paths of one layer, as a hash table on disk, so that memory does not grow with their number.
//!
//! The file holds records in the archive's order, the heads of two sets of chains, and a footer. Each record points
//! back to the previous one in its path's bucket and in its parent's. So a chain reads newest first, and a record's
//! position tells its age.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    iter,
    os::unix::fs::FileExt,
};

use bytes::{Buf, BufMut};

use crate::{Error, Result, digest::Key};

/// Starts and ends the file. Change it with the format.
const MAGIC: &[u8; 8] = b"bhindex1";
const RECORD_HEAD: usize = 4 + 4 + 1 + 8 + 8 + 2 + 2;
const FOOTER: usize = 32 + 4 + MAGIC.len();
const MAX_BYTES: u32 = 512 << 20;
const MAX_RECORDS: usize = 2_000_000;
const MAX_PATH: usize = 4096;

/// What an archive says about a path.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    Directory,
    File(Extent),
    Symlink(String),
    HardLink(String),
    /// A device or a pipe: it takes the name, and cannot be read.
    Special,
    /// Hides the path in lower layers.
    Whiteout,
    /// Hides what lower layers hold in this directory.
    Opaque,
}

/// Where a file starts in its layer's pack, and its size once read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub offset: u64,
    pub size: u64,
}

pub(crate) struct Record {
    /// Greater for a later entry of the archive, and never 0.
    pub position: u32,
    /// With no `/` at either end; empty for the root.
    pub path: String,
    pub node: Node,
}

#[derive(Clone, Copy)]
enum Chain {
    Path,
    Parent,
}

pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(crate) fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

/// The pack's key is random, so an image cannot aim its paths at one bucket.
fn slot(pack: Key, buckets: u32, chain: Chain, path: &str) -> usize {
    (pack.and(path).0.as_slice().get_u32() % buckets) as usize * 2 + chain as usize
}

pub(crate) struct IndexWriter<W: Write> {
    out: BufWriter<W>,
    pack: Key,
    buckets: u32,
    heads: Vec<u32>,
    position: u32,
    records: usize,
}

impl<W: Write> IndexWriter<W> {
    /// Sizes the table for a layer that is `layer_size` bytes to download.
    pub fn new(out: W, pack: Key, layer_size: u64) -> Result<Self> {
        let buckets = (layer_size / 128).clamp(16, 1 << 17) as u32;
        let mut out = BufWriter::new(out);
        out.write_all(MAGIC).map_err(Error::disk)?;
        Ok(Self { out, pack, buckets, heads: vec![0; buckets as usize * 2], position: MAGIC.len() as u32, records: 0 })
    }

    pub fn add(&mut self, path: &str, node: &Node) -> Result<()> {
        let none = Extent::default();
        let (tag, extent, target) = match node {
            Node::Directory => (b'd', none, ""),
            Node::File(extent) => (b'f', *extent, ""),
            Node::Symlink(target) => (b's', none, target.as_str()),
            Node::HardLink(target) => (b'h', none, target.as_str()),
            Node::Special => (b'x', none, ""),
            Node::Whiteout => (b'w', none, ""),
            Node::Opaque => (b'o', none, ""),
        };
        self.records += 1;
        if self.records > MAX_RECORDS {
            return Err(Error::too_many("entries", MAX_RECORDS));
        }
        if self.position > MAX_BYTES {
            return Err(Error::too_large("the list of paths", MAX_BYTES.into()));
        }
        check_path(path).and(check_path(target))?;

        let mut record = Vec::with_capacity(RECORD_HEAD + path.len() + target.len());
        for (chain, name) in [(Chain::Path, path), (Chain::Parent, split(path).0)] {
            let head = &mut self.heads[slot(self.pack, self.buckets, chain, name)];
            record.put_u32(std::mem::replace(head, self.position));
        }
        record.put_u8(tag);
        record.put_u64(extent.offset);
        record.put_u64(extent.size);
        record.put_u16(path.len() as u16);
        record.put_u16(target.len() as u16);
        record.put_slice(path.as_bytes());
        record.put_slice(target.as_bytes());
        self.position += record.len() as u32;
        self.out.write_all(&record).map_err(Error::disk)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.heads.iter().try_for_each(|head| self.out.write_all(&head.to_be_bytes()))?;
        self.out.write_all(&[&self.pack.0[..], &self.buckets.to_be_bytes(), MAGIC].concat())?;
        self.out.flush()
    }
}

pub(crate) fn check_path(path: &str) -> Result<()> {
    if path.len() > MAX_PATH { Err(Error::too_large("a path", MAX_PATH as u64)) } else { Ok(()) }
}

pub(crate) struct Index {
    file: File,
    /// Names the pack that was written together with this index.
    pub pack: Key,
    buckets: u32,
    heads_at: u64,
}

impl Index {
    /// `None` if the file is cut short or of another format.
    pub fn open(file: File) -> Option<Self> {
        let footer_at = file.metadata().ok()?.len().checked_sub(FOOTER as u64)?;
        let mut footer = [0; FOOTER];
        file.read_exact_at(&mut footer, footer_at).ok()?;
        let (pack, mut rest) = footer.split_first_chunk()?;
        let buckets = rest.get_u32();
        let heads_at = footer_at.checked_sub(u64::from(buckets) * 8)?;
        (rest == MAGIC && buckets > 0).then_some(Self { file, pack: Key(*pack), buckets, heads_at })
    }

    /// The records of a path, newest first.
    pub fn records(&self, path: &str) -> impl Iterator<Item = io::Result<Record>> {
        self.walk(Chain::Path, path).filter(move |record| !record.as_ref().is_ok_and(|record| record.path != path))
    }

    /// The records directly in a directory, newest first.
    pub fn children(&self, directory: &str) -> impl Iterator<Item = io::Result<Record>> {
        let is_stranger = move |record: &Record| record.path.is_empty() || split(&record.path).0 != directory;
        self.walk(Chain::Parent, directory).filter(move |record| !record.as_ref().is_ok_and(is_stranger))
    }

    fn walk(&self, chain: Chain, name: &str) -> impl Iterator<Item = io::Result<Record>> {
        let mut head = [0; 4];
        let head_at = self.heads_at + slot(self.pack, self.buckets, chain, name) as u64 * 4;
        let mut next = self.file.read_exact_at(&mut head, head_at).map(|()| u32::from_be_bytes(head));
        iter::from_fn(move || match std::mem::replace(&mut next, Ok(0)) {
            Ok(0) => None,
            position => Some(position.and_then(|position| self.read(position)).map(|(record, earlier)| {
                next = Ok(earlier[chain as usize]);
                record
            })),
        })
    }

    fn read(&self, position: u32) -> io::Result<(Record, [u32; 2])> {
        let damaged = || io::Error::other("a layer's index is damaged");
        let mut head = [0; RECORD_HEAD];
        self.file.read_exact_at(&mut head, position.into())?;
        let mut head = head.as_slice();
        let earlier = [head.get_u32(), head.get_u32()];
        let tag = head.get_u8();
        let extent = Extent { offset: head.get_u64(), size: head.get_u64() };
        let path_len = usize::from(head.get_u16());
        let target_len = usize::from(head.get_u16());
        if earlier.iter().any(|earlier| *earlier >= position) {
            return Err(damaged());
        }
        let mut path = vec![0; path_len + target_len];
        self.file.read_exact_at(&mut path, u64::from(position) + RECORD_HEAD as u64)?;
        let target = String::from_utf8(path.split_off(path_len)).map_err(|_| damaged())?;
        let node = match tag {
            b'd' => Node::Directory,
            b'f' => Node::File(extent),
            b's' => Node::Symlink(target),
            b'h' => Node::HardLink(target),
            b'x' => Node::Special,
            b'w' => Node::Whiteout,
            b'o' => Node::Opaque,
            _ => return Err(damaged()),
        };
        Ok((Record { position, path: String::from_utf8(path).map_err(|_| damaged())?, node }, earlier))
    }
}
