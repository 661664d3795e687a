//! The embedding example from the README of release 0.1.0 compiles and runs unedited.

use std::process::Command;

#[test]
fn embedding_example_of_0_1_0_runs() {
    let home_directory = tempfile::TempDir::new().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_embedding-0-1-0"))
        .env_clear()
        .env("HOME", home_directory.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "{\"content\":[]}\n");
}
