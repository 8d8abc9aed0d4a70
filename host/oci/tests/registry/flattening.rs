//! The flattened image, by example and against a model that applies layers from the bottom.

use std::collections::BTreeMap;

use bulkhead_oci::{Entry, EntryKind};
use fastrand::Rng;

use crate::{mock::*, *};

async fn names(image: &Image, path: &str) -> Vec<String> {
    image.list(path).await.unwrap().unwrap().into_iter().map(|entry| entry.name).collect()
}

#[tokio::test]
async fn layers_of_any_compression_replace_and_hide_lower_ones_only() {
    let registry = Registry::start().await;
    let host = Host::new();
    let bottom = files(&[("/file", "1"), ("tree/a/b", "1"), ("emptied/old", "1"), ("kept", "1")]);
    let middle = files(&[("./file", "2"), (".wh.tree", ""), ("../../escaped", "2")]);
    let top = files(&[("emptied/new", "3"), ("emptied/.wh..wh..opq", ""), ("same", "3"), (".wh.same", "")]);
    let members = [gzip(&middle[..700]), gzip(&middle[700..])].concat();
    let reference = registry.image("app", &[bottom, members, zstd::encode_all(&top[..], 1).unwrap()]);
    let image = host.open(&reference).await.unwrap();
    assert_eq!(names(&image, "/").await, ["emptied", "escaped", "file", "kept", "same"]);
    assert_eq!(names(&image, "emptied/").await, ["new"]);
    assert_eq!(host.file(&reference).await.unwrap(), "2");
    assert_eq!(image.read("tree/a/b", 1).await.unwrap(), None);
}

#[tokio::test]
async fn links_resolve_inside_the_image_and_broken_ones_are_absent() {
    let registry = Registry::start().await;
    let host = Host::new();
    let link = |name, target: &str| (name, Item::Symlink(target.into()));
    let links = tar(&[link("file", "../../up/passwd"), link("up", "/etc"), link("loop", "loop"), link("out", "/proc")]);
    let reference = registry.image("app", &[links, files(&[("etc/passwd", "ours")])]);
    assert_eq!(host.file(&reference).await.unwrap(), "ours");
    assert_eq!(names(&host.open(&reference).await.unwrap(), "").await, ["etc", "file", "up"]);
}

/// Every path but the root, with hard links already copied.
#[derive(Default)]
struct Model(BTreeMap<Vec<String>, Item>);

fn steps(path: &str) -> Vec<String> {
    path.split('/').filter(|step| !["", "."].contains(step)).map(Into::into).collect()
}

impl Model {
    fn apply(&mut self, layer: &[(String, Item)]) {
        for (path, _) in layer {
            let mut path = steps(path);
            let name = path.pop().unwrap();
            if name == ".wh..wh..opq" {
                self.0.retain(|other, _| !other.starts_with(&path) || *other == path);
            } else if let Some(hidden) = name.strip_prefix(".wh.") {
                path.push(hidden.into());
                self.0.retain(|other, _| !other.starts_with(&path));
            }
        }
        let mut written = BTreeMap::new();
        for (path, item) in layer {
            let path = steps(path);
            for parent in (1..path.len()).map(|end| &path[..end]) {
                self.0.insert(parent.to_vec(), Item::Directory);
                written.insert(parent.to_vec(), Item::Directory);
            }
            if path.last().unwrap().starts_with(".wh.") {
                continue;
            }
            let item = match item {
                Item::HardLink(target) => match written.get(&steps(target)) {
                    None | Some(Item::Directory) => Item::Symlink(format!("/{target}")),
                    Some(item) => item.clone(),
                },
                item => item.clone(),
            };
            if item != Item::Directory {
                self.0.retain(|other, _| !other.starts_with(&path));
            }
            self.0.insert(path.clone(), item.clone());
            written.insert(path, item);
        }
    }

