//! Classifies keys that name a credential, in any case style: `DB_PASSWORD`, `x-api-key`.

/// Number of trailing bytes of a key that are examined, so that classification takes constant time.
const MAX_SUFFIX_LENGTH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum KeyKind {
    /// A user-chosen secret, which can have any format.
    Password,
    /// A machine-generated secret.
    Key,
    /// An ambiguous key, which may also name a lexer token or a cryptocurrency.
    Token,
    /// A header whose value may begin with a scheme.
    Authorization,
}

/// The first entry with a matching suffix applies.
const KEY_SUFFIXES: [(Option<KeyKind>, &[&str]); 5] = [
    // Not credentials: cursors and similar values, which the model must send back.
    (
        None,
        &[
            "pagetoken",
            "nexttoken",
            "continuationtoken",
            "paginationtoken",
            "cursortoken",
            "synctoken",
            "progresstoken",
            "resumetoken",
            "idempotencytoken",
            "oldpwd",
        ],
    ),
    (Some(KeyKind::Password), &["password", "passwd", "passphrase", "pwd", "dbpass"]),
    (
        Some(KeyKind::Key),
        &[
            "secret",
            "apikey",
            "accesskey",
            "secretkey",
            "privatekey",
            "accountkey",
            "signingkey",
            "encryptionkey",
            "masterkey",
            "accesstoken",
            "authtoken",
            "apitoken",
            "refreshtoken",
            "sessiontoken",
            "bearertoken",
        ],
    ),
    (Some(KeyKind::Token), &["token"]),
    (Some(KeyKind::Authorization), &["authorization"]),
];

/// Matches the last word of every credential suffix in [`KEY_SUFFIXES`].
pub const KEY_SUFFIX_PATTERN: &str = "pass(?:word|wd|phrase)?|pwd|secret|key|token|authorization";

impl KeyKind {
    pub fn from_identifier(identifier: &[u8]) -> Option<Self> {
        let mut buffer = [0; MAX_SUFFIX_LENGTH];
        let letters =
            identifier.iter().rev().take(MAX_SUFFIX_LENGTH).filter(|byte| !b"_-".contains(byte));
        buffer
            .iter_mut()
            .rev()
            .zip(letters)
            .for_each(|(target, source)| *target = source.to_ascii_lowercase());
        let is_suffix = |suffix: &&str| buffer.ends_with(suffix.as_bytes());
        KEY_SUFFIXES.iter().find(|(_, suffixes)| suffixes.iter().any(is_suffix))?.0
    }
}
