//! The messages and the server that are generated from `proto/ext_mcp.proto`.
//!
//! The generated file is committed, so a build needs no generator. No message implements `Debug`,
//! because messages contain claims, arguments and results.
#![expect(clippy::allow_attributes_without_reason, reason = "the generator writes none")]

include!("generated.rs");

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::{env, fs};

    #[test]
    fn generated_code_matches_proto_file() {
        let package_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
        let output_directory = tempfile::tempdir().unwrap();
        let descriptors =
            protox::compile(["ext_mcp.proto"], [package_directory.join("proto")]).unwrap();
        tonic_prost_build::configure()
            .build_client(false)
            .build_transport(false)
            .bytes(".")
            .skip_debug(["."])
            .emit_rerun_if_changed(false)
            .out_dir(output_directory.path())
            .compile_fds(descriptors)
            .unwrap();
        let output_path = output_directory.path().join("agentgateway.dev.ext_mcp.rs");
        let expected = fs::read_to_string(output_path).unwrap();

        let committed_path = package_directory.join("src/extmcp/generated.rs");
        if env::var_os("UPDATE_GENERATED").is_some() {
            fs::write(&committed_path, &expected).unwrap();
        }
        assert!(
            fs::read_to_string(committed_path).unwrap() == expected,
            "`generated.rs` is out of date; run this test with `UPDATE_GENERATED=1`"
        );
    }
}
