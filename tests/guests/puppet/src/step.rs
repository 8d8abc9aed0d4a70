//! What a run can be told to do.

use std::time::Duration;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::{Api, Cluster, host};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::object::Object;
use crate::outbound;

/// In any string of a step, `$name`, `$uid` and `$value` stand for those of the key's object, `$now` for the time and
/// `$random` for a new UUID. An object is a ConfigMap in the key's namespace, unless it says otherwise.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Step {
    /// Reads an object from the watch of its kind, and gives its UID.
    Read(Object),
    /// Gives the names in a watch: all, or those with a value in its index.
    List { watch: String, index: Option<String> },
    /// Reads an object from the API server, and gives its UID. Behind a stalled proxy, this holds the run.
    Get(Object),
    /// Sends one write as it is, and gives the UID in the reply.
    Write(Write),
    /// Applies a child of the key's object unless it is as wanted, and says whether it did.
    Ensure(Object),
    /// Ensures an object as it is given, with no owner but those that it names, and says whether that took a write.
    Keep {
        object: Value,
        #[serde(default)]
        adopt: bool,
        #[serde(default)]
        replace: bool,
    },
    /// Applies this JSON text to the ConfigMap of the key's name.
    ApplyText(String),
    /// Deletes the last object that a `read` or `get` found, and says whether it was still there.
    DeleteFound,
    /// Takes this finalizer off the last object that a `read` or `get` found.
    ReleaseFound(String),
    /// Sets the status of the key's object, and says whether that changed it.
    Status(Value),
    /// Guards the key's object with a finalizer.
    Finalizer { name: String, apply: Vec<Value>, cleanup: Vec<Value> },
    /// Takes these steps if the one before gave nothing or an empty list.
    IfAbsent(Vec<Value>),
    /// Gives the name of the cluster in this Secret, if there is one, and takes the steps there.
    In { cluster: String, steps: Vec<Value> },
    /// Gives the name of the cluster in this Secret, unless that is out of reach.
    Check(String),
    /// Deletes the ConfigMaps that the key's object owns in the cluster in this Secret.
    DeleteChildrenIn(String),
    /// Gives the server's version, its API groups, and the kinds of this API version.
    Discover(String),
    /// Takes these steps, and goes on even if one fails.
    Try(Vec<Value>),
    /// Sends an HTTP request, and gives the reply.
    Http(outbound::Request),
    /// Gives a value from the store, after a login if need be.
    Remember(outbound::Remember),
    /// Gives the names of the objects of this one's kind, from the API server.
    ListLive(Object),
    /// Burns this many milliseconds.
    Spin(u64),
    /// The run is to end with a requeue after this many milliseconds.
    Requeue(u64),
    /// Ends the run with an error that is retried.
    Fail(String),
    /// Ends the run with a terminal error.
    GiveUp(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Write {
    method: Method,
    object: Object,
    /// The name that the call addresses, if not the object's.
    name: Option<String>,
    subresource: Option<String>,
    if_uid: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Method {
    Create,
    Update,
    Patch,
    Apply,
    Delete,
}

/// One run.
pub struct Performance<'a> {
    cx: &'a Context,
    primary: Option<Kind>,
    object: Option<Object>,
    found: Option<Object>,
    action: Action,
    /// Of each call so far. A failure is `{"kind", "code", "reason", "message"}`.
    pub results: Vec<Value>,
}

impl<'a> Performance<'a> {
    pub fn new(cx: &'a Context, primary: Option<Kind>, object: Option<Object>) -> Self {
        Self { cx, primary, object, found: None, action: Action::Done, results: Vec::new() }
    }

    pub fn perform(&mut self, steps: &[Value]) -> Result<Action> {
        for step in steps {
            self.take(self.fill_in(step)?)?;
        }
        Ok(self.action)
    }

    fn fill_in(&self, step: &Value) -> Result<Step> {
        let object = self.object.as_ref();
        let text = step
            .to_string()
            .replace("$name", &self.cx.key().name)
            .replace("$uid", object.map_or("", |it| &it.metadata.uid))
            .replace("$value", object.and_then(|it| it.spec.value.as_deref()).unwrap_or_default())
            .replace("$now", &host::now().to_string())
            .replace("$random", &host::random_uuid());
        serde_json::from_str(&text).context("cannot read a step").map_err(Error::terminal)
    }

    fn take(&mut self, step: Step) -> Result<()> {
        let cx = self.cx;
        match step {
            Step::Read(object) => self.find(cx.watch(&object.kind().kind).get(&object.placed(cx).key()))?,
            Step::Get(object) => self.find(self.api(&object).get(&object.placed(cx).key()))?,
            Step::List { watch, index } => {
                let query = index.iter().fold(cx.watch::<Object>(&watch).query(), |all, it| all.index("index", it));
                self.note(query.fetch().map(|all| all.into_iter().map(|it| it.metadata.name).collect::<Vec<_>>()))?;
            }
            Step::Write(write) => self.note(self.write(write))?,
            Step::Ensure(mut child) => {
                child.metadata.owner_references = vec![self.own()?.1.owner_reference()];
                self.note(self.api(&child).ensure(&child.placed(cx)))?;
            }
            Step::Keep { object, adopt, replace } => {
                let named = Object::deserialize(&object)?.placed(cx);
                let api = if adopt { self.api(&named).adopt() } else { self.api(&named) };
                let api = if replace { api.replace() } else { api };
                self.note(api.ensure_at(&named.key(), &object))?;
            }
            Step::ApplyText(text) => {
                self.note(cx.api::<ConfigMap>().apply(cx.key(), &RawValue::from_string(text)?).map(drop))?;
            }
            Step::DeleteFound => {
                self.note(self.found.as_ref().map(|found| self.api(found).delete(&found.metadata)).transpose())?;
            }
            Step::ReleaseFound(finalizer) => {
                let release = |mut found| self.api(&found).remove_finalizer(&mut found, &finalizer);
                self.note(self.found.clone().map(release).transpose())?;
            }
            Step::Status(status) => {
                let (api, mut object) = self.own()?;
                self.note(api.edit_status(&mut object, |it| drop(it.rest.insert("status".into(), status))))?;
                self.object = Some(object);
            }
            #[allow(deprecated, reason = "the finalizer comes from a step, so the controller cannot declare it")]
            Step::Finalizer { name, apply, cleanup } => {
                let (api, object) = self.own()?;
                let this = std::cell::RefCell::new(self);
                let perform = |object, steps| {
                    this.borrow_mut().object = Some(object);
                    this.borrow_mut().perform(steps)
                };
                _ = api.with_finalizer(object, &name, |it| perform(it, &apply), |it| perform(it.clone(), &cleanup))?;
            }
            Step::IfAbsent(steps) => {
                if self.results.last().is_some_and(|last| last.is_null() || *last == json!([])) {
                    self.perform(&steps)?;
                }
            }
            Step::In { cluster, steps } => {
                let Some(cluster) = self.open(&cluster)? else { return Ok(()) };
                let mut there = Performance::new(&cluster, self.primary.clone(), self.object.clone());
                let outcome = there.perform(&steps);
                self.results.append(&mut there.results);
                _ = outcome?;
            }
            Step::Check(cluster) => {
                let Some(cluster) = self.open(&cluster)? else { return Ok(()) };
                self.note(cluster.check())?;
            }
            Step::DeleteChildrenIn(cluster) => {
                let Some(cluster) = self.open(&cluster)? else { return Ok(()) };
                self.note(cluster.delete_children::<ConfigMap>(&self.own()?.1))?;
            }
            Step::Discover(api_version) => self.note(discover(cx, &api_version))?,
            Step::Try(steps) => drop(self.perform(&steps)),
            Step::Http(request) => self.note(request.send())?,
            Step::Remember(remember) => self.results.push(remember.get()?),
            Step::ListLive(like) => {
                let all = self.api(&like).namespace(cx.key().namespace.as_deref().unwrap_or_default()).list();
                self.note(all.map(|all| all.into_iter().map(|it| it.metadata.name).collect::<Vec<_>>()))?;
            }
            Step::Spin(milliseconds) => {
                let end = host::now() + Duration::from_millis(milliseconds);
                while host::now() < end {}
            }
            Step::Requeue(milliseconds) => self.action = Action::RequeueAfter(Duration::from_millis(milliseconds)),
            Step::Fail(message) => return Err(Error::msg(message)),
            Step::GiveUp(message) => return Err(Error::msg(message).terminal()),
        }
        Ok(())
    }

    fn write(&self, Write { method, object, name, subresource, if_uid }: Write) -> Result<String, ApiError> {
        let api = subresource.iter().fold(self.api(&object), |api, name| api.subresource(name));
        let api = if_uid.iter().fold(api, |api, uid| api.if_uid(uid));
        let object = object.placed(self.cx);
        let key = name.map_or(object.key(), |name| object.key().sibling(name));
        let written = match method {
            Method::Create => api.create(&object)?,
            Method::Update => api.update(&key, &object)?,
            Method::Patch => api.merge_patch(&key, &object)?,
            Method::Apply => api.apply(&key, &object)?,
            Method::Delete => api.delete(&object.metadata).map(|_| object)?,
        };
        Ok(written.metadata.uid)
    }

    /// A bare name is in the key's namespace.
    fn open(&mut self, secret: &str) -> Result<Option<Cluster>> {
        let secret = secret.split_once('/').map_or(self.cx.key().sibling(secret), |(it, name)| Key::new(it, name));
        let opened = self.cx.open_cluster(&secret);
        self.note(opened.as_ref().map(|cluster| cluster.as_ref().map(Cluster::name)).map_err(Clone::clone))?;
        Ok(opened?)
    }

    fn api(&self, object: &Object) -> Api<'a, Object> {
        self.cx.dynamic(object.kind())
    }

    fn own(&self) -> Result<(Api<'a, Object>, Object)> {
        let own = self.primary.clone().map(|kind| self.cx.dynamic(kind)).zip(self.object.clone());
        own.ok_or_else(|| Error::msg("the step needs the key's object").terminal())
    }

    fn find(&mut self, found: Result<Option<Object>, ApiError>) -> Result<()> {
        self.found = found.clone().unwrap_or_default().or(self.found.take());
        self.note(found.map(|found| found.map(|object| object.metadata.uid)))
    }

    fn note(&mut self, result: Result<impl Serialize, ApiError>) -> Result<()> {
        self.results.push(match &result {
            Ok(value) => json!(value),
            Err(error @ ApiError { kind, code, reason, message, .. }) => {
                let kind = format!("{kind:?}").replace("ErrorKind::", "");
                json!({"kind": kind, "code": code, "reason": reason, "message": message, "details": error.details()})
            }
        });
        Ok(result.map(drop)?)
    }
}

fn discover(cx: &Context, api_version: &str) -> Result<Value, ApiError> {
    let discovery = cx.discovery();
    let version = discovery.version()?;
    let mut found = json!({"version": [version.major, version.minor, version.git_version], "kinds": {}});
    for group in discovery.groups()? {
        found["groups"][&group.name] = group.api_versions.into();
    }
    for it in discovery.kinds(api_version)? {
        found["kinds"][&*it.kind.kind] = json!({"plural": it.plural, "namespaced": it.namespaced, "verbs": it.verbs, "subresources": it.subresources});
    }
    Ok(found)
}
