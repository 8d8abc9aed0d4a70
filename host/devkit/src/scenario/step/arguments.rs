//! What a step is written with: the value of its action, and the options beside that.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::scenario::journal::Server;
use crate::scenario::variables::{self, Variables};
use bulkhead_control_plane::required;
use bulkhead_supervisor::Settings;

const USUAL_DURATION: Duration = Duration::from_secs(3);
const LONGEST_SECONDS: f64 = 24.0 * 3600.0;

/// What a step is checked against, of the scenario around it.
pub struct Surroundings<'a> {
    pub path: &'a Path,
    /// For the addresses of its servers and clusters.
    pub stand_ins: Variables,
    /// The names of its other clusters.
    pub clusters: Vec<&'a String>,
    /// The variables that it sets itself.
    pub taken: Vec<&'static str>,
}

pub struct Arguments<'a> {
    action: &'a str,
    value: Value,
    options: Map<String, Value>,
    /// The options that the step has asked for.
    known: Vec<&'static str>,
    scenario: &'a Surroundings<'a>,
}

impl<'a> Arguments<'a> {
    pub fn new(action: &'a str, value: Value, options: Map<String, Value>, scenario: &'a Surroundings<'a>) -> Self {
        Self { action, value, options, known: Vec::new(), scenario }
    }

    /// The action's own value.
    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        deserialize(self.value.take()).with_context(|| format!("`{}`", self.action))
    }

    /// The value, as one object with a name or a list of them.
    pub fn objects(&mut self) -> Result<Vec<Value>> {
        let objects = self.items()?;
        objects.iter().try_for_each(check_object)?;
        Ok(objects)
    }

    /// The value, as one pattern or a list of them.
    pub fn patterns(&mut self) -> Result<Vec<Value>> {
        let patterns = self.items()?;
        patterns.iter().try_for_each(check_pattern)?;
        Ok(patterns)
    }

    fn items(&mut self) -> Result<Vec<Value>> {
        let items = one_or_many(self.value.take());
        ensure!(!items.is_empty(), "`{}` has an empty list", self.action);
        Ok(items)
    }

    /// Whether the action is written with a value. `true` and `{}` are none.
    pub fn has_value(&self) -> bool {
        !matches!(self.value, Value::Null | Value::Bool(true)) && self.value != Value::Object(Map::new())
    }

    /// For an action that needs no value.
    pub fn no_value(&mut self) -> Result<()> {
        ensure!(!self.has_value(), "`{}` takes no value", self.action);
        Ok(())
    }

    /// An option beside the action. One that nobody asks for is a mistake.
    pub fn option<T: DeserializeOwned>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        self.options.remove(name).map(deserialize).transpose().with_context(|| format!("`{name}`"))
    }

    /// An option that is a number of seconds.
    pub fn seconds(&mut self, name: &'static str) -> Result<Option<Duration>> {
        self.option(name)?.map(|value| seconds(name, &value)).transpose()
    }

    /// The option `for`: how long the step looks on.
    pub fn duration(&mut self) -> Result<Duration> {
        Ok(self.seconds("for")?.unwrap_or(USUAL_DURATION))
    }

    /// The option `as`: the name under which later steps find the step's one object.
    pub fn name_for(&mut self, objects: &[Value]) -> Result<Option<String>> {
        let Some(name) = self.option::<Value>("as")? else { return Ok(None) };
        ensure!(objects.len() == 1, "`as` names one object, but this step has {}", objects.len());
        let taken = self.scenario.taken.iter().find(|taken| name == **taken);
        ensure!(taken.is_none(), "`as` needs another name, since {name} holds the scenario's addresses");
        let name = name.as_str().filter(|name| variables::is_free_name(name));
        Ok(Some(name.context("`as` takes a name of letters, digits, `-` and `_`, other than `registry`")?.into()))
    }

    /// The value, if there is one, as the path of a component.
    pub fn component(&mut self) -> Result<Option<PathBuf>> {
        self.has_value().then(|| component(self.scenario.path, &self.value::<String>()?)).transpose()
    }

    /// The option `settings`: a plugin's settings file.
    pub fn settings(&mut self) -> Result<Option<Value>> {
        let settings = self.option::<Option<Map<String, Value>>>("settings")?;
        let settings = settings.map(|keys| Value::Object(keys.unwrap_or_default()));
        let check = |settings| self.scenario.stand_ins.expand(settings).and_then(Settings::from_document);
        settings.as_ref().map(check).transpose().context("settings")?;
        Ok(settings)
    }

    /// The option `cluster`: where the step's objects are.
    pub fn cluster(&mut self) -> Result<Server> {
        let Some(name) = self.option::<String>("cluster")? else { return Ok(Server::Home) };
        ensure!(self.scenario.clusters.contains(&&name), "there is no cluster {name}: declare it under `clusters`");
        Ok(Server::Other(name))
    }

    /// Fails if an option is left over.
    pub fn finish(self) -> Result<()> {
        let Some(unknown) = self.options.keys().next() else { return Ok(()) };
        let known = self.known.join("`, `");
        bail!("`{}` has no option `{unknown}`, only `{known}`; indent its object below it", self.action)
    }
}

/// Its error begins with the path of the field at fault.
pub fn deserialize<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| anyhow::Error::msg(error.to_string().trim_start_matches(".: ").to_owned()))
}

pub fn seconds(name: &str, value: &Value) -> Result<Duration> {
    let seconds = value.as_f64().filter(|seconds| (0.0..=LONGEST_SECONDS).contains(seconds));
    Ok(Duration::from_secs_f64(seconds.with_context(|| format!("`{name}` takes a number of seconds, up to a day"))?))
}

/// The path is relative to the scenario's file.
pub fn component(scenario: &Path, path: &str) -> Result<PathBuf> {
    let component = scenario.parent().unwrap_or(scenario).join(path);
    ensure!(component.is_file(), "{} is not a file", component.display());
    Ok(component)
}

pub fn one_or_many(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { vec![value] }
}

pub fn check_object(object: &Value) -> Result<()> {
    check_pattern(object)?;
    required(object, "metadata.name").map(drop)
}

fn check_pattern(pattern: &Value) -> Result<()> {
    ensure!(pattern.is_object(), "expected an object with `apiVersion`, `kind` and `metadata`, or a list of them");
    ["apiVersion", "kind"].into_iter().try_for_each(|field| required(pattern, field).map(drop))
}
