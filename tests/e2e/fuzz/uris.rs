//! Fuzzes resource URIs against the path that a file server would open for each.

use std::path::{Component, PathBuf};

use toolgate::{Call, Kind, Listing};
use url::Url;

use super::{Mutator, scale_iteration_count};
use crate::harness::*;

#[rustfmt::skip]
const URI_FRAGMENTS: &[&str] = &[
    "/", "//", "\\", ".", "./", "..", "../", "%2e", "%2E%2e/", "%2f", "%5C", "%25", "%", "%64", "%00",
    " ", "\t", "\n", "?", "#", ";", "@", ":", "é", "localhost", "deny/", "open/",
];

fn resolve_file_path(uri: &str) -> Option<PathBuf> {
    let path = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    Some(path.components().fold(PathBuf::new(), |mut resolved, component| {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            _ => resolved.push(component),
        }
        resolved
    }))
}

#[tokio::test]
async fn mutated_uri_cannot_read_hidden_resource() {
    let seeds =
        ["file:///deny/a", "file:///open/b/c", "file:///open/../deny/a", "file:///%64eny/a"];
    for (settings, is_hidden) in [
        (
            "deny = ['file:///deny/*']",
            (|path| path.parent().is_some_and(|parent| parent.starts_with("/deny")))
                as fn(&PathBuf) -> bool,
        ),
        ("allow = ['file:///open/*']", |path| !path.starts_with("/open")),
    ] {
        let entry = format!("[[plugin]]\nsource = 'builtin:allowlist'\nsettings.{settings}");
        let host = build_host(&format!("{NO_DEFAULT_PLUGINS}{entry}")).await;
        let catalog = host.register(Listing::new("bank").without(Kind::Resource)).await.unwrap();
        let mut mutator = Mutator::new(&seeds, &[URI_FRAGMENTS]);
        let mut allowed_count = 0;
        for uri in (0..scale_iteration_count(1000)).map(|_| mutator.generate_input()) {
            if host.before(&catalog, &create_caller(), &Call::resource(&uri)).await.is_ok() {
                assert!(
                    !resolve_file_path(&uri).is_some_and(|path| is_hidden(&path)),
                    "{uri:?}: {settings}"
                );
                allowed_count += 1;
            }
        }
        assert!(allowed_count > 50, "only {allowed_count} URIs were allowed after mutation");
    }
}
