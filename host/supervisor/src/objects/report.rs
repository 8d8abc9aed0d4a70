//! How one replica is doing with the plugin of one object.

use serde::{Deserialize, Serialize};

use super::review::Findings;
use super::spec::{LastGood, Spec};
use crate::Refusal;
use crate::running::Running;
use bulkhead_capability::log::cut;
use bulkhead_runtime::controller::Readiness;

/// The reports of all objects share one annotation.
const LONGEST_MESSAGE: usize = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum State {
    #[default]
    Loading,
    /// The spec is not in force. An older version may be running.
    Refused,
    /// A controller cannot fill its caches.
    Waiting,
    Running,
    Paused,
    DryRun,
}

/// What the other replicas are told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    pub uid: String,
    pub generation: i64,
    pub state: State,
    /// Of the version that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// The report, with what only the writer of the status needs.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Local {
    pub(super) report: Report,
    /// The report has only its beginning.
    pub(super) message: String,
    pub(super) version: Option<String>,
    pub(super) running: Option<LastGood>,
    pub(super) findings: Option<Findings>,
}

impl Local {
    pub fn refused(spec: &Spec, cause: &str) -> Self {
        Self::in_state(spec, State::Refused, cause.into())
    }

    /// `outcome` is that of the attempt to load this very spec, if that has ended.
    pub fn of(
        spec: &Spec,
        outcome: Option<Option<&Refusal>>,
        running: Option<&Running>,
        findings: Option<Findings>,
    ) -> Self {
        let (state, message) = match (outcome, running) {
            (Some(Some(refusal)), _) => (State::Refused, refusal.to_string()),
            (Some(None), Some(running)) => state_of(running),
            (None, _) | (_, None) => (State::Loading, String::new()),
        };
        let mut local = Self::in_state(spec, state, message);
        if let Some(running) = running {
            local.report.digest = running.loaded.artifact.as_ref().map(|artifact| artifact.digest().into());
            local.version = Some(running.version.clone());
            local.running = Some(LastGood::of(&running.settings));
            local.findings = findings;
        }
        local
    }

    fn in_state(spec: &Spec, state: State, message: String) -> Self {
        let beginning = cut(&message, LONGEST_MESSAGE).replace(char::is_control, " ");
        let report =
            Report { uid: spec.uid.clone(), generation: spec.generation, state, digest: None, message: beginning };
        Self { report, message, ..Self::default() }
    }
}

fn state_of(running: &Running) -> (State, String) {
    if running.settings.paused {
        return (State::Paused, String::new());
    }
    let mut state = if running.environment.authorizer.dry_run { State::DryRun } else { State::Running };
    for controller in &running.environment.controllers {
        match controller.readiness() {
            Readiness::Waiting(error) => {
                return (State::Waiting, format!("controller {}: {error}", controller.spec.name));
            }
            Readiness::Starting => state = State::Loading,
            Readiness::Ready => {}
        }
    }
    (state, String::new())
}
