//! Reads a scenario, and finds the mistakes that need no cluster to show.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::clusters::{CLUSTER, Clusters};
use super::ignore::Ignored;
use super::journal::Server;
use super::registry::Image;
use super::server::{Route, SERVER, Servers};
use super::step::{Step, Surroundings, check_object, component, deserialize, one_or_many};
use super::variables::is_plain_name;
use bulkhead_control_plane::{Manifest, read_manifests};
use bulkhead_supervisor::Settings;

pub struct Scenario {
    pub path: PathBuf,
    /// The plugin's settings file.
    pub(super) settings: Value,
    /// The build that it begins with, if not the one under test.
    pub(super) build: Option<PathBuf>,
    /// What is in each of its clusters before the host starts.
    pub(super) given: BTreeMap<Server, Vec<Manifest>>,
    pub(super) images: BTreeMap<String, Image>,
    pub(super) servers: BTreeMap<String, Vec<Route>>,
    pub(super) steps: Vec<Step>,
    /// Whether the check for rest follows the steps.
    pub(super) ends_with_rest: bool,
    pub(super) ignored: Vec<Ignored>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with `steps`")]
struct Document {
    settings: Option<Map<String, Value>>,
    build: Option<String>,
    given: Option<Value>,
    images: Option<BTreeMap<String, Image>>,
    servers: Option<BTreeMap<String, Option<Vec<Route>>>>,
    clusters: Option<BTreeMap<String, Option<OtherCluster>>>,
    steps: Vec<Value>,
    rest: Option<bool>,
    ignore: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with `given`, or nothing")]
struct OtherCluster {
    given: Option<Value>,
}

/// A folder stands for the YAML files directly in it, so that its subfolders can hold manifests.
pub fn scenario_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let files = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<_> = files.with_context(|| path.display().to_string())?;
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !hidden && (extension == "yaml" || extension == "yml")
    });
    ensure!(!files.is_empty(), "{} holds no .yaml or .yml file", path.display());
    files.sort();
    Ok(files)
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(path, Settings::read(path)?);
        read().with_context(|| path.display().to_string())
    }

    pub(super) fn other_clusters(&self) -> Vec<&String> {
        self.given
            .keys()
            .filter_map(|server| if let Server::Other(name) = server { Some(name) } else { None })
            .collect()
    }

    fn parse(path: &Path, document: Value) -> Result<Self> {
        ensure!(document.get("kind").is_none(), "this is a manifest, not a scenario: move it to a subfolder");
        let Document { settings, build, given, images, servers, clusters, steps, rest, ignore } =
            deserialize(document)?;
        let settings = Value::Object(settings.unwrap_or_default());
        let images = images.unwrap_or_default();
        let servers: BTreeMap<_, _> =
            servers.into_iter().flatten().map(|(name, routes)| (name, routes.unwrap_or_default())).collect();
        let mut stand_ins = Servers::check(&servers).context("servers")?;
        let clusters = clusters.unwrap_or_default();
        let cluster_names: Vec<_> = clusters.keys().collect();
        Clusters::stand_in(&cluster_names, &mut stand_ins);
        stand_ins.expand(&settings).and_then(Settings::from_document).context("settings")?;
        for (name, image) in &images {
            image.check(name).with_context(|| format!("images: {name}"))?;
        }
        let build = build.map(|build| component(path, &build)).transpose().context("build")?;
        let ignored = read_ignored(ignore).context("ignore")?;
        let mut given = BTreeMap::from([(Server::Home, read_given(path, given).context("given")?)]);
        for (name, cluster) in &clusters {
            ensure!(is_plain_name(name), "clusters: {name:?}: a name has letters, digits, `-` and `_`");
            let own = read_given(path, cluster.as_ref().and_then(|cluster| cluster.given.clone()));
            given.insert(Server::Other(name.clone()), own.with_context(|| format!("clusters: {name}: given"))?);
        }

        ensure!(!steps.is_empty(), "`steps` is empty, so nothing would be tested");
        let taken = [(SERVER, !servers.is_empty()), (CLUSTER, !clusters.is_empty())];
        let taken = taken.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect();
        let surroundings = Surroundings { path, stand_ins, clusters: cluster_names, taken };
        let parse = |(step, number)| Step::parse(step, &surroundings).with_context(|| format!("step {number}"));
        let steps = steps.into_iter().zip(1..).map(parse);
        let steps: Vec<_> = steps.collect::<Result<_>>()?;
        let ends_with_rest = rest.unwrap_or(true) && !steps.last().is_some_and(Step::is_rest);
        Ok(Self { path: path.into(), settings, build, given, images, servers, steps, ends_with_rest, ignored })
    }
}

