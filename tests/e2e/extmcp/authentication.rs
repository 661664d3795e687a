//! Caller identity and mutual TLS.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use toolgate_tests::extmcp::{CheckInput, CheckResult, ExtMcpClient};

use super::{BANK, get_call_error_code, list_tools};
use crate::harness::*;

#[test]
fn requires_identity_and_passes_claims_to_policy() {
    let policy = r#"permit (principal in THVGroup::"tellers", action, resource)
        when { principal.claim_level == decimal("3.0") };"#;
    let env = TestEnvironment::with_policy("", policy);
    let mut extmcp = ExtMcpHarness::start(&env);
    assert_eq!(list_tools(&mut extmcp, BANK, json!([create_tool("pay")])), json!([]));
    extmcp.metadata = json!({ "claims": { "sub": "a", "groups": ["tellers"], "level": 3 } });
    assert_eq!(get_call_error_code(&mut extmcp, "bank", "pay"), None);

    for metadata in
        [Value::Null, json!({}), json!({ "claims": "a" }), json!({ "claims": { "sub": "" } })]
    {
        for (rpc, method) in [("CheckRequest", "tools/call"), ("CheckResponse", "tools/list")] {
            let result = extmcp.send_check(
                rpc,
                &CheckInput::new(BANK, method, &metadata, json!({ "name": "pay" })),
            );
            assert_contains_all(&result.error.unwrap().reason, &["sent no caller identity"]);
        }
    }
}

fn generate_certificate_authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn non_loopback_listener_requires_mutual_tls() {
    let output =
        TestEnvironment::new("").run_command(&["extmcp", "--listen", "0.0.0.0:0"]).expect_status(2);
    assert_contains_all(&output.stderr, &["[extmcp.tls]"]);

    let trusted_ca = generate_certificate_authority();
    let untrusted_ca = generate_certificate_authority();
    let key = KeyPair::generate().unwrap();
    let issue_certificate = |issuer| {
        CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, issuer).unwrap()
    };
    let env = TestEnvironment::new(
        "extmcp.tls = { cert = 'cert.pem', key = 'key.pem', client_ca = 'ca.pem' }",
    );
    env.write_file("cert.pem", issue_certificate(&trusted_ca).pem());
    env.write_file("ca.pem", trusted_ca.pem());
    env.write_file("key.pem", trusted_ca.pem());
    assert_contains_all(
        &env.run_command(&["check"]).expect_status(2).stderr,
        &["key.pem", "no private key"],
    );
    env.write_file("key.pem", key.serialize_pem());
    let server = env.start_listener(&["extmcp", "--listen", "127.0.0.1:0"]);

    let send_ping = async |issuer: Option<_>| -> anyhow::Result<CheckResult> {
        let mut roots = RootCertStore::empty();
        roots.add(trusted_ca.der().clone())?;
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match issuer {
            None => config.with_no_client_auth(),
            Some(issuer) => config.with_client_auth_cert(
                vec![issue_certificate(issuer).into()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?,
        };
        let socket = tokio::net::TcpStream::connect(&server.http_client.address).await?;
        let socket =
            TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, socket).await?;
        let check = CheckInput::new(BANK, "ping", &json!({ "claims": { "sub": "a" } }), "{}");
        ExtMcpClient::connect(socket).await?.send_check("CheckRequest", &check).await
    };
    assert!(block_on(send_ping(Some(&trusted_ca))).unwrap().pass.is_some());
    assert!(
        block_on(send_ping(Some(&untrusted_ca))).is_err() && block_on(send_ping(None)).is_err()
    );
}
