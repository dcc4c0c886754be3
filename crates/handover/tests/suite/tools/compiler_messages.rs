//! What the compiler says about a function that cannot be a tool.
//!
//! To accept new messages, run this test with `TRYBUILD=overwrite` and read the diff.

#[test]
#[ignore = "builds the crate a second time, and depends on the compiler's version"]
fn each_mistake_in_a_tool_function_is_named() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
