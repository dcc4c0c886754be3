//! Our embeddings against another implementation's. `.ci/run` provides the model and the Python packages.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use handover_router::Encoder;

#[test]
#[ignore = "needs the embedding model and ONNX Runtime"]
fn embeddings_match_onnx_runtimes() {
    let provided = |variable| {
        PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is set")))
    };
    let revisions =
        provided("HANDOVER_TEST_CACHE").join("models/sentence-transformers/all-MiniLM-L6-v2");
    let folder = revisions
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let long = "I was charged twice for March. ".repeat(17);
    let texts = [
        "Hi",
        "I can't LOG IN!!!",
        "Café für 49,00 € — naïve?",
        "请退款 🙂",
        "a\tb\u{0}\nc\u{200b}d",
        "supercalifragilistic x_1",
        &long,
    ];

    let mut python = Command::new(provided("HANDOVER_TEST_PYTHON"));
    let mut python = python
        .arg("tests/suite/reference.py")
        .arg(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(python.stdin.take().unwrap(), &texts).unwrap();
    let reference: Vec<Vec<f32>> =
        serde_json::from_slice(&python.wait_with_output().unwrap().stdout).unwrap();

    let encoder = Encoder::open(&folder).unwrap();
    assert_eq!(reference.len(), texts.len());
    for ((text, theirs), batched) in texts.iter().zip(reference).zip(encoder.embed(&texts)) {
        for ours in [batched, encoder.embed(&[text]).remove(0)] {
            let cosine: f32 = ours.unwrap().iter().zip(&theirs).map(|(a, b)| a * b).sum();
            assert!(cosine > 0.9999, "{text}: {cosine}");
        }
    }
    assert_eq!(encoder.embed(&[&long.repeat(2)]), [None]);
}
