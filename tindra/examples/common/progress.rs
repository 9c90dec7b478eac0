//! Progress bars on standard error, one for each running stage, when that is a terminal.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tindra::status::{JobState, StageState, StageStatus};
use tindra::{Engine, StageId};

/// Also the wait before the first bar, so that a quick job shows none.
const REDRAW: Duration = Duration::from_millis(100);
const TEMPLATE: &str =
    "{prefix:>10.bold} {bar:24.cyan/blue} {human_pos}/{human_len} tasks  {wide_msg:.dim}";

/// Draws the bars until it is dropped, and then clears them.
pub struct Bars(Option<Painter>);

struct Painter {
    /// Dropping this ends the thread.
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Bars {
    pub fn show(engine: &Engine) -> Self {
        if !io::stderr().is_terminal() {
            return Self(None);
        }
        let (stop, stopped) = mpsc::channel();
        let engine = engine.clone();
        let thread = thread::Builder::new().spawn(move || {
            let (screen, mut bars) = (MultiProgress::new(), BTreeMap::new());
            while stopped.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                redraw(&screen, &mut bars, &running_stages(&engine));
            }
            redraw(&screen, &mut bars, &BTreeMap::new());
        });
        // Without a thread to spare, the job goes on without bars.
        Self(thread.ok().map(|thread| Painter { stop, thread }))
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        if let Some(Painter { stop, thread }) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn running_stages(engine: &Engine) -> BTreeMap<StageId, StageStatus> {
    let status = engine.status();
    let running = status.jobs().iter().filter(|job| job.state() == JobState::Running);
    let mut stages = BTreeMap::new();
    for job in running.filter_map(|job| engine.job_details(job.info().id())) {
        let running = job.stages().iter().filter(|stage| stage.state() == StageState::Running);
        stages.extend(running.map(|stage| (stage.info().id(), stage.clone())));
    }
    stages
}

fn redraw(
    screen: &MultiProgress,
    bars: &mut BTreeMap<StageId, ProgressBar>,
    stages: &BTreeMap<StageId, StageStatus>,
) {
    bars.retain(|id, bar| {
        if !stages.contains_key(id) {
            bar.finish_and_clear();
            screen.remove(bar);
        }
        stages.contains_key(id)
    });
    for (id, stage) in stages {
        let bar = bars.entry(*id).or_insert_with(|| {
            let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
            let operators: Vec<_> =
                stage.info().datasets().iter().map(|set| set.operator()).collect();
            let bar =
                ProgressBar::new(stage.tasks().total()).with_style(style.progress_chars("━╸─"));
            screen.add(bar.with_prefix(format!("stage {id}")).with_message(operators.join(" → ")))
        });
        bar.set_position(stage.tasks().done());
    }
}
