//! Reconstruction of a server's listing from its pins.

use std::sync::Arc;
use std::time::SystemTime;

use toolgate_core::{Capability, Digest, Json, Kind};

use crate::listing::Listing;
use crate::store::{DroppedDefinition, PinSet, PinState, iter_latest_first};

/// A listing that a caller received, with its scanned definitions.
#[derive(Clone, Copy)]
pub(crate) struct ScannedListing<'a> {
    pub listing: &'a Listing,
    pub capabilities: &'a [Arc<Capability>],
}

/// Builds the best estimate of the listing that `server` returns to the caller that received
/// `listings`.
///
/// A kind in `listings` keeps its names, each at its latest known version. Any other kind has the
/// latest version of each name in `pins`, except resources, which are not pinned.
pub(super) fn reconstruct_listing(
    server: &str,
    pins: &PinSet,
    dropped: &[DroppedDefinition],
    listings: &[ScannedListing<'_>],
) -> Listing {
    // A dropped version has no pin, but the server lists it instead of the pinned version.
    let is_replaced = |kind: Kind, name: &str, hash: Digest| {
        dropped.iter().any(|other| other.kind == kind && other.name == name && other.hash != hash)
    };
    let mut reconstructed = match listings.first() {
        Some(first) => first.listing.clone(),
        None => Listing::new(server),
    };
    for kind in [Kind::Tool, Kind::Prompt, Kind::Resource, Kind::ResourceTemplate] {
        let listed = listings
            .iter()
            .find_map(|scanned| Some((scanned.capabilities, scanned.listing.listed_at(kind)?)));
        let definitions: Vec<_> = match listed {
            Some((capabilities, listed_at)) => capabilities
                .iter()
                .filter(|capability| capability.kind() == kind)
                .filter(|capability| !is_replaced(kind, capability.name(), capability.hash()))
                .map(|capability| find_latest_definition(pins, capability, listed_at).clone())
                .collect(),
            None if kind == Kind::Resource => continue,
            None => pins
                .group_by_name()
                .filter_map(<[_]>::last)
                .filter(|pin| pin.kind == kind && !is_replaced(kind, &pin.name, pin.hash))
                .map(|pin| pin.definition.clone())
                .collect(),
        };
        reconstructed = reconstructed.with(kind, definitions);
    }
    reconstructed
}

/// Returns the latest version of `capability` that was held after `listed_at`, or the listed
/// version.
fn find_latest_definition<'a>(
    pins: &'a PinSet,
    capability: &'a Capability,
    listed_at: SystemTime,
) -> &'a Json {
    let versions = pins.find_versions(capability.kind(), capability.name());
    iter_latest_first(versions, PinState::Held)
        .find(|pin| pin.since > Some(listed_at))
        .map_or(capability.advertised(), |pin| &pin.definition)
}
