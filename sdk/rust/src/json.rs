//! Objects to and from the JSON that crosses the sandbox.

use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{ApiError, ErrorKind, ObjectMeta};

pub(crate) fn encode(object: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(object).map_err(unwritable)
}

pub(crate) fn to_value(object: &impl Serialize) -> Result<Value, ApiError> {
    serde_json::to_value(object).map_err(unwritable)
}

fn unwritable(error: serde_json::Error) -> ApiError {
    ApiError::local(ErrorKind::BadRequest, format!("the object cannot be written as JSON: {error}"))
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, ApiError> {
    // Tracking the path is slower, so it is left to a second attempt that only explains the failure.
    serde_json::from_slice(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
            .map_err(|error| ApiError::local(ErrorKind::Invalid, explain(json, &error)))
    })
}

/// For JSON that is no Kubernetes object, and that `what` names in an error.
pub(crate) fn decode_as<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, ApiError> {
    let invalid = |message| ApiError::local(ErrorKind::Invalid, message);
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let value =
        serde_path_to_error::deserialize(&mut deserializer).map_err(|error| invalid(unreadable(what, &error)))?;
    deserializer.end().map(|()| value).map_err(|_| invalid(format!("cannot read {what}: it goes on after its JSON")))
}

/// Whether `T` is a struct with no use for an object's content. serde tells a deserializer the fields that it wants.
pub(crate) fn reads_only_metadata<T: DeserializeOwned>() -> bool {
    struct Probe<'a>(&'a mut bool);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("there is no value"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields.iter().all(|field| ["apiVersion", "kind", "metadata"].contains(field));
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut only_metadata = false;
    _ = T::deserialize(Probe(&mut only_metadata));
    only_metadata
}

/// A position in JSON that the host wrote would mean nothing to the user.
pub(crate) fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).into()
}

/// Names the object and the field, but not the value: serde quotes it, and it may be secret.
fn explain(json: &[u8], error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        kind: String,
        metadata: ObjectMeta,
    }
    let named: Named = serde_json::from_slice(json).unwrap_or_default();
    unreadable(&format!("{} {}", named.kind, named.metadata.key()), error)
}

fn unreadable(what: &str, error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    format!("cannot read {what}: {}: {}", error.path(), without_value(error.inner()))
}

pub(crate) fn without_value(error: &serde_json::Error) -> String {
    let cause = without_position(error);
    match cause.rfind("expected ") {
        Some(start) => cause[start..].into(),
        None if cause.starts_with("missing field") || cause.starts_with("recursion limit") => cause,
        None => "the value is not valid".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    struct Sized {
        #[serde(rename = "size")]
        _size: u32,
    }

    #[test]
    fn only_a_struct_of_metadata_does_without_the_content() {
        use crate::types::{ConfigMap, Dynamic, Metadata};
        assert!(reads_only_metadata::<Metadata<ConfigMap>>());
        assert!(!reads_only_metadata::<ConfigMap>());
        assert!(!reads_only_metadata::<Dynamic>());
        assert!(!reads_only_metadata::<Value>());
    }

    #[test]
    fn a_wrongly_typed_field_is_named_without_its_value() {
        let json = br#"{"kind":"Disk","metadata":{"namespace":"a","name":"b"},"size":"hunter2"}"#;
        assert_eq!(decode::<Sized>(json).unwrap_err().message, "cannot read Disk a/b: size: expected u32");
    }
}
