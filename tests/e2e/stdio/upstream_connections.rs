//! Connection reuse, redirects and TLS between `toolgate run` and an HTTP server.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use serde_json::{Value, json};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::harness::*;

const EMPTY_BODY_HEADERS: &str = "Content-Length: 0\r\n\r\n";
const CHUNKED_SSE_HEADERS: &str =
    "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

type Identity = CertifiedKey<KeyPair>;

/// An event at the server. The number is the index of the connection.
#[derive(Debug, PartialEq)]
enum ServerEvent {
    Request(usize, String),
    Closed(usize),
}

#[derive(Clone, Copy)]
struct TlsSetup<'a> {
    /// The server's certificate and key.
    presented: &'a Identity,
    /// The only certificate that the proxy trusts.
    trusted: &'a Identity,
}

struct ProxyFixture {
    client: Client,
    address: String,
    events: Receiver<ServerEvent>,
    _env: TestEnvironment,
}

impl ProxyFixture {
    fn start_http(path: &str) -> Self {
        Self::start(path, None)
    }

    /// Starts the server, with TLS if `tls` is set, and a proxy that connects to `path` on it.
    fn start(path: &str, tls: Option<TlsSetup>) -> Self {
        let config = tls.map(|tls| build_server_config(tls.presented));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (event_sender, events) = channel();
        let address = listener.local_addr().unwrap().to_string();
        thread::spawn(move || {
            for (connection_index, socket) in listener.incoming().flatten().enumerate() {
                let event_sender = event_sender.clone();
                let tls_connection =
                    config.clone().map(|config| ServerConnection::new(config).unwrap());
                thread::spawn(move || {
                    _ = match tls_connection {
                        Some(tls_connection) => serve_connection(
                            connection_index,
                            StreamOwned::new(tls_connection, socket),
                            &event_sender,
                        ),
                        None => serve_connection(connection_index, socket, &event_sender),
                    };
                    event_sender.send(ServerEvent::Closed(connection_index))
                });
            }
        });
        let env = TestEnvironment::new("");
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut command =
            env.build_command(&["run", "--url", &format!("{scheme}://{address}{path}")]);
        if let Some(TlsSetup { trusted, .. }) = tls {
            env.write_file("trusted.pem", trusted.cert.pem());
            command.env("SSL_CERT_FILE", env.resolve_path("trusted.pem"));
        }
        Self {
            client: Client::spawn_stdio(command, env.resolve_path("stderr.txt")),
            address,
            events,
            _env: env,
        }
    }

    /// Sends a ping that selects the server's `behavior`, and returns whether it received a result.
    fn send_ping(&mut self, behavior: &str) -> bool {
        self.client.request("ping", json!({ "behavior": behavior })).get("result").is_some()
    }

    fn wait_for_event(&self) -> ServerEvent {
        wait_for_value(|| self.events.try_recv().ok())
    }

    fn create_request_event(&self, connection: usize, path: &str) -> ServerEvent {
        ServerEvent::Request(connection, format!("POST {path} HTTP/1.1 to {}", self.address))
    }
}

/// Responds to each request on `socket` as its `behavior` parameter specifies.
fn serve_connection(
    connection_index: usize,
    socket: impl Read + Write,
    event_sender: &Sender<ServerEvent>,
) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    loop {
        let mut head =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(request_line) = head.next() else { return Ok(()) };
        let parse_header = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        let headers: HashMap<_, _> = head.filter_map(parse_header).collect();
        let body = reader.by_ref().take(headers["content-length"].parse().unwrap());
        let request: Value = serde_json::from_reader(body)?;
        _ = event_sender.send(ServerEvent::Request(
            connection_index,
            format!("{request_line} to {}", headers["host"]),
        ));

        let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": {} }).to_string();
        let behavior = &request["params"]["behavior"];
        let event = format!("data: {reply}\n\n");
        let response = match behavior.as_str().unwrap() {
            "disconnect" => return Ok(()),
            _ if request_line.contains("/redirect?") => {
                format!("307 -\r\nLocation: /redirect/?a\r\n{EMPTY_BODY_HEADERS}")
            }
            "redirect_loop" => format!("307 -\r\nLocation: /redirect?a\r\n{EMPTY_BODY_HEADERS}"),
            "stream" | "unterminated_stream" => {
                format!("200 OK\r\n{CHUNKED_SSE_HEADERS}{:x}\r\n{event}\r\n", event.len())
            }
            _ => format!("200 OK\r\nContent-Length: {}\r\n\r\n{reply}", reply.len()),
        };
        reader.get_mut().write_all(format!("HTTP/1.1 {response}").as_bytes())?;
        match behavior.as_str() {
            Some("stream") => reader.get_mut().write_all(b"0\r\n\r\n")?,
            Some("respond_and_close") => return Ok(()),
            _ => {}
        }
    }
}

