//! A folder for one test's input, output and state, and what its plans and child processes share.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tindra::durable::{StateDir, TicketState};
use tindra::services::{Attempt, Sink, Token};
use tindra::status::MissReason;
use tindra::{BoxError, Engine, Files, Plans};

use crate::support::Gate;

const PLACE: &str = "TINDRA_TEST_PLACE";
const ORDER: &str = "TINDRA_TEST_ORDER";
/// How a child leaves when it plays a kill.
pub const KILLED: i32 = 77;

/// A test's folder. A plan captures nothing, so it takes this as its argument.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place(PathBuf);

pub fn scene() -> (TempDir, Place) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    let place = Place(folder.path().to_owned());
    (folder, place)
}

impl Place {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn append(&self, name: &str, text: &str) {
        let mut file = fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    /// The files in `in`, each a partition if it has from 64 to 127 bytes.
    pub fn files(&self) -> Files {
        Files::find(self.path("in")).unwrap().split_size(128)
    }

    pub fn gate(&self, name: &str) -> Gate {
        static GATES: LazyLock<Mutex<HashMap<PathBuf, Gate>>> = LazyLock::new(Mutex::default);
        GATES.lock().unwrap().entry(self.path(name)).or_default().clone()
    }

    pub fn state(&self) -> StateDir {
        StateDir::new(self.path("state"))
    }

    pub fn engine(&self, plans: Plans) -> Engine {
        engine_on(self.state(), plans)
    }

    /// Runs the current test again in another process, where [`as_child`] gives it `order`. Returns its exit code.
    pub fn run_child(&self, order: &str) -> i32 {
        self.run_child_from(&env::current_exe().unwrap(), order)
    }

    pub fn run_child_from(&self, program: &Path, order: &str) -> i32 {
        let mut child = Command::new(program);
        child.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        child.env(PLACE, &self.0).env(ORDER, order).stdout(Stdio::null());
        child.status().unwrap().code().unwrap()
    }
}

pub fn as_child() -> Option<(Place, String)> {
    Some((Place(env::var_os(PLACE)?.into()), env::var(ORDER).ok()?))
}

pub fn engine_on(state: StateDir, plans: Plans) -> Engine {
    Engine::builder().threads(2).state_dir(state, plans).build().unwrap()
}

/// Every file below `folder`, in order of path.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let pattern = format!("{}/**/*", glob::Pattern::escape(folder.to_str().unwrap()));
    glob::glob(&pattern).unwrap().flatten().filter(|path| path.is_file()).collect()
}

/// Those, joined.
pub fn joined(folder: &Path) -> String {
    files_below(folder).iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// Where the queued job with this key stands.
pub fn state(engine: &Engine, key: &str) -> TicketState<u64> {
    engine.ticket(key).state().wait().unwrap()
}

/// How many tasks of the engine's jobs loaded their output.
pub fn reused(engine: &Engine) -> u64 {
    engine.status().jobs().iter().map(|job| job.reuse().reused()).sum()
}

/// Why the other tasks of its last job did not.
pub fn reasons(engine: &Engine) -> Vec<MissReason> {
    engine.status().jobs().last().unwrap().reuse().reasons().map(|(reason, _)| reason).collect()
}

/// Stages in `staged`. A commit adds one line to `ledger`: its token and the sum of its records.
pub struct Ledger(pub Place);

impl Ledger {
    pub fn sums(&self) -> Vec<u64> {
        let text = self.0.read("ledger");
        text.lines().map(|line| line.split_once(' ').unwrap().1.parse().unwrap()).collect()
    }

    fn staging(&self, token: &Token) -> PathBuf {
        self.0.path("staged").join(token.as_str())
    }
}

impl Sink<u64> for Ledger {
    type Writer = (PathBuf, u64);
    type Prepared = PathBuf;

    fn begin(&self, token: &Token) -> Result<(), BoxError> {
        fs::create_dir_all(self.0.path("staged"))?;
        Ok(fs::create_dir(self.staging(token))?)
    }

    fn open(&self, attempt: &Attempt) -> Result<Self::Writer, BoxError> {
        Ok((self.staging(attempt.token()).join(attempt.name()), 0))
    }

    fn write(&self, (_, sum): &mut Self::Writer, record: u64) -> Result<(), BoxError> {
        *sum += record;
        Ok(())
    }

    fn prepare(&self, (path, sum): Self::Writer) -> Result<PathBuf, BoxError> {
        write!(fs::File::create_new(&path)?, "{sum}")?;
        Ok(path)
    }

    fn commit(&self, token: &Token, parts: Vec<PathBuf>) -> Result<(), BoxError> {
        if !self.0.read("ledger").contains(token.as_str()) {
            let read = |path| Ok(fs::read_to_string(path)?.parse::<u64>()?);
            let sum: u64 = parts.iter().map(read).sum::<Result<_, BoxError>>()?;
            self.0.append("ledger", &format!("{token} {sum}\n"));
        }
        self.abort(token)
    }

    fn abort(&self, token: &Token) -> Result<(), BoxError> {
        let _ = fs::remove_dir_all(self.staging(token));
        Ok(())
    }
}
