//! One call into a plugin, from the host's side. All that the plugin learns passes through here, which is what makes a
//! reconcile possible to trace, record and replay.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::log::RunLog;
use super::tape::{Player, Tape};
use super::{Environment, Scope};
use crate::cluster::{Error, Key};
use crate::controller::{Run, Trigger};
use crate::observe::traces::Span;

/// One use of an import, with its arguments.
pub trait Call: Serialize + Send {
    /// As the contract spells it.
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + Send;

    fn perform(self, scope: &mut Scope) -> impl Future<Output = Result<Self::Reply, Error>> + Send;
}

/// What a reconcile is for.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub controller: String,
    pub key: Key,
    pub trigger: Trigger,
}

impl Assignment {
    pub fn of(run: &Run) -> Self {
        Self { controller: run.controller.spec.name.clone(), key: run.key.clone(), trigger: run.trigger.clone() }
    }
}

pub struct Session {
    /// The plugin's settings, as JSON.
    pub config: Arc<str>,
    pub log: Arc<RunLog>,
    /// None during `describe`.
    pub assignment: Option<Assignment>,
    mode: Mode,
}

enum Mode {
    Describing,
    Live { scope: Scope, span: Span, tape: Option<Tape> },
    Replaying(Player),
}

impl Session {
    pub fn describing(config: Arc<str>, log: Arc<RunLog>) -> Self {
        Self { config, log, assignment: None, mode: Mode::Describing }
    }

    /// Each call becomes a child of `span`, and goes onto the tape if there is one.
    pub fn reconciling(
        config: Arc<str>,
        log: Arc<RunLog>,
        plugin: Arc<Environment>,
        run: Run,
        span: Span,
        tape: Option<Tape>,
    ) -> Self {
        let (assignment, scope) =
            (Some(Assignment::of(&run)), Scope { plugin, run, log: log.clone(), images: Vec::new() });
        Self { config, log, assignment, mode: Mode::Live { scope, span, tape } }
    }

    pub fn replaying(config: Arc<str>, log: Arc<RunLog>, assignment: Assignment, player: Player) -> Self {
        Self { config, log, assignment: Some(assignment), mode: Mode::Replaying(player) }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.mode, Mode::Live { .. })
    }

    pub async fn call<C: Call>(&mut self, call: C) -> Result<C::Reply, Error> {
        match &mut self.mode {
            Mode::Describing => Err(Error::bad_request(format_args!("{} is not available during describe", C::NAME))),
            Mode::Replaying(player) => player.answer(C::NAME, &call),
            Mode::Live { scope, span, tape } => {
                let span = span.child(C::NAME);
                tape.iter().for_each(|tape| tape.asked(C::NAME, &call));
                let reply = call.perform(scope).await;
                tape.iter().for_each(|tape| tape.answered(&reply));
                span.end(reply.as_ref().err().map(|error| error.message.as_str()));
                reply
            }
        }
    }

    /// Like `call`, for what is answered at once and during `describe` too.
    pub(super) fn sense<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        arguments: &impl Serialize,
        sense: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &self.mode {
            Mode::Replaying(player) => player.answer(name, arguments),
            Mode::Live { tape: Some(tape), .. } => {
                tape.asked(name, arguments);
                let reply = sense();
                tape.answered(&reply);
                reply
            }
            Mode::Live { .. } | Mode::Describing => sense(),
        }
    }
}
