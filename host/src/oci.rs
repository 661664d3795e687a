//! Plugins in OCI registries, in the standard layout of a Wasm artifact.

use std::error::Error;
use std::io::Cursor;
use std::time::Duration;

use docker_credential::{DockerCredential, get_credential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;
use toolgate_core::{Diagnostic, Digest};
use toolgate_sandbox::{CompileCache, PluginMetadata};

use crate::manifest::Source;

const CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_MEDIA_TYPE: &str = "application/wasm";
const MAX_LAYER_BYTES: usize = 256 << 20;
/// The timeout for connecting to a registry, and for each read.
const REGISTRY_TIMEOUT: Duration = Duration::from_secs(30);

/// Pushes `wasm` to `reference` (`oci://HOST/REPOSITORY:TAG`), and returns a source that refers to
/// the artifact by digest.
///
/// # Errors
///
/// Fails if `reference` is invalid or has no host, or the registry is unreachable or rejects the
/// upload.
pub async fn push(
    reference: &str,
    wasm: Vec<u8>,
    metadata: &PluginMetadata,
) -> Result<Source, Diagnostic> {
    let image = parse_reference(reference)?;
    let registry = Registry::new(&image)?;
    let layers = [ImageLayer::new(wasm, LAYER_MEDIA_TYPE.into(), None)];
    let config = json!({
        // A fixed timestamp makes the artifact's digest reproducible.
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layers[0].sha256_digest()],
        "component": { "exports": metadata.exports, "imports": metadata.imports },
    });
    let config = Config::new(config.to_string(), CONFIG_MEDIA_TYPE.into(), None);
    let mut manifest = OciImageManifest::build(&layers, &config, None);
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
    let upload = registry.client.push(&image, &layers, config, &registry.auth, Some(manifest));
    upload.await.map_err(describe_registry_error)?;
    registry.resolve_tag(&image).await
}

/// Returns the component that `reference` identifies by digest. Sends no request if `cache`
/// contains both the image manifest and the layer.
pub(crate) async fn pull(
    reference: &str,
    cache: Option<&CompileCache>,
) -> Result<Vec<u8>, Diagnostic> {
    let image = parse_reference(reference)?;
    let Some(digest) = image.digest().and_then(|digest| digest.parse().ok()) else {
        return Err(describe_missing_digest(&image).await);
    };
    let manifest = get_or_fetch_blob(cache, digest, async {
        let Registry { client, auth } = Registry::new(&image)?;
        let response = client.pull_manifest_raw(&image, &auth, &[OCI_IMAGE_MEDIA_TYPE]).await;
        let (bytes, _digest) = response.map_err(describe_registry_error)?;
        Ok(bytes.into())
    });
    let layer = WasmLayer::from_manifest(&manifest.await?).ok_or_else(|| {
        Diagnostic::new(format!(
            "the artifact must have exactly one layer, of type `{LAYER_MEDIA_TYPE}`, with a \
             SHA-256 digest and at most {} MiB",
            MAX_LAYER_BYTES >> 20
        ))
    })?;
    get_or_fetch_blob(cache, layer.digest, async {
        let Registry { client, auth } = Registry::new(&image)?;
        client.store_auth_if_needed(image.resolve_registry(), &auth).await;
        // The fixed-size buffer stops a registry from sending more than the declared size.
        let mut wasm = vec![0; layer.size];
        let download =
            client.pull_blob(&image, &layer.descriptor, Cursor::new(wasm.as_mut_slice()));
        download.await.map_err(describe_registry_error)?;
        Ok(wasm)
    })
    .await
}

/// Returns the cached blob for `digest`, or awaits `fetch` and verifies and caches its result.
async fn get_or_fetch_blob(
    cache: Option<&CompileCache>,
    digest: Digest,
    fetch: impl Future<Output = Result<Vec<u8>, Diagnostic>>,
) -> Result<Vec<u8>, Diagnostic> {
    if let Some(bytes) = cache.and_then(|cache| cache.read_blob(digest)) {
        return Ok(bytes);
    }
    let bytes = Box::pin(fetch).await?;
    let actual_digest = Digest::from_content(&bytes);
    if actual_digest != digest {
        return Err(Diagnostic::new(format!(
            "the registry's response does not have the digest {digest}, but {actual_digest}"
        )));
    }
    if let Some(cache) = cache {
        cache.write_blob(digest, &bytes);
    }
    Ok(bytes)
}

