//! Reads and writes the JSON in which data crosses to Python and back.

use handover::{Code, Error, mend_surrogates};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Reads what Python has encoded. `what` names it for an error, such as "the options".
pub fn read<T: DeserializeOwned>(what: &str, json: &str) -> Result<T, Error> {
    serde_json::from_str(&mend_surrogates(json)).map_err(|error| {
        // The position is in a text that the programmer has never seen.
        let position = format!(" at line {} column {}", error.line(), error.column());
        let cause = error.to_string().replace(&position, "");
        let hint = "compare it with the types that the package declares";
        Error::new(Code::InvalidInput, format!("{what}: {cause}"), hint)
    })
}

/// Encodes a value of the engine.
pub fn write(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the engine's values have only strings for keys")
}
