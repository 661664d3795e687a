//! Command lines that messages suggest to the user.

/// The program and flags with which the user accesses this proxy's state from a terminal.
#[derive(Clone, Debug)]
pub struct CommandHint {
    /// The name or path of the `toolgate` executable.
    pub program: String,
    /// The flags that select the proxy's manifest and state directory.
    pub flags: Vec<String>,
}

impl CommandHint {
    /// Returns the shell-quoted command line of `program`, `arguments` and `flags`, in that order.
    pub fn format_command(&self, arguments: &[&str]) -> String {
        let words = std::iter::once(self.program.as_str())
            .chain(arguments.iter().copied())
            .chain(self.flags.iter().map(String::as_str));
        // Quoting fails only on a NUL byte, which `allow_nul` accepts.
        shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default()
    }
}
