//! What is read as examples is exported with no control code, and can be read again.
#![no_main]

use handover::Examples;
use handover_fuzz::file;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(examples) = Examples::from_file(file(bytes)) else {
        return;
    };
    let csv = examples.to_csv();
    assert_eq!(handover::printable(&csv), csv);
    assert_eq!(
        Examples::from_file(file(csv.as_bytes()))
            .unwrap()
            .rows()
            .len(),
        examples.rows().len()
    );
});
