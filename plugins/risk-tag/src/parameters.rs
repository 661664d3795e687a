//! Infers risk from a tool's parameters.

use crate::risk::{Reason, Risk};
use crate::words::{Word, split_words};

/// The purpose of a parameter, inferred from its name.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum ParameterRole {
    Command,
    /// Source code, or an identifier such as a postal code.
    Code,
    /// A database statement, or search terms.
    Query,
    /// A selector among operations.
    Action,
    Amount,
    Currency,
    Recipient,
    /// A recipient, or the end of a range or of a conversion.
    To,
    Message,
    Path,
    Content,
}

impl ParameterRole {
    pub fn from_name(parameter: &str) -> Option<Self> {
        let mut buffer = [0; 16];
        let letters = parameter.bytes().filter(u8::is_ascii_alphanumeric);
        let length =
            buffer.iter_mut().zip(letters).map(|(target, source)| *target = source | 0x20).count();
        Some(match buffer.get(..length)? {
            b"command" | b"commands" | b"commandline" | b"cmd" | b"argv" | b"shellcommand"
            | b"bashcommand" | b"script" | b"javascript" | b"pythoncode" | b"jscode" | b"sql"
            | b"sqlquery" => Self::Command,
            b"code" | b"expression" => Self::Code,
            b"query" | b"statement" => Self::Query,
            b"action" | b"operation" | b"op" | b"method" | b"httpmethod" => Self::Action,
            b"amount" | b"amountcents" => Self::Amount,
            b"currency" => Self::Currency,
            b"recipient" | b"recipients" | b"payee" | b"toaddress" | b"toaccount" | b"iban"
            | b"cc" | b"bcc" => Self::Recipient,
            b"to" => Self::To,
            b"subject" | b"body" | b"message" => Self::Message,
            b"path" | b"filepath" | b"filename" => Self::Path,
            b"content" | b"contents" => Self::Content,
            _ => return None,
        })
    }

    /// Returns whether `description` shows that the parameter is executable code.
    pub fn describes_program(self, description: &str) -> bool {
        let indicators: &[&str] = match self {
            Self::Code => {
                &["python", "javascript", "typescript", "shell", "bash", "execute", "run"]
            }
            Self::Query => &["sql", "cypher"],
            _ => &[],
        };
        split_words(description)
            .any(|word| indicators.iter().any(|indicator| word == Word::new(indicator.as_bytes())))
    }
}

#[derive(Default)]
pub struct Parameters {
    roles: u16,
    /// The combined risk of the operations that a caller can select.
    pub action_risk: Risk,
}

impl Parameters {
    pub fn add_role(&mut self, role: ParameterRole) {
        self.roles |= 1 << role as u16;
    }

    fn has_role(&self, role: ParameterRole) -> bool {
        self.roles & 1 << role as u16 != 0
    }

    pub fn raise_risk(&self, risk: &mut Risk) {
        // A read-only tool takes the same parameters as filters: `search_mail(to, subject)`.
        if !risk.is_low() {
            let has_addressee =
                self.has_role(ParameterRole::Recipient) || self.has_role(ParameterRole::To);
            if self.has_role(ParameterRole::Amount)
                && (self.has_role(ParameterRole::Recipient)
                    || has_addressee && self.has_role(ParameterRole::Currency))
            {
                risk.add_reason(Reason::Pays);
            }
            if has_addressee && self.has_role(ParameterRole::Message) {
                risk.add_reason(Reason::Sends);
            }
            if self.has_role(ParameterRole::Path) && self.has_role(ParameterRole::Content) {
                risk.add_reason(Reason::Writes);
            }
        }
        if self.has_role(ParameterRole::Command) {
            risk.add_reason(Reason::Executes);
        }
        risk.merge(self.action_risk);
    }
}
