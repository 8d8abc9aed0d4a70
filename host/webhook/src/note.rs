//! What a replica tells the others, and what follows from the notes of all.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::endpoint::slug_in;

/// Replicas of different releases read each other's, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Note {
    pub replica: String,
    /// It may be called at any time. Until then it has no say.
    pub started: bool,
    /// It could not list its plugins, so one that it does not name may be yet to load.
    pub may_lack_plugins: bool,
    pub ready: bool,
    /// It stays unready, since it cannot answer something that is registered.
    pub held: bool,
    /// The digests of the CAs that it needs in every bundle.
    pub authorities: BTreeSet<String>,
    /// By their slugs. One that has no webhooks is left out.
    pub plugins: BTreeMap<String, PluginNote>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginNote {
    /// The digest of what it would register. None while it could not answer all of that, or has no version running.
    pub wants: Option<String>,
    /// The paths that may stay registered. None stands for any.
    pub keeps: Option<BTreeSet<String>>,
    /// The paths that it can answer now.
    pub answers: BTreeSet<String>,
    /// Those of them that a CRD names as its converter.
    pub converts: BTreeSet<String>,
}

impl PluginNote {
    pub const WITHOUT_WEBHOOKS: Self = Self {
        wants: Some(String::new()),
        keeps: Some(BTreeSet::new()),
        answers: BTreeSet::new(),
        converts: BTreeSet::new(),
    };
}

impl Note {
    fn plugin(&self, slug: &str) -> &PluginNote {
        static WITHOUT_WEBHOOKS: PluginNote = PluginNote::WITHOUT_WEBHOOKS;
        static UNLOADED: PluginNote =
            PluginNote { wants: None, keeps: None, answers: BTreeSet::new(), converts: BTreeSet::new() };
        self.plugins.get(slug).unwrap_or(if self.may_lack_plugins { &UNLOADED } else { &WITHOUT_WEBHOOKS })
    }

    pub fn answers(&self, path: &str) -> bool {
        self.plugin(slug_in(path)).answers.contains(path)
    }

    fn may_be_called(&self) -> bool {
        self.started && !self.held
    }
}

/// This replica and the others that are alive.
pub struct Replicas {
    pub own: Note,
    pub others: Vec<Note>,
}

impl Replicas {
    /// Why what this replica wants of a plugin cannot be registered yet.
    pub fn objection(&self, slug: &str) -> Option<String> {
        let Some(wanted) = self.own.plugin(slug).wants.as_ref().filter(|_| self.own.started) else {
            return Some("this replica is not ready to answer".into());
        };
        let other =
            self.others.iter().find(|it| it.may_be_called() && it.plugin(slug).wants.as_ref() != Some(wanted))?;
        let reason = match &other.plugin(slug).wants {
            None => "has not loaded the plugin, or has yet to fill its caches",
            Some(_) => "does not have this version of the plugin, with these settings",
        };
        Some(format!("the replica {} {reason}", other.replica))
    }

    /// A replica that is never going to answer this path, which therefore must not be registered.
    pub fn without(&self, path: &str) -> Option<&str> {
        let lacks = |note: &&Note| note.plugin(slug_in(path)).keeps.as_ref().is_some_and(|kept| !kept.contains(path));
        self.others.iter().chain([&self.own]).filter(|note| note.started).find(lacks).map(|note| &*note.replica)
    }

    /// Another replica that may be called, and cannot answer this path yet.
    pub fn behind(&self, path: &str) -> Option<&str> {
        self.others.iter().find(|it| it.may_be_called() && !it.answers(path)).map(|note| &*note.replica)
    }

    /// Whether the API server has another replica to call for this path.
    pub fn is_answered_elsewhere(&self, path: &str) -> bool {
        self.others.iter().any(|note| note.ready && note.answers(path))
    }

    /// The paths that the other replicas have found in CRDs.
    pub fn converted_elsewhere(&self) -> impl Iterator<Item = &String> {
        self.others.iter().flat_map(|note| note.plugins.values()).flat_map(|plugin| &plugin.converts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATH: &str = "/p/validate/w";

    fn with(plugin: PluginNote) -> Note {
        Note { started: true, ready: true, plugins: [("p".into(), plugin)].into(), ..Note::default() }
    }

    fn running(digest: &str) -> Note {
        let paths = BTreeSet::from([PATH.to_owned()]);
        with(PluginNote {
            wants: Some(digest.into()),
            keeps: Some(paths.clone()),
            answers: paths,
            ..Default::default()
        })
    }

    #[test]
    fn a_change_waits_for_every_replica_that_may_be_called() {
        let unloaded = with(PluginNote::default());
        let absent = Note { started: true, ..Note::default() };
        for (other, may_change, may_stay) in [
            (running("new"), true, true),
            (running("old"), false, true),
            (unloaded.clone(), false, true),
            (Note { held: true, ..unloaded }, true, true),
            (absent.clone(), false, false),
            (Note { may_lack_plugins: true, ..absent.clone() }, false, true),
            (Note { held: true, ..absent }, true, false),
            (Note::default(), true, true),
        ] {
            let replicas = Replicas { own: running("new"), others: vec![other] };
            let found = [replicas.objection("p").is_none(), replicas.without(PATH).is_none()];
            assert_eq!(found, [may_change, may_stay], "{:?}", replicas.others);
        }
    }

    #[test]
    fn a_replica_that_is_starting_neither_registers_nor_sweeps() {
        let replicas = Replicas { own: Note::default(), others: Vec::new() };
        assert!(replicas.objection("p").is_some() && replicas.without(PATH).is_none());
    }
}
