//! A manifest, and a way to edit its fields that turns every unexpected shape into an error naming the field.

use anyhow::{Result, anyhow, bail};
use provider_profile::ObjectId;
use serde_json::{Map, Value};

pub struct Object {
    pub id: ObjectId,
    pub manifest: Value,
}

impl Object {
    pub fn new(manifest: Value) -> Result<Self> {
        match ObjectId::of(&manifest) {
            Ok(id) => Ok(Self { id, manifest }),
            Err(error) => {
                let known = [&manifest["kind"], &manifest["metadata"]["name"]].map(Value::as_str);
                let known: Vec<_> = known.into_iter().flatten().filter(|text| !text.is_empty()).collect();
                Err(if known.is_empty() { error.into() } else { anyhow!(error).context(known.join(" ")) })
            }
        }
    }

    pub fn is_crd(&self) -> bool {
        self.id.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_webhook_configuration(&self) -> bool {
        self.id.group == "admissionregistration.k8s.io"
            && matches!(self.id.kind.as_str(), "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration")
    }

    /// The path of the pod template, if this is a workload. A Pod is its own template.
    pub fn pod_template_path(&self) -> Option<&'static [&'static str]> {
        match (self.id.group.as_str(), self.id.kind.as_str()) {
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
                Some(&["spec", "template"])
            }
            ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template"]),
            ("", "Pod") => Some(&[]),
            _ => None,
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&Value> {
        self.manifest["metadata"]["annotations"].get(key)
    }

    pub fn edit(&mut self) -> Result<Fields<'_>> {
        Fields::new(&mut self.manifest, format!("{}: ", self.id))
    }

    /// The Services that this object's admission or conversion webhooks call.
    pub fn called_services(&mut self) -> Result<Vec<Fields<'_>>> {
        if self.is_crd() {
            Ok(self.edit()?.find(&["spec", "conversion", "webhook", "clientConfig", "service"])?.into_iter().collect())
        } else if self.is_webhook_configuration() {
            let webhooks = self.edit()?.list("webhooks")?.into_iter();
            webhooks.filter_map(|webhook| webhook.find(&["clientConfig", "service"]).transpose()).collect()
        } else {
            Ok(Vec::new())
        }
    }
}

/// A mapping inside an object. Throughout, a null field counts as an absent one.
pub struct Fields<'a> {
    map: &'a mut Map<String, Value>,
    /// The object and the path to here, as in `Deployment a: spec.template.`
    place: String,
}

impl<'a> Fields<'a> {
    fn new(value: &'a mut Value, place: String) -> Result<Self> {
        match value {
            Value::Object(map) => Ok(Self { map, place }),
            _ => bail!("{} must be a mapping", place.trim_end_matches('.')),
        }
    }

    /// Names the field `key` of this mapping, and its object, for a message.
    pub fn describe(&self, key: &str) -> String {
        format!("{}{key}", self.place)
    }

    /// A shorter-lived handle, so that this one can be used again afterwards.
    pub fn by_ref(&mut self) -> Fields<'_> {
        Fields { map: self.map, place: self.place.clone() }
    }

    /// The mapping at `path`, if it exists.
    pub fn find(self, path: &[&str]) -> Result<Option<Self>> {
        let [key, rest @ ..] = path else { return Ok(Some(self)) };
        let place = self.describe(key) + ".";
        match self.map.get_mut(*key) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => Self::new(value, place)?.find(rest),
        }
    }

    /// The mapping at `path`, created if need be.
    pub fn make(self, path: &[&str]) -> Result<Self> {
        let [key, rest @ ..] = path else { return Ok(self) };
        let place = self.describe(key) + ".";
        let value = self.map.entry(*key).or_insert(Value::Null);
        if value.is_null() {
            *value = Map::new().into();
        }
        Self::new(value, place)?.make(rest)
    }

    /// The mappings in the list `key`; none if it is absent.
    pub fn list(self, key: &str) -> Result<Vec<Self>> {
        let place = self.describe(key);
        match self.map.get_mut(key) {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::Array(items)) => items
                .iter_mut()
                .enumerate()
                .map(|(index, item)| Self::new(item, format!("{place}[{index}].")))
                .collect(),
            Some(_) => bail!("{place} must be a list"),
        }
    }

    /// The string `key`; empty if it is absent.
    pub fn text(&self, key: &str) -> Result<&str> {
        match self.map.get(key) {
            None | Some(Value::Null) => Ok(""),
            Some(Value::String(text)) => Ok(text),
            Some(_) => bail!("{} must be a string", self.describe(key)),
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.map.insert(key.into(), value.into());
    }

    pub fn remove(&mut self, key: &str) {
        self.map.remove(key);
    }
}
