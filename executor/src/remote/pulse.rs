//! Tells the driver, twice a second, what a worker's long runs have done and how its process stands.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;
use tindra_lineage::RunId;
use tindra_scheduler_actor::backend::{GaugeReading, Launch, Phase};

use super::Uplink;
use super::wire::ToDriver;
use crate::{Executor, Vitals};

const BEAT: Duration = Duration::from_millis(500);
/// A younger run will most likely report its end before anyone looks.
const LONG_RUN: Duration = Duration::from_millis(100);

/// Its thread ends when this is dropped.
pub(super) struct Pulse {
    runs: Arc<Runs>,
    _alive: mpsc::Sender<()>,
}

#[derive(Default)]
struct Runs(Mutex<Vec<Weak<Launch>>>);

impl Pulse {
    pub(super) fn start(executor: Arc<Executor>, uplink: Arc<Uplink>) -> io::Result<Self> {
        let (alive, dropped) = mpsc::channel();
        let runs = Arc::<Runs>::default();
        let this = Self { runs: Arc::clone(&runs), _alive: alive };
        let beat = move || {
            let mut told = Vitals::default();
            loop {
                let (vitals, readings) = (executor.vitals(), runs.read());
                if vitals != told || !readings.is_empty() {
                    told = vitals.clone();
                    uplink.tell(&ToDriver::Pulse(vitals, readings));
                }
                if dropped.recv_timeout(BEAT) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        thread::Builder::new().name("tindra-pulse".into()).spawn(beat).map(|_| this)
    }

    pub(super) fn watch(&self, launch: &Arc<Launch>) {
        self.runs.0.lock().push(Arc::downgrade(launch));
    }
}

impl Runs {
    fn read(&self) -> Vec<(RunId, GaugeReading)> {
        let mut runs = self.0.lock();
        runs.retain(|run| run.strong_count() > 0);
        let readings = runs.iter().filter_map(Weak::upgrade).map(|it| (it.run, it.gauge.read()));
        let is_long = |reading: &GaugeReading| {
            reading.phase != Phase::Idle && Duration::from_nanos(reading.current.nanos) >= LONG_RUN
        };
        readings.filter(|(_, reading)| is_long(reading)).collect()
    }
}
