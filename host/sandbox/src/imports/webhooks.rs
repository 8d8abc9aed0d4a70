//! The builders of webhooks, and the reviews that they are given.

use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::wit::types::{self, Json};
use crate::bindings::wit::{reviews, webhooks};
use crate::convert::label_selector;
use crate::handles::{Admission, Cluster, Conversion, Converter, Watch, Webhook};
use crate::state::{Answer, State};
use crate::turn;
use bulkhead_capability::webhook::{AdmissionRequest, Change, ConverterSpec, User, WebhookRule, WebhookSpec};

impl webhooks::Host for State {}

impl webhooks::HostWebhook for State {
    fn new(&mut self, name: String, type_: webhooks::WebhookType) -> Result<Resource<Webhook>> {
        self.handles.hold(name.len(), WebhookSpec::new(name, type_.into()))
    }

    fn add_rule(&mut self, webhook: Resource<Webhook>, rule: webhooks::WebhookRule) -> Result<()> {
        let webhooks::WebhookRule { api_groups, api_versions, resources, operations, scope } = rule;
        let operations = operations.into_iter().map(Into::into).collect();
        let rule = WebhookRule { api_groups, api_versions, resources, operations, scope: scope.into() };
        self.handles.set(&webhook, rule, |webhook, rule| webhook.rules.push(rule))
    }

    fn set_namespace_labels(&mut self, webhook: Resource<Webhook>, selector: types::LabelSelector) -> Result<()> {
        self.handles.set(&webhook, selector, |webhook, selector| webhook.namespace_labels = label_selector(selector))
    }

    fn set_object_labels(&mut self, webhook: Resource<Webhook>, selector: types::LabelSelector) -> Result<()> {
        self.handles.set(&webhook, selector, |webhook, selector| webhook.object_labels = label_selector(selector))
    }

    fn add_match_condition(&mut self, webhook: Resource<Webhook>, name: String, expression: String) -> Result<()> {
        self.handles.set(&webhook, (name, expression), |webhook, condition| webhook.match_conditions.push(condition))
    }

    fn set_exact_match(&mut self, webhook: Resource<Webhook>) -> Result<()> {
        self.handles.grow(&webhook, 0).map(|webhook| webhook.exact_match = true)
    }

    fn add_watch(&mut self, webhook: Resource<Webhook>, watch: Resource<Watch>) -> Result<()> {
        let watch = self.handles.release(watch)?;
        self.handles.set(&webhook, watch, |webhook, watch| webhook.watches.push(watch))
    }

    fn set_timeout(&mut self, webhook: Resource<Webhook>, seconds: u32) -> Result<()> {
        self.handles.grow(&webhook, 0).map(|webhook| webhook.timeout_seconds = seconds)
    }

    fn set_fail_open(&mut self, webhook: Resource<Webhook>) -> Result<()> {
        self.handles.grow(&webhook, 0).map(|webhook| webhook.fail_open = true)
    }

    fn set_reinvoke(&mut self, webhook: Resource<Webhook>) -> Result<()> {
        self.handles.grow(&webhook, 0).map(|webhook| webhook.reinvoke = true)
    }

    fn review_finalizers(&mut self, webhook: Resource<Webhook>) -> Result<()> {
        self.handles.grow(&webhook, 0).map(|webhook| webhook.reviews_finalizers = true)
    }

    fn drop(&mut self, webhook: Resource<Webhook>) -> Result<()> {
        self.handles.release(webhook).map(drop)
    }
}

impl webhooks::HostConverter for State {
    fn new(&mut self, crd: String) -> Result<Resource<Converter>> {
        self.handles.hold(crd.len(), ConverterSpec { crd, versions: Vec::new() })
    }

    fn add_version(&mut self, converter: Resource<Converter>, name: String, schema: Option<Json>) -> Result<()> {
        let weight = name.len() + schema.as_ref().map_or(0, Vec::len) + size_of::<(String, Json)>();
        self.handles.grow(&converter, weight).map(|converter| converter.versions.push((name, schema)))
    }

    fn drop(&mut self, converter: Resource<Converter>) -> Result<()> {
        self.handles.release(converter).map(drop)
    }
}

impl reviews::Host for State {}

impl reviews::HostAdmission for State {
    fn webhook(&mut self, admission: Resource<Admission>) -> Result<String> {
        Ok(self.handles.get(&admission)?.webhook.to_string())
    }

