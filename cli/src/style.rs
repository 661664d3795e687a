//! Output styling. Colour is stripped if the stream is not a terminal or `NO_COLOR` is set.

use std::fmt::{self, Display};
use std::io::{BufWriter, Write};

use anstyle::{AnsiColor, Style};

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const SUCCESS: Style = AnsiColor::Green.on_default().bold();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// Displays `text` in `style`. Width and alignment apply to `text`, not to the escape sequences.
pub fn paint(style: Style, text: impl Display) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{style}")?;
        text.fmt(f)?;
        write!(f, "{style:#}")
    })
}

/// Returns buffered stdout for styled text. The caller must flush it to detect write errors.
pub fn stdout() -> impl Write {
    BufWriter::new(anstream::stdout())
}

pub fn print_json(value: &impl serde::Serialize) -> std::io::Result<()> {
    let mut output = BufWriter::new(std::io::stdout());
    serde_json::to_writer_pretty(&mut output, value)?;
    writeln!(output)?;
    output.flush()
}

/// Formats `count` with the singular or plural of `noun`, as in `1 tool` and `2 tools`.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
