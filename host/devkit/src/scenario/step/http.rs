//! `respond` changes what a mock server answers, and `expect-requests` waits until it has got certain requests.

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

use super::action::Action;
use super::arguments::{Arguments, deserialize, one_or_many};
use crate::scenario::pattern;
use crate::scenario::server::Route;
use crate::scenario::stage::Stage;

const FIELDS: [&str; 7] = ["method", "path", "query", "headers", "body", "json", "form"];

pub struct Respond {
    server: Option<String>,
    routes: Vec<Route>,
}

impl Action for Respond {
    const ACTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let routes = one_or_many(arguments.value()?).into_iter().map(deserialize);
        let routes = routes.collect::<Result<Vec<Route>>>().context("`respond`")?;
        routes.iter().try_for_each(Route::check)?;
        Ok(Self { server: arguments.option("server")?, routes })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        stage.servers.get(self.server.as_deref())?.respond(&self.routes, &stage.variables)
    }
}

pub struct ExpectRequests {
    server: Option<String>,
    patterns: Vec<Value>,
    /// How many must fit each pattern. Without it, one or more.
    count: Option<usize>,
    name: Option<String>,
}

impl Action for ExpectRequests {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let patterns = one_or_many(arguments.value()?).into_iter().map(checked).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            server: arguments.option("server")?,
            count: arguments.option("count")?,
            name: arguments.name_for(&patterns)?,
            patterns,
        })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        let server = self.server.as_deref();
        stage.servers.get(server)?;
        for pattern in stage.expand(&self.patterns)? {
            let got = |stage: &Stage<'_>, count| fitting(&pattern, &stage.servers.get(server)?.requests(), count);
            let mut count = self.count;
            // A fault adds requests or spares some, so all that holds then is whether there are any.
            if !stage.is_checking() && count != Some(0) {
                stage.wait_unless_lost(async |stage| got(stage, count).map(drop)).await?;
                count = None;
            }
            let mut found = stage.wait(async |stage| got(stage, count)).await?;
            // Waiting longer would not make them fewer.
            if let Some(count) = count.filter(|count| found.len() > *count) {
                bail!("the server got {} requests like {pattern}, and not {count}", found.len());
            }
            stage.remember(self.name.as_deref(), found.pop().unwrap_or_default());
        }
        Ok(())
    }
}

/// A mistyped field would fit nothing, which `count: 0` would take for success.
fn checked(mut pattern: Value) -> Result<Value> {
    let fields =
        pattern.as_object_mut().context("expected a request, such as {method: GET, path: /a}, or {} for any")?;
    if let Some(unknown) = fields.keys().find(|field| !FIELDS.contains(&field.as_str())) {
        bail!("a request has no `{unknown}`, only `{}`", FIELDS.join("`, `"));
    }
    if let Some(Value::String(method)) = fields.get_mut("method") {
        method.make_ascii_uppercase();
    }
    if let Some(Value::String(path)) = fields.get("path") {
        ensure!(
            path.starts_with(['/', '$']) && !path.contains('?'),
            "`path` begins with `/`, and the query is in `query`"
        );
    }
    if let Some(Value::Object(headers)) = fields.get_mut("headers") {
        *headers = std::mem::take(headers).into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    }
    // These hold only text, which YAML may have read as a number.
    let texts = fields.iter_mut().filter(|(field, _)| ["query", "headers", "form"].contains(&field.as_str()));
    for value in texts.filter_map(|(_, members)| members.as_object_mut()).flat_map(|members| members.values_mut()) {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    }
    Ok(pattern)
}

/// Fails if there are too few.
fn fitting(pattern: &Value, requests: &[Value], count: Option<usize>) -> Result<Vec<Value>> {
    let found: Vec<_> = pattern::fitting(pattern, requests).cloned().collect();
    let wanted = count.unwrap_or(1);
    match pattern::difference(pattern, requests) {
        _ if found.len() >= wanted => Ok(found),
        None => bail!("the server got no request"),
        Some(lines) if found.is_empty() => bail!("no request is as expected (- wanted, + the nearest):\n{lines}"),
        Some(_) => bail!("the server got {} requests like {pattern}, and not {wanted}", found.len()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_fits_however_its_headers_are_spelled_and_a_miss_shows_the_nearest() {
        let requests = [json!({"method": "GET", "path": "/a", "headers": {"x-page": "2"}})];
        let fit = |pattern, count| fitting(&checked(pattern)?, &requests, count);
        assert_eq!(fit(json!({"method": "get", "headers": {"X-Page": 2}}), None).unwrap(), requests);
        for (pattern, count, cause) in [
            (json!({"path": "/b"}), None, "+ path: /a"),
            (json!({}), Some(2), "got 1 requests like {}, and not 2"),
            (json!({"url": "/a"}), Some(0), "a request has no `url`"),
        ] {
            let error = fit(pattern, count).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