    fn resolve(&self, mut here: Vec<String>, path: &str, links: &mut u32) -> Option<Vec<String>> {
        for step in steps(path) {
            if self.kind(&here) == EntryKind::File {
                return None;
            } else if step == ".." {
                here.pop();
                continue;
            }
            here.push(step);
            if let Item::Symlink(target) = self.0.get(&here)? {
                *links = links.checked_sub(1)?;
                here.truncate(if target.starts_with('/') { 0 } else { here.len() - 1 });
                here = self.resolve(here, target, links)?;
            }
        }
        Some(here)
    }

    fn kind(&self, path: &[String]) -> EntryKind {
        if matches!(self.0.get(path), Some(Item::File(_))) { EntryKind::File } else { EntryKind::Directory }
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        match self.0.get(&self.resolve(vec![], path, &mut 40)?)? {
            Item::File(content) => Some(content.clone().into()),
            _ => None,
        }
    }

    fn list(&self, path: &str) -> Option<Vec<Entry>> {
        let directory = self.resolve(vec![], path, &mut 40).filter(|path| self.kind(path) == EntryKind::Directory)?;
        let names = self.0.keys().filter_map(|path| path.split_last().filter(|(_, parent)| *parent == directory));
        let entry = |name: &String| {
            Some(Entry { name: name.clone(), kind: self.kind(&self.resolve(directory.clone(), name, &mut 40)?) })
        };
        Some(names.filter_map(|(name, _)| entry(name)).collect())
    }
}

fn random_path(rng: &mut Rng, names: &[&str]) -> String {
    Vec::from_iter((0..rng.usize(1..=3)).map(|_| *rng.choice(names).unwrap())).join("/")
}

fn random_entry(rng: &mut Rng) -> (String, Item) {
    // "a-" sorts between "a" and "a/a".
    const NAMES: [&str; 3] = ["a", "a-", "b"];
    let path = format!("{}{}", rng.choice(["", "/", "./"]).unwrap(), random_path(rng, &NAMES));
    let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
    match rng.u8(..12) {
        0 => (format!("{parent}/.wh.{name}"), Item::File(String::new())),
        1 => (format!("{parent}/.wh..wh..opq"), Item::File(String::new())),
        2 | 3 => (format!("{path}/"), Item::Directory),
        4 => (path, Item::Symlink(random_path(rng, &["a", "b", "..", "."]))),
        5 => (path, Item::Symlink(format!("/{}", random_path(rng, &["a", "b", ".."])))),
        6 => (path, Item::HardLink(random_path(rng, &NAMES))),
        _ => (path, Item::File(rng.u32(..).to_string())),
    }
}

#[tokio::test]
async fn random_layers_flatten_as_in_the_model() {
    let registry = Registry::start().await;
    let host = Host::new();
    let mut files_found = 0;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let layers: Vec<Vec<_>> =
            (0..rng.usize(1..=4)).map(|_| (0..rng.usize(..10)).map(|_| random_entry(&mut rng)).collect()).collect();
        let mut model = Model::default();
        layers.iter().for_each(|layer| model.apply(layer));
        let archives = Vec::from_iter(layers.iter().map(|layer| tar(layer)));
        let image = host.open(&registry.image("app", &archives)).await.unwrap();

        let written = layers.iter().flatten().map(|(path, _)| path.replace(".wh.", ""));
        let guessed = (0..10).map(|_| random_path(&mut rng, &["a", "a-", "b", ".."]));
        for path in written.chain(guessed).chain(["/".into()]) {
            let content = image.read(&path, 100).await.unwrap();
            assert_eq!(content, model.read(&path), "seed {seed}: reading {path} of {layers:?}");
            assert_eq!(
                image.list(&path).await.unwrap(),
                model.list(&path),
                "seed {seed}: listing {path} of {layers:?}"
            );
            files_found += usize::from(content.is_some());
        }
    }
    assert!(files_found > 300, "only {files_found} reads found a file");
}
