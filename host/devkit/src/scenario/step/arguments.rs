//! What a step is written with: the value of its action, and the options beside that.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::scenario::variables;
use bulkhead_control_plane::required;

const LONGEST_SECONDS: f64 = 24.0 * 3600.0;

pub struct Arguments<'a> {
    action: &'a str,
    value: Value,
    options: Map<String, Value>,
    /// The options that the step has asked for.
    known: Vec<&'static str>,
    scenario: &'a Path,
}

impl<'a> Arguments<'a> {
    pub fn new(action: &'a str, value: Value, options: Map<String, Value>, scenario: &'a Path) -> Self {
        Self { action, value, options, known: Vec::new(), scenario }
    }

    /// The action's own value.
    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        deserialize(self.value.take()).with_context(|| format!("`{}`", self.action))
    }

    /// The value, as one object with a name or a list of them.
    pub fn objects(&mut self) -> Result<Vec<Value>> {
        let objects = one_or_many(self.value.take());
        objects.iter().try_for_each(check_object)?;
        Ok(objects)
    }

    /// The value, as one pattern or a list of them.
    pub fn patterns(&mut self) -> Result<Vec<Value>> {
        let patterns = one_or_many(self.value.take());
        patterns.iter().try_for_each(check_pattern)?;
        Ok(patterns)
    }

    /// For an action that needs no value.
    pub fn no_value(&mut self) -> Result<()> {
        ensure!(matches!(self.value.take(), Value::Null | Value::Bool(true)), "`{}` takes no value", self.action);
        Ok(())
    }

    /// An option beside the action. One that nobody asks for is a mistake.
    pub fn option<T: DeserializeOwned>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        self.options.remove(name).map(deserialize).transpose().with_context(|| format!("`{name}`"))
    }

    /// An option that is a number of seconds.
    pub fn seconds(&mut self, name: &'static str) -> Result<Option<Duration>> {
        let Some(value) = self.option::<Value>(name)? else { return Ok(None) };
        let seconds = value.as_f64().filter(|seconds| (0.0..=LONGEST_SECONDS).contains(seconds));
        let seconds = seconds.with_context(|| format!("`{name}` takes a number of seconds, up to a day"))?;
        Ok(Some(Duration::from_secs_f64(seconds)))
    }

    /// The option `as`: the name under which later steps find the step's one object.
    pub fn name_for(&mut self, objects: &[Value]) -> Result<Option<String>> {
        let Some(name) = self.option::<Value>("as")? else { return Ok(None) };
        ensure!(objects.len() == 1, "`as` names one object, but this step has {}", objects.len());
        let name = name.as_str().filter(|name| variables::is_free_name(name));
        Ok(Some(name.context("`as` takes a name of letters, digits, `-` and `_`, other than `registry`")?.into()))
    }

    /// A path that is relative to the scenario's file.
    #[expect(dead_code, reason = "no step names a file yet")]
    pub fn path(&self, relative: &str) -> PathBuf {
        self.scenario.with_file_name(relative)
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
