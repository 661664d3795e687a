//! Parsing Cedar source text into compiled policies.

use std::path::Path;

use cedar_policy_core::ast::Policy;
use cedar_policy_core::parser::parse_policyset;
use toolgate_core::{Diagnostic, SourceFile};

use super::limits::check_size_limits;
use crate::compiled_policy::CompiledPolicy;
use crate::lowering::Dialect;
use crate::syntax::to_span;

/// Compiles every policy in `file`. The default id of each is `FILE_NAME:LINE`.
pub(super) fn compile_policies(file: &SourceFile) -> Result<Vec<CompiledPolicy>, Diagnostic> {
    let file_name = Path::new(file.name()).file_name().unwrap_or_default().display();
    let mut find_line_number = file.line_counter();
    let compile_policy = |policy: &Policy| {
        let line_number = find_line_number(to_span(policy.loc()).start);
        CompiledPolicy::new(policy, file, format!("{file_name}:{line_number}"), Dialect::Toolgate)
    };
    Ok(parse_policies(file)?.iter().map(compile_policy).collect())
}

/// Compiles one element of a ToolHive `policies` array, which must contain exactly one statement.
pub(super) fn compile_single_policy(
    source: &SourceFile,
    default_id: String,
) -> Result<CompiledPolicy, Diagnostic> {
    match parse_policies(source)?.as_slice() {
        [policy] => Ok(CompiledPolicy::new(policy, source, default_id, Dialect::ToolHive)),
        [] => Err(Diagnostic::new(format!("{} contains no statement", source.name()))
            .with_help("remove the string from `policies`")),
        [_, second_policy, ..] => {
            Err(Diagnostic::new("a ToolHive policy string contains several statements")
                .with_span(source, to_span(second_policy.loc()))
                .with_help("put each statement in a separate string in `policies`"))
        }
    }
}

/// Returns the policies in `file`, in source order.
fn parse_policies(file: &SourceFile) -> Result<Vec<Policy>, Diagnostic> {
    check_size_limits(file)?;
    let parsed =
        parse_policyset(file.text()).map_err(|errors| convert_parse_error(&errors, file))?;
    if let Some(template) = parsed.templates().next() {
        return Err(Diagnostic::new("policy templates are not supported")
            .with_span(file, to_span(template.loc()))
            .with_help("replace `?principal` or `?resource` with an entity"));
    }
    let mut policies: Vec<_> = parsed.into_policies().collect();
    policies.sort_by_key(|policy| to_span(policy.loc()).start);
    Ok(policies)
}

fn convert_parse_error(error: &dyn miette::Diagnostic, file: &SourceFile) -> Diagnostic {
    let label = error.labels().and_then(|mut labels| labels.next());
    let span = label.as_ref().map_or(0..0, |label| label.offset()..label.offset() + label.len());
    let diagnostic = Diagnostic::new(error.to_string()).with_span(file, span);
    let help = error.help().map(|help| help.to_string());
    match help.or_else(|| Some(label?.label()?.to_owned())) {
        Some(help) => diagnostic.with_help(help),
        None => diagnostic,
    }
}
