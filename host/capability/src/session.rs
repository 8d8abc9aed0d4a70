//! One call into a plugin, from the host's side. All that the plugin learns passes through here, which is what makes a
//! reconcile possible to trace, record and replay.

use std::sync::Arc;

use bulkhead_budget::{Buffer, Reservation};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::log::RunLog;
use crate::recording::{CallLog, Replay, Secrecy};
use crate::{Environment, Scope};
use bulkhead_runtime::cluster::{Error, Key};
use bulkhead_runtime::controller::{Run, Trigger};
use bulkhead_telemetry::traces::Span;

/// One use of an import, with its arguments.
pub trait Call: Serialize + Send {
    /// As the contract spells it.
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + Send;

    fn perform(self, scope: &mut Scope) -> impl Future<Output = Result<Self::Reply, Error>> + Send;

    /// For a reply whose secrets no look at its words would find.
    fn secrecy(_: &Self::Reply) -> Secrecy<Self::Reply> {
        Secrecy::Plain
    }
}

/// What a reconcile is for.
#[derive(Clone, Debug)]
pub struct ReconcileRequest {
    pub controller: String,
    pub key: Key,
    pub trigger: Trigger,
}

impl ReconcileRequest {
    pub fn of(run: &Run) -> Self {
        Self { controller: run.controller.spec.name.clone(), key: run.key.clone(), trigger: run.trigger.clone() }
    }
}

pub struct Session {
    /// The plugin's settings, as JSON.
    pub config: Arc<str>,
    pub log: Arc<RunLog>,
    /// None during `describe`.
    pub request: Option<ReconcileRequest>,
    mode: Mode,
}

enum Mode {
    Describing,
    Live { scope: Scope, span: Span, call_log: Option<CallLog> },
    Replaying(Replay),
}

impl Session {
    pub fn describing(config: Arc<str>, log: Arc<RunLog>) -> Self {
        Self { config, log, request: None, mode: Mode::Describing }
    }

    /// Each call becomes a child of `span`, and goes into the call log if there is one.
    pub fn reconciling(
        config: Arc<str>,
        log: Arc<RunLog>,
        plugin: Arc<Environment>,
        run: Run,
        span: Span,
        call_log: Option<CallLog>,
    ) -> Self {
        let request = Some(ReconcileRequest::of(&run));
        let authorizer = plugin.authorizer.clone();
        let scope = Scope {
            plugin,
            authorizer,
            run,
            log: log.clone(),
            clusters: Default::default(),
            images: Vec::new(),
            images_memory: None,
            store: Default::default(),
            reservation: None,
        };
        Self { config, log, request, mode: Mode::Live { scope, span, call_log } }
    }

    pub fn replaying(config: Arc<str>, log: Arc<RunLog>, request: ReconcileRequest, replay: Replay) -> Self {
        Self { config, log, request: Some(request), mode: Mode::Replaying(replay) }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.mode, Mode::Live { .. })
    }

    /// Counts what the host holds for it as a part of this: large replies, open images, and what is recorded.
    pub fn count_in(&mut self, reservation: &Arc<Reservation>) {
        if let Mode::Live { scope, call_log, .. } = &mut self.mode {
            scope.run.replies = Some(Arc::new(Buffer::new(reservation)));
            scope.images_memory = Some(Buffer::new(reservation));
            scope.reservation = Some(reservation.clone());
            call_log.iter().for_each(|call_log| call_log.count_in(Buffer::new(reservation)));
        }
    }

    pub async fn call<C: Call>(&mut self, call: C) -> Result<C::Reply, Error> {
        match &mut self.mode {
            Mode::Describing => Err(Error::bad_request(format_args!("{} is not available during describe", C::NAME))),
            Mode::Replaying(replay) => replay.answer(C::NAME, &call),
            Mode::Live { scope, span, call_log } => {
                // The last reply has been copied into the plugin by now.
                scope.run.replies.iter().for_each(|replies| replies.set(0));
                let span = span.child(C::NAME);
                call_log.iter().for_each(|call_log| call_log.asked(C::NAME, &call));
                let reply = call.perform(scope).await;
                call_log.iter().for_each(|call_log| call_log.answered_with(&reply, C::secrecy));
                span.end(reply.as_ref().err().map(|error| error.message.as_str()));
                reply
            }
        }
    }

    /// Like `call`, for what is answered at once and during `describe` too.
    pub(crate) fn call_sync<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        arguments: &impl Serialize,
        answer: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &self.mode {
            Mode::Replaying(replay) => replay.answer(name, arguments),
            Mode::Live { call_log: Some(call_log), .. } => {
                call_log.asked(name, arguments);
                let reply = answer();
                call_log.answered(&reply);
                reply
            }
            Mode::Live { .. } | Mode::Describing => answer(),
        }
    }
}
