//! `metric`: waits until one of the host's or the plugin's metrics has a value.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use super::action::Action;
use super::amount::Amount;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Metric {
    name: String,
    labels: BTreeMap<String, Value>,
    wanted: Option<Amount>,
}

impl Action for Metric {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let name: String = arguments.value()?;
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
        ensure!(is_name, "`metric` takes only a name: put its labels under `labels`, and its value under `is`");
        Ok(Self { name, labels: arguments.option("labels")?.unwrap_or_default(), wanted: arguments.option("is")? })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        let Self { name, wanted, .. } = self;
        let mut labels = Vec::new();
        for (label, value) in &self.labels {
            labels.push(label_pair(label, &stage.variables.expand(value)?));
        }
        let has_value = async |stage: &Stage<'_>| {
            let actual = sum(&stage.host.metrics().await?, name, &labels)?;
            let Some(wanted) = wanted else { return Ok(()) };
            ensure!(wanted.admits(actual), "{name} is {actual}, not {wanted}");
            Ok(())
        };
        stage.wait_unless_lost(has_value).await
    }
}

/// As Prometheus's text format has it.
fn label_pair(label: &str, value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    format!("{label}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// Of the series that have this name and at least these labels.
fn sum(metrics: &str, name: &str, labels: &[String]) -> Result<f64> {
    let of_name = metrics.lines().filter(|line| line.strip_prefix(name).is_some_and(|it| it.starts_with(['{', ' '])));
    let of_name: Vec<_> = of_name.collect();
    let has = |line: &str, pair: &String| line.contains(&format!("{{{pair}")) || line.contains(&format!(",{pair}"));
    let selected = of_name.iter().filter(|line| labels.iter().all(|pair| has(line, pair)));
    let values = selected.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    values.reduce(|sum, value| sum + value).with_context(|| match &of_name[..] {
        [] => format!("there is no metric {name}"),
        others => format!("{name} has no series with {}, only:\n{}", labels.join(","), others.join("\n")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_adds_up_the_series_that_have_the_labels() {
        let metrics = r#"
# HELP sales All sales.
sales{code="200",shop="a \"b\""} 1
sales{code="200",workshop="c"} 2.5
sales_total 7
"#;
        let sales = |label, value| sum(metrics, "sales", &[label_pair(label, &value)]).ok();
        assert_eq!(sales("code", json!(200)), Some(3.5));
        assert_eq!(sales("shop", json!("a \"b\"")), Some(1.0));
        assert_eq!(sales("shop", json!("c")), None);
        assert_eq!(sum(metrics, "sales_total", &[]).ok(), Some(7.0));
    }
}
