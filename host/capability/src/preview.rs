//! What a plugin in dry run would have changed, as a diff with no Secret data in it.

use std::collections::BTreeSet;
use std::io::Write as _;

use serde_json::Value;
use similar::TextDiff;

use crate::client::Options;
use crate::log::RunLog;
use crate::{Authorizer, Method};
use bulkhead_runtime::cluster::{Error, Key, Mark, Reply, Target, Verb};
use bulkhead_telemetry::logging::Level;

/// Logs a write that the server has accepted as a dry run, and prints its diff on standard output.
pub(crate) async fn show(
    method: Method,
    options: &Options,
    authorizer: &Authorizer,
    target: &Target<'_>,
    key: &Key,
    reply: &Reply,
    log: &RunLog,
) {
    let title = if target.name().is_some() { target.to_string() } else { format!("{} {key}", target.resource()) };
    let title = title + &authorizer.whereabouts();
    let diff = match (method, reply.code) {
        // A reply of another kind, such as a token, is no state of the object and may be secret.
        _ if !options.addresses_object() => None,
        (_, 201) => Some(diff(&title, None, Some(&reply.body))),
        (method, _) => {
            let after = (method != Method::Delete).then_some(reply.body.as_str());
            live_object(method, authorizer, target).await.ok().map(|live| diff(&title, Some(&live.body), after))
        }
    };
    let verb = if reply.code == 201 { Verb::Create } else { method.verb() }.as_str();
    if diff.as_ref().is_some_and(String::is_empty) {
        log.report(Level::Debug, &format!("dry run: would {verb} {title}, to no effect"), None);
    } else if log.report(Level::Info, &format!("dry run: would {verb} {title}"), None) {
        _ = std::io::stdout().lock().write_all(diff.unwrap_or_default().as_bytes());
    }
}

/// A plugin that may patch need not have the right to get, but an empty patch is answered with the object too.
async fn live_object(method: Method, authorizer: &Authorizer, target: &Target<'_>) -> Result<Reply, Error> {
    let verb = if method.verb() == Verb::Patch { Verb::Patch } else { Verb::Get };
    authorizer.allows(verb, target, None)?;
    let request = authorizer.request(verb, target, None)?;
    let request = if verb == Verb::Patch { request.body(Method::MergePatch.content_type(), "{}") } else { request };
    authorizer.send(request, target).await
}

/// A unified diff of the two states as YAML; empty if they are the same. None stands for no object.
fn diff(title: &str, before: Option<&str>, after: Option<&str>) -> String {
    let parse = |json: Option<&str>| json.map_or(Ok(Value::Null), serde_json::from_str);
    let (Ok(mut before), Ok(mut after)) = (parse(before), parse(after)) else {
        return format!("--- {title}\n+++ {title}\n(nested too deeply to show)\n");
    };
    for metadata in [&mut before, &mut after].into_iter().filter_map(|it| it.get_mut("metadata")?.as_object_mut()) {
        metadata.retain(|field, _| !matches!(field.as_str(), "managedFields" | "resourceVersion" | "generation"));
        // The mark of `ensure` is bookkeeping too, and has a digest of a Secret's data.
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|name, _| !name.starts_with(Mark::PREFIX));
            if annotations.is_empty() {
                metadata.remove("annotations");
            }
        }
    }
    let old = before.clone();
    let new = after.clone();
    mask(&mut before, &values_of_secrets(&new), "*** (before)");
    mask(&mut after, &values_of_secrets(&old), "*** (after)");
    let yaml = |value: &Value| if value.is_null() { String::new() } else { bulkhead_yaml::to_string(value) };
    let before = yaml(&before);
    let after = yaml(&after);
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(100)).diff_lines(&before, &after);
    diff.unified_diff().header(&format!("live {title}"), &format!("wanted {title}")).to_string()
}

/// Calls `found` with the key and the value of all that is secret in `value`, which may have Secrets inside it.
fn visit_secrets(value: &mut Value, found: &mut impl FnMut(&str, &mut Value)) {
    let is_secret = value["kind"] == "Secret";
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_secrets(item, found)),
        Value::Object(members) => {
            for (name, member) in members {
                match member {
                    Value::Object(data) if is_secret && (name == "data" || name == "stringData") => {
                        data.iter_mut().for_each(|(key, value)| found(key, value));
                    }
                    _ if name.ends_with("/last-applied-configuration") => found(name, member),
                    _ => visit_secrets(member, found),
                }
            }
        }
        _ => {}
    }
}

fn values_of_secrets(object: &Value) -> BTreeSet<(String, String)> {
    let mut values = BTreeSet::new();
    visit_secrets(&mut object.clone(), &mut |key, value| _ = values.insert((key.to_owned(), value.to_string())));
    values
}

/// A value that the other state has too is masked the same in both, so only a changed one shows in the diff.
fn mask(object: &mut Value, other: &BTreeSet<(String, String)>, changed: &str) {
    visit_secrets(object, &mut |key, value| {
        *value = if other.contains(&(key.to_owned(), value.to_string())) { "***" } else { changed }.into();
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_changed_secret_shows_which_key_and_no_value() {
        let work = |token| {
            let metadata = json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}});
            json!({"manifests": [{"kind": "Secret", "metadata": metadata, "data": {"same": "hunter2", "token": token}}]}).to_string()
        };
        let diff = diff("works a", Some(&work("hunter3")), Some(&work("hunter4")));
        let changed: Vec<_> = diff.lines().skip(2).filter(|line| line.starts_with(['-', '+'])).collect();
        assert!(
            !diff.contains("hunter") && changed.len() == 2 && changed.iter().all(|line| line.contains("token")),
            "{diff}"
        );
    }

    #[test]
    fn a_new_version_alone_is_no_difference() {
        let object = |version| json!({"metadata": {"name": "a", "resourceVersion": version}}).to_string();
        assert_eq!(diff("things a", Some(&object("1")), Some(&object("2"))), "");
    }
}
