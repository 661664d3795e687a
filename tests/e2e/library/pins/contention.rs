//! The store under concurrent writers that are killed at random.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::Duration;

use toolgate::pins::PinState;
use toolgate::{Manifest, Pins, State};

use crate::harness::*;

#[tokio::test]
async fn acknowledged_writes_survive_kill_and_first_use_has_one_winner() {
    let env = TestEnvironment::new(NO_DEFAULT_PLUGINS);
    let (sender, receiver) = channel();
    let spawn_worker = |id: usize| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_store-worker"));
        command
            .current_dir(env.resolve_path(""))
            .arg(format!("worker-{id}"))
            .stdout(Stdio::piped());
        let mut worker = command.spawn().unwrap();
        let output = worker.stdout.take().unwrap();
        let sender = sender.clone();
        std::thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        worker
    };

    let mut rng = fastrand::Rng::with_seed(3);
    let mut lines = Vec::new();
    let mut workers: Vec<_> = (0..8).map(spawn_worker).collect();
    for id in 8..108 {
        lines.push(receiver.recv_timeout(Duration::from_secs(60)).unwrap());
        std::thread::sleep(Duration::from_micros(rng.u64(..40_000)));
        let mut replaced = std::mem::replace(&mut workers[rng.usize(..8)], spawn_worker(id));
        replaced.kill().unwrap();
        assert_eq!(
            replaced.wait().unwrap().signal(),
            Some(9),
            "a worker exited before it was killed"
        );
    }
    for mut worker in workers {
        worker.kill().unwrap();
        worker.wait().unwrap();
    }
    drop(sender);
    lines.extend(receiver);

    let pins = Pins::open(
        &Manifest::load(env.resolve_path("toolgate.toml")).unwrap(),
        &State::at(env.resolve_path("state")),
    )
    .await
    .unwrap();
    let mut approved = HashSet::new();
    let mut winners = HashSet::new();
    let mut lost_race_count = 0;
    for server in pins.list_servers().await.unwrap() {
        for pin in pins.list(&server).await.unwrap() {
            lost_race_count += usize::from(pin.name == "contested" && pin.state == PinState::Held);
            if pin.state == PinState::Approved {
                approved.insert(format!("{server} {}", pin.hash));
                let is_second_winner = pin.name == "contested" && !winners.insert(server.clone());
                assert!(!is_second_winner, "two initial catalogs of {server} were pinned");
            }
        }
    }
    assert!(lost_race_count > 0, "the workers never raced");
    for line in lines {
        assert!(
            approved.contains(line.split_once(' ').unwrap().1),
            "acknowledged write is missing: {line}"
        );
    }
}
