//! Classifying the host component of a URI.

use std::net::IpAddr;

/// Returns whether `host` is `localhost` or a loopback IP address.
pub(super) fn is_loopback_host(host: &str) -> bool {
    match parse_ip_address(host) {
        Some(address) => address.is_loopback(),
        None => host.eq_ignore_ascii_case("localhost"),
    }
}

/// Parses an IPv4 address, or an IPv6 address in brackets.
pub(super) fn parse_ip_address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}
