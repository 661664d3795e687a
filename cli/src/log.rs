//! Logging to stderr. The upstream server shares that stream, so each line has a prefix.

use std::fmt;

use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Installs the global subscriber, which prints events up to `level`.
pub fn init_subscriber(level: LevelFilter) {
    let layer =
        tracing_subscriber::fmt::layer().event_format(LogFormatter).with_writer(std::io::stderr);
    // Events from dependencies are dropped at every level, because WASI traces a plugin's output.
    let filter = filter_fn(move |metadata| {
        metadata.is_event()
            && metadata.target().starts_with("toolgate")
            && *metadata.level() <= level
    });
    tracing_subscriber::registry().with(layer.log_internal_errors(false)).with(filter).init();
}

struct LogFormatter;

impl<S, N> FormatEvent<S, N> for LogFormatter
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        write!(writer, "toolgate: ")?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
