//! Compares our embeddings with those of ONNX Runtime.
//!
//! `.ci/run` provides the model and the Python packages.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use handover_router::Encoder;

fn path_from_env(variable: &str) -> PathBuf {
    let Some(path) = env::var_os(variable) else {
        panic!("{variable} must be set");
    };
    PathBuf::from(path)
}

/// Returns the folder of the default model, in whichever revision the cache holds.
fn model_folder() -> PathBuf {
    let cache = path_from_env("HANDOVER_TEST_CACHE");
    let model = cache.join("models/sentence-transformers/all-MiniLM-L6-v2");

    let mut revisions = model.read_dir().unwrap();
    let revision = revisions.next().expect("the cache holds a revision");
    revision.unwrap().path()
}

/// Embeds the texts with ONNX Runtime.
fn reference_embeddings(model_folder: &Path, texts: &[&str]) -> Vec<Vec<f32>> {
    let mut python = Command::new(path_from_env("HANDOVER_TEST_PYTHON"))
        .arg("tests/suite/reference.py")
        .arg(model_folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    let stdin = python.stdin.take().unwrap();
    serde_json::to_writer(stdin, texts).unwrap();

    let output = python.wait_with_output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Returns a text that is only just short enough for the model to read whole.
fn longest_text() -> String {
    "I was charged twice for March. ".repeat(17)
}

#[track_caller]
fn assert_close(text: &str, ours: Option<&[f32]>, reference: &[f32]) {
    let ours = ours.expect("the text has an embedding");
    let cosine: f32 = ours.iter().zip(reference).map(|(x, y)| x * y).sum();
    // Our weights and inputs are rounded to 8 bits.
    assert!(cosine > 0.99, "{text}: {cosine}");
}

#[test]
#[ignore = "needs the embedding model and ONNX Runtime"]
fn embeddings_match_those_of_onnx_runtime_in_a_batch_and_alone() {
    let folder = model_folder();
    let encoder = Encoder::open(&folder).unwrap();
    let texts = [
        "Hi",
        "I can't LOG IN!!!",
        "Café für 49,00 € — naïve?",
        "请退款 🙂",
        "a\tb\u{0}\nc\u{200b}d",
        "supercalifragilistic x_1",
        &longest_text(),
    ];
    let reference = reference_embeddings(&folder, &texts);
    assert_eq!(reference.len(), texts.len());

    let batch = encoder.embed(&texts);

    for (index, text) in texts.into_iter().enumerate() {
        let alone = encoder.embed(&[text]);
        assert_close(text, batch[index].as_deref(), &reference[index]);
        assert_close(text, alone[0].as_deref(), &reference[index]);
    }
}

#[test]
#[ignore = "needs the embedding model"]
fn a_text_that_is_too_long_has_no_embedding() {
    let encoder = Encoder::open(&model_folder()).unwrap();
    let too_long = longest_text().repeat(2);

    assert_eq!(encoder.embed(&[&too_long]), [None]);
}
