//! `ensure`: "this object is mine, and these are my fields".
//!
//! It looks at the object, takes the one step that is due, and looks again, until the object's
//! [`Mark`](bulkhead_runtime::cluster::Mark) shows that nothing is left to do. Each step leaves a state from which a
//! later call can go on, so the host may stop after any of them. Most calls take no step, and nearly all others one.

mod existing;
mod field_counter;
mod intent;
mod lookup;
mod merge;
mod owners;
mod repair;
mod takeover;
mod tree;

use bulkhead_runtime::cluster::json::Members;
use bulkhead_runtime::cluster::{Error, ErrorKind, Key, Mark, Parts};
use bulkhead_runtime::controller::{Answer, Notes, Run, Step};
use bulkhead_telemetry::logging::Level;
pub use field_counter::FieldCounter;
use serde::Serialize;
use serde_json::{Value, json};

use self::existing::Existing;
use self::intent::Intent;
use self::lookup::Subject;
use crate::client::Options;
use crate::clusters::owners::tie_to_home;
use crate::write::Write;
use crate::{Call, Method, Scope};

/// Adopting and repairing an object takes five steps, and each conflict with another writer takes one more.
const MOST_STEPS: usize = 12;

/// An apply that requires a resource version creates a missing object all the same. No stored object has this one, so
/// the apply can only create.
const NO_VERSION: &str = "1";

#[derive(Serialize)]
pub struct Ensure {
    pub options: Box<Options>,
    pub key: Key,
    pub body: String,
}

impl Call for Ensure {
    const NAME: &'static str = "client.ensure";
    /// Whether it wrote.
    type Reply = bool;

    fn step(&self, run: &Run) -> Option<Step> {
        Some(self.options.step(run, "ensure", &self.key))
    }

    fn note(wrote: &bool, notes: &Notes) {
        notes.end(if *wrote { Answer::Done } else { Answer::Unchanged });
    }

    async fn perform(self, scope: &mut Scope) -> Result<bool, Error> {
        let Self { options, key, body } = self;
        if options.subresource.is_some() {
            return Err(Error::bad_request("ensure takes no subresource: patch or apply it instead"));
        }
        let resource = scope.authorizer.resolve(&options.kind).await?;
        let key = resource.scoped(&key);
        let subject = Subject { resource: &resource, key: &key };
        let body = match tie_to_home(scope, Some(&key), &body).await? {
            Some(tied) if tied.is_owner_deleting => return Ok(false),
            Some(tied) => tied.body,
            None => body,
        };
        let intent_bytes = tree::bytes_to_reserve(&body)?;
        let _memory = scope.reserve(intent_bytes).await?;
        let mut intent = Intent::parse(&body, &resource, &key, options.field_manager(scope))?;
        owners::block_deletion(scope, &mut intent, subject).await;
        let digest = intent.digest();
        let existing = lookup::existing(scope, subject, &intent, digest).await?;
        let mut ensuring =
            Ensuring { scope, subject, options, intent, intent_bytes, fields: None, wrote: false, has_applied: false };
        ensuring.run(existing, digest).await
    }
}

struct Ensuring<'a> {
    scope: &'a mut Scope,
    subject: Subject<'a>,
    options: Box<Options>,
    intent: Intent,
    intent_bytes: usize,
    /// How many fields the server gives this intent, once an apply has shown that.
    fields: Option<u32>,
    wrote: bool,
    /// Whether the object is known from the reply to an apply, and so has our values whatever its mark says.
    has_applied: bool,
}

enum Progress {
    Done,
    /// The object is now so, or gone.
    Changed(Option<Existing>),
}

