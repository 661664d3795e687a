//! Errors and warnings in configuration files, with a source location and a suggested fix.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::escape::Escaped;

/// The Jaro-Winkler similarity that a name must exceed to be suggested.
const SUGGESTION_THRESHOLD: f64 = 0.8;

/// The decoded text of a file.
#[derive(Clone, Debug, Default)]
pub struct SourceFile {
    name: Arc<str>,
    text: Arc<str>,
}

impl SourceFile {
    /// Creates a file from `text`. Diagnostics display `name` as its path.
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// Reads the file at `path`, which is UTF-8, or UTF-16 with a byte order mark.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, has an invalid byte sequence or contains a NUL character.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path)
            .map_err(|error| Diagnostic::new(format!("cannot read `{name}`: {error}")))?;
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed || text.contains('\0') {
            let message = format!("`{name}` is not {} text", encoding.name());
            return Err(Diagnostic::new(message).with_help("save it as UTF-8"));
        }
        Ok(Self::new(&name, &text))
    }

    /// Returns the path that diagnostics display.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the decoded text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns a function that maps a byte offset to its 1-based line number. Successive offsets
    /// must not decrease.
    #[doc(hidden)]
    pub fn line_counter(&self) -> impl FnMut(usize) -> usize {
        let mut newlines = memchr::memchr_iter(b'\n', self.text.as_bytes()).peekable();
        let mut line = 1;
        move |offset| {
            line += std::iter::from_fn(|| newlines.next_if(|newline| *newline < offset)).count();
            line
        }
    }

    /// Returns the byte offset of `line` and `column`. Both are 1-based, and `column` counts bytes.
    #[doc(hidden)]
    pub fn compute_offset(&self, line: usize, column: usize) -> usize {
        let preceding_lines = self.text.split_inclusive('\n').take(line.saturating_sub(1));
        preceding_lines.map(str::len).sum::<usize>() + column.saturating_sub(1)
    }
}

/// An error or warning, with an optional source location and help text.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<DiagnosticInner>);

#[derive(Clone, Debug)]
struct DiagnosticInner {
    message: String,
    location: Option<(SourceFile, Range<usize>)>,
    help: Option<String>,
}

impl Diagnostic {
    /// Creates a diagnostic without a location or help text.
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(DiagnosticInner { message: message.into(), location: None, help: None }))
    }

    /// Converts a serde error `message`, suggesting a similar name for an unknown field or variant.
    #[doc(hidden)]
    pub fn from_serde(message: &str) -> Self {
        // Omit a mistyped string value: it can be a credential or command line, and may be logged.
        if let Some((before, rest)) = message.split_once(r#"invalid type: string ""#)
            && let Some((_, after)) = rest.rsplit_once(r#"", expected"#)
        {
            return Self::new(format!("{before}invalid type: string, expected{after}"));
        }
        let diagnostic = Self::new(message);
        let Some((_, names)) =
            message.split_once("unknown field").or_else(|| message.split_once("unknown variant"))
        else {
            return diagnostic;
        };
        let mut names = names.split(['`', ',', ' ']).filter(|name| {
            !["", "expected", "one", "of", "or", "there", "are", "no", "fields"].contains(name)
        });
        match names.next() {
            Some(unknown) => diagnostic.with_suggestion(unknown, names),
            None => diagnostic,
        }
    }

    /// Converts an `error` from parsing `file` with `serde_json`.
    #[doc(hidden)]
    pub fn from_json(error: &serde_json::Error, file: &SourceFile) -> Self {
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let offset = file.compute_offset(error.line(), error.column());
        Self::from_serde(message).with_span(file, offset..offset + 1)
    }

    /// Sets the location to the byte range `span` of `file`, widened to character boundaries.
    #[doc(hidden)]
    #[must_use]
    pub fn with_span(mut self, file: &SourceFile, span: Range<usize>) -> Self {
        let span =
            file.text.floor_char_boundary(span.start)..file.text.ceil_char_boundary(span.end);
        self.0.location = Some((file.clone(), span));
        self
    }

    /// Sets the help text, replacing any previous help text.
    #[doc(hidden)]
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Sets the help text unless the diagnostic already has help text.
    #[doc(hidden)]
    #[must_use]
    pub fn with_default_help(self, help: &str) -> Self {
        if self.0.help.is_some() { self } else { self.with_help(help) }
    }

    /// Suggests the candidate that is most similar to `unknown_name`, if any candidate exceeds the
    /// similarity threshold.
    #[doc(hidden)]
    #[must_use]
    pub fn with_suggestion<'a>(
        self,
        unknown_name: &str,
        candidates: impl Iterator<Item = &'a str>,
    ) -> Self {
        let unknown_name = unknown_name.to_lowercase();
        let best_match = candidates
            .map(|name| (strsim::jaro_winkler(&unknown_name, &name.to_lowercase()), name))
            .max_by(|(left, _), (right, _)| left.total_cmp(right));
        match best_match {
            Some((similarity, name)) if similarity > SUGGESTION_THRESHOLD => {
                self.with_help(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }

    /// Prefixes the message with `context`, such as the name of a plugin or manifest key.
    #[doc(hidden)]
    #[must_use]
    pub fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Returns the one-line message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Returns the file name and the 1-based line number.
    pub fn location(&self) -> Option<(&str, usize)> {
        self.0.location.as_ref().map(|(file, span)| (file.name(), file.line_counter()(span.start)))
    }

    /// Returns the suggested fix.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DiagnosticInner { message, location, help } = &*self.0;
        write!(f, "{}", Escaped(message))?;
        if let Some((file, span)) = location {
            let snippet = Snippet::source(file.text()).path(file.name());
            let snippet = snippet.annotation(AnnotationKind::Primary.span(span.clone()));
            let excerpt =
                Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
            write!(f, "\n{excerpt}")?;
        }
        if let Some(help) = help {
            write!(f, "\n  help: {}", Escaped(help))?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}
