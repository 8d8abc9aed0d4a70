//! Lets a CRD drop a version that is still in use.
//!
//! 1. Make the manifest's storage version the live one, and wait for the API servers to take that up.
//! 2. Write every object again, which stores it in that version.
//! 3. Take the old version out of `status.storedVersions`. The manifest can now be applied.
//! 4. Wait again, and mend the `managedFields` of objects that were written in the old version until it went.
//!
//! Steps 1 to 3 are only for a version that objects may be stored in. The CRD itself always shows which step is due,
//! so the host may stop after any write.

mod crd;
mod objects;

use std::time::Duration;

use bulkhead_sdk::host;
use bulkhead_sdk::prelude::*;
use serde_json::{Value, json};

use self::crd::{Crd, NOTE, Note, Outline, Version};
use self::objects::Objects;
use crate::manifest::Manifest;
use crate::watches;

/// Nothing shows that every API server has seen a change of a CRD. They give each other this long to see a new one.
const TAKE_UP: Duration = Duration::from_secs(5);
/// How long one pass goes on writing objects, so that it ends within its limits and other components get their turn.
const TURN: Duration = Duration::from_secs(10);

/// What is left to do in a later pass.
pub struct Wait {
    pub cause: &'static str,
    pub delay: Duration,
}

const MORE_OBJECTS: Wait = Wait { cause: "is having its objects migrated", delay: Duration::from_secs(1) };

pub enum Preparation {
    /// The manifest can be applied, and that is all.
    Needless,
    Unfinished(Wait),
    /// The manifest can be applied, and then [`Migrator::finish`] is due.
    Done,
}

pub struct Migrator<'a> {
    cx: &'a Context,
    deadline: Timestamp,
}

impl<'a> Migrator<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, deadline: host::now().checked_add(TURN).unwrap_or(Timestamp::MAX) }
    }

    /// Steps 1 to 3.
    pub fn prepare(&self, manifest: &Manifest) -> Result<Preparation> {
        // The server says best what is wrong with a manifest that is no CRD.
        let Ok(wanted) = serde_json::from_str::<Outline>(manifest.body.get()) else { return Ok(Preparation::Needless) };
        let Some(live) = watches::read::<Outline>(self.cx, manifest)? else { return Ok(Preparation::Needless) };
        let kept = wanted.versions();
        if live.versions().iter().all(|version| kept.contains(version)) {
            return Ok(if live.has_note() { Preparation::Done } else { Preparation::Needless });
        }

        let Some(crd) = self.cx.api::<Crd>().get(&manifest.entry.key())? else { return Ok(Preparation::Needless) };
        let wait = if crd.status.stored_versions.iter().all(|version| kept.contains(&&**version)) {
            // The note is what makes step 4 due.
            self.note(&crd)?;
            self.update_managed_fields(&crd, &kept)?
        } else {
            self.migrate_storage(&crd, &serde_json::from_str(manifest.body.get())?, &kept)?
        };
        Ok(wait.map_or(Preparation::Done, Preparation::Unfinished))
    }

    /// Step 4.
    pub fn finish(&self, manifest: &Manifest) -> Result<Option<Wait>> {
        let Some(crd) = self.cx.api::<Crd>().get(&manifest.entry.key())? else { return Ok(None) };
        if let Some(wait) = take_up(&self.note(&crd)?) {
            return Ok(Some(wait));
        }
        let kept: Vec<_> = crd.spec.versions.iter().map(|version| &*version.name).collect();
        let wait = self.update_managed_fields(&crd, &kept)?;
        if wait.is_none() {
            self.annotate(&crd, Value::Null)?;
        }
        Ok(wait)
    }

    fn migrate_storage(&self, live: &Crd, wanted: &Crd, kept: &[&str]) -> Result<Option<Wait>> {
        let storage = wanted.storage_version().ok_or_else(|| Error::msg("its manifest has no storage version"))?;
        let Some(crd) = self.store_as(live, storage)? else { return Ok(Some(MORE_OBJECTS)) };
        let noted = self.note(&crd)?;
        if let Some(wait) = take_up(&noted) {
            return Ok(Some(wait));
        }

        let kind = crd.served_kind(kept).ok_or_else(|| Error::msg("it serves none of the versions that stay"))?;
        let mut note = noted.clone();
        let is_complete = Objects::new(self.cx, kind, kept, self.deadline).rewrite(&mut note.rewritten_to);
        if is_complete != Ok(true) {
            if note != noted {
                self.annotate(&crd, serde_json::to_string(&note)?.into())?;
            }
            return is_complete.map(|_| Some(MORE_OBJECTS));
        }

        // The version shows that nobody has switched the storage back meanwhile.
        let status = self.cx.api::<Crd>().subresource("status").if_version(&crd.metadata.resource_version);
        let trimmed = status.merge_patch(&crd.key(), &json!({"status": {"storedVersions": [storage.name]}}));
        if unless_raced(trimmed)?.is_none() {
            return Ok(Some(MORE_OBJECTS));
        }
        log::info!(crd = crd.metadata.name, version = storage.name; "all objects are stored in the new version");
        Ok(None)
    }

    /// The version gets the manifest's schema too, or writing an object could prune a field that the manifest has.
    fn store_as(&self, crd: &Crd, storage: &Version) -> Result<Option<Crd>> {
        let mut versions = crd.spec.versions.clone();
        versions.iter_mut().for_each(|version| version.storage = false);
        let Some(version) = versions.iter_mut().find(|version| version.name == storage.name) else {
            let stored = crd.status.stored_versions.join(", ");
            return Err(Error::msg(format!(
                "its objects are stored in {stored}, and it does not have the new storage version {} to move them to; \
                 first install a release that has both",
                storage.name
            )));
        };
        *version = storage.clone();
        let api = self.cx.api::<Crd>().if_version(&crd.metadata.resource_version);
        Ok(unless_raced(api.merge_patch(&crd.key(), &json!({"spec": {"versions": versions}})))?)
    }

    fn update_managed_fields(&self, crd: &Crd, kept: &[&str]) -> Result<Option<Wait>> {
        let Some(kind) = crd.served_kind(kept) else { return Ok(None) };
        let is_complete = Objects::new(self.cx, kind, kept, self.deadline).update_managed_fields()?;
        Ok((!is_complete).then_some(MORE_OBJECTS))
    }

    /// The note of the CRD's present generation, which is written if there is none.
    fn note(&self, crd: &Crd) -> Result<Note> {
        let now = host::now();
        if let Some(note) = crd.note().filter(|note| note.since <= now) {
            return Ok(note);
        }
        let note = Note { generation: crd.metadata.generation, since: now, rewritten_to: String::new() };
        self.annotate(crd, serde_json::to_string(&note)?.into())?;
        Ok(note)
    }

    fn annotate(&self, crd: &Crd, note: Value) -> Result<(), ApiError> {
        let api = self.cx.api::<Crd>().if_uid(&crd.metadata.uid);
        api.merge_patch(&crd.key(), &json!({"metadata": {"annotations": {NOTE: note}}})).map(drop)
    }
}

fn take_up(note: &Note) -> Option<Wait> {
    let delay = TAKE_UP.checked_sub(host::now().duration_since(note.since).unsigned_abs())?;
    Some(Wait { cause: "waits for the API server to take up its versions", delay })
}

/// None if someone else has just changed the CRD, which is no problem to report.
fn unless_raced(written: Result<Crd, ApiError>) -> Result<Option<Crd>, ApiError> {
    match written {
        Err(error) if error.is_race() => Ok(None),
        written => written.map(Some),
    }
}
