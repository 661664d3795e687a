//! Toolgate and the baseline proxies, configured for the same upstream server.

use std::any::Any;
use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use toolgate_tests::agentgateway::Agentgateway;

use crate::environment::BenchEnvironment;
use crate::process::{Process, ProcessStats};

pub struct Proxy {
    pub name: &'static str,
    pub address: SocketAddr,
    pub stats: ProcessStats,
    /// Stops the process and deletes its directory on drop.
    _guard: Box<dyn Any>,
}

impl Proxy {
    /// Spawns `command`, and waits until `address` accepts connections.
    fn spawn(
        name: &'static str,
        mut command: Command,
        address: SocketAddr,
        env: BenchEnvironment,
    ) -> Result<Self> {
        let mut process = Process::spawn(&mut command)?;
        while TcpStream::connect(address).is_err() {
            if let Some(status) = process.child.try_wait()? {
                let log = fs::read_to_string(env.path().join("stderr")).unwrap_or_default();
                bail!("{name} exited with {status} before listening on {address}: {log}");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Self { name, address, stats: process.stats(), _guard: Box::new((process, env)) })
    }
}

fn find_free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Returns the manifest's `[[server]]` entry for `server`.
pub fn format_server_entry(server: SocketAddr) -> String {
    format!("\n[[server]]\nname = 'bank'\nurl = 'http://{server}'\nmax_sessions = 20000\n")
}

/// Starts Toolgate, nginx and, if it is installed, agentgateway.
pub fn start_proxies(server: SocketAddr) -> Result<Vec<Proxy>> {
    let env = BenchEnvironment::new(&format_server_entry(server))?;
    let mut proxies = vec![start_toolgate(env, "serve")?, start_nginx(server)?];
    if let Some(agentgateway) = start_agentgateway(server)? {
        proxies.push(agentgateway);
    }
    Ok(proxies)
}

/// Starts `subcommand`, which is `serve` or `extmcp`.
pub fn start_toolgate(env: BenchEnvironment, subcommand: &str) -> Result<Proxy> {
    let address = find_free_address()?;
    let command = env.build_command(&[subcommand, "--listen", &address.to_string()])?;
    Proxy::spawn("Toolgate", command, address, env)
}

pub fn start_nginx(server: SocketAddr) -> Result<Proxy> {
    let env = BenchEnvironment::new("")?;
    let address = find_free_address()?;
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
           access_log access.log; keepalive_requests 100000000; client_body_temp_path .;
           proxy_temp_path .; proxy_max_temp_file_size 0; proxy_buffers 64 16k;
           upstream bank {{ server {server}; keepalive 64; keepalive_requests 100000000; }}
           server {{ listen {address}; location / {{
             proxy_pass http://bank; proxy_http_version 1.1; proxy_set_header Connection '';
           }} }}
         }}"
    );
    env.write_file("nginx.conf", config)?;
    let mut command = Command::new("nginx");
    command.arg("-p").arg(env.path()).args(["-e", "stderr", "-c", "nginx.conf"]);
    command.stdin(Stdio::null());
    Proxy::spawn("nginx", command, address, env)
}

fn start_agentgateway(server: SocketAddr) -> Result<Option<Proxy>> {
    let rules = (0..99).map(|number| format!("mcp.tool.name == 'tool_{number}'"));
    let rules = Vec::from_iter(rules.chain(["mcp.tool.name.startsWith('find_')".into()]));
    let gateway = Agentgateway::start(json!({
        "targets": [{ "name": "bank", "mcp": { "host": format!("http://{server}/mcp") } }],
        "policies": { "mcpAuthorization": { "rules": rules } },
    }))?;
    Ok(gateway.map(|gateway| Proxy {
        name: "agentgateway",
        address: gateway.address,
        stats: ProcessStats { pid: gateway.process.id() },
        _guard: Box::new(gateway),
    }))
}
