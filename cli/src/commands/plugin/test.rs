//! `toolgate plugin test`: runs fixtures in the sandbox.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use toolgate::manifest::{Grant, PluginEntry, Source};
use toolgate::{Escaped, Host};

use super::fixture::Fixture;
use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::style::{DIM, ERROR, SUCCESS, paint};

/// Runs the fixtures in `paths`, or in the `fixtures` directory next to the plugin if `paths` is
/// empty, and prints each result.
pub async fn run_fixtures(
    source: &Source,
    mut paths: Vec<PathBuf>,
    options: &Options,
) -> Result<ExitStatus> {
    if let Source::File(wasm_path) = source
        && paths.is_empty()
    {
        paths = list_json_files(&wasm_path.with_file_name("fixtures"));
    }
    let mut fixtures = Vec::new();
    for path in &paths {
        fixtures.extend(Fixture::read_file(path)?);
    }
    ensure!(
        !fixtures.is_empty(),
        "no fixtures found; pass fixture files, or put them in `fixtures` next to the `.wasm` file"
    );

    let mut output = anstream::stdout();
    let mut hosts_by_settings = HashMap::new();
    let mut failure_count = 0;
    for (index, fixture) in fixtures.iter().enumerate() {
        let host = match hosts_by_settings.entry(serde_json::to_string(&fixture.settings)?) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let host = build_host(source, fixture, options).await;
                entry.insert(host.with_context(|| format!("fixture `{}`", Escaped(&fixture.name)))?)
            }
        };
        let result = fixture.run(host, index).await;
        let elapsed = result.as_ref().map_or(Duration::ZERO, |result| result.elapsed);
        let failure = match result {
            Ok(result) => fixture.find_mismatch(&result),
            Err(error) => Some(error.to_string()),
        };
        let label = if failure.is_none() { paint(SUCCESS, "ok") } else { paint(ERROR, "FAIL") };
        let elapsed = paint(DIM, format!("{:.3} ms", elapsed.as_secs_f64() * 1e3));
        writeln!(output, "{label:4}  {elapsed:>11}  {}", Escaped(&fixture.name))?;
        if let Some(message) = failure {
            writeln!(output, "{:19}{}", "", Escaped(&message))?;
            failure_count += 1;
        }
    }
    writeln!(output, "{} passed, {failure_count} failed", fixtures.len() - failure_count)?;
    Ok(ExitStatus::from_is_clean(failure_count == 0))
}

/// Builds a host that runs only the plugin at `source`, with all grants and `fixture.settings`.
async fn build_host(source: &Source, fixture: &Fixture, options: &Options) -> Result<Host> {
    let mut entry = PluginEntry::new(source.clone());
    entry.settings = fixture.settings.clone();
    entry.grants = vec![Grant::Modify, Grant::Identity];
    let builder = Host::builder().without_default_plugins().without_audit_check().plugin(entry);
    Ok(builder.state(options.resolve_state()?).build().await?)
}

/// Returns the sorted paths of the `.json` files in `directory`, or an empty list if `directory` is
/// unreadable.
fn list_json_files(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = directory.read_dir() else { return Vec::new() };
    let mut paths: Vec<_> = entries
        .filter_map(Result::ok)
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .collect();
    paths.sort();
    paths
}
