//! Pins and approves definitions until it is killed, and prints each write that the store commits.
//!
//! Run `store-worker ID` in a directory with `toolgate.toml`. All workers race to register the same
//! new servers first.

use anyhow::{Context, Result};
use toolgate::pins::PinFilter;
use toolgate::{Capability, Host, Kind, Listing, Manifest, State, Verdict};
use toolgate_tests::create_tool_with_description;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let worker_id = std::env::args().nth(1).context("usage: store-worker ID")?;
    let builder = Host::builder().manifest(Manifest::load("toolgate.toml")?);
    let host = builder.state(State::at("state")).build().await?;
    let register_tool = async |server: &str, name: &str| -> Result<Capability> {
        let listing =
            Listing::new(server).with(Kind::Tool, [create_tool_with_description(name, &worker_id)]);
        let catalog = host.register(listing).await?;
        catalog.report().next().cloned().context("the catalog is empty")
    };
    loop {
        let server = format!("server-{}", host.pins().list_servers().await?.len());
        let contested_tool = register_tool(&server, "contested").await?;
        if contested_tool.verdict() == Verdict::Allow {
            println!("pinned {server} {}", contested_tool.hash());
        }
        let worker_tool = register_tool(&server, &worker_id).await?;
        let filter = PinFilter { hash: Some(worker_tool.hash()), ..PinFilter::default() };
        host.pins().approve(&server, filter).await?;
        println!("approved {server} {}", worker_tool.hash());
    }
}
