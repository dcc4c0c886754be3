//! Tells a header that holds a key from one that holds plain data, such as a tenant's name.

/// A header whose name contains one of these holds a key.
const SECRET_NAME_PARTS: [&str; 14] = [
    "auth",
    "bearer",
    "cookie",
    "credential",
    "hmac",
    "jwt",
    "key",
    "pass",
    "private",
    "pwd",
    "secret",
    "session",
    "signature",
    "token",
];

/// Schemes, and the beginnings of well-known kinds of keys, in lower case. `eyj` begins a JWT.
const SECRET_PREFIXES: [&str; 16] = [
    "bearer ",
    "basic ",
    "token ",
    "apikey ",
    "sk-",
    "sk_",
    "rk_",
    "whsec_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "eyj",
];

/// Words that contain one of [`SECRET_NAME_PARTS`] only by chance.
const PLAIN_WORDS: [&str; 4] = ["author", "keyword", "keywords", "passenger"];

/// A mix of letters and digits of this length is taken for a random key.
const MIN_RANDOM_CHARS: usize = 20;

/// Returns whether a header's name, which is in lower case, or its value's shape marks it as a key.
pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let words: Vec<&str> = name.split(['-', '_']).collect();
    if words.iter().copied().any(names_a_secret) {
        return true;
    }

    let lower_case = value.to_ascii_lowercase();
    if SECRET_PREFIXES
        .iter()
        .any(|prefix| lower_case.starts_with(prefix))
    {
        return true;
    }

    // Ids look as random as keys do.
    let is_id = words.last() == Some(&"id");
    !is_id && looks_random(value)
}

/// Returns whether an environment variable's name, or its value's shape, marks it as a key.
#[cfg(feature = "mcp")]
pub(crate) fn variable_holds_key(name: &str) -> bool {
    let value = std::env::var(name).unwrap_or_default();
    let value = value.trim();
    // A path is no key, even if its variable is `PWD` or `KEY_FILE`.
    if value.is_empty() || std::path::Path::new(value).exists() {
        return false;
    }
    let has_password = url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    has_password || is_secret(&name.to_lowercase(), value)
}

fn names_a_secret(word: &str) -> bool {
    !PLAIN_WORDS.contains(&word) && SECRET_NAME_PARTS.iter().any(|part| word.contains(part))
}

fn looks_random(value: &str) -> bool {
    // Base64 has punctuation of its own, but unlike a name or a UUID it mixes the letter cases.
    let mixes_cases = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
    let is_key_char = |character: char| {
        character.is_ascii_alphanumeric() || (mixes_cases && "-_+/".contains(character))
    };

    value.split(|character| !is_key_char(character)).any(|run| {
        run.len() >= MIN_RANDOM_CHARS
            && run.contains(char::is_numeric)
            && run.contains(char::is_alphabetic)
    })
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn a_key_is_known_by_its_headers_name_or_by_its_shape() {
        let keys = [
            ("authorization", "tulip"),
            ("x-apikey", "tulip"),
            ("cookie", "a=tulip"),
            ("x-session-id", "tulip"),
            ("x-upstream", "Bearer tulip"),
            ("x-shop", "sk_tulip"),
            ("x-shop", "00112233445566778899aabbccddeeff"),
            ("x-shop", "Zm9v-YmFy_0YmF6cXV4-Zm9v"),
        ];

        for (name, value) in keys {
            assert!(is_secret(name, value), "{name}: {value}");
        }
    }

    #[test]
    fn names_versions_and_ids_are_plain_data() {
        let plain = [
            ("x-tenant", "acme-corp"),
            ("x-tenant", "acme-corp-europe-west-2-production"),
            ("x-tenant", "123e4567-e89b-12d3-a456-426614174000"),
            ("x-customer-id", "00112233445566778899aabb"),
            ("x-author", "support-team"),
            ("api-version", "2026-03-01"),
            ("accept", "application/json"),
        ];

        for (name, value) in plain {
            assert!(!is_secret(name, value), "{name}: {value}");
        }
    }
}
