//! The fault controls of the cluster that `with-cluster.sh` or `with-hosts.sh` starts.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// Far longer than anything takes: it only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn address() -> String {
    folder();
    env::var("RAY_ADDRESS").expect("ray/with-cluster.sh sets it")
}

fn folder() -> PathBuf {
    env::var_os("TINDRA_TEST_CLUSTER").expect("run this test through ray/with-cluster.sh").into()
}

/// Waits for something that happens in another process.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(pid: u32, name: &str) {
    let sent = Command::new("sh").arg("-c").arg(format!("kill -s {name} {pid}")).status();
    assert!(sent.unwrap().success());
}

pub fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// What a host's link can be like.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    Sound,
    /// It drops everything without a word.
    Cut,
    /// 20 Mbit/s each way.
    Slow,
    /// It drops what comes to any port but Ray's.
    Firewalled,
    /// It drops what comes from other hosts whose links are so too.
    Isolated,
}

/// The folder that each host has its own of, in a cluster of several hosts.
pub fn local_folder() -> PathBuf {
    let local = folder().join("local");
    assert!(local.exists(), "run this test through ray/with-hosts.sh");
    local
}

/// A worker node, named by the id of the process that keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(pub u32);

impl Node {
    /// The node that this worker runs on.
    pub fn here() -> Self {
        Self(env::var("TINDRA_TEST_NODE").unwrap().parse().unwrap())
    }

    pub fn all() -> Vec<Self> {
        let names = names_in(&folder().join("nodes"));
        names.iter().map(|name| Self(name.parse().unwrap())).collect()
    }

    pub fn add() -> Self {
        let added = Command::new(folder().join("add-node")).output().unwrap();
        assert!(added.status.success(), "{}", String::from_utf8_lossy(&added.stderr));
        Self(String::from_utf8(added.stdout).unwrap().trim().parse().unwrap())
    }

    pub fn kill(self) {
        signal(self.0, "TERM");
        eventually("the node is dead", || !Self::all().contains(&self));
    }

    pub fn freeze(self) {
        signal(self.0, "USR1");
    }

    pub fn thaw(self) {
        signal(self.0, "USR2");
    }

    /// Its own temporary folder, as seen from here.
    pub fn folder(self) -> PathBuf {
        folder().join(format!("nodes/{}", self.0))
    }

    /// Changes its link, in a cluster of several hosts.
    pub fn link(self, state: Link) {
        let word = format!("{state:?}").to_lowercase();
        let status = Command::new(folder().join("link")).args([self.0.to_string(), word]).status();
        assert!(status.unwrap().success());
    }

    /// The names of Tindra's temporary folders on this node.
    pub fn leftovers(self) -> Vec<String> {
        let mut names = names_in(&self.folder());
        names.retain(|name| name.starts_with("tindra"));
        names
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Gives the calling test the cluster to itself, with two working nodes whatever the last test did.
///
/// The test runs again in a process of its own, since only there can the environment say that this
/// program's test `worker` is the workers' entry.
pub fn on_two_nodes(test: impl FnOnce()) {
    on_two_nodes_with(&[], test);
}

/// The same, with these environment variables.
pub fn on_two_nodes_with(settings: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os("TINDRA_TEST_HAS_TURN").is_some() {
        return test();
    }
    let _turn = take_turn();
    restore_two();
    let mut again = own_test(thread::current().name().expect("libtest names the thread"));
    again.env("TINDRA_TEST_HAS_TURN", "1").env("TINDRA_WORKER_ARGS", own_test_args("worker"));
    again.envs(settings.iter().copied());
    assert_passes(again);
}

/// Keeps the other tests of the cluster waiting.
pub fn take_turn() -> fs::File {
    let turn = fs::File::create(folder().join("turn")).unwrap();
    turn.lock().unwrap();
    turn
}

/// Runs a command that runs one test.
pub fn assert_passes(mut test: Command) {
    let output = test.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
}

/// Undoes the faults, leaving two working nodes.
pub fn restore_two() {
    let nodes = Node::all();
    nodes.iter().skip(2).for_each(|node| node.kill());
    for node in nodes.iter().take(2) {
        node.thaw();
        if folder().join("link").exists() {
            node.link(Link::Sound);
        }
    }
    for _ in nodes.len()..2 {
        Node::add();
    }
}

/// Runs one test of this program in a process of its own.
pub fn own_test(name: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(own_test_args(name).split(' '));
    command
}

pub fn own_test_args(name: &str) -> String {
    format!("--exact {name} --include-ignored --nocapture")
}

pub fn children(parent: u32) -> Vec<u32> {
    let is_child = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{parent}\n"))
    };
    let pids = names_in(Path::new("/proc")).into_iter().filter_map(|name| name.parse().ok());
    pids.filter(is_child).collect()
}
