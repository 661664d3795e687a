//! Size limits that are checked before parsing, because Cedar's parser and evaluator are recursive
//! and a large policy would overflow the stack.

use std::sync::LazyLock;

use regex::Regex;
use toolgate_core::{Diagnostic, SourceFile};

const MAX_NESTING_DEPTH: usize = 64;
const MAX_OPERATOR_COUNT: usize = 1000;

/// Matches a string literal, a comment, a chainable operator, a bracket or a semicolon.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static TOKEN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)"(?:[^"\\]|\\.)*"|//[^\r\n]*|&&|\|\||(?-u:\b)(?:if|when|unless)(?-u:\b)|[-+*;(){}\[\]]"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) fn check_size_limits(file: &SourceFile) -> Result<(), Diagnostic> {
    let mut nesting_depth = 0_usize;
    let mut operator_count = 0;
    for token in TOKEN_PATTERN.find_iter(file.text()) {
        match token.as_str() {
            ";" => {
                nesting_depth = 0;
                operator_count = 0;
            }
            "(" | "{" | "[" => nesting_depth += 1,
            ")" | "}" | "]" => nesting_depth = nesting_depth.saturating_sub(1),
            string_or_comment if string_or_comment.starts_with(['"', '/']) => {}
            _ => operator_count += 1,
        }
        let message = if nesting_depth > MAX_NESTING_DEPTH {
            format!("a policy exceeds the maximum nesting depth of {MAX_NESTING_DEPTH}")
        } else if operator_count > MAX_OPERATOR_COUNT {
            format!("a policy exceeds the maximum of {MAX_OPERATOR_COUNT} operators")
        } else {
            continue;
        };
        return Err(Diagnostic::new(message)
            .with_span(file, token.range())
            .with_help(r#"split it up, or write a long `||` as `["a", "b"].contains(x)`"#));
    }
    Ok(())
}
