//! The calls that a run has made: what each concerned and how it went, but never an object's content.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;

use super::given::GivenSecrets;
use crate::cluster::{Error, ErrorKind, Key, Object};

const USUAL_STEPS: usize = 8;
const MOST_STEPS: usize = 32;
const LONGEST_ERROR: usize = 512;
const LONGEST_DETAIL: usize = 128;

/// One call.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub(super) verb: &'static str,
    /// Of the object. For a call that concerns none, it is whatever else the call is for.
    pub(super) kind: Arc<str>,
    pub(super) object: Option<Key>,
    pub(super) subresource: Option<Cow<'static, str>>,
    pub(super) detail: Option<Box<str>>,
    pub(super) answer: Answer,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The call is under way, or the run was ended during it.
    Pending,
    Done,
    Found,
    Missing,
    Listed(usize),
    /// It took no write.
    Unchanged,
    /// Of a reply from outside the cluster.
    Status(u16),
    Failed(Box<str>),
}

impl Step {
    pub fn new(verb: &'static str, kind: Arc<str>, object: Option<Key>) -> Self {
        let kind = if kind.len() > LONGEST_ERROR { cut(&kind, LONGEST_ERROR).into() } else { kind };
        let object = object.filter(Key::is_reasonable);
        Self { verb, kind, object, subresource: None, detail: None, answer: Answer::Pending }
    }

    #[must_use]
    pub fn subresource(self, subresource: Option<&str>) -> Self {
        let keep = |name: &str| match name {
            "status" => Cow::Borrowed("status"),
            other => Cow::Owned(cut(other, LONGEST_DETAIL).into()),
        };
        Self { subresource: subresource.map(keep), ..self }
    }

    /// What narrows a list.
    #[must_use]
    pub fn detail(self, detail: Option<String>) -> Self {
        Self { detail: detail.map(|it| cut(&it, LONGEST_DETAIL).into()), ..self }
    }

    fn is_routine(&self) -> bool {
        matches!(self.answer, Answer::Found | Answer::Listed(_) | Answer::Unchanged)
    }

    fn is_of_secrets(&self) -> bool {
        self.kind.strip_prefix("Secret").is_some_and(|cluster| cluster.is_empty() || cluster.starts_with('@'))
    }
}

/// A run makes one call at a time, so an answer is always to the last step.
#[derive(Default)]
pub struct Notes(Mutex<Noted>);

#[derive(Default)]
struct Noted {
    steps: Vec<Step>,
    left_out: u32,
    last_conflict: Option<String>,
    secrets: GivenSecrets,
}

impl Notes {
    /// With no room for it, the oldest step that found all in order gives way, or else the oldest.
    pub fn begin(&self, step: Step) {
        let noted = &mut *self.0.lock();
        if noted.steps.len() >= MOST_STEPS {
            noted.steps.remove(noted.steps.iter().position(Step::is_routine).unwrap_or(0));
            noted.left_out = noted.left_out.saturating_add(1);
        }
        if noted.steps.is_empty() {
            noted.steps.reserve(USUAL_STEPS);
        }
        noted.steps.push(step);
    }

    /// The name of a new object is known only from its body, or even from the reply.
    pub fn name(&self, object: &Key) {
        if let Some(step) = self.0.lock().steps.last_mut().filter(|step| step.answer == Answer::Pending) {
            step.object = Some(object).filter(|it| it.is_reasonable()).cloned();
        }
    }

    pub fn end(&self, answer: Answer) {
        self.end_with(answer, &[]);
    }

    /// `objects` are those that the plugin is given from the server.
    pub fn end_with(&self, answer: Answer, objects: &[String]) {
        let noted = &mut *self.0.lock();
        let Some(step) = noted.steps.last_mut().filter(|step| step.answer == Answer::Pending) else { return };
        step.answer = answer;
        if step.is_of_secrets() {
            objects.iter().for_each(|secret| noted.secrets.add_json(secret));
        }
    }

    /// The plugin is given this Secret from a cache. It is read again only if there is a text to redact.
    pub(super) fn gave_secret(&self, secret: &Arc<Object>) {
        self.0.lock().secrets.add_cached(secret);
    }

    /// The plugin is given this Secret other than by a call.
    pub fn gave_secret_json(&self, secret: &str) {
        self.0.lock().secrets.add_json(secret);
    }

    /// Ends a request for one object.
    pub fn found(&self, object: &Option<String>) {
        self.end_with(if object.is_some() { Answer::Found } else { Answer::Missing }, object.as_slice());
    }

    pub fn fail(&self, error: &Error) {
        self.end(Answer::Failed(cut(&self.redact(&error.message), LONGEST_ERROR).into()));
        if error.kind == ErrorKind::Conflict {
            self.0.lock().last_conflict = Some(cut(&error.message, LONGEST_ERROR).into());
        }
    }

    /// Whether the run's error passes on a conflict that one of its calls met.
    pub fn is_conflict(&self, error: &str) -> bool {
        self.0.lock().last_conflict.as_ref().is_some_and(|conflict| error.contains(conflict))
    }

    /// Takes out the values of the Secrets that the plugin has been given so far.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.lock().secrets.redact(text)
    }

    /// The call that is under way.
    pub(super) fn pending(&self) -> Option<Step> {
        self.0.lock().steps.last().filter(|step| step.answer == Answer::Pending).cloned()
    }

    /// Ends the run. Returns the steps, and how many more there were.
    pub(super) fn take_steps(&self) -> (Vec<Step>, u32) {
        let noted = &mut *self.0.lock();
        noted.secrets = GivenSecrets::default();
        (std::mem::take(&mut noted.steps), noted.left_out)
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_step_does_not_quote_a_secret() {
        let notes = Notes::default();
        notes.begin(Step::new("get", "Secret".into(), None));
        notes.found(&Some(r#"{"data": {"password": "aHVudGVyMg=="}}"#.into()));
        notes.begin(Step::new("create", "Thing".into(), None));
        notes.fail(&Error::bad_request(r#"Invalid value: "hunter2""#));
        let (steps, _) = notes.take_steps();
        assert_eq!(steps[1].answer, Answer::Failed("Invalid value: <data.password of a Secret>".into()));
    }

    #[test]
    fn among_many_calls_those_that_tell_something_are_kept() {
        let notes = Notes::default();
        for number in 0..1000 {
            notes.begin(Step::new("read", "Thing".into(), Some(Key::new(None, &number.to_string()))));
            notes.end(if number == 3 { Answer::Missing } else { Answer::Found });
        }
        let (steps, left_out) = notes.take_steps();
        assert_eq!((steps.len(), left_out as usize), (MOST_STEPS, 1000 - MOST_STEPS));
        assert_eq!(steps[0].object, Some(Key::new(None, "3")));
    }
}
