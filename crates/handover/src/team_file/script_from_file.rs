//! [`Script::from_file`].
//!
//! Only this crate can add a method to [`Script`], so this is the one module of the folder that an
//! outside crate could not compile.

use std::path::Path;

use super::script;
use crate::{Error, Script};

impl Script {
    /// Reads a script from a TOML file of `[[reply]]` rules, as `model = "script:FILE"` does.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        script::load(path.as_ref())
    }
}
