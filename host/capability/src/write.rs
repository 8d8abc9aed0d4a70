//! The `client` import's writes.

use std::sync::LazyLock;

use serde::Serialize;

use crate::client::Options;
use crate::clusters::owners::tie_to_home;
use crate::payload::{Payload, as_yaml, delete_options, json_patch};
use crate::{Call, Method, Scope, fight, preview};
use bulkhead_runtime::cluster::{Error, Key, Parts, Request, Resource, Target, Verb, Written, version_number};
use bulkhead_runtime::controller::{Answer, Intent, Notes, Run, Step};

/// Stands in for the key of a create.
static UNNAMED: LazyLock<Key> = LazyLock::new(|| Key::new(None, ""));

#[derive(Serialize)]
pub struct Write {
    pub method: Method,
    pub options: Box<Options>,
    /// None for a create, whose body has it.
    pub key: Option<Key>,
    /// Empty for a delete.
    pub body: String,
}

/// A write as it will be sent.
struct Prepared {
    key: Key,
    body: String,
    /// The resource version that the object must have.
    version: Option<String>,
    /// With no UID to match, an apply creates an object that is missing, and for some kinds so does an update.
    may_create: bool,
}

impl Call for Write {
    const NAME: &'static str = "client.write";
    /// The object; empty for a delete.
    type Reply = String;

    async fn perform(mut self, scope: &mut Scope) -> Result<String, Error> {
        let resource = scope.authorizer.resolve(&self.options.kind).await?;
        if let Some(tied) = tie_to_home(scope, self.key.as_ref(), &self.body).await? {
            self.body = tied.body;
        }
        let reply = self.send(scope, &resource).await?;
        match self.method {
            Method::Delete => Ok(String::new()),
            Method::Create if is_review(&resource, &reply) => Ok(reply),
            _ if self.options.addresses_object() => self.options.present(&Parts::parse(&reply)?, &resource, false),
            _ => Ok(reply),
        }
    }

    fn step(&self, run: &Run) -> Option<Step> {
        let verb = if self.method == Method::Apply { "apply" } else { self.method.verb().as_str() };
        Some(self.options.step(run, verb, self.key.as_ref().unwrap_or(&UNNAMED)))
    }

    fn note(object: &String, notes: &Notes) {
        notes.end_with(Answer::Done, std::slice::from_ref(object));
    }
}

impl Write {
    /// Returns the server's reply as it is.
    pub(crate) async fn send(&mut self, scope: &Scope, resource: &Resource) -> Result<String, Error> {
        let Scope { plugin, authorizer, run, log, .. } = scope;
        let previewed = authorizer.dry_run && !self.options.dry_run;
        self.options.dry_run |= previewed;
        let method = self.method;
        let options = &self.options;
        let Prepared { key, body, version, may_create } = self.prepare(resource)?;
        run.notes.name(&key);
        let target = match (method, options.subresource.as_deref()) {
            (Method::Create, None) => Target::collection_of(resource, &key)?,
            (_, subresource) => Target::object(resource, &key, subresource)?,
        };
        let request = self.request(scope, &target)?.body(method.content_type(), body);
        if method == Method::Create {
            authorizer.check_not_hidden("create", &target, key.name()).map_err(|it| authorizer.refuse(it.message))?;
        }
        if may_create {
            authorizer.require(Verb::Create, &target, None)?;
        }

        if previewed {
            // It will bring no echo, but the key is to run again when the object changes.
            run.depend_on(resource, &key);
        }
        let inspection = fight::inspect(self, scope, resource, &key).await;
        let pending = (!options.dry_run).then(|| run.will_write(resource, &key, &plugin.controllers));
        let reply = authorizer.send(request, &target).await?;
        if previewed && !is_review(resource, &reply.body) {
            Box::pin(preview::show(method, options, authorizer, &target, &key, &reply, log)).await;
        }
        let deleted = (method == Method::Delete).then_some(&key);
        // One that cannot be read is then one with no name.
        let parts = Parts::parse(&reply.body).unwrap_or_default();
        if let Some(pending) = pending.filter(|_| options.addresses_object())
            && let Some(written) = Written::from_reply(&reply.body, &parts, deleted)
        {
            let required = version.map_or(0, |version| version_number(&version));
            let intent = match method {
                Method::Delete => Intent::Unknown,
                _ if reply.code == 201 || (required != 0 && required != written.version) => Intent::Changed,
                Method::JsonPatch => Intent::Operations(&self.body),
                _ => Intent::Fields(&self.body),
            };
            pending.answered(&written, intent);
            run.notes.name(&written.key);
        }
        if let Some(inspection) = inspection {
            inspection.finish(&reply.body, log);
        }
        Ok(reply.body)
    }

    fn prepare(&self, resource: &Resource) -> Result<Prepared, Error> {
        let options = &self.options;
        let mut version = self.options.resource_version.clone();
        let mut key = resource.scoped(self.key.as_ref().unwrap_or(&UNNAMED));
        let mut uid = options.uid.clone();
        let body = match self.method {
            Method::Delete => delete_options(options),
            Method::JsonPatch => json_patch(&self.body, options)?,
            method => {
                let payload = Payload::parse(&self.body)?;
                if method == Method::Create {
                    key = resource.scoped(&payload.key());
                }
                version = version.or_else(|| payload.precondition("resourceVersion"));
                uid = uid.or_else(|| payload.precondition("uid"));
                payload.complete(
                    resource,
                    &key,
                    options,
                    matches!(method, Method::Create | Method::Update | Method::Apply),
                )?
            }
        };
        let body = if self.method == Method::Apply { as_yaml(&body)? } else { body };
        let replaces = matches!(self.method, Method::Apply | Method::Update) && options.subresource.is_none();
        Ok(Prepared { key, body, version, may_create: replaces && uid.is_none_or(|uid| uid.is_empty()) })
    }

    fn request(&self, scope: &Scope, target: &Target<'_>) -> Result<Request, Error> {
        let authorizer = &scope.authorizer;
        let method = self.method;
        let options = &self.options;
        let request =
            authorizer.request(method.verb(), target, None)?.query_if("dryRun", options.dry_run.then_some("All"));
        if method == Method::Delete {
            return Ok(request);
        }
        let request = request.query("fieldManager", &options.field_manager(scope));
        let request = request.query_if("fieldValidation", options.strict.then_some("Strict"));
        Ok(request.query_if("force", (method == Method::Apply && options.force).then_some("true")))
    }
}

/// A review is answered and not stored. It needs no name, and a dry run has nothing to show of it.
fn is_review(resource: &Resource, reply: &str) -> bool {
    resource.kind.kind.ends_with("Review") && Parts::parse(reply).is_ok_and(|it| it.metadata.text("uid").is_none())
}
