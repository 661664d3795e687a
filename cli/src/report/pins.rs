//! The output of `pins list`.

use std::io::{self, Write};

use serde_json::json;
use toolgate::Escaped;
use toolgate::pins::{Pin, PinState};

use crate::options::Format;
use crate::style::{self, BOLD, DIM, ERROR, SUCCESS, WARNING, paint, print_json};

pub struct PinList {
    pub server: String,
    pub pins: Vec<Pin>,
}

pub fn print_lists(lists: &[PinList], format: Format) -> io::Result<()> {
    match format {
        Format::Json => print_json_lists(lists),
        Format::Text => print_text_lists(lists),
    }
}

fn print_json_lists(lists: &[PinList]) -> io::Result<()> {
    let entries = lists.iter().flat_map(|PinList { server, pins }| {
        pins.iter().map(move |pin| {
            json!({
                "server": server, "kind": pin.kind, "name": pin.name, "hash": pin.hash,
                "state": pin.state, "since": format_since(pin),
            })
        })
    });
    print_json(&json!({ "pins": entries.collect::<Vec<_>>() }))
}

fn print_text_lists(lists: &[PinList]) -> io::Result<()> {
    let mut out = style::stdout();
    if lists.is_empty() {
        writeln!(out, "No server is recorded yet. `toolgate run` pins a server's first catalog.")?;
    }
    for PinList { server, pins } in lists {
        writeln!(out, "{}", paint(BOLD, Escaped(server)))?;
        for pin in pins {
            let style = match pin.state {
                PinState::Approved => SUCCESS,
                PinState::Held => WARNING,
                PinState::Revoked => ERROR,
            };
            writeln!(
                out,
                "  {:8}  {:20}  {}  {}",
                paint(style, pin.state),
                format_since(pin).as_deref().unwrap_or("locked"),
                pin.kind.display_named(&pin.name),
                paint(DIM, pin.hash),
            )?;
        }
    }
    out.flush()
}

fn format_since(pin: &Pin) -> Option<String> {
    pin.since.map(|time| humantime::format_rfc3339_seconds(time).to_string())
}
