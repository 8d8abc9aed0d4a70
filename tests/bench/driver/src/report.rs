//! Writes the results as tables, as a plot and as JSON.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::contender::Contender;
use crate::figures::{Figure, MEASUREMENTS, figures};
use crate::samples::{Samples, Spread};
use crate::{Bench, plot};

pub fn write(bench: &Bench, folder: &Path) -> Result<()> {
    let figures = figures(&bench.samples);
    let caveat =
        if bench.sizes.quick { "A quick run: the targets are for larger workloads and a longer wait.\n\n" } else { "" };
    let tables = format!("{caveat}{}\n{}", targets(&figures), measurements(&bench.samples));
    let results = json!({"sizes": bench.sizes, "figures": figures, "samples": bench.samples});
    fs::create_dir_all(folder)?;
    fs::write(folder.join("results.json"), serde_json::to_string_pretty(&results)? + "\n")?;
    fs::write(folder.join("results.md"), &tables)?;
    fs::write(folder.join("results.svg"), plot::render(&figures))?;
    println!("\n{tables}\nresults.md, results.svg and results.json are in {}", folder.display());
    Ok(())
}

fn targets(figures: &[Figure]) -> String {
    let rows = figures.iter().map(|Figure { name, spread, target, met, .. }| {
        let range = format!("{} to {}", number(spread.least), number(spread.most));
        vec![
            name.to_string(),
            number(spread.median),
            range,
            format!("≤ {target}"),
            if *met { "met" } else { "**missed**" }.into(),
        ]
    });
    table(vec!["figure", "median", "range", "target", ""], rows)
}

fn measurements(samples: &Samples) -> String {
    let rows = MEASUREMENTS.iter().filter_map(|&(name, metric)| {
        let medians = Contender::ALL.map(|it| Spread::of(samples.of(metric, it)).map(|spread| number(spread.median)));
        medians[0].is_some().then(|| [name.into()].into_iter().chain(medians.map(Option::unwrap_or_default)).collect())
    });
    table(["median"].into_iter().chain(Contender::ALL.map(Contender::label)).collect(), rows)
}

fn table(head: Vec<&str>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let lines =
        [head.join(" | "), vec!["---"; head.len()].join(" | ")].into_iter().chain(rows.map(|row| row.join(" | ")));
    lines.map(|line| format!("| {line} |\n")).collect()
}

pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}
