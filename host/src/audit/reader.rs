//! Streaming reader for a log file.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::Deserialize;
use toolgate_core::{Diagnostic, Escaped};

use super::record::Record;

/// The start of every record. It occurs nowhere else, because quotes in a string are escaped.
const RECORD_PREFIX: &str = r#"{"v":"#;

/// Reads the records of one file in order, one line at a time.
#[derive(Debug)]
pub struct Reader {
    escaped_path: String,
    input: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    line: String,
    line_number: usize,
}

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "v")]
    version: u32,
}

impl Reader {
    /// Opens a log file, such as one from [`list_files`](super::list_files).
    ///
    /// # Errors
    ///
    /// Fails if `path` cannot be opened.
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let escaped_path = Escaped(&path.to_string_lossy()).to_string();
        let file = File::open(path).map_err(|error| build_io_error(&escaped_path, &error))?;
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(file);
        Ok(Self {
            escaped_path,
            input: BufReader::new(decoder),
            line: String::new(),
            line_number: 0,
        })
    }

    /// Returns the next record, or `None` at the end of the file. A line that a crash truncated is
    /// skipped with a warning, and a complete record that follows it on the same line is kept.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or a line is not a record in a supported format version.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Diagnostic> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let byte_count = self.input.read_line(&mut self.line);
            if byte_count.map_err(|error| build_io_error(&self.escaped_path, &error))? == 0 {
                return Ok(None);
            }
            if let Some(offset @ 1..) = self.line.rfind(RECORD_PREFIX)
                && is_truncated_record(self.line.split_at(offset).0)
            {
                tracing::warn!("{}", self.prefix_location("skipped a truncated record"));
                self.line.drain(..offset);
            }
            match serde_json::from_str(&self.line) {
                Ok(Header { version: Record::VERSION }) => break,
                Ok(Header { version }) => {
                    let message = self.prefix_location(format_args!(
                        "the record has format version {version}, and this release supports {}",
                        Record::VERSION
                    ));
                    return Err(Diagnostic::new(message).with_help("upgrade Toolgate"));
                }
                Err(_) if self.line.trim().is_empty() => {}
                Err(_) if is_truncated_record(&self.line) => {
                    tracing::warn!("{}", self.prefix_location("skipped a truncated record"));
                }
                Err(_) => {
                    let message = self.prefix_location("not an audit record");
                    return Err(Diagnostic::new(message).with_help("pass the path of an audit log"));
                }
            }
        }
        serde_json::from_str(&self.line)
            .map_err(|error| Diagnostic::new(self.prefix_location(Escaped(&error.to_string()))))
    }

    fn prefix_location(&self, message: impl Display) -> String {
        format!("`{}`, line {}: {message}", self.escaped_path, self.line_number)
    }
}

/// Whether `text` can be the start of a record. A power failure can leave NUL bytes instead of the
/// record.
fn is_truncated_record(text: &str) -> bool {
    let start = text.trim_end().trim_end_matches('\0');
    text.starts_with('\0')
        || start.starts_with(RECORD_PREFIX)
        || (!start.is_empty() && RECORD_PREFIX.starts_with(start))
}

fn build_io_error(escaped_path: &str, error: &std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read `{escaped_path}`: {error}"))
}
