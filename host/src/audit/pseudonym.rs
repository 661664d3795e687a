//! Keyed pseudonyms, which cannot be linked to a caller's identity without the key.

use std::borrow::Cow;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hmac::digest::Key;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest as _, Sha256};
use toolgate_core::{Caller, Diagnostic, Digest, create_private_directory};

use crate::directories::State;
use crate::error::LoadError;
use crate::manifest::AuditConfig;

const KEY_FILE_NAME: &str = "audit.key";
const MIN_KEY_BYTES: usize = 16;
const RANDOM_KEY_BYTES: usize = 32;
const PSEUDONYM_BYTES: usize = 12;

pub(super) struct Pseudonyms {
    source: KeySource,
    /// Initialized on first use, so that a command that records nothing creates no key file.
    key: OnceLock<PseudonymKey>,
}

enum KeySource {
    /// The value of `audit.key`.
    Configured(String),
    /// The key file in `directory`. `random_key` is its initial content, and the key if the file is
    /// unusable or there is no `directory`.
    Generated { random_key: String, directory: Option<PathBuf> },
}

struct PseudonymKey {
    /// Identifies the key in a caller's cached pseudonym.
    digest: Digest,
    mac: Hmac<Sha256>,
}

impl Pseudonyms {
    /// Reads `audit.key`, or generates a key with `fill_random` if it is not set.
    pub(super) fn new(
        config: &AuditConfig,
        state: &State,
        fill_random: fn(&mut [u8]) -> Result<(), getrandom::Error>,
    ) -> Result<Self, LoadError> {
        let source = match read_configured_key(config).map_err(LoadError::Manifest)? {
            Some(key) => KeySource::Configured(key),
            None => {
                let mut bytes = [0; RANDOM_KEY_BYTES];
                fill_random(&mut bytes).map_err(|error| LoadError::Random(error.to_string()))?;
                KeySource::Generated {
                    random_key: hex::encode(bytes),
                    directory: state.data.clone(),
                }
            }
        };
        Ok(Self { source, key: OnceLock::new() })
    }

    /// Whether `audit.key` in `config` still has the value that was read at the start.
    pub(super) fn matches_config(&self, config: &AuditConfig) -> bool {
        match (&self.source, read_configured_key(config)) {
            (KeySource::Configured(current), Ok(Some(key))) => *current == key,
            (KeySource::Generated { .. }, Ok(None)) => true,
            _ => false,
        }
    }

    pub(super) fn derive_pseudonym<'a>(&self, caller: &'a Caller) -> Cow<'a, str> {
        let key = self.key.get_or_init(|| PseudonymKey::new(&self.source.load_key()));
        // A caller caches one pseudonym, which may have been derived from another log's key.
        let (cached_key_digest, cached) =
            caller.pseudonym_cache().get_or_init(|| (key.digest, key.sign_identity(caller)));
        if *cached_key_digest == key.digest {
            cached.into()
        } else {
            key.sign_identity(caller).into()
        }
    }
}

impl KeySource {
    fn load_key(&self) -> String {
        match self {
            Self::Configured(key) | Self::Generated { random_key: key, directory: None } => {
                key.clone()
            }
            Self::Generated { random_key, directory: Some(directory) } => {
                read_or_create_key_file(directory, random_key).unwrap_or_else(|error| {
                    tracing::warn!(
                        "cannot use `{}`: {error}; pseudonyms will change at the next restart",
                        directory.join(KEY_FILE_NAME).display()
                    );
                    random_key.clone()
                })
            }
        }
    }
}

impl PseudonymKey {
    fn new(key: &str) -> Self {
        // HMAC accepts a key of any length. The fallback only avoids a panic, and is still keyed.
        let mac = Hmac::new_from_slice(key.as_bytes()).unwrap_or_else(|_| {
            let mut block = Key::<Hmac<Sha256>>::default();
            block.iter_mut().zip(Sha256::digest(key)).for_each(|(slot, byte)| *slot = byte);
            Hmac::new(&block)
        });
        Self { digest: Digest::from_content(key), mac }
    }

    fn sign_identity(&self, caller: &Caller) -> String {
        let tag = self.mac.clone().chain_update(caller.identity()).finalize().into_bytes();
        hex::encode(tag.split_at(PSEUDONYM_BYTES).0)
    }
}

fn read_configured_key(config: &AuditConfig) -> Result<Option<String>, Diagnostic> {
    let Some(secret) = &config.key else { return Ok(None) };
    let key = secret.read().map_err(|error| error.with_context("`audit.key`"))?;
    if key.len() < MIN_KEY_BYTES {
        let message =
            format!("`audit.key` has {} bytes; the minimum is {MIN_KEY_BYTES}", key.len());
        return Err(Diagnostic::new(message).with_help("generate one with `openssl rand -hex 32`"));
    }
    Ok(Some(key))
}

/// Returns the key in `directory`, after creating the file with `new_key` if no process has created
/// it yet.
fn read_or_create_key_file(directory: &Path, new_key: &str) -> io::Result<String> {
    let path = directory.join(KEY_FILE_NAME);
    if !path.exists() {
        create_private_directory(directory)?;
        let mut temp_file = tempfile::NamedTempFile::new_in(directory)?;
        temp_file.write_all(new_key.as_bytes())?;
        temp_file.as_file().sync_all()?;
        if let Err(failure) = temp_file.persist_noclobber(&path)
            && failure.error.kind() != ErrorKind::AlreadyExists
        {
            return Err(failure.error);
        }
    }
    let key = std::fs::read_to_string(path)?.trim().to_owned();
    if key.len() < MIN_KEY_BYTES {
        let message = format!("the key has {} bytes; the minimum is {MIN_KEY_BYTES}", key.len());
        return Err(io::Error::other(message));
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn derive_with_state(state: &State) -> String {
        let pseudonyms = Pseudonyms::new(&AuditConfig::default(), state, getrandom::fill).unwrap();
        pseudonyms.derive_pseudonym(&Caller::named("teller")).into_owned()
    }

    #[test]
    fn random_generator_failure_is_an_error() {
        let fail = |_: &mut [u8]| Err(getrandom::Error::UNSUPPORTED);
        let result = Pseudonyms::new(&AuditConfig::default(), &State::in_memory(), fail);
        assert_matches!(result.err(), Some(LoadError::Random(_)));
    }

    #[test]
    fn generated_key_is_shared_through_state_directory() {
        let directory = tempfile::tempdir().unwrap();
        let state = State::at(directory.path());
        assert_eq!(derive_with_state(&state), derive_with_state(&state));
        assert_ne!(derive_with_state(&state), derive_with_state(&State::in_memory()));
    }
}
