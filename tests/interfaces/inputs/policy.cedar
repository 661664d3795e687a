@id("default")
permit (principal, action, resource);

@id("no-closing")
@reason("accounts are closed at a branch")
forbid (principal, action, resource == Tool::"close_account");

@id("no-secrets")
forbid (principal, action, resource == Resource::"bank://secrets");

// Evaluation fails for a call without `amount`.
@id("large-transfer")
forbid (principal, action, resource == Tool::"transfer")
when { context.args.amount.greaterThan(decimal("500.0")) } unless { context.approved };
