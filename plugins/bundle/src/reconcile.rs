//! Reading an owner's surroundings and taking the steps that [`plan`](crate::plan) chooses.

use std::time::Duration;

use bulkhead_sdk::host::{now, random_uuid};
use bulkhead_sdk::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::content::{Content, Verdict, claimed, judge};
use crate::managed_cluster;
use crate::owner::{Bundle, Cluster, ClusterOf, Owner, Scope};
use crate::plan::{FINALIZER, Step, View};
use crate::settings::Policy;
use crate::work::Work;

pub const STALE_DELETES: Metric =
    Metric::counter("bundle_stale_deletes_total", "ManifestWorks deleted because no work agent answered them.");

const CREATE_RETRY: Duration = Duration::from_secs(5);

/// An undisturbed run takes at most six. More means a fight with another writer, which calls for a backoff.
const MAX_STEPS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Cache,
    Server,
}

/// What follows a step.
enum Then {
    /// The view holds the server's answer.
    GoOn,
    ReadAgain,
    End(Action),
}

/// Works from the cache as long as that is harmless, so that a settled owner costs no request.
pub fn run<S: Scope>(cx: &Context, policy: &Policy) -> Result<Action> {
    let mut source = Source::Cache;
    let mut current = read::<S>(cx, source)?;
    let mut last_race = String::new();
    for _ in 0..MAX_STEPS {
        let Some(view) = &mut current else { return Ok(Action::Done) };
        let step = view.next_step(policy, now());
        let confirmed = source == Source::Server || !step.needs_confirming();
        match if confirmed { Run { cx, policy, view }.take(step) } else { Ok(Then::ReadAgain) } {
            Ok(Then::GoOn) => continue,
            Ok(Then::End(action)) => return Ok(action),
            Ok(Then::ReadAgain) => {}
            Err(error) if error.is_race() || error.kind == ErrorKind::NotFound => last_race = format!(": {error}"),
            Err(error) => return Err(error.into()),
        }
        source = Source::Server;
        current = read(cx, source)?;
    }
    Err(Error::msg(format!("another writer keeps changing the {}, its work or its content{last_race}", S::KIND)))
}

fn read<S: Scope>(cx: &Context, source: Source) -> Result<Option<View<S>>, ApiError> {
    let Some(owner) = get::<Owner<S>>(cx, source, cx.key())? else { return Ok(None) };
    let cluster = match owner.spec.cluster() {
        ClusterOf::Itself(spec) => Some(spec.clone()),
        ClusterOf::Named(_) if owner.metadata.is_deleting() => None,
        ClusterOf::Named(name) => get::<Cluster>(cx, source, &cx.key().sibling(name))?.map(|cluster| cluster.spec),
    };
    let detaching = match cluster.as_ref().and_then(|cluster| cluster.management_cluster.as_deref()) {
        Some(placement) => managed_cluster::is_detaching(cx, placement)?,
        None => false,
    };
    let work = owner.status.work_key().map_or(Ok(None), |key| get(cx, source, &key))?;
    let content = get(cx, source, &Content::key_for(&owner))?;
    Ok(Some(View { owner, cluster, detaching, work, content }))
}

fn get<T: Resource + DeserializeOwned>(cx: &Context, source: Source, key: &Key) -> Result<Option<T>, ApiError> {
    match source {
        Source::Cache => cx.cache().get(key),
        Source::Server => cx.api().get(key),
    }
}

struct Run<'a, S> {
    cx: &'a Context,
    policy: &'a Policy,
    view: &'a mut View<S>,
}

