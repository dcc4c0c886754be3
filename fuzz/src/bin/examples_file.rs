//! Reads the input as a router's examples.
//!
//! Examples that can be read must export with no control code, and the export must read back.
#![no_main]

use handover::Examples;
use handover_fuzz::file_with;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(examples) = Examples::from_file(file_with(bytes)) else {
        return;
    };

    let csv = examples.to_csv();
    assert_eq!(handover::printable(&csv), csv);

    let read_back = Examples::from_file(file_with(csv.as_bytes())).unwrap();
    assert_eq!(read_back.rows().len(), examples.rows().len());
});