fn build_server_config(identity: &Identity) -> Arc<ServerConfig> {
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap().into()
}

#[test]
fn connection_is_reused_and_closed_when_idle() {
    let mut fixture = ProxyFixture::start_http("/mcp?a=b");
    for _ in 0..3 {
        assert!(fixture.send_ping("json"));
        assert_eq!(fixture.wait_for_event(), fixture.create_request_event(0, "/mcp?a=b"));
    }
    assert_eq!(fixture.wait_for_event(), ServerEvent::Closed(0));
}

#[test]
fn streaming_connection_is_reused_only_after_stream_ends() {
    let mut fixture = ProxyFixture::start_http("#fragment");
    assert!(fixture.send_ping("unterminated_stream") && fixture.send_ping("json"));
    let mut events = [fixture.wait_for_event(), fixture.wait_for_event(), fixture.wait_for_event()];
    events.sort_by_key(|event| matches!(event, ServerEvent::Closed(_)));
    assert_eq!(
        events,
        [
            fixture.create_request_event(0, "/"),
            fixture.create_request_event(1, "/"),
            ServerEvent::Closed(0)
        ]
    );

    let mut previous_events = Vec::new();
    wait_until(|| {
        assert!(fixture.send_ping("stream"));
        let event = fixture.wait_for_event();
        let is_reused = previous_events.contains(&event);
        previous_events.push(event);
        is_reused
    });
}

#[test]
fn closed_connection_is_replaced_without_resending_request() {
    let mut fixture = ProxyFixture::start_http("/");
    assert!(fixture.send_ping("respond_and_close"));
    assert_eq!(
        [fixture.wait_for_event(), fixture.wait_for_event()],
        [fixture.create_request_event(0, "/"), ServerEvent::Closed(0)]
    );
    assert!(fixture.send_ping("json") && !fixture.send_ping("disconnect"));
    assert_eq!(
        [fixture.wait_for_event(), fixture.wait_for_event()],
        [fixture.create_request_event(1, "/"), fixture.create_request_event(1, "/")]
    );
    assert_eq!(fixture.wait_for_event(), ServerEvent::Closed(1));
    assert!(fixture.send_ping("json"));
    assert_eq!(fixture.wait_for_event(), fixture.create_request_event(2, "/"));
}

#[test]
fn follows_one_trailing_slash_redirect() {
    let mut fixture = ProxyFixture::start_http("/redirect?a");
    assert!(fixture.send_ping("json") && !fixture.send_ping("redirect_loop"));
    for path in ["/redirect?a", "/redirect/?a"].repeat(2) {
        assert!(
            matches!(fixture.wait_for_event(), ServerEvent::Request(_, request_line) if request_line.contains(path)),
            "{path}"
        );
    }
    fixture.client.close();
    assert!(matches!(fixture.wait_for_event(), ServerEvent::Closed(_)));
}

#[test]
fn https_requires_trusted_certificate_with_matching_name() {
    let [identity, unrelated, misnamed] = ["127.0.0.1", "127.0.0.1", "other.example"]
        .map(|name| generate_simple_self_signed([name.into()]).unwrap());
    let mut fixture =
        ProxyFixture::start("/", Some(TlsSetup { presented: &identity, trusted: &identity }));
    assert!(fixture.send_ping("json") && fixture.send_ping("json"));
    assert_eq!(
        [fixture.wait_for_event(), fixture.wait_for_event()],
        [fixture.create_request_event(0, "/"), fixture.create_request_event(0, "/")]
    );

    for tls in [
        TlsSetup { presented: &identity, trusted: &unrelated },
        TlsSetup { presented: &misnamed, trusted: &misnamed },
    ] {
        let mut fixture = ProxyFixture::start("/", Some(tls));
        assert_contains_all(
            &fixture.client.request("ping", json!({})).to_string(),
            &["SSL_CERT_FILE"],
        );
        assert_eq!(fixture.wait_for_event(), ServerEvent::Closed(0));
    }
}
