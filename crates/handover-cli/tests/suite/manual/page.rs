//! The pages of the manual, and the code blocks in them.

use std::fs;
use std::path::PathBuf;

use crate::support::{crate_path, files_with_extension};

const FENCE: &str = "```";

/// A Markdown file.
pub struct Page {
    pub path: PathBuf,
    text: String,
}

/// A fenced code block.
pub struct Block<'a> {
    pub language: &'a str,
    pub code: &'a str,
}

/// A file that a page tells its reader to write.
pub struct ShownFile<'a> {
    pub name: &'a str,
    /// Whether the block goes at the end of a file that is there already.
    pub is_addition: bool,
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        Self { path, text }
    }

    /// Reads one of the pages under `docs`.
    pub fn named(name: &str) -> Self {
        Self::read(crate_path("../../docs").join(name))
    }

    /// Reads the README and all pages under `docs`.
    pub fn all() -> Vec<Self> {
        let mut paths = files_with_extension(&crate_path("../../docs"), "md");
        paths.push(crate_path("../../README.md"));
        paths.into_iter().map(Self::read).collect()
    }

    /// Returns the file's name, without its folder.
    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        // Every second piece lies between two fences.
        let fenced = self.text.split(FENCE).skip(1).step_by(2);
        fenced.map(|block| {
            let (language, code) = block.split_once('\n').unwrap();
            Block { language, code }
        })
    }

    /// Returns the lines that are in no code block.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split(FENCE).step_by(2).flat_map(str::lines)
    }
}

impl<'a> Block<'a> {
    /// Returns the file that the first line names, as `# a.toml` or `# Add to the end of a.toml`.
    pub fn file(&self) -> Option<ShownFile<'a>> {
        let comment = self.code.lines().next()?.strip_prefix("# ")?;
        let added_to = comment.strip_prefix("Add to the end of ");
        let name = added_to.unwrap_or(comment);

        let is_file_name = name.contains('.') && !name.contains(' ');
        is_file_name.then_some(ShownFile {
            name,
            is_addition: added_to.is_some(),
        })
    }
}
