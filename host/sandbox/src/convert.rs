//! Between the contract's types and the host's own, so that the rest of the host knows no version of the contract.

use std::time::Duration;

use crate::arguments::clip;
use crate::bindings::wit;
use bulkhead_capability::Rule;
use bulkhead_capability::client::Propagation;
use bulkhead_capability::log::cut;
use bulkhead_capability::metrics::MetricType;
use bulkhead_capability::webhook::{Operation, RuleScope, WebhookType};
use bulkhead_runtime::cluster::{
    Error, ErrorKind, FieldRequirement, FieldSelector, Key, Kind, LabelSelector, LabelTest,
};
use bulkhead_runtime::controller::{Outcome, ShapeSpec, Trigger};
use bulkhead_telemetry::logging::Level;

/// A failure's message is kept for as long as its key fails.
pub const LONGEST_FAILURE: usize = 2048;

/// Converts between two enums whose variants have the same names.
macro_rules! same_variants {
    ($from:ty => $to:ty: $($variant:ident)+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type From = $from;
                match value {
                    $(From::$variant => Self::$variant,)+
                }
            }
        }
    };
}

same_variants!(wit::log::Level => Level: Error Warn Info Debug Trace);
same_variants!(Level => wit::log::Level: Error Warn Info Debug Trace);
same_variants!(wit::client::Propagation => Propagation: Background Foreground Orphan);
same_variants!(wit::webhooks::WebhookType => WebhookType: Validator Mutator);
same_variants!(wit::webhooks::Scope => RuleScope: Any Namespaced Cluster);
same_variants!(wit::webhooks::Operation => Operation: Create Update Delete Connect);
same_variants!(Operation => wit::webhooks::Operation: Create Update Delete Connect);
same_variants!(ErrorKind => wit::types::ErrorKind: NotFound KindNotServed AlreadyExists Conflict Invalid BadRequest Forbidden
    NotGranted Expired NotSynced NotLeader Unavailable OutcomeUnknown LimitExceeded Other);

impl From<Error> for wit::types::Error {
    fn from(error: Error) -> Self {
        let Error { kind, code, reason, message, details, .. } = error;
        Self { kind: kind.into(), code, reason, message, details: details.map(|json| json.into_boxed_bytes().into()) }
    }
}

impl From<wit::types::Kind> for Kind {
    fn from(kind: wit::types::Kind) -> Self {
        Self { api_version: kind.api_version, kind: kind.kind }
    }
}

impl From<&Kind> for wit::types::Kind {
    fn from(kind: &Kind) -> Self {
        Self { api_version: kind.api_version.clone(), kind: kind.kind.clone() }
    }
}

impl From<wit::types::Key> for Key {
    fn from(key: wit::types::Key) -> Self {
        Self::new(key.namespace.as_deref().map(clip), clip(&key.name))
    }
}

impl From<&Key> for wit::types::Key {
    fn from(key: &Key) -> Self {
        Self { namespace: key.namespace().map(Into::into), name: key.name().into() }
    }
}

pub fn label_selector(selector: wit::types::LabelSelector) -> LabelSelector {
    use wit::types::LabelTest as Test;
    let test = |test| match test {
        Test::OneOf(values) => LabelTest::OneOf(values),
        Test::NoneOf(values) => LabelTest::NoneOf(values),
        Test::Present => LabelTest::Present,
        Test::Absent => LabelTest::Absent,
    };
    LabelSelector::new(selector.into_iter().map(|requirement| (requirement.label, test(requirement.test))).collect())
}

pub fn field_selector(selector: wit::types::FieldSelector) -> FieldSelector {
    let requirements =
        selector.into_iter().map(|it| FieldRequirement { field: it.field, equal: it.equal, value: it.value });
    FieldSelector::new(requirements.collect())
}

impl From<wit::watches::Shape> for ShapeSpec {
    fn from(shape: wit::watches::Shape) -> Self {
        match shape {
            wit::watches::Shape::Whole => Self::Whole,
            wit::watches::Shape::Metadata => Self::Metadata,
            wit::watches::Shape::Fields(paths) => Self::Fields(paths),
        }
    }
}

impl From<wit::manifest::Rule> for Rule {
    fn from(rule: wit::manifest::Rule) -> Self {
        let wit::manifest::Rule { api_groups, resources, verbs, resource_names, namespaces } = rule;
        Self { api_groups, resources, verbs, resource_names, namespaces }
    }
}

impl From<wit::manifest::MetricType> for MetricType {
    fn from(type_: wit::manifest::MetricType) -> Self {
        match type_ {
            wit::manifest::MetricType::Counter => Self::Counter,
            wit::manifest::MetricType::Gauge => Self::Gauge,
            wit::manifest::MetricType::Histogram(buckets) => Self::Histogram(buckets),
        }
    }
}

impl From<&Trigger> for wit::run::Trigger {
    fn from(trigger: &Trigger) -> Self {
        match trigger {
            Trigger::Start => Self::Start,
            Trigger::Change { .. } => Self::Change,
            Trigger::Requeue => Self::Requeue,
            Trigger::Retry | Trigger::Manual => Self::Retry,
            Trigger::Enqueue => Self::Enqueue,
        }
    }
}

impl From<wit::run::Outcome> for Outcome {
    fn from(outcome: wit::run::Outcome) -> Self {
        match outcome {
            wit::run::Outcome::Done => Self::Done,
            wit::run::Outcome::RequeueAfter(delay) => Self::RequeueAfter(Duration::from_millis(delay)),
            wit::run::Outcome::Retry(failure) => Self::Retry {
                message: cut(&failure.message, LONGEST_FAILURE).into(),
                max_delay: failure.max_delay.map(Duration::from_millis),
            },
            wit::run::Outcome::Terminal(message) => Self::Terminal(cut(&message, LONGEST_FAILURE).into()),
        }
    }
}
