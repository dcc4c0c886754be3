//! The tokens that stand for one customer or operator until they expire.
//!
//! They are PASETO tokens of the kind `v4.local`. That kind has one algorithm, which a token cannot
//! change, and it is encrypted, so that a customer cannot read the context in theirs.

use aws_lc_rs::hmac;
use handover::{Context, Error, Name, Timestamp, check_name};
use pasetors::Local;
use pasetors::keys::SymmetricKey;
use pasetors::token::UntrustedToken;
use pasetors::version4::{LocalToken, V4};
use serde::{Deserialize, Serialize};

use crate::auth::{Identity, Role};
use crate::error::invalid_input;

/// The largest context in a token. It keeps the token within the 8 KiB that proxies allow a header.
const MAX_CONTEXT_BYTES: usize = 4096;

/// What a token says. It holds no role, so only the key that opens it decides that.
#[derive(Serialize, Deserialize)]
struct Claims {
    user: Option<Name>,
    context: Option<Context>,
    expires_at: Timestamp,
}

/// A `Mint` makes and reads the tokens of one role.
#[derive(Clone)]
pub(super) struct Mint {
    role: Role,
    key: SymmetricKey<V4>,
}

impl Mint {
    /// Creates a mint whose key is derived from a secret, and from a label that is the role's own.
    pub fn new(role: Role, secret: &str, label: &str) -> Self {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let derived = hmac::sign(&secret, label.as_bytes());
        let key = SymmetricKey::from(derived.as_ref()).expect("SHA-256 gives a key's 32 bytes");
        Self { role, key }
    }

    /// Returns a token for an identity of this mint's role.
    pub fn seal(&self, identity: &Identity) -> Result<String, Error> {
        let Some(expires_at) = identity.expires_at else {
            let hint = "set the identity's `expires_in`";
            return Err(invalid_input("a minted token must expire", hint));
        };
        if let Some(name) = &identity.user {
            check_name("the token's name", name)?;
        }
        if let Some(context) = &identity.context
            && context.as_str().len() > MAX_CONTEXT_BYTES
        {
            return Err(Error::too_large("a token's context", MAX_CONTEXT_BYTES));
        }

        let claims = Claims {
            user: identity.user.clone(),
            context: identity.context.clone(),
            expires_at,
        };
        let json = serde_json::to_vec(&claims).expect("claims hold nothing that JSON cannot");
        let token = LocalToken::encrypt(&self.key, &json, None, None);
        Ok(token.expect("the operating system has random numbers"))
    }

    /// Returns the identity in a token, if this mint has made it. The identity may have expired.
    pub fn open(&self, token: &str) -> Option<Identity> {
        let sealed = UntrustedToken::<Local, V4>::try_from(token).ok()?;
        let opened = LocalToken::decrypt(&self.key, &sealed, None, None).ok()?;
        let claims: Claims = serde_json::from_str(opened.payload()).ok()?;
        Some(Identity {
            role: self.role,
            user: claims.user,
            context: claims.context,
            expires_at: Some(claims.expires_at),
        })
    }
}
