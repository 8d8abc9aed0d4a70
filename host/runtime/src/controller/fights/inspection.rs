//! A run's part in finding a fight.

use std::collections::VecDeque;
use std::time::Instant;

use bulkhead_telemetry::status::FightStatus;
use parking_lot::Mutex;

use super::{Pair, Round};
use crate::cluster::diff::{FieldChange, changed_fields};
use crate::cluster::{Key, Parts, Resource};
use crate::controller::trigger::{Action, Edit};
use crate::controller::{Run, Trigger};

const MOST_KNOWN_WRITES: usize = 512;

/// The latest inspected writes of all plugins, the newest first. The server keeps no `managedFields` for an object that
/// was created empty, and two plugins that fight over it can name each other only by these.
static KNOWN_WRITES: Mutex<VecDeque<KnownWrite>> = Mutex::new(VecDeque::new());

struct KnownWrite {
    uid: String,
    version: u64,
    manager: String,
}

/// A write that may be a move in a fight. The object has to be read from the server before it is sent.
pub struct Inspection<'a> {
    run: &'a Run,
    resource: &'a Resource,
    pair: Pair,
    manager: String,
}

impl Inspection<'_> {
    /// Counts a write that `manager` is about to send, and returns an inspection if it needs one.
    pub fn of_write<'a>(
        run: &'a Run,
        resource: &'a Resource,
        object: &Key,
        is_status: bool,
        manager: impl Fn() -> String,
    ) -> Option<Inspection<'a>> {
        let fights = &run.controller.schedule.fights;
        let edit = match &run.trigger {
            Trigger::Change { object: Some(changed), edit, .. } if changed == object => edit.as_deref(),
            _ => None,
        };
        let may_be_provoked = edit.is_some_and(|edit| may_have_undone(edit, is_status, &manager));
        if !may_be_provoked && fights.bytes() == 0 {
            return None;
        }
        let (watch, _) = run.watching(resource, object.namespace()).into_iter().next()?;
        let is_provoked = may_be_provoked && run.trigger.edit_of(&watch.kind, object).is_some();
        let pair = Pair { object: object.clone(), kind: watch.kind.clone(), key: run.key.clone() };
        let is_inspected = fights.will_write(&pair, is_provoked, Instant::now());
        is_inspected.then(|| Inspection { run, resource, pair, manager: manager() })
    }

    /// `before` is the object with its `managedFields`, if it existed. Returns a fight if this has shown a new one.
    pub fn finish(self, before: Option<&str>, reply: &str) -> Option<FightStatus> {
        let changes = changed_fields(before, Some(reply));
        let after = Parts::parse(reply).ok()?;
        let uid: String = after.metadata.text("uid")?.chars().take(128).collect();
        let manager: String = self.manager.chars().take(128).collect();
        let last_writer = before.and_then(|before| known_writer(&uid, Parts::parse(before).ok()?.version()));
        if !changes.is_empty() {
            let mut known = KNOWN_WRITES.lock();
            known.truncate(MOST_KNOWN_WRITES - 1);
            known.push_front(KnownWrite { uid: uid.clone(), version: after.version(), manager: manager.clone() });
        }
        let with_rival = |change| {
            let rival = self.rival(&change, before).or_else(|| last_writer.clone());
            (change, rival)
        };
        let changes = changes.into_iter().map(with_rival).collect();
        let round = Round { changes, kind: self.resource.kind.clone(), uid, manager };
        let controller = &self.run.controller;
        let begun = controller.schedule.fights.inspected(&self.pair, round, Instant::now());
        begun.inspect(|_| controller.troubled.notify_one())
    }

    /// Who had set the field. No one owns a field that was removed, and then the author of the trigger is all there is.
    fn rival(&self, change: &FieldChange, before: Option<&str>) -> Option<String> {
        let owners = before.filter(|_| change.before.is_some()).map(|it| change.field.managers(it)).unwrap_or_default();
        let edit = self.run.trigger.edit_of(&self.pair.kind, &self.pair.object);
        let author = edit.and_then(|edit| edit.author.as_deref());
        let authors = author.iter().flat_map(|it| &it.managers).map(|it| &*it.name).filter(|it| *it != self.manager);
        let authors: Vec<_> = authors.collect();
        let mut others = owners.iter().map(String::as_str).filter(|owner| *owner != self.manager);
        let owner = others.clone().find(|owner| authors.contains(owner)).or(others.next_back());
        // Two keys of one controller have the same manager.
        let rival = owner.or(owners.first().map(String::as_str)).or((authors.len() == 1).then(|| authors[0]));
        rival.map(|name| name.chars().take(128).collect())
    }
}

fn known_writer(uid: &str, version: u64) -> Option<String> {
    KNOWN_WRITES.lock().iter().find(|it| it.version == version && it.uid == uid).map(|it| it.manager.clone())
}

/// A new object has undone nothing, and nor has an edit of the spec if the answer to it goes into the status.
fn may_have_undone(edit: &Edit, is_status: bool, manager: impl Fn() -> String) -> bool {
    let Some(author) = edit.author.as_deref().filter(|_| edit.action == Action::Changed) else {
        return edit.action != Action::Added;
    };
    let mut alike = author.managers.iter().filter(|it| it.is_status == is_status);
    // Beside another who wrote in the same second, the key's own entry is from its last answer.
    alike.any(|it| author.managers.len() == 1 || *it.name != *manager())
}
