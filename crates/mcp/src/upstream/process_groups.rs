//! The process groups of all running stdio servers, for an exit that runs no destructors.

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

static GROUP_IDS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// A registered process group. Dropping it kills the group.
pub(super) struct ProcessGroup(Pid);

impl ProcessGroup {
    pub(super) fn register(id: Pid) -> Self {
        GROUP_IDS.lock().push(id);
        Self(id)
    }

    pub(super) fn send_signal(&self, signal: Signal) {
        _ = kill_process_group(self.0, signal);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.send_signal(Signal::KILL);
        GROUP_IDS.lock().retain(|id| *id != self.0);
    }
}

/// Sends SIGKILL to the process group of every running stdio server. Needs no runtime.
pub fn kill_server_processes() {
    for id in GROUP_IDS.lock().iter() {
        _ = kill_process_group(*id, Signal::KILL);
    }
}
