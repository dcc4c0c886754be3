//! `--store`.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use handover::{Code, Error, Store};

use crate::args::Options;

/// A URL may hold a password, so it is never printed.
#[derive(Clone)]
pub enum StoreAddress {
    File(PathBuf),
    Url(String),
}

impl From<OsString> for StoreAddress {
    fn from(address: OsString) -> Self {
        match address.to_string_lossy() {
            url if ["://", "host=", "password="]
                .iter()
                .any(|mark| url.contains(mark)) =>
            {
                Self::Url(url.into())
            }
            _ => Self::File(address.into()),
        }
    }
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(_) => f.write_str("postgres://…"),
        }
    }
}

impl Options {
    /// Opens the store, and makes it if need be.
    pub async fn new_or_existing_store(&self) -> Result<Store, Error> {
        match &self.store {
            StoreAddress::File(path) => Store::sqlite(path),
            StoreAddress::Url(url)
                if url.starts_with("postgres://") || url.starts_with("postgresql://") =>
            {
                Store::postgres(url).await
            }
            StoreAddress::Url(_) => {
                let hint = "give the path of a SQLite file, or a URL that begins with postgres://";
                Err(Error::new(
                    Code::InvalidInput,
                    "the store is neither a file nor a Postgres URL",
                    hint,
                ))
            }
        }
    }

    /// For commands that need a thread to exist: looking for one leaves no empty file behind.
    pub async fn store(&self) -> Result<Store, Error> {
        match &self.store {
            StoreAddress::File(path) if path.try_exists().is_ok_and(|exists| !exists) => {
                Ok(Store::memory())
            }
            _ => self.new_or_existing_store().await,
        }
    }
}