fn read_ignored(items: Option<Value>) -> Result<Vec<Ignored>> {
    let items: Vec<String> = deserialize(items.map(one_or_many).unwrap_or_default().into())?;
    items.iter().map(|item| Ignored::parse(item)).collect()
}

fn read_given(scenario: &Path, items: Option<Value>) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for (item, number) in items.into_iter().flat_map(one_or_many).zip(1..) {
        match item {
            Value::String(path) => manifests.extend(read_manifests(&[scenario.with_file_name(path)])?),
            object => {
                check_object(&object).with_context(|| format!("item {number}"))?;
                manifests.push(Manifest { file: scenario.into(), object });
            }
        }
    }
    Ok(manifests)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Scenario> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("map.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: beside}}")?;
        fs::write(folder.path().join("case.yaml"), text)?;
        Scenario::read(&folder.path().join("case.yaml"))
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let text = "\u{feff}# A\r\n---\r\nsettings:\r\ngiven: map.yaml\r\nsteps:\r\n- restart\r\n- stop:\r\n---\r\n";
        let scenario = read(text).unwrap();
        assert_eq!(scenario.given[&Server::Home][0].object["metadata"]["name"], "beside");
        assert_eq!(scenario.steps.len(), 2);
    }

    #[test]
    fn the_settings_of_a_step_may_name_the_scenarios_servers() {
        let upgrade = "{upgrade: , settings: {allow: {rules: [], http: [{origin: '${server.api}'}]}}}";
        read(&format!("{{servers: {{api: []}}, steps: [{upgrade}]}}")).unwrap();
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        for (text, cause) in [
            ("", "case.yaml: missing field `steps`"),
            ("steps: []", "nothing would be tested"),
            ("{kind: Secret}", "a manifest, not a scenario"),
            ("steps: [restart, {expcet: {}}]", "step 2: there is no step `expcet`, only `apply`"),
            ("steps:\n- stop:\n  start:", "step 1: a step has one action"),
            ("steps: [{delete: {apiVersion: v1, kind: Secret}}]", "step 1: `metadata.name` is missing"),
            ("steps: [{expect: }]", "step 1: expected an object"),
            ("steps: [{log: a, as: b}]", "`log` has no option `as`"),
            ("{steps: [stop], settings: {confg: {}}}", r#"settings: unknown key "confg": did you mean "config"?"#),
            ("steps: [{holds: {apiVersion: v1, kind: Secret}, for: 3m}]", "`for` takes a number of seconds"),
            ("steps: [{holds: []}]", "`holds` has an empty list"),
            ("steps: [{count: {apiVersion: v1, kind: Secret}}]", "`count` needs `is`"),
            ("steps: [{metric: a, is: {$most: 1}}]", "`is`: expected a number, or `$min`"),
            ("steps: [{metric: 'a{b=c}'}]", "put its labels under `labels`"),
            ("steps: [{delete: {apiVersion: v1, kind: Secret, metadata: {name: a}}, cascade: all}]", "`foreground`"),
            ("steps: [{upgrade: gone.wasm}]", "gone.wasm is not a file"),
            ("steps: [{upgrade: , settings: {confg: {}}}]", "step 1: settings: unknown key"),
            ("steps: [{event: A, cluster: east}]", "step 1: there is no cluster east: declare it under `clusters`"),
            ("{clusters: {east: }, steps: [{log: a, cluster: east}]}", "`log` has no option `cluster`"),
            ("{clusters: {east: {give: []}}, steps: [stop]}", "clusters.east"),
            ("{clusters: {a: }, steps: [{expect: {apiVersion: v1, kind: Pod}, as: cluster}]}", "another name"),
            ("steps: [{refused: {apiVersion: v1, kind: Pod, metadata: {name: a}}}]", "`refused` needs `message`"),
            ("steps: [install]", "needs a `name`"),
            ("{steps: [stop], ignore: [{a: b}]}", "ignore: [0]: invalid type"),
            ("{steps: [stop], given: [gone.yaml]}", "gone.yaml: No such file"),
            ("{steps: [stop], images: {app: {}}}", "images: app: name it as repository:tag"),
        ] {
            let error = format!("{:#}", read(text).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }
}
