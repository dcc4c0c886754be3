//! Fetches an embedding model from Hugging Face into the cache.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use handover_router::{Encoder, Error};
use hyper::body::Body;
use hyper::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};

use super::{cache, progress_bar};
use crate::plumbing::http::{self, BodyError, Endpoint};
use crate::plumbing::text_file::read_text_file;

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

const MAX_FILE_BYTES: usize = 2 * 1024 * 1024 * 1024;
const MAX_TOKEN_BYTES: usize = 64 * 1024;
/// How long the hub may be silent.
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
        if let Some(switch) = offline_switch() {
            return Err(format!("it is not cached, and {switch} is set").into());
        }

        let Self { name, revision, .. } = self;
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
        let endpoint = endpoint.trim_end_matches('/');
        let url = format!("{endpoint}/{name}/resolve/{revision}/{file}");
        let url =
            Endpoint::parse(&url).map_err(|error| format!("HF_ENDPOINT: {}", error.message()))?;

        // The thread that learns belongs to no runtime.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let result = cache::write_atomically(path, |temporary| {
            runtime.block_on(download(&url, temporary, checksum))
        });
        result.map_err(|error| format!("{name}/{file}: {}", http::describe(&*error)).into())
    }
}

/// Returns whether `text` can be one segment of both a URL and a path, and stay inside the cache.
fn is_safe_segment(text: &str) -> bool {
    let is_safe = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    !text.is_empty() && !text.starts_with('.') && text.chars().all(is_safe)
}

// These read the environment as the hub's own client does.

/// Returns the variable that forbids downloads, if one does.
fn offline_switch() -> Option<&'static str> {
    let mut switches = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter();
    let switch = switches.find(|switch| variable(switch).is_some())?;
    is_on(switch).then_some(switch)
}

/// Returns the user's token for the hub, from the environment or from where `hf auth login` put it.
fn token() -> Option<String> {
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    if let Some(token) = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")) {
        return Some(token);
    }
    let saved = read_text_file(&token_file()?, MAX_TOKEN_BYTES).ok()?;
    not_blank(&saved)
}

fn token_file() -> Option<PathBuf> {
    if let Some(file) = path_variable("HF_TOKEN_PATH") {
        return Some(file);
    }
    if let Some(folder) = path_variable("HF_HOME") {
        return Some(folder.join("token"));
    }
    let cache = match path_variable("XDG_CACHE_HOME") {
        Some(cache) => cache,
        None => env::home_dir()?.join(".cache"),
    };
    Some(cache.join("huggingface").join("token"))
}

/// Returns the path in a variable, where `~` stands for the home folder.
fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(path),
    }
}

fn is_on(switch: &str) -> bool {
    let value = variable(switch).unwrap_or_default().to_lowercase();
    matches!(value.as_str(), "1" | "on" | "yes" | "true")
}

fn variable(name: &str) -> Option<String> {
    not_blank(&env::var(name).ok()?)
}

fn not_blank(text: &str) -> Option<String> {
    let text = text.trim();
    (!text.is_empty()).then(|| text.to_owned())
}

/// Asks the hub for a file, and returns its contents as they arrive.
async fn open(url: &Endpoint) -> Result<http::Body, Error> {
    let mut headers = HeaderMap::new();
    if let Some(token) = token() {
        http::insert_secret(&mut headers, "authorization", &format!("Bearer {token}"))?;
    }

    let response = in_time(url.get(headers)).await?;
    let origin = url.origin();
    let response = response.map_err(|cause| format!("{origin} could not be reached: {cause}"))?;
    match response.status() {
        StatusCode::OK => Ok(response.into_body()),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            let remedy = "check the model's name, and that HF_TOKEN is a token that may read it";
            Err(format!("{origin} answered {status}; {remedy}").into())
        }
        status => Err(format!("{origin} answered {status}").into()),
    }
}

async fn in_time<T>(waiting: impl Future<Output = T>) -> Result<T, Error> {
    let result = tokio::time::timeout(READ_TIMEOUT, waiting).await;
    result.map_err(|_| format!("the hub was silent for {READ_TIMEOUT:?}").into())
}

/// Writes the file at `url` to `path`, and fails if it does not have the SHA-256 `checksum`.
async fn download(url: &Endpoint, path: &Path, checksum: Option<&str>) -> Result<(), Error> {
    let body = open(url).await?;
    let bar = progress_bar(
        body.size_hint().lower(),
        "downloading the router's model",
        "{bytes}/{total_bytes}",
    );

    let mut file = File::create(path)?;
    let mut digest = Sha256::new();
    let mut chunks = pin!(http::read_pieces(body, MAX_FILE_BYTES));
    while let Some(chunk) = in_time(chunks.next()).await? {
        let chunk = match chunk {
            Err(BodyError::TooLarge) => return Err("it is larger than the limit of 2 GiB".into()),
            other => other?,
        };
        file.write_all(&chunk)?;
        digest.update(&chunk);
        bar.inc(chunk.len() as u64);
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
