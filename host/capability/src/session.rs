//! One call into a plugin, from the host's side. All that the plugin learns passes through here, which is what makes a
//! reconcile possible to trace, record and replay.

use std::sync::Arc;

use bulkhead_budget::{Buffer, Reservation};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::log::RunLog;
use crate::recording::{CallLog, Secrecy};
use crate::replay::Replay;
use crate::webhook::Review;
use crate::{Environment, ReviewScope, Scope};
use bulkhead_runtime::cluster::{Error, Key};
use bulkhead_runtime::controller::{Answer, Notes, Run, Step, Trigger};
use bulkhead_telemetry::traces::Span;

/// One use of an import, with its arguments.
pub trait Call: Serialize + Send {
    /// As the contract spells it.
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + Send;

    fn perform(self, scope: &mut Scope) -> impl Future<Output = Result<Self::Reply, Error>> + Send;

    /// A review may be of a dry run, or of a request that fails later. So only calls with no side effects offer this.
    fn perform_in_review(self, _: &ReviewScope) -> impl Future<Output = Result<Self::Reply, Error>> + Send
    where
        Self: Sized,
    {
        std::future::ready(Err(Error::bad_request(format_args!("{} is not available during a review", Self::NAME))))
    }

    /// The name of the cluster that it is for, if not the host's own.
    fn cluster(&self) -> Option<&str> {
        None
    }

    /// For a reply whose secrets no look at its words would find.
    fn secrecy(_: &Self::Reply) -> Secrecy<Self::Reply> {
        Secrecy::Plain
    }

    /// The call as `bulkhead explain` is to show it. One with no step is shown only if it fails.
    fn step(&self, _: &Run) -> Option<Step> {
        None
    }

    /// Ends its step.
    fn note(_: &Self::Reply, notes: &Notes) {
        notes.end(Answer::Done);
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
    /// What a webhook is asked.
    pub review: Option<Review>,
    mode: Mode,
}

enum Mode {
    Describing,
    Live { scope: AnyScope, span: Span, call_log: Option<CallLog> },
    Replaying(Box<Replay>),
}

/// Boxed, since a session is moved several times in each call.
enum AnyScope {
    Reconcile(Box<Scope>),
    Review(Box<ReviewScope>),
}

impl AnyScope {
    fn run(&mut self) -> Option<&mut Run> {
        match self {
            Self::Reconcile(scope) => Some(&mut scope.run),
            Self::Review(scope) => scope.reader.as_mut(),
        }
    }
}

impl Session {
    pub fn describing(config: Arc<str>, log: Arc<RunLog>) -> Self {
        Self { config, log, request: None, review: None, mode: Mode::Describing }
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
        let mode = Mode::Live { scope: AnyScope::Reconcile(scope.into()), span, call_log };
        Self { config, log, request, review: None, mode }
    }

    pub fn reviewing(
        config: Arc<str>,
        log: Arc<RunLog>,
        scope: ReviewScope,
        review: Review,
        span: Span,
        call_log: Option<CallLog>,
    ) -> Self {
        let mode = Mode::Live { scope: AnyScope::Review(scope.into()), span, call_log };
        Self { config, log, request: None, review: Some(review), mode }
    }

    pub fn replaying(config: Arc<str>, log: Arc<RunLog>, request: ReconcileRequest, replay: Replay) -> Self {
        Self { config, log, request: Some(request), review: None, mode: Mode::Replaying(replay.into()) }
    }

    pub fn replaying_review(config: Arc<str>, log: Arc<RunLog>, review: Review, replay: Replay) -> Self {
        Self { config, log, request: None, review: Some(review), mode: Mode::Replaying(replay.into()) }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.mode, Mode::Live { .. })
    }

    /// Counts what the host holds for it as a part of this: large replies, open images, and what is recorded.
    pub fn count_in(&mut self, reservation: &Arc<Reservation>) {
        if let Mode::Live { scope, call_log, .. } = &mut self.mode {
            if let Some(run) = scope.run() {
                run.replies = Some(Arc::new(Buffer::new(reservation)));
            }
            if let AnyScope::Reconcile(scope) = scope {
                scope.images_memory = Some(Buffer::new(reservation));
                scope.reservation = Some(reservation.clone());
            }
            call_log.iter().for_each(|call_log| call_log.count_in(Buffer::new(reservation)));
        }
    }

    pub async fn call<C: Call>(&mut self, call: C) -> Result<C::Reply, Error> {
        match &mut self.mode {
            Mode::Describing => Err(Error::bad_request(format_args!("{} is not available during describe", C::NAME))),
            Mode::Replaying(replay) => replay.answer(C::NAME, &call),
            Mode::Live { scope, span, call_log } => {
                // The last reply has been copied into the plugin by now.
                scope.run().iter().flat_map(|run| &run.replies).for_each(|replies| replies.set(0));
                let span = span.child(C::NAME);
                call_log.iter().for_each(|call_log| call_log.asked(C::NAME, &call));
                let reply = match scope {
                    AnyScope::Reconcile(scope) => perform_noted(call, scope).await,
                    AnyScope::Review(scope) => perform_noted_in_review(call, scope).await,
                };
                call_log.iter().for_each(|call_log| call_log.answered_with(&reply, C::secrecy));
                let error = reply.as_ref().err().map(|error| match scope.run() {
                    Some(run) => run.notes.redact(&error.message),
                    None => error.message.as_str().into(),
                });
                span.end(error.as_deref());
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

/// The notes of a review only tell which Secrets it was given.
async fn perform_noted_in_review<C: Call>(call: C, scope: &ReviewScope) -> Result<C::Reply, Error> {
    let Some(reader) = &scope.reader else { return call.perform_in_review(scope).await };
    if let Some(step) = call.step(reader) {
        reader.notes.begin(step);
    }
    let reply = call.perform_in_review(scope).await;
    match &reply {
        Ok(reply) => C::note(reply, &reader.notes),
        Err(error) => reader.notes.fail(error),
    }
    reply
}

async fn perform_noted<C: Call>(call: C, scope: &mut Scope) -> Result<C::Reply, Error> {
    scope.turn_to(call.cluster());
    let has_step = call.step(&scope.run).map(|step| scope.run.notes.begin(step)).is_some();
    let reply = call.perform(scope).await;
    let notes = &scope.run.notes;
    match &reply {
        Ok(reply) => C::note(reply, notes),
        Err(error) => {
            if !has_step {
                notes.begin(Step::new("call", C::NAME.into(), None));
            }
            notes.fail(error);
        }
    }
    reply
}
