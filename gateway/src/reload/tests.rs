//! Reloading while files are being written or replaced.

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::fs::symlink;

use tempfile::TempDir;
use toolgate::State;

use super::*;

const MANIFEST: &str = "policy.files = ['policy.cedar']\n";
const PERMIT_ALL: &str = "permit (principal, action, resource);\n";
const FORBID_PAY: &str = "forbid (principal, action, resource == Tool::\"pay\");\n";

struct Fixture {
    directory: TempDir,
    reloadable_host: Arc<ReloadableHost>,
}

impl Fixture {
    async fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let manifest_path = directory.path().join("toolgate.toml");
        fs::write(&manifest_path, MANIFEST).unwrap();
        fs::write(directory.path().join("policy.cedar"), PERMIT_ALL).unwrap();
        let builder = Host::builder().state(State::in_memory()).without_default_plugins();
        let reloadable_host = ReloadableHost::load(builder, Some(manifest_path)).await.unwrap();
        Self { directory, reloadable_host }
    }

    fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Reloads as SIGHUP does.
    async fn reload(&self) -> Host {
        let triggers = &mut *self.reloadable_host.triggers.lock().await;
        self.reloadable_host.reload(triggers, async |_| Ok(())).await.unwrap()
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn reload_waits_until_writer_closes_file() {
    for (name, first_part) in [("policy.cedar", FORBID_PAY), ("toolgate.toml", MANIFEST)] {
        let fixture = Fixture::new().await;
        let previous = fixture.reloadable_host.host();
        let mut writer = File::create(fixture.resolve_path(name)).unwrap();
        writer.write_all(first_part.as_bytes()).unwrap();
        let finish_write = async {
            sleep(3 * POLL_INTERVAL).await;
            assert_eq!(fixture.reloadable_host.host(), previous, "`{name}` was loaded while open");
            writer.write_all(b"\n").unwrap();
            drop(writer);
        };
        let (host, ()) = tokio::join!(fixture.reload(), finish_write);
        assert_ne!(host.digest(), previous.digest());
    }
}

#[tokio::test]
async fn swapped_link_is_loaded_while_unchanged_file_is_open() {
    let fixture = Fixture::new().await;
    let previous = fixture.reloadable_host.host();
    let _writer = File::options().append(true).open(fixture.resolve_path("toolgate.toml")).unwrap();
    fs::write(fixture.resolve_path("next.cedar"), FORBID_PAY).unwrap();
    symlink("next.cedar", fixture.resolve_path("link")).unwrap();
    fs::rename(fixture.resolve_path("link"), fixture.resolve_path("policy.cedar")).unwrap();
    let host = tokio::time::timeout(Duration::from_secs(60), fixture.reload()).await.unwrap();
    assert_ne!(host.digest(), previous.digest());
}
