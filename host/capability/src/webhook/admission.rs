//! One admission review: the request, and the response as the plugin builds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bulkhead_budget::Account;
use serde_json::{Value, json};

use super::object::LARGEST_REVIEW;
use super::patch::Change;
use super::request::AdmissionRequest;
use super::reviewed::Reviewed;
use super::spec::WebhookType;
use crate::log::cut;
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::cluster::json::{ObjectWriter, quote};

/// Of warnings, of audit annotations and of causes.
const MOST_NOTES: usize = 32;
const LONGEST_NOTE: usize = 1024;
const LONGEST_MESSAGE: usize = 8192;
/// Telling the items of a long list apart can take long, and cannot be interrupted.
const LARGEST_INLINE_CHANGE: usize = 32 << 10;

pub struct Admission {
    pub webhook: Arc<str>,
    pub type_: WebhookType,
    pub request: Arc<AdmissionRequest>,
    warnings: Vec<String>,
    audit_annotations: BTreeMap<String, String>,
    patch: Option<String>,
}

/// How a review ends that does not fail.
pub enum Verdict {
    Allow,
    Deny(Denial),
}

pub struct Denial {
    pub message: String,
    pub causes: Vec<Cause>,
    pub code: Option<u16>,
    pub reason: Option<String>,
}

pub struct Cause {
    pub field: String,
    pub message: String,
    pub reason: Option<String>,
}

impl Admission {
    pub fn new(webhook: Arc<str>, type_: WebhookType, request: Arc<AdmissionRequest>) -> Self {
        Self { webhook, type_, request, warnings: Vec::new(), audit_annotations: BTreeMap::new(), patch: None }
    }

    pub fn warn(&mut self, message: &str) {
        if self.warnings.len() < MOST_NOTES {
            // The API server silently drops a warning that has a control character.
            self.warnings.push(cut(message, LONGEST_NOTE).replace(char::is_control, " "));
        }
    }

    pub fn add_audit_annotation(&mut self, name: &str, value: &str) {
        if self.audit_annotations.len() < MOST_NOTES {
            self.audit_annotations.insert(cut(name, LONGEST_NOTE).into(), cut(value, LONGEST_NOTE).into());
        }
    }

    /// Returns whether a map that the plugin removed stays in part.
    pub async fn change(&mut self, change: Change, account: &Arc<Account>) -> Result<bool, Error> {
        let request = self.request.clone();
        let object = request.object.as_ref().filter(|_| self.type_ == WebhookType::Mutator);
        let object =
            object.ok_or_else(|| Error::bad_request("only a mutator can change an object, and not on a delete"))?;
        if change.size() > LARGEST_REVIEW {
            return Err(Error::bad_request(format_args!("the change is over {} MiB", LARGEST_REVIEW >> 20)));
        }
        let patch = if change.size() + object.len() <= LARGEST_INLINE_CHANGE {
            change.patch_for(object)?
        } else {
            account.offload(move || change.patch_for(request.object.as_deref().unwrap_or_default())).await?
        };
        self.patch = patch.operations;
        Ok(patch.keeps_removed_map)
    }

    pub fn respond(&self, verdict: &Verdict) -> Reviewed {
        let is_denial = matches!(verdict, Verdict::Deny(_));
        let mut response = ObjectWriter::with_capacity(256);
        response.member("uid", &quote(&self.request.uid));
        response.member("allowed", if is_denial { "false" } else { "true" });
        match (verdict, &self.patch) {
            (Verdict::Allow, None) => {}
            (Verdict::Allow, Some(patch)) => {
                response.member("patchType", r#""JSONPatch""#);
                response.member("patch", &quote(&STANDARD.encode(patch)));
            }
            (Verdict::Deny(denial), _) => response.member("status", &self.status_of(denial).to_string()),
        }
        if !self.warnings.is_empty() {
            response.member("warnings", &json!(self.warnings).to_string());
        }
        if !self.audit_annotations.is_empty() {
            response.member("auditAnnotations", &json!(self.audit_annotations).to_string());
        }
        let response = response.finish();
        let body = format!(r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{response}}}"#);
        Reviewed { body: body.into(), is_denial }
    }

    /// With causes it reads as the API server's own validation does, which clients know how to show.
    fn status_of(&self, Denial { message, causes, code, reason }: &Denial) -> Value {
        let AdmissionRequest { kind, key, .. } = &*self.request;
        let causes = &causes[..causes.len().min(MOST_NOTES)];
        let short = |text: &str| cut(text, LONGEST_NOTE).to_owned();
        let (usual_code, usual_reason) = if causes.is_empty() { (403, "Forbidden") } else { (422, "Invalid") };
        let mut status = json!({
            "status": "Failure",
            "code": code.filter(|code| (400..600).contains(code)).unwrap_or(usual_code),
            "reason": short(reason.as_deref().unwrap_or(usual_reason)),
            "message": cut(message, LONGEST_MESSAGE),
        });
        if causes.is_empty() {
            return status;
        }
        if message.is_empty() {
            let faults: Vec<_> =
                causes.iter().map(|it| format!("{}: {}", short(&it.field), short(&it.message))).collect();
            status["message"] = format!("{} {:?} is invalid: {}", kind.kind, key.name(), faults.join(", ")).into();
        }
        let causes = causes.iter().map(|Cause { field, message, reason }| {
            let reason = short(reason.as_deref().unwrap_or("FieldValueInvalid"));
            json!({"field": short(field), "message": short(message), "reason": reason})
        });
        let causes = Value::from_iter(causes);
        status["details"] = json!({"group": kind.group(), "kind": kind.kind, "name": key.name(), "causes": causes});
        status
    }
}
