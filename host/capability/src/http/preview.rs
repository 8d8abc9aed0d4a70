//! What a plugin in dry run would have sent. The host cannot tell which values are secret, so it shows none.

use std::io::Write as _;

use http::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;

use super::outgoing::{LONGEST_PARSED_BODY, Outgoing};
use crate::log::RunLog;
use bulkhead_runtime::cluster::{Error, ErrorKind};
use bulkhead_telemetry::logging::Level;

const MASK: &str = "***";

/// Logs a request that has no credentials yet, and prints it on standard output. Returns what the plugin is told.
pub(super) fn show(request: &Outgoing, credentials: &[String], log: &RunLog) -> Error {
    let Outgoing { method, origin, .. } = request;
    if log.report(Level::Info, &format!("dry run: would send {method} to {origin}"), None) {
        _ = std::io::stdout().lock().write_all(describe(request, credentials).as_bytes());
    }
    let message = format!("{method} to {origin} is not sent in a dry run");
    Error { reason: "DryRun".into(), ..Error::new(ErrorKind::Other, message) }
}

fn describe(Outgoing { method, origin, url, headers, body, .. }: &Outgoing, credentials: &[String]) -> String {
    let query = url.query().map(|query| {
        let masked = |pair: &str| pair.split_once('=').map_or(MASK.into(), |(name, _)| format!("{name}={MASK}"));
        format!("?{}", query.split('&').map(masked).collect::<Vec<_>>().join("&"))
    });
    let mut lines = vec![format!("{method} {origin}{}{}", url.path(), query.unwrap_or_default())];
    for (name, value) in headers {
        let shown = value.to_str().ok().filter(|_| [ACCEPT, CONTENT_TYPE].contains(name));
        lines.push(format!("{name}: {}", shown.unwrap_or(MASK)));
    }
    lines.extend(credentials.iter().map(|name| format!("(the credential {name})")));
    let json = (body.len() <= LONGEST_PARSED_BODY).then(|| serde_json::from_slice(body).ok()).flatten();
    match json {
        Some(json) => lines.push(masked(json).to_string()),
        None if body.is_empty() => {}
        None => lines.push(format!("({} bytes)", body.len())),
    }
    lines.iter().map(|line| format!("> {line}\n")).collect()
}

fn masked(value: Value) -> Value {
    match value {
        Value::String(_) | Value::Number(_) => MASK.into(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        Value::Object(members) => members.into_iter().map(|(name, member)| (name, masked(member))).collect(),
        Value::Null | Value::Bool(_) => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_shows_the_shape_of_a_request_and_none_of_its_values() {
        let headers = [("Content-Type".into(), "application/json".into()), ("X-Key".into(), "hunter2".into())];
        let body = r#"{"items": [{"key": "hunter2", "on": true}]}"#;
        let request = Outgoing::new("PUT", "https://a.test/things?key=hunter2&hunter2", &headers, body.into()).unwrap();
        let lines = [
            "> PUT https://a.test/things?key=***&***",
            "> content-type: application/json",
            "> x-key: ***",
            "> (the credential token)",
            r#"> {"items":[{"key":"***","on":true}]}"#,
        ];
        assert_eq!(Vec::from_iter(describe(&request, &["token".into()]).lines()), lines);
    }
}
