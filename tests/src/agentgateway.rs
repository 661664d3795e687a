//! Runs the agentgateway binary named by the `AGENTGATEWAY` environment variable.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// A running agentgateway, killed on drop.
pub struct Agentgateway {
    /// The child process.
    pub process: Child,
    /// The address that serves `/mcp`.
    pub address: SocketAddr,
    _config_file: NamedTempFile,
}

impl Agentgateway {
    /// Starts agentgateway with `mcp_config` as the `mcp` section of its configuration.
    /// Returns `None` if `AGENTGATEWAY` is unset.
    pub fn start(mut mcp_config: Value) -> Result<Option<Self>> {
        let Some(binary) = std::env::var_os("AGENTGATEWAY") else { return Ok(None) };
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        if let Some(members) = mcp_config.as_object_mut() {
            members.insert("port".into(), address.port().into());
        }
        let global_config = json!({
            "adminAddr": "off", "statsAddr": "off", "readinessAddr": "off", "enableIpv6": false,
            "logging": { "level": "error" },
        });
        let config_file = NamedTempFile::with_suffix(".yaml")?;
        std::fs::write(
            &config_file,
            json!({ "config": global_config, "mcp": mcp_config }).to_string(),
        )?;
        let process =
            Command::new(binary).arg("-f").arg(config_file.path()).stdin(Stdio::null()).spawn()?;
        let mut gateway = Self { process, address, _config_file: config_file };
        while TcpStream::connect(address).is_err() {
            ensure!(
                gateway.process.try_wait()?.is_none(),
                "agentgateway exited before listening on {address}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Some(gateway))
    }
}

impl Drop for Agentgateway {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
