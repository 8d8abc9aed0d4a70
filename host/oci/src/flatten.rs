//! Answers questions about the flattened image without building it: layers are asked from the top, until one knows.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Error, ErrorKind,
    index::{self, Extent, Node, Record},
    layer::Layer,
};

/// As on Linux. A longer chain counts as a loop.
const MAX_LINKS: usize = 40;
const MAX_LISTING: usize = 50_000;
/// Only an image built to be slow gets near this.
const MAX_SEARCH_TIME: Duration = Duration::from_secs(30);

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The name alone, with no path.
    pub name: String,
    /// For a link, the kind of its target.
    pub kind: EntryKind,
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// It can be read.
    File,
    /// It can be listed.
    Directory,
}

/// Why there is no answer yet. Layers are counted from the top.
pub(crate) enum Stop {
    /// Fetch this layer and ask again.
    Missing(usize),
    /// The cached copy of this layer is unusable.
    Damaged(usize, io::Error),
    Failed(Error),
}

pub(crate) enum Target {
    /// Its path, free of links.
    Directory(String),
    File(usize, Extent),
}

/// What one layer says about one path.
#[derive(Clone)]
struct Verdict {
    node: Option<Node>,
    /// Lower layers have no say in this path.
    hides_path: bool,
    /// Lower layers have no say in what is below this path.
    hides_children: bool,
    /// Records below this path and before this position were overwritten by the same archive.
    floor: u32,
}

pub(crate) struct Flattened<'a> {
    load: &'a dyn Fn(usize) -> Option<Arc<Layer>>,
    layers: Vec<Option<Arc<Layer>>>,
    directories: HashMap<(usize, String), Verdict>,
    deadline: Instant,
}

impl<'a> Flattened<'a> {
    /// `load` gives a layer if it is at hand, and is asked only for those that matter.
    pub fn new(depth: usize, load: &'a dyn Fn(usize) -> Option<Arc<Layer>>) -> Self {
        Self {
            load,
            layers: vec![None; depth],
            directories: HashMap::new(),
            deadline: Instant::now() + MAX_SEARCH_TIME,
        }
    }

    pub fn layer(&mut self, depth: usize) -> Result<Arc<Layer>, Stop> {
        let slot = &mut self.layers[depth];
        *slot = slot.take().or_else(|| (self.load)(depth));
        slot.clone().ok_or(Stop::Missing(depth))
    }

    pub fn list(&mut self, path: &str) -> Result<Option<Vec<Entry>>, Stop> {
        let Some(Target::Directory(directory)) = self.resolve("", path)? else { return Ok(None) };
        let mut names = BTreeSet::new();
        for depth in 0..self.layers.len() {
            for record in self.layer(depth)?.index.children(&directory) {
                let record = self.checked(depth, record)?;
                if !matches!(record.node, Node::Whiteout) {
                    names.insert(index::split(&record.path).1.to_owned());
                }
                if names.len() > MAX_LISTING {
                    return Err(Stop::Failed(Error::too_many("names in one directory", MAX_LISTING)));
                }
            }
            if self.directory(depth, &directory)?.hides_children {
                break;
            }
        }
        let mut entries = Vec::new();
        for name in names {
            match self.resolve(&directory, &name)? {
                Some(Target::Directory(_)) => entries.push(Entry { name, kind: EntryKind::Directory }),
                Some(Target::File(..)) => entries.push(Entry { name, kind: EntryKind::File }),
                None => {}
            }
        }
        Ok(Some(entries))
    }

