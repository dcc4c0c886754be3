//! Any team file or script loads, or gives an error.
#![no_main]

use handover::{Script, TeamFile};
use handover_fuzz::file;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // These would have it read other files.
    if ["script:", "router"]
        .iter()
        .any(|word| String::from_utf8_lossy(bytes).contains(word))
    {
        return;
    }
    let _ = TeamFile::load(file(bytes)).map(|file| file.team.mermaid());
    let _ = Script::from_file(file(bytes));
});