impl Ensuring<'_> {
    async fn run(&mut self, mut existing: Option<Existing>, digest: u64) -> Result<bool, Error> {
        let mut steps = 0;
        loop {
            steps += 1;
            self.check_preconditions(existing.as_ref())?;
            existing = match self.step(existing.as_ref(), digest).await {
                Ok(Progress::Done) => return Ok(self.wrote),
                Ok(Progress::Changed(existing)) if steps < MOST_STEPS => existing,
                Ok(Progress::Changed(_)) => {
                    let message = format!("{} keeps changing while it is written", self.subject);
                    return Err(Error::new(ErrorKind::Conflict, message));
                }
                Err(error) if error.kind == ErrorKind::Conflict && steps < MOST_STEPS => {
                    self.has_applied = false;
                    lookup::live_existing(self.scope, self.subject, &self.intent).await?
                }
                Err(error) => return Err(error),
            };
        }
    }

    /// The call's own, which hold for the object as it was before the call.
    fn check_preconditions(&self, existing: Option<&Existing>) -> Result<(), Error> {
        let holds = |required: &Option<String>, actual| required.is_none() || required.as_ref() == actual;
        let has_uid = holds(&self.options.uid, existing.map(|it| &it.uid));
        let has_version = holds(&self.options.resource_version, existing.map(|it| &it.version));
        if self.wrote || (has_uid && has_version) {
            return Ok(());
        }
        let message = format!("{} does not have the required UID or resource version", self.subject);
        Err(Error::new(ErrorKind::Conflict, message))
    }

    async fn step(&mut self, existing: Option<&Existing>, digest: u64) -> Result<Progress, Error> {
        if let Some(existing) = existing
            && let Some(mark) = existing.mark.filter(|mark| mark.digest == digest)
        {
            let is_due = mark.is_intact || mark.fields == 0 || self.has_applied;
            if is_due {
                let _memory = self.scope.reserve(takeover::bytes_to_reserve(existing)).await?;
                if let Some(entries) = takeover::without_shared_fields(existing, mark) {
                    let operations = json!([{"op": "replace", "path": "/metadata/managedFields", "value": entries}]);
                    return self.patch(existing, &operations).await;
                }
            }
            if mark.is_intact {
                return Ok(Progress::Done);
            }
        }

        if let Some(existing) = existing {
            owners::check_is_ours(self.scope, self.subject, &self.intent, existing, self.options.adopt).await?;
        }
        if !owners::may_have_child(self.scope, self.subject, &self.intent, existing).await? {
            return Ok(Progress::Done);
        }
        if let Some(existing) = existing
            && let Some(operations) = owners::displace_controller(&self.intent, existing)
        {
            return self.patch(existing, &operations).await;
        }
        match (self.apply(existing, digest).await, existing) {
            (Err(refusal), Some(existing)) if refusal.code == 422 => Box::pin(self.make_way(existing, refusal)).await,
            (progress, _) => progress,
        }
    }

    async fn apply(&mut self, existing: Option<&Existing>, digest: u64) -> Result<Progress, Error> {
        let takes_over = existing.is_some_and(|it| it.mark.is_none() && it.has_other_managers(&self.intent.manager));
        let fields = if takes_over { 0 } else { self.count_fields(existing, digest).await? };
        let write = self.apply_request(existing, digest, fields);
        let Some(reply) = self.send(write).await? else { return Ok(Progress::Done) };

        let metadata = Parts::parse(&reply)?.metadata;
        match Mark::find(&metadata, self.intent.id) {
            // A new object has no earlier writer to take fields from.
            Some(mark) if mark.is_intact && existing.is_none() => return Ok(Progress::Done),
            Some(mark) if mark.is_intact => {}
            Some(_) if self.learn(&metadata, digest).is_some() => {}
            // A server or a webhook that drops the mark or `managedFields` gets an apply for every call.
            _ => return Ok(Progress::Done),
        }
        self.has_applied = true;
        Ok(Progress::Changed(Some(Existing::read(&metadata, self.intent.id))))
    }

    fn apply_request(&mut self, existing: Option<&Existing>, digest: u64, fields: u32) -> Write {
        let body = self.intent.marked(digest, fields).to_json();
        let mut write = self.write(Method::Apply, existing, body);
        write.options.force = true;
        // The version keeps a stale view from putting back an owner reference, or from adopting a changed object.
        let needs_version = |it: &Existing| it.mark.is_none() || !self.intent.owners.is_empty();
        if existing.is_some_and(|it| !needs_version(it)) && self.options.resource_version.is_none() {
            write.options.resource_version = None;
        }
        write
    }

    /// How many fields an apply will get. For a shape that the plugin has not applied before, a dry run shows that.
    async fn count_fields(&mut self, existing: Option<&Existing>, digest: u64) -> Result<u32, Error> {
        let counter = &self.scope.plugin.field_counter;
        let predicted = self
            .fields
            .or_else(|| counter.predict(&self.subject.resource.kind, self.intent.marked(digest, 0).object()));
        if predicted.is_some() || self.is_dry_run() {
            return Ok(predicted.unwrap_or_default());
        }
        let mut trial = self.apply_request(existing, digest, 0);
        trial.options.dry_run = true;
        let reply = trial.send(self.scope, self.subject.resource).await?;
        Ok(self.learn(&Parts::parse(&reply)?.metadata, digest).unwrap_or_default())
    }

    /// Takes the count of fields from the reply to an apply.
    fn learn(&mut self, metadata: &Members<'_>, digest: u64) -> Option<u32> {
        let owned = Mark::owned_fields(metadata, &Mark::annotation(self.intent.id))?;
        self.scope.plugin.field_counter.learn(
            &self.subject.resource.kind,
            self.intent.marked(digest, 0).object(),
            owned,
        );
        self.fields = Some(Mark::count_fields(owned));
        self.fields
    }

    /// The server has refused the intent as merged into the object.
    async fn make_way(&mut self, existing: &Existing, refusal: Error) -> Result<Progress, Error> {
        let Some(live) = lookup::live(self.scope, self.subject, false).await? else {
            return Ok(Progress::Changed(None));
        };
        let current = Existing::read(&Parts::parse(&live)?.metadata, self.intent.id);
        if current.uid != existing.uid {
            return Ok(Progress::Changed(Some(current)));
        }
        if !repair::is_about_fields(&refusal) {
            return Err(refusal);
        }

        let mut trial = self.write(Method::JsonPatch, Some(&current), String::new());
        trial.options.dry_run = true;
        // A trial must not fail because a controller has just set the object's status.
        trial.options.resource_version = None;
        if let Ok(live_bytes) = tree::bytes_to_reserve(&live) {
            let _memory = self.scope.reserve(repair::bytes_to_reserve(live_bytes, self.intent_bytes)).await?;
            if let Some(repair) = repair::find(self.scope, self.subject.resource, trial, &live, &self.intent).await? {
                let progress = self.patch(&current, &repair.operations).await?;
                let removed = repair.removed.join(", ");
                self.report(&format!("removed from {} what was in the way: {removed}", self.subject));
                return Ok(progress);
            }
        }
        let is_immutable = refusal.causes.iter().any(|cause| cause.is_immutable);
        if is_immutable && self.options.replace && self.is_valid_as_new().await? {
            return self.delete(&current).await;
        }
        Err(refusal)
    }

    async fn is_valid_as_new(&self) -> Result<bool, Error> {
        let mut trial = self.write(Method::Create, None, self.intent.to_json());
        trial.options.dry_run = true;
        trial.options.resource_version = None;
        // The server validates an object before it finds that the name is taken.
        match trial.send(self.scope, self.subject.resource).await {
            Err(error) if error.kind == ErrorKind::Invalid => Ok(false),
            Err(error) if error.kind != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(true),
        }
    }

    async fn delete(&mut self, existing: &Existing) -> Result<Progress, Error> {
        if existing.is_deleting {
            let message =
                format!("{} is being deleted, and is made anew once its finalizers have let it go", self.subject);
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        match self.send(self.write(Method::Delete, Some(existing), String::new())).await {
            Ok(None) => return Ok(Progress::Done),
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
            _ => self.report(&format!("deleted {} to make it anew, since an immutable field differs", self.subject)),
        }
        Ok(Progress::Changed(None))
    }

    async fn patch(&mut self, existing: &Existing, operations: &Value) -> Result<Progress, Error> {
        match self.send(self.write(Method::JsonPatch, Some(existing), operations.to_string())).await {
            Ok(Some(reply)) => {
                Ok(Progress::Changed(Some(Existing::read(&Parts::parse(&reply)?.metadata, self.intent.id))))
            }
            Ok(None) => Ok(Progress::Done),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Progress::Changed(None)),
            Err(error) => Err(error),
        }
    }

    /// A write that goes through only if the object is still as it was seen.
    fn write(&self, method: Method, existing: Option<&Existing>, body: String) -> Write {
        let uid = existing.map(|it| it.uid.clone());
        let version = existing.map_or(NO_VERSION, |it| &it.version).to_owned();
        let options = Box::new(Options { uid, resource_version: Some(version), ..Options::clone(&self.options) });
        Write { method, options, key: Some(self.subject.key.clone()), body }
    }

    /// None in a dry run, where no further step can build on this one.
    async fn send(&mut self, mut write: Write) -> Result<Option<String>, Error> {
        let reply = write.send(self.scope, self.subject.resource).await?;
        self.wrote = true;
        Ok((!write.options.dry_run).then_some(reply))
    }

    fn is_dry_run(&self) -> bool {
        self.options.dry_run || self.scope.authorizer.dry_run
    }

    fn report(&self, message: &str) {
        if !self.is_dry_run() {
            self.scope.log.report(Level::Info, message, None);
        }
    }
}
