//! Reading one object with a list. A watch brings the right to list, but not that to get.

use bulkhead_runtime::cluster::{Error, FieldSelector, Key, LabelSelector, Page, Parts, Resource, Target, Verb};
use serde_json::value::RawValue;

use super::Authorizer;

impl Authorizer {
    pub(crate) fn may_list_one(&self, resource: &Resource, key: &Key) -> bool {
        Target::collection_of(resource, key).is_ok_and(|it| self.allows(Verb::List, &it, Some(key.name())).is_ok())
    }

    pub(crate) async fn list_one(
        &self,
        resource: &Resource,
        key: &Key,
        metadata_only: bool,
    ) -> Result<Option<String>, Error> {
        let collection = Target::collection_of(resource, key)?;
        let request = self.request(Verb::List, &collection, Some(key.name()))?.metadata_only(metadata_only);
        let request = request.select(&LabelSelector::default(), &FieldSelector::named(key.name()))?;
        let reply = self.send(request, &collection).await?;
        let page = Page::<&RawValue>::parse(&reply.body)?;
        // An aggregated server may ignore the selector.
        let is_named = |item: &&str| Parts::parse(item).and_then(|parts| parts.key()).is_ok_and(|it| it == *key);
        Ok(page.items().map(|item| item.get()).find(is_named).map(Into::into))
    }
}
