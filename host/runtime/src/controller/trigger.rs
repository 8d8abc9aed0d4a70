//! Why a key runs.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Instant;

use crate::cluster::{Author, Cause, Change, Key};

#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    Start,
    /// With no object, the watch of this kind was filled, emptied or lost.
    Change {
        kind: Arc<str>,
        object: Option<Key>,
        edit: Option<Arc<Edit>>,
    },
    Requeue,
    Retry,
    Enqueue,
    /// Someone has asked for it, with `bulkhead retry`.
    Manual,
}

/// What a watch has reported of an object.
#[derive(Debug, PartialEq)]
pub struct Edit {
    pub(super) action: Action,
    pub(super) author: Option<Arc<Author>>,
    /// The keys for which it is a move in a fight, each with the time before which it does not run them.
    pub(super) pauses: Vec<(Key, Instant)>,
}

/// An object is also added and removed when it enters or leaves a watch's selector.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Added,
    Changed,
    Deleting,
    Removed,
}

impl Trigger {
    /// A change of which no more is known.
    pub fn change(kind: Arc<str>, object: Option<Key>) -> Self {
        Self::Change { kind, object, edit: None }
    }

    pub(super) fn of(kind: &Arc<str>, change: &Change, pauses: Vec<(Key, Instant)>) -> Self {
        let action = match (&change.old, &change.new) {
            (_, None) => Action::Removed,
            (None, _) => Action::Added,
            (Some(old), Some(new)) if new.is_deleting() && !old.is_deleting() => Action::Deleting,
            _ => Action::Changed,
        };
        // A deletion leaves no entry in `managedFields`.
        let author = change.author.clone().filter(|_| action != Action::Deleting);
        let edit = (change.cause != Cause::Initial).then(|| Arc::new(Edit { action, author, pauses }));
        Self::Change { kind: kind.clone(), object: Some(change.key.clone()), edit }
    }

    /// The edit of this object that it reports, if it does.
    pub(super) fn edit_of(&self, of_kind: &str, key: &Key) -> Option<&Edit> {
        let Self::Change { kind, object, edit } = self else { return None };
        edit.as_deref().filter(|_| object.as_ref() == Some(key) && **kind == *of_kind)
    }

    /// The time before which it does not run this key.
    pub(super) fn pause_for(&self, key: &Key) -> Option<Instant> {
        let Self::Change { edit: Some(edit), .. } = self else { return None };
        edit.pauses.iter().find(|(paused, _)| paused == key).map(|(_, until)| *until)
    }
}

impl Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Change { kind, object: Some(object), .. } => write!(f, "{kind} {object}"),
            Self::Change { kind, object: None, .. } => write!(f, "{kind} watch"),
            Self::Requeue => f.write_str("requeue"),
            Self::Retry => f.write_str("retry"),
            Self::Enqueue => f.write_str("enqueue"),
            Self::Manual => f.write_str("manual"),
        }
    }
}