impl<S: Scope> Run<'_, S> {
    fn take(&mut self, step: Step) -> Result<Then, ApiError> {
        match step {
            Step::Nothing => Ok(Then::End(Action::Done)),
            Step::AddFinalizer => self.cx.api().add_finalizer(&mut self.view.owner, FINALIZER).map(|()| Then::GoOn),
            Step::DropContent => self.delete_content().map(|()| Then::ReadAgain),
            Step::Reserve { namespace, name_was_taken } => self.reserve(namespace, name_was_taken).map(|()| Then::GoOn),
            Step::Release => self.store(None).map(|()| Then::GoOn),
            Step::Create { key, spec } => self.create(&key, spec).map(Then::End),
            Step::Repair { spec } => self.repair(&spec).and_then(|()| self.report(None)).map(Then::End),
            Step::DeleteWork => self.delete_work().map(|_| Then::ReadAgain),
            Step::DeleteStaleWork { spec } => self.delete_stale_work(&spec).map(|()| Then::ReadAgain),
            Step::Finish => self.finish().map(|()| Then::End(Action::Done)),
            Step::Report => self.report(None).map(Then::End),
        }
    }

    fn reserve(&mut self, namespace: String, name_was_taken: bool) -> Result<(), ApiError> {
        let taken = self.view.owner.status.work_key().filter(|_| name_was_taken);
        self.store(Some(Bundle { namespace, name: random_uuid(), ..Bundle::default() }))?;
        if let Some(taken) = taken {
            let message = format!("The ManifestWork {taken} is not this object's, so another name was chosen");
            self.cx.warning(&self.view.owner, "BundleNameConflict", &message);
        }
        Ok(())
    }

    fn store(&mut self, bundle: Option<Bundle>) -> Result<(), ApiError> {
        self.cx.api().edit_status(&mut self.view.owner, |owner| owner.status.bundle = bundle)?;
        self.view.work = None;
        Ok(())
    }

    fn create(&mut self, key: &Key, spec: Value) -> Result<Action, ApiError> {
        match self.cx.api().create(&Work::new(key, &self.view.owner, spec)) {
            Ok(work) => {
                log::debug!(work = key; "created a work");
                self.view.work = Some(work);
                self.report(None)
            }
            Err(error) if error.kind == ErrorKind::AlreadyExists => Err(error),
            Err(error) => self.report(Some(&error.message)).map(|_| Action::RequeueAfter(CREATE_RETRY)),
        }
    }

    fn repair(&mut self, spec: &Value) -> Result<(), ApiError> {
        if let Some(work) = self.view.work.as_mut().filter(|work| work.has_drifted(spec)) {
            self.cx.api().edit(work, |work| work.restore(spec))?;
            log::info!(work = work.key(); "restored a work's spec");
        }
        Ok(())
    }

    /// Returns the work's key if this call deleted it.
    fn delete_work(&self) -> Result<Option<Key>, ApiError> {
        let Some(work) = self.view.active_work() else { return Ok(None) };
        let deleted = self.cx.api::<Work>().delete(&work.metadata)?.then(|| work.key());
        Ok(deleted.inspect(|key| log::info!(work = key; "deleted a work")))
    }

    fn delete_stale_work(&mut self, spec: &Value) -> Result<(), ApiError> {
        // An agent that wakes up to the deletion must find a spec that spares the target.
        self.repair(spec)?;
        // Counting first keeps the limit across crashes.
        self.cx.api().edit_status(&mut self.view.owner, |owner| {
            if let Some(bundle) = &mut owner.status.bundle {
                bundle.stale_deletes = Some(bundle.stale_deletes.unwrap_or(0) + 1);
                bundle.uid = None;
            }
        })?;
        if let Some(work) = self.delete_work()? {
            STALE_DELETES.report(&[], 1.0);
            let message = format!("No work agent has answered the ManifestWork {work}, so it is created afresh");
            self.cx.warning(&self.view.owner, "StaleBundleDeleted", &message);
        }
        Ok(())
    }

    fn delete_content(&self) -> Result<(), ApiError> {
        if let Some(content) = self.view.content.as_ref().filter(|content| !content.metadata.is_deleting()) {
            self.cx.api::<Content>().delete(&content.metadata)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), ApiError> {
        self.delete_content()?;
        self.cx.api().remove_finalizer(&mut self.view.owner, FINALIZER)
    }

    fn report(&mut self, create_failure: Option<&str>) -> Result<Action, ApiError> {
        let deleting = self.view.owner.metadata.is_deleting();
        let verdict = judge(self.view.active_work().zip(self.view.target().as_ref()), self.policy);
        let status = self.view.status(create_failure, verdict.is_ok(), now());
        self.cx.api().edit_status(&mut self.view.owner, |owner| owner.status = status)?;
        if !deleting {
            self.update_content(verdict)?;
        }
        Ok(self.view.stale_in(self.policy, now()).map_or(Action::Done, Action::RequeueAfter))
    }

    fn update_content(&mut self, verdict: Verdict) -> Result<(), ApiError> {
        let api = self.cx.api::<Content>();
        let owner = &self.view.owner;
        let mut content = match self.view.content.take() {
            // A finalizer holds it. Its going wakes the owner.
            Some(content) if content.is_left_over(owner) => return Ok(()),
            Some(content) => content,
            None if owner.status.bundle.is_some() => api.create(&Content::new(owner))?,
            None => return Ok(()),
        };
        let metadata = claimed(content.metadata.clone(), owner);
        if metadata != content.metadata {
            api.edit(&mut content, |content| content.metadata = metadata)?;
        }
        if content.record(verdict, now()) {
            // Not a merge patch, which could not store the nulls in a target.
            api.subresource("status").update(&content.key(), &content)?;
        }
        Ok(())
    }
}
