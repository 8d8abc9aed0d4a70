//! Reads a scenario, and finds the mistakes that need no cluster to show.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::registry::Image;
use super::variables;
use bulkhead_control_plane::{Manifest, read_manifests, required};
use bulkhead_supervisor::Settings;

pub struct Scenario {
    pub path: PathBuf,
    /// The plugin's settings file.
    pub(super) settings: Value,
    /// What is in the cluster before the host starts.
    pub(super) given: Vec<Manifest>,
    pub(super) images: BTreeMap<String, Image>,
    pub(super) steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with `steps`")]
struct Document {
    settings: Option<Map<String, Value>>,
    given: Option<OneOrMany>,
    images: Option<BTreeMap<String, Image>>,
    steps: Vec<Value>,
}

pub(super) struct Step {
    pub action: Action,
    /// The name under which later steps find this one's object.
    pub name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Apply(OneOrMany),
    Patch(OneOrMany),
    Delete(OneOrMany),
    Expect(OneOrMany),
    Absent(OneOrMany),
    Log(String),
    Restart,
    Stop,
    Start,
}

#[derive(Deserialize)]
#[serde(from = "Value")]
pub(super) struct OneOrMany(pub Vec<Value>);

impl From<Value> for OneOrMany {
    fn from(value: Value) -> Self {
        Self(if let Value::Array(items) = value { items } else { vec![value] })
    }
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

    fn parse(path: &Path, document: Value) -> Result<Self> {
        ensure!(document.get("kind").is_none(), "this is a manifest, not a scenario: move it to a subfolder");
        let Document { settings, given, images, steps } = serde_path_to_error::deserialize(document)
            .map_err(|error| anyhow::Error::msg(error.to_string().trim_start_matches(".: ").to_owned()))?;
        let settings = Value::Object(settings.unwrap_or_default());
        let images = images.unwrap_or_default();
        Settings::from_document(settings.clone()).context("settings")?;
        for (name, image) in &images {
            image.check(name).with_context(|| format!("images: {name}"))?;
        }
        let given = read_given(path, given.map(|it| it.0).unwrap_or_default()).context("given")?;

        ensure!(!steps.is_empty(), "`steps` is empty, so nothing would be tested");
        let steps = steps.into_iter().zip(1..).map(|(step, n)| Step::parse(step).with_context(|| format!("step {n}")));
        Ok(Self { path: path.into(), settings, given, images, steps: steps.collect::<Result<_>>()? })
    }
}

fn read_given(scenario: &Path, items: Vec<Value>) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for (item, number) in items.into_iter().zip(1..) {
        match item {
            Value::String(path) => manifests.extend(read_manifests(&[scenario.with_file_name(path)])?),
            object => {
                check_object(&object, true).with_context(|| format!("item {number}"))?;
                manifests.push(Manifest { file: scenario.into(), object });
            }
        }
    }
    Ok(manifests)
}

impl Step {
    fn parse(mut step: Value) -> Result<Self> {
        let name = step.as_object_mut().and_then(|keys| keys.remove("as"));
        if let Some(keys) = step.as_object().filter(|keys| keys.len() != 1) {
            let keys: Vec<_> = keys.keys().collect();
            bail!("a step has one action, with its object indented below it, but this has {keys:?}");
        }
        let action: Action = serde_json::from_value(step)?;
        let (objects, need_names) = match &action {
            Action::Apply(objects) | Action::Patch(objects) | Action::Delete(objects) => (&objects.0[..], true),
            Action::Expect(objects) | Action::Absent(objects) => (&objects.0[..], false),
            Action::Log(text) => {
                ensure!(!text.is_empty(), "`log` needs the text to wait for");
                (&[][..], false)
            }
            Action::Restart | Action::Stop | Action::Start => (&[][..], false),
        };
        objects.iter().try_for_each(|object| check_object(object, need_names))?;

        let Some(name) = name else { return Ok(Self { action, name: None }) };
        let yields = matches!(action, Action::Apply(_) | Action::Patch(_) | Action::Expect(_));
        ensure!(yields && objects.len() == 1, "`as` names the one object of an apply, patch or expect");
        let name = name.as_str().filter(|name| variables::is_free_name(name));
        let name = name.context("`as` takes a name of letters, digits, `-` and `_`, other than `registry`")?;
        Ok(Self { action, name: Some(name.into()) })
    }
}

fn check_object(object: &Value, needs_name: bool) -> Result<()> {
    ensure!(object.is_object(), "expected an object with `apiVersion`, `kind` and `metadata`, or a list of them");
    let fields = ["apiVersion", "kind"].into_iter().chain(needs_name.then_some("metadata.name"));
    fields.into_iter().try_for_each(|field| required(object, field).map(drop))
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
        assert_eq!(scenario.given[0].object["metadata"]["name"], "beside");
        assert!(matches!(
            scenario.steps[..],
            [Step { action: Action::Restart, .. }, Step { action: Action::Stop, .. }]
        ));
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        for (text, cause) in [
            ("", "case.yaml: missing field `steps`"),
            ("steps: []", "nothing would be tested"),
            ("{kind: Secret}", "a manifest, not a scenario"),
            ("steps: [restart, {expcet: {}}]", "step 2: unknown variant `expcet`, expected one of `apply`"),
            ("steps:\n- apply:\n  kind: Secret", r#"step 1: a step has one action, with its object indented"#),
            ("steps: [{delete: {apiVersion: v1, kind: Secret}}]", "step 1: `metadata.name` is missing"),
            ("steps: [{expect: }]", "step 1: expected an object"),
            ("steps: [{log: a, as: b}]", "`as` names the one object"),
            ("{steps: [stop], settings: {confg: {}}}", r#"settings: unknown key "confg": did you mean "config"?"#),
            ("{steps: [stop], given: [gone.yaml]}", "gone.yaml: No such file"),
            ("{steps: [stop], images: {app: {}}}", "images: app: name it as repository:tag"),
        ] {
            let error = format!("{:#}", read(text).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }
}
