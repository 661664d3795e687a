//! Tests of operating a service: audit, monitoring, reload, stores and replicas.

mod audit;
mod bounds;
mod monitor_mode;
mod observability;
mod reload;
mod replicas;
mod sqlite_store;

use std::mem::DropGuard;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::{Client, HttpClient};

/// Runs `action` while one client for each of `http_clients` calls `send_requests` in a loop.
fn run_under_load(
    http_clients: &[&HttpClient],
    send_requests: impl Fn(&mut Client) + Sync,
    action: impl FnOnce(),
) {
    let is_done = &AtomicBool::new(false);
    let send_requests = &send_requests;
    std::thread::scope(|scope| {
        let _stop_guard = DropGuard::new(is_done, |is_done| is_done.store(true, Ordering::Relaxed));
        for mut client in http_clients.iter().copied().map(Client::connect_http) {
            send_requests(&mut client);
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    send_requests(&mut client);
                }
            });
        }
        action();
    });
}