    /// Follows `path` from a directory whose own path is free of links.
    pub fn resolve(&mut self, from: &str, path: &str) -> Result<Option<Target>, Stop> {
        let steps = |path: &str| -> Vec<String> {
            path.rsplit('/').filter(|step| !matches!(*step, "" | ".")).map(str::to_owned).collect()
        };
        let mut here = from.to_owned();
        let mut ahead = steps(path);
        let mut links = 0;
        while let Some(step) = ahead.pop() {
            if step == ".." {
                here.truncate(index::split(&here).0.len());
                continue;
            }
            let path = index::join(&here, &step);
            match self.find(&path)? {
                Some((_, Node::Directory)) => here = path,
                Some((depth, Node::File(extent))) if ahead.is_empty() => return Ok(Some(Target::File(depth, extent))),
                Some((_, Node::Symlink(target))) if links < MAX_LINKS && !target.is_empty() => {
                    links += 1;
                    if target.starts_with('/') {
                        here.clear();
                    }
                    ahead.extend(steps(&target));
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(Target::Directory(here)))
    }

    /// The highest layer's node for a path whose parent is a directory of the flattened image.
    fn find(&mut self, path: &str) -> Result<Option<(usize, Node)>, Stop> {
        for depth in 0..self.layers.len() {
            let parent = self.directory(depth, index::split(path).0)?;
            let verdict = self.judge(depth, &parent, path)?;
            if verdict.node.is_some() || verdict.hides_path {
                return Ok(verdict.node.map(|node| (depth, node)));
            }
        }
        Ok(None)
    }

    /// The verdict on a path that has others below it, which is worth remembering.
    fn directory(&mut self, depth: usize, path: &str) -> Result<Verdict, Stop> {
        if let Some(verdict) = self.directories.get(&(depth, path.to_owned())) {
            return Ok(verdict.clone());
        }
        let mut verdict = Verdict { node: Some(Node::Directory), hides_path: false, hides_children: false, floor: 0 };
        let ends = path.match_indices('/').map(|(end, _)| end).chain((!path.is_empty()).then_some(path.len()));
        verdict.hides_children = self.judge(depth, &verdict, "")?.hides_children;
        for end in ends {
            verdict = self.judge(depth, &verdict, &path[..end])?;
        }
        if self.directories.len() >= 1024 {
            self.directories.clear();
        }
        self.directories.insert((depth, path.to_owned()), verdict.clone());
        Ok(verdict)
    }

    fn judge(&mut self, depth: usize, parent: &Verdict, path: &str) -> Result<Verdict, Stop> {
        let hidden = parent.hides_children;
        let mut verdict = Verdict { node: None, hides_path: hidden, hides_children: hidden, floor: parent.floor };
        if !matches!(parent.node, Some(Node::Directory)) {
            return Ok(verdict);
        }
        for record in self.layer(depth)?.index.records(path) {
            let record = self.checked(depth, record)?;
            if record.position < verdict.floor {
                break;
            }
            match record.node {
                Node::Opaque => verdict.hides_children = true,
                Node::Whiteout => verdict.hides_path = true,
                Node::Directory => verdict.node = verdict.node.or(Some(Node::Directory)),
                _ => {
                    verdict.hides_path = true;
                    verdict.floor = record.position;
                    if verdict.node.is_none() {
                        verdict.node = Some(self.follow_hard_links(depth, record)?);
                    }
                }
            }
        }
        verdict.hides_children |= verdict.hides_path;
        Ok(verdict)
    }

    /// A hard link keeps what its archive had put at the target by then, whatever happens to that name later. If the
    /// archive had put nothing there, the target is looked up in the flattened image.
    fn follow_hard_links(&mut self, depth: usize, mut link: Record) -> Result<Node, Stop> {
        let layer = self.layer(depth)?;
        'links: while let Node::HardLink(target) = link.node.clone() {
            for record in layer.index.records(&target) {
                let record = self.checked(depth, record)?;
                match record.node {
                    _ if record.position >= link.position => {}
                    Node::Whiteout | Node::Opaque => {}
                    Node::Directory => break,
                    _ => {
                        link = record;
                        continue 'links;
                    }
                }
            }
            return Ok(Node::Symlink(format!("/{target}")));
        }
        Ok(link.node)
    }

    fn checked(&self, depth: usize, record: io::Result<Record>) -> Result<Record, Stop> {
        if Instant::now() > self.deadline {
            let message = format!("searching the layers takes more than {MAX_SEARCH_TIME:?}");
            return Err(Stop::Failed(Error::new(ErrorKind::TooLarge, message)));
        }
        record.map_err(|cause| Stop::Damaged(depth, cause))
    }
}
