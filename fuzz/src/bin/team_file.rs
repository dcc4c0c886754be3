//! Loads the input as a team file and as a script. Each must succeed or give an error.
#![no_main]

use handover::{Script, TeamFile};
use handover_fuzz::file_with;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A team file with either of these words may make the loader read other files.
    let text = String::from_utf8_lossy(bytes);
    if text.contains("script:") || text.contains("router") {
        return;
    }

    let path = file_with(bytes);
    if let Ok(loaded) = TeamFile::load(path) {
        let _ = loaded.team.mermaid();
    }
    let _ = Script::from_file(path);
});
