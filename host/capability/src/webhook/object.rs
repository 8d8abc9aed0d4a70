//! An object under review, one level deep.

use bulkhead_runtime::cluster::json::{Members, ObjectWriter};

/// The most for an admission review, which has an object twice, and for each object of a conversion.
pub const LARGEST_REVIEW: usize = 7 << 20;

pub(super) struct Object<'a> {
    pub members: Members<'a>,
    pub metadata: Members<'a>,
}

impl<'a> Object<'a> {
    pub fn new(members: Members<'a>) -> Self {
        Self { metadata: Members::of(members.get("metadata").unwrap_or_default()), members }
    }

    /// As a plugin gets it. `managedFields` are often the larger part of an object, and are the API server's own.
    pub fn without_managed_fields(&self) -> String {
        let mut object = ObjectWriter::with_capacity(1024);
        for (name, value) in self.members.iter() {
            if name == "metadata" && self.metadata.get("managedFields").is_some() {
                let mut metadata = ObjectWriter::with_capacity(512);
                without(&self.metadata, &["managedFields"]).for_each(|(name, value)| metadata.member(name, value));
                object.member(name, &metadata.finish());
            } else {
                object.member(name, value);
            }
        }
        object.finish()
    }

    /// The API server has written both, so equal values have equal text.
    pub fn differs_only_in_finalizers(&self, other: &Self) -> bool {
        const MAY_DIFFER: &[&str] = &["finalizers", "managedFields", "resourceVersion", "generation"];
        let finalizers = |object: &Self| object.metadata.get("finalizers").filter(|it| !matches!(*it, "[]" | "null"));
        finalizers(self) != finalizers(other)
            && without(&self.metadata, MAY_DIFFER).eq(without(&other.metadata, MAY_DIFFER))
            && without(&self.members, &["metadata"]).eq(without(&other.members, &["metadata"]))
    }
}

pub(super) fn without<'a, 'b>(members: &'b Members<'a>, names: &[&str]) -> impl Iterator<Item = (&'b str, &'a str)> {
    members.iter().filter(|(name, _)| !names.contains(name))
}
