//! Trains the `injection-scan` model and estimates its accuracy by cross-validation.

mod corpus;
mod dataset;
mod regression;
mod report;
mod validate;

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::dataset::Dataset;

const WEIGHTS_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../weights.bin");
const DOCS_PAGE: &str = include_str!("../../../../docs/injection-scan.md");

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let should_write = arguments.get(1).is_some_and(|flag| flag == "--write");
    let directory = match arguments.as_slice() {
        [directory] => directory,
        [directory, _] if should_write => directory,
        _ => bail!("usage: scripts/accuracy CORPUS_DIR [--write]"),
    };
    let tools = corpus::load_tools(Path::new(directory))?;
    let weights =
        regression::train_model(&Dataset::new(&validate::build_detector(&[])?, tools.iter()));
    if should_write {
        fs::write(WEIGHTS_PATH, &weights)
            .with_context(|| format!("cannot write {WEIGHTS_PATH}"))?;
    }

    let rows = report::measure_accuracy(&tools)?;
    println!("{}", report::HEADER);
    for row in &rows {
        println!("{row}");
    }

    if let Some(row) = rows.iter().find(|row| !row.meets_threshold()) {
        bail!("the denial rate violates its threshold: {row}");
    }
    ensure!(
        fs::read(WEIGHTS_PATH).with_context(|| format!("cannot read {WEIGHTS_PATH}"))? == weights,
        "weights.bin differs from the trained weights; run again with --write"
    );
    ensure!(
        should_write || rows.iter().all(|row| DOCS_PAGE.contains(&row.to_string())),
        "the accuracy table in docs/injection-scan.md is out of date; replace it with this output"
    );
    Ok(())
}
