//! Fetches an embedding model from Hugging Face, once.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use handover_router::{Encoder, Error};
use sha2::{Digest, Sha256};

use super::progress_bar;
use crate::plumbing::http::describe;

pub(super) const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const DEFAULT_REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
/// Of [`Encoder::FILES`] at that revision.
const DEFAULT_CHECKSUMS: [&str; 4] = [
    "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
    "4be450dde3b0273bb9787637cfbd28fe04a7ba6ab9d36ac48e92b11e350ffc23",
    "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
];
const MAX_FILE_BYTES: u64 = 2 << 30;

pub(super) fn cache_folder() -> Result<PathBuf, Error> {
    let chosen = std::env::var_os("HANDOVER_CACHE").map(PathBuf::from);
    Ok(chosen
        .or_else(|| Some(dirs::cache_dir()?.join("handover")))
        .ok_or("there is no cache folder: set HANDOVER_CACHE")?)
}

/// Has `write` fill a file beside `path` and then moves that into place, so that no reader ever sees half of it.
pub(super) fn write_whole(
    path: &Path,
    write: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut folder = DirBuilder::new();
    // Embeddings give away much of the examples, which may be users' messages.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder
        .recursive(true)
        .create(path.parent().unwrap_or(path))?;
    let part = path.with_extension(crate::plumbing::id::new_id().as_str());
    let result = write(&part).and_then(|()| Ok(fs::rename(&part, path)?));
    result.inspect_err(|_| drop(fs::remove_file(&part)))
}

/// The folder that holds a model. It blocks while it downloads.
pub(super) fn fetch(name: &str) -> Result<PathBuf, Error> {
    let is_default = name == DEFAULT_MODEL;
    let (name, revision) = name
        .split_once('@')
        .unwrap_or((name, if is_default { DEFAULT_REVISION } else { "main" }));
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if name.split('/').count() != 2 || !name.split('/').chain([revision]).all(is_plain) {
        return Err(
            format!("`{name}` is neither a folder nor a name such as {DEFAULT_MODEL}").into(),
        );
    }
    let folder = cache_folder()?.join("models").join(name).join(revision);
    for (file, checksum) in Encoder::FILES
        .into_iter()
        .zip(DEFAULT_CHECKSUMS)
        .filter(|(file, _)| !folder.join(file).exists())
    {
        if std::env::var("HF_HUB_OFFLINE").is_ok_and(|value| !matches!(&*value, "" | "0")) {
            return Err("it is not cached, and HF_HUB_OFFLINE is set".into());
        }
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let url = format!(
            "{}/{name}/resolve/{revision}/{file}",
            hub.trim_end_matches('/')
        );
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        write_whole(&folder.join(file), |part| {
            runtime.block_on(download(&url, part, is_default.then_some(checksum)))
        })
        .map_err(|error| format!("{name}/{file}: {}", describe(&*error)))?;
    }
    Ok(folder)
}

async fn download(url: &str, path: &Path, checksum: Option<&str>) -> Result<(), Error> {
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(30));
    let mut response = client
        .build()?
        .get(url)
        .send()
        .await?
        .error_for_status()
        .map_err(reqwest::Error::without_url)?;
    let bar = progress_bar(
        response.content_length().unwrap_or(0),
        "downloading the router's model",
        "{bytes}/{total_bytes}",
    );
    let (mut file, mut digest) = (File::create(path)?, Sha256::new());
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        digest.update(&chunk);
        bar.inc(chunk.len() as u64);
        if bar.position() > MAX_FILE_BYTES {
            return Err("it is larger than the limit of 2 GiB".into());
        }
    }
    let actual: String = digest
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    if checksum.is_some_and(|expected| expected != actual) {
        return Err("its checksum is wrong".into());
    }
    Ok(file.sync_all()?)
}