    fn operation(&mut self, admission: Resource<Admission>) -> Result<webhooks::Operation> {
        Ok(self.reviewed(&admission)?.operation.into())
    }

    fn kind(&mut self, admission: Resource<Admission>) -> Result<types::Kind> {
        Ok((&self.reviewed(&admission)?.kind).into())
    }

    fn key(&mut self, admission: Resource<Admission>) -> Result<types::Key> {
        Ok((&self.reviewed(&admission)?.key).into())
    }

    fn subresource(&mut self, admission: Resource<Admission>) -> Result<Option<String>> {
        Ok(self.reviewed(&admission)?.subresource.clone())
    }

    fn user(&mut self, admission: Resource<Admission>) -> Result<reviews::User> {
        let User { username, uid, groups, extra } = self.reviewed(&admission)?.user.clone();
        Ok(reviews::User { name: username, uid, groups, extra: extra.into_iter().collect() })
    }

    fn dry_run(&mut self, admission: Resource<Admission>) -> Result<bool> {
        Ok(self.reviewed(&admission)?.dry_run)
    }

    fn object(&mut self, admission: Resource<Admission>) -> Result<Option<Json>> {
        Ok(self.reviewed(&admission)?.object.clone().map(Into::into))
    }

    fn old_object(&mut self, admission: Resource<Admission>) -> Result<Option<Json>> {
        Ok(self.reviewed(&admission)?.old_object.clone().map(Into::into))
    }

    fn request(&mut self, admission: Resource<Admission>) -> Result<Json> {
        Ok(self.reviewed(&admission)?.json().into())
    }

    fn cluster(&mut self, _: Resource<Admission>) -> Result<Resource<Cluster>> {
        self.handles.hold(0, ())
    }

    fn warn(&mut self, admission: Resource<Admission>, message: String) -> Result<()> {
        self.handles.grow(&admission, 0).map(|admission| admission.warn(&message))
    }

    fn add_audit_annotation(&mut self, admission: Resource<Admission>, name: String, value: String) -> Result<()> {
        self.handles.grow(&admission, 0).map(|admission| admission.add_audit_annotation(&name, &value))
    }

    async fn set_object(&mut self, admission: Resource<Admission>, object: Json) -> Answer<()> {
        Ok(self.change(&admission, Change::Object(object)).await?.map(drop))
    }

    async fn change_object(&mut self, admission: Resource<Admission>, seen: Json, changed: Json) -> Answer<bool> {
        self.change(&admission, Change::Part { seen, changed }).await
    }

    async fn set_patch(&mut self, admission: Resource<Admission>, patch: Json) -> Answer<()> {
        Ok(self.change(&admission, Change::Patch(patch)).await?.map(drop))
    }

    fn drop(&mut self, admission: Resource<Admission>) -> Result<()> {
        self.handles.release(admission).map(drop)
    }
}

impl State {
    fn reviewed(&self, admission: &Resource<Admission>) -> Result<&AdmissionRequest> {
        turn::check()?;
        Ok(&self.handles.get(admission)?.request)
    }

    async fn change(&mut self, admission: &Resource<Admission>, change: Change) -> Answer<bool> {
        let admission = self.handles.grow(admission, 0)?;
        Ok(admission.change(change, &self.memory.account).await.map_err(Into::into))
    }
}

impl reviews::HostConversion for State {
    fn crd(&mut self, conversion: Resource<Conversion>) -> Result<String> {
        Ok(self.handles.get(&conversion)?.crd.to_string())
    }

    fn kind(&mut self, conversion: Resource<Conversion>) -> Result<types::Kind> {
        turn::check()?;
        Ok((&self.handles.get(&conversion)?.kind).into())
    }

    fn desired_api_version(&mut self, conversion: Resource<Conversion>) -> Result<String> {
        turn::check()?;
        Ok(self.handles.get(&conversion)?.desired_api_version.clone())
    }

    fn object(&mut self, conversion: Resource<Conversion>) -> Result<Json> {
        turn::check()?;
        Ok(self.handles.get(&conversion)?.object.clone().into())
    }

    fn drop(&mut self, conversion: Resource<Conversion>) -> Result<()> {
        self.handles.release(conversion).map(drop)
    }
}