/// Builds the error for a reference without a digest, suggesting the tag's current digest.
async fn describe_missing_digest(image: &Reference) -> Diagnostic {
    let current_source = async { Registry::new(image)?.resolve_tag(image).await };
    let help = match current_source.await {
        Ok(source) => format!("to use the tag's current digest, write `source = \"{source}\"`"),
        Err(error) => format!("append `@sha256:...` to the reference; {}", error.message()),
    };
    Diagnostic::new("the reference has no digest, and a tag can be reassigned to other code")
        .with_help(help)
}

/// Parses `reference`, and requires an explicit host. Without one, Docker's convention would send
/// the plugin to Docker Hub.
fn parse_reference(reference: &str) -> Result<Reference, Diagnostic> {
    const HELP: &str = "write `oci://HOST/REPOSITORY:TAG`";
    let reference = reference.trim_start_matches("oci://");
    let host = reference.split_once('/').map(|(host, _)| host);
    if !host.is_some_and(|host| host.contains(['.', ':']) || host == "localhost") {
        let message = "the reference must include a registry host and a repository";
        return Err(Diagnostic::new(message).with_help(HELP));
    }
    Reference::try_from(reference)
        .map_err(|error| Diagnostic::new(error.to_string()).with_help(HELP))
}

fn describe_registry_error(error: impl Error) -> Diagnostic {
    let causes = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
    let causes = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    Diagnostic::new(format!("the registry request failed: {causes:.500}"))
        .with_help("check the address, and run `docker login` if the registry requires credentials")
}

/// The only layer of a Wasm artifact, with its size and digest validated.
struct WasmLayer {
    descriptor: OciDescriptor,
    size: usize,
    digest: Digest,
}

impl WasmLayer {
    fn from_manifest(manifest: &[u8]) -> Option<Self> {
        let manifest: OciImageManifest = serde_json::from_slice(manifest).ok()?;
        let [descriptor] = <[_; 1]>::try_from(manifest.layers).ok()?;
        let size = usize::try_from(descriptor.size).ok()?;
        let digest = descriptor.digest.parse().ok()?;
        let is_valid = size <= MAX_LAYER_BYTES && descriptor.media_type == LAYER_MEDIA_TYPE;
        is_valid.then_some(Self { descriptor, size, digest })
    }
}

/// A client for one registry, with Docker's credentials for it.
struct Registry {
    client: Client,
    auth: RegistryAuth,
}

impl Registry {
    /// Configures a client for the registry of `image`. As in Docker, only loopback uses plain HTTP.
    fn new(image: &Reference) -> Result<Self, Diagnostic> {
        let registry = image.registry();
        let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
        let is_loopback = ["localhost", "127.0.0.1"].contains(&host);
        let config = ClientConfig {
            protocol: if is_loopback { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(REGISTRY_TIMEOUT),
            read_timeout: Some(REGISTRY_TIMEOUT),
            ..ClientConfig::default()
        };
        let credential_key =
            if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
        let auth = match get_credential(credential_key) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                RegistryAuth::Basic(user, password)
            }
            Ok(DockerCredential::IdentityToken(_)) | Err(_) => RegistryAuth::Anonymous,
        };
        Ok(Self { client: config.try_into().map_err(describe_registry_error)?, auth })
    }

    /// Returns a source that refers by digest to the current target of the tag of `image`.
    async fn resolve_tag(&self, image: &Reference) -> Result<Source, Diagnostic> {
        let response = self.client.fetch_manifest_digest(image, &self.auth).await;
        let digest = response.map_err(describe_registry_error)?;
        Ok(Source::Oci(format!("{}/{}@{digest}", image.registry(), image.repository())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_reference_without_host_or_repository() {
        for reference in ["oci://127.0.0.1:5000", "oci://cap:1", "oci://plugins/cap:1"] {
            assert!(parse_reference(reference).is_err(), "{reference}");
        }
        assert_eq!(
            parse_reference("oci://localhost:5000/cap:1").unwrap().registry(),
            "localhost:5000"
        );
    }
}
