//! Admission and conversion webhooks: what a plugin declares and is granted, and the reviews that it answers.
//!
//! What every SDK would otherwise have to get right is here: the patch of a mutator, updates of finalizers, and the
//! metadata of a converted object.

mod admission;
mod conversion;
mod grant;
mod granted;
mod object;
mod patch;
mod request;
mod reviewed;
mod schema;
mod spec;
mod specs;

pub use admission::{Admission, Cause, Denial, Verdict};
pub use conversion::{Conversion, ConversionReview};
pub use grant::{FailurePolicy, Match, OwnKinds, WebhookGrant};
pub use granted::GrantedWebhook;
pub use object::LARGEST_REVIEW;
pub use patch::Change;
pub use request::{AdmissionRequest, User};
pub use reviewed::Reviewed;
pub use schema::dropped_fields;
pub use spec::{ConverterSpec, Operation, RuleScope, WebhookRule, WebhookSpec, WebhookType};
pub use specs::WebhookSpecs;

use bulkhead_runtime::cluster::Key;

/// What a webhook is asked in one call.
pub enum Review {
    Admission(Admission),
    Conversion(Conversion),
}

impl Review {
    /// Of the object under review.
    pub fn key(&self) -> &Key {
        match self {
            Self::Admission(admission) => &admission.request.key,
            Self::Conversion(conversion) => &conversion.key,
        }
    }
}
