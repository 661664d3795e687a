//! Tests of the subcommands that print a report and exit.

mod bad_input;
mod check;
mod examples;
mod explain;
mod pins;
mod plugin;
mod released_state;
mod scan;
mod toolhive;
mod wrap;
