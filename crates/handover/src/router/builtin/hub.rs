//! Fetches an embedding model from Hugging Face into the cache.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use handover_router::{Encoder, Error};
use sha2::{Digest, Sha256};

use super::{cache, progress_bar};
use crate::plumbing::http::describe;

pub(super) const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const DEFAULT_REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
/// The SHA-256 of each of [`Encoder::FILES`] in the default model, at the default revision.
const DEFAULT_CHECKSUMS: [&str; 4] = [
    "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
    "4be450dde3b0273bb9787637cfbd28fe04a7ba6ab9d36ac48e92b11e350ffc23",
    "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
];
const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

const MAX_FILE_BYTES: u64 = 2 * 1024 * 1024 * 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the folder that holds a model, and first downloads any of its files that are not there.
/// This function blocks.
pub(super) fn fetch(name: &str) -> Result<PathBuf, Error> {
    let model = HubModel::parse(name)?;
    let folder = cache::folder()?
        .join("models")
        .join(model.name)
        .join(model.revision);

    for (index, file) in Encoder::FILES.into_iter().enumerate() {
        let path = folder.join(file);
        if !path.exists() {
            let checksum = model.checksums.map(|checksums| checksums[index]);
            model.fetch_file(file, &path, checksum)?;
        }
    }
    Ok(folder)
}

/// One revision of a model on the hub.
struct HubModel<'a> {
    /// The name, in the form `owner/model`.
    name: &'a str,
    revision: &'a str,
    /// The checksums of the model's files, which we know only for the default model.
    checksums: Option<[&'static str; 4]>,
}

impl<'a> HubModel<'a> {
    /// Reads `owner/model` or `owner/model@revision`.
    fn parse(text: &'a str) -> Result<Self, Error> {
        if text == DEFAULT_MODEL {
            return Ok(Self {
                name: DEFAULT_MODEL,
                revision: DEFAULT_REVISION,
                checksums: Some(DEFAULT_CHECKSUMS),
            });
        }

        let (name, revision) = text.split_once('@').unwrap_or((text, "main"));
        let (owner, model) = name.split_once('/').unwrap_or_default();
        if ![owner, model, revision].into_iter().all(is_safe_segment) {
            let message =
                format!("`{name}` is neither a folder nor a name such as {DEFAULT_MODEL}");
            return Err(message.into());
        }
        Ok(Self {
            name,
            revision,
            checksums: None,
        })
    }

    /// Downloads one of the model's files to `path`.
    fn fetch_file(&self, file: &str, path: &Path, checksum: Option<&str>) -> Result<(), Error> {
        if is_offline() {
            return Err("it is not cached, and HF_HUB_OFFLINE is set".into());
        }

        let Self { name, revision, .. } = self;
        let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| DEFAULT_ENDPOINT.into());
        let endpoint = endpoint.trim_end_matches('/');
        let url = format!("{endpoint}/{name}/resolve/{revision}/{file}");

        // The thread that learns belongs to no runtime.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let result = cache::write_atomically(path, |temporary| {
            runtime.block_on(download(&url, temporary, checksum))
        });
        result.map_err(|error| format!("{name}/{file}: {}", describe(&*error)).into())
    }
}

/// Returns whether `text` can be one segment of both a URL and a path, and stay inside the cache.
fn is_safe_segment(text: &str) -> bool {
    let is_safe = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    !text.is_empty() && !text.starts_with('.') && text.chars().all(is_safe)
}

fn is_offline() -> bool {
    match std::env::var("HF_HUB_OFFLINE") {
        Ok(value) => !value.is_empty() && value != "0",
        Err(_) => false,
    }
}

/// Writes the file at `url` to `path`, and fails if it does not have the SHA-256 `checksum`.
async fn download(url: &str, path: &Path, checksum: Option<&str>) -> Result<(), Error> {
    let client = reqwest::Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build()?;
    let response = client.get(url).send().await?;
    let mut response = response
        .error_for_status()
        .map_err(reqwest::Error::without_url)?;

    let length = response.content_length().unwrap_or(0);
    let bar = progress_bar(
        length,
        "downloading the router's model",
        "{bytes}/{total_bytes}",
    );
    let mut file = File::create(path)?;
    let mut digest = Sha256::new();
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        digest.update(&chunk);
        bar.inc(chunk.len() as u64);
        if bar.position() > MAX_FILE_BYTES {
            return Err("it is larger than the limit of 2 GiB".into());
        }
    }

    if let Some(expected) = checksum
        && expected != to_hex(&digest.finalize())
    {
        return Err("its checksum is wrong".into());
    }
    file.sync_all()?;
    Ok(())
}

fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
