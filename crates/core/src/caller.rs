//! The identity associated with a request.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::json;

use crate::json::JsonValue;
use crate::{Digest, Json, JsonError};

/// The identity associated with a request, as claims that the embedder has verified. Cloning is
/// inexpensive.
#[derive(Clone)]
pub struct Caller(Arc<CallerInner>);

struct CallerInner {
    claims: Json,
    claims_tree: JsonValue,
    claims_digest: Digest,
    identity: Digest,
    pseudonym_cache: OnceLock<(Digest, String)>,
}

impl Caller {
    /// A caller with `claims`, such as the payload of a verified JWT.
    ///
    /// # Errors
    ///
    /// Fails if `claims` is not a JSON object, repeats a key, or is nested too deeply.
    pub fn from_claims(claims: impl Into<Json>) -> Result<Self, JsonError> {
        let claims = claims.into();
        if !claims.is_object() {
            return Err(JsonError::Expected("object"));
        }
        Ok(Self::new(claims.to_tree()?, claims))
    }

    /// A caller whose only claim is `sub`.
    pub fn named(subject: &str) -> Self {
        Self::from_claims(json!({ "sub": subject })).unwrap_or_else(|_| Self::anonymous())
    }

    /// A caller with no claims, whom every policy denies.
    pub fn anonymous() -> Self {
        Self::new(JsonValue::Object(Box::default()), Json::EMPTY_OBJECT)
    }

    fn new(claims_tree: JsonValue, claims: Json) -> Self {
        let claims_digest = Digest::from_content(claims.text());
        let get_claim = |name| claims_tree.get(name).and_then(JsonValue::as_str);
        let identity = match get_claim("sub") {
            Some(subject) => Digest::from_parts([get_claim("iss").unwrap_or_default(), subject]),
            None => claims_digest,
        };
        let pseudonym_cache = OnceLock::new();
        Self(Arc::new(CallerInner {
            claims,
            claims_tree,
            claims_digest,
            identity,
            pseudonym_cache,
        }))
    }

    /// The `sub` claim, if it is a non-empty string.
    pub fn subject(&self) -> Option<&str> {
        self.0.claims_tree.get("sub")?.as_str().filter(|subject| !subject.is_empty())
    }

    /// All claims, as an object.
    pub fn claims(&self) -> &Json {
        &self.0.claims
    }

    /// A digest of `iss` and `sub`, which stays the same when a token is renewed.
    pub fn identity(&self) -> Digest {
        self.0.identity
    }

    /// The parsed claims.
    #[doc(hidden)]
    pub fn claims_tree(&self) -> &JsonValue {
        &self.0.claims_tree
    }

    /// A digest of all claims, for use as a cache key.
    #[doc(hidden)]
    pub fn claims_digest(&self) -> Digest {
        self.0.claims_digest
    }

    /// The audit log's cache of this caller's pseudonym, with the digest of the key that derived it.
    #[doc(hidden)]
    pub fn pseudonym_cache(&self) -> &OnceLock<(Digest, String)> {
        &self.0.pseudonym_cache
    }
}

/// Callers are equal if all their claims are equal.
impl PartialEq for Caller {
    fn eq(&self, other: &Self) -> bool {
        self.0.claims_digest == other.0.claims_digest
    }
}

/// Omits the claims, which must not be logged.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").finish_non_exhaustive()
    }
}
