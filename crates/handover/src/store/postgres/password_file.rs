//! The password file `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::fs::{self, Metadata};
use std::path::Path;

/// Returns the text of a password file. As `psql` does, it ignores one that others may read.
pub(super) fn read(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
    if is_open_to_others(&metadata) {
        let path = path.display();
        tracing::warn!("{path} is ignored, since others have access to it; run `chmod 600` on it");
        return None;
    }
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(unix)]
fn is_open_to_others(metadata: &Metadata) -> bool {
    use std::os::unix::fs::PermissionsExt;

    metadata.permissions().mode() & 0o077 != 0
}

#[cfg(not(unix))]
fn is_open_to_others(_metadata: &Metadata) -> bool {
    false
}

/// Returns the password on the first line that fits a host, a port, a database and a user.
pub(super) fn find(file: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = file.trim_start_matches('\u{feff}').lines();
    let mut entries = lines.filter(|line| !line.starts_with('#'));
    entries.find_map(|line| password_on(line, wanted))
}

fn password_on(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for value in wanted {
        let (field, rest) = split_field(line);
        if field != value && !line.starts_with("*:") {
            return None;
        }
        line = rest?;
    }
    let (password, _rest) = split_field(line);
    Some(password)
}

/// Returns a line's first field without its backslashes, and the rest if a colon follows.
fn split_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn the_first_line_that_fits_gives_the_password() {
        let file = "#*:*:*:*:comment\r\n\
                    db:5432:shop:ada\r\n\
                    \\*:*:*:*:literal star\r\n\
                    \\:\\:1:*:shop:ada:a\\:b\\\\c\r\n\
                    db:5432:*:ada:tulip\r\n\
                    *:*:*:ada:daisy\r\n";
        let password = |host, user| find(file, [host, "5432", "shop", user]);

        assert_eq!(password("db", "ada").unwrap(), "tulip");
        assert_eq!(password("::1", "ada").unwrap(), r"a:b\c");
        assert_eq!(password("other", "ada").unwrap(), "daisy");
        assert_eq!(password("db", "bob"), None);
    }
}
