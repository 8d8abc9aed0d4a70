//! Reads the objects of a file of manifests, as `kubectl apply` does.

use provider_profile::ObjectId;
use serde_json::Value;

/// Real providers' manifests have about 20,000 in each MiB.
const MAX_MARKS: usize = 400_000;
/// Parsing one long value takes several times its size.
const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// The inventory has no room for more.
const MAX_OBJECTS: usize = 10_000;

/// UTF-16 is what Windows PowerShell's `>` writes.
pub fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).map_err(|error| format!("the manifests are not UTF-8: {error}")),
    };
    let (units, []) = bytes.as_chunks() else { return Err("the manifests are UTF-16 that is cut short".into()) };
    let characters = char::decode_utf16(units.iter().copied().map(unit));
    characters.collect::<Result<_, _>>().map_err(|error| format!("the manifests are not UTF-16: {error}"))
}

/// In file order, with the items of a List in its place.
pub fn objects(mut text: String) -> Result<Vec<(ObjectId, Value)>, String> {
    check_size(&text)?;
    // kubectl reads by lines, so a block scalar at the very end gets its line break.
    if !text.ends_with('\n') {
        text.reserve_exact(1);
        text.push('\n');
    }
    let documents = bulkhead_yaml::documents(&text).map_err(|error| format!("bad YAML at {error}"))?;
    let mut objects = Vec::new();
    for (document, number) in documents.into_iter().zip(1..) {
        flatten(document, &mut objects).map_err(|cause| format!("document {number}: {cause}"))?;
    }
    Ok(objects)
}

/// Running out of memory would end the pass for all components, and a few MiB of `[{a},{a},...]` would do it. Every
/// mapping, list and item takes a mark to write, so counting those bounds the tree before it is built.
fn check_size(text: &str) -> Result<(), String> {
    if text.split("\n---").any(|document| document.len() > MAX_DOCUMENT_BYTES) {
        return Err(format!("a document is larger than the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20));
    }
    let is_mark = |pair: &&[u8]| matches!(pair, [b'{' | b'[' | b',' | b':' | b'?', _] | [b'-', ..=b' ']);
    if text.as_bytes().windows(2).filter(is_mark).count() > MAX_MARKS {
        return Err(format!("the YAML has more than the limit of {MAX_MARKS} brackets, commas, colons and list items"));
    }
    Ok(())
}

fn flatten(mut document: Value, objects: &mut Vec<(ObjectId, Value)>) -> Result<(), String> {
    let item_kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let Some(item_kind) = item_kind.filter(|_| document.get("items").is_some()) else {
        if objects.len() == MAX_OBJECTS {
            return Err(format!("there are more than the limit of {MAX_OBJECTS} objects"));
        }
        objects.push((ObjectId::of(&document).map_err(|error| error.to_string())?, document));
        return Ok(());
    };
    let items = match document["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err("the `items` of a List must be a list".into()),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The API server leaves these out of the items of a ConfigMapList, for example.
        if item.is_object() && item["apiVersion"].is_null() && item["kind"].is_null() {
            item["apiVersion"] = document["apiVersion"].clone();
            item["kind"] = item_kind.as_str().into();
        }
        flatten(item, objects).map_err(|cause| format!("items[{index}]: {cause}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<Vec<String>, String> {
        Ok(objects(text.into())?.iter().map(|(id, _)| id.to_string()).collect())
    }

    #[test]
    fn a_list_stands_for_its_items() {
        let text = "
            kind: List
            items:
              - {apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}}]}
              - {kind: List, items: null}
              - {apiVersion: example.com/v1, kind: AllowList, metadata: {name: b}}";
        assert_eq!(names(text).unwrap(), ["Secret a", "AllowList b"]);
        assert!(names("{kind: List, items: [1]}").unwrap_err().starts_with("document 1: items[0]: expected a mapping"));
        assert!(names("{kind: List, items: {}}").unwrap_err().ends_with("must be a list"));
    }

    #[test]
    fn a_file_reads_the_same_in_utf_16_and_with_no_last_line_break() {
        let text = "\u{feff}apiVersion: v1\r\nkind: K\r\nmetadata: {name: a}\r\nnote: |\r\n  \u{1f389}";
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let text = decode(text.encode_utf16().flat_map(bytes).collect()).unwrap();
            assert_eq!(objects(text).unwrap()[0].1["note"], "\u{1f389}\n");
        }
    }

    #[test]
    fn a_text_past_a_limit_is_refused() {
        for (text, cause) in [
            ("- {a}\n".repeat(MAX_MARKS / 2 + 1), "brackets"),
            ("a".repeat(MAX_DOCUMENT_BYTES + 1), "a document is larger"),
            (
                format!(
                    "{{apiVersion: v1, kind: KList, items: [&a {{metadata: {{name: a}}}}{}]}}",
                    ",*a".repeat(MAX_OBJECTS)
                ),
                "objects",
            ),
        ] {
            assert!(names(&text).unwrap_err().contains(cause), "{cause}");
        }
    }
}
