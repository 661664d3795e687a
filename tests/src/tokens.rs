//! Issues signed JWTs.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

/// The `iss` claim of issued tokens.
pub const ISSUER: &str = "https://login.example.com";
/// A manifest line that trusts tokens from [`ISSUER`] signed by a key in `keys.json`.
pub const AUTH_CONFIG: &str =
    "auth = { issuer = 'https://login.example.com', audience = 'toolgate', jwks = 'keys.json' }";

/// An ES256 signing key.
pub struct SigningKey {
    /// The `kid` header of signed tokens.
    pub id: &'static str,
    /// The private key.
    pub private_key: EncodingKey,
}

impl SigningKey {
    /// Generates a random key.
    pub fn generate(id: &'static str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self { id, private_key: EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref()) }
    }

    /// Returns a JWKS with the public key, after a key of an unknown type that verifiers must skip.
    pub fn to_jwks(&self) -> Value {
        let mut public_key = Jwk::from_encoding_key(&self.private_key, Algorithm::ES256).unwrap();
        public_key.common.key_id = Some(self.id.into());
        json!({ "keys": [{ "kty": "unknown" }, public_key] })
    }

    /// Returns a JWT that carries `claims`.
    pub fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.id.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &self.private_key).unwrap()
    }
}

/// Creates valid claims, then applies the members of `overrides`.
pub fn create_claims(overrides: Value) -> Value {
    let expires_at = get_current_timestamp() + 600;
    let defaults =
        json!({ "iss": ISSUER, "aud": ["toolgate"], "sub": "s3cret", "exp": expires_at });
    [defaults, overrides]
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, value)| (key, value.clone()))
        .collect()
}
