//! One start of a queued job, and what its stopping means for it.

use std::sync::Arc;
use std::time::Duration;

use tindra_executor::catch_panic;
use tindra_lineage::FailureKind;
use tindra_state::{NewJob, Payload, StateFolder, StoredJob};

use super::launch::Launch;
use crate::context::{Core, Keeper};
use crate::{Action, BoxError, Engine, Error, JobWatcher};

/// How soon a job that has lost its cluster tries again.
const CLUSTER_PAUSE: Duration = Duration::from_secs(5);

pub(super) enum Stop {
    Ended(Result<Payload, Error>),
    /// It goes on after this pause, or else in the next engine.
    Blocked {
        reason: String,
        pause: Option<Duration>,
    },
    /// The folder has failed it.
    Unrecorded(Error),
}

impl Stop {
    /// `interruption` is what stopped its last action, which its function may have made another error of.
    pub(super) fn of_error(error: Error, interruption: Option<FailureKind>) -> Self {
        match interruption.unwrap_or(error.failure().kind) {
            FailureKind::ShutDown => Self::suspended(),
            FailureKind::Cluster => Self::Blocked {
                reason: format!("it waits for its cluster: {}", error.message()),
                pause: Some(CLUSTER_PAUSE),
            },
            FailureKind::StateFolder => Self::Unrecorded(error),
            _ => Self::Ended(Err(error)),
        }
    }

    fn suspended() -> Self {
        Self::Blocked { reason: "it goes on when the engine is started again".into(), pause: None }
    }

    fn unfit(reason: &str) -> Self {
        let reason = format!(
            "its argument no longer decodes ({reason}); give new fields a `#[serde(default)]` and \
             renamed ones an `alias`, or cancel the job"
        );
        Self::Blocked { reason, pause: None }
    }
}

/// Starts `job`. Unless this fails, `on_stopped` is called once it has stopped.
pub(super) fn start(
    core: &Arc<Core>,
    folder: &Arc<StateFolder>,
    job: &StoredJob,
    (launch, keeper): (Arc<Launch>, Arc<Keeper>),
    on_stopped: impl FnOnce(Stop) + Send + 'static,
) -> Result<JobWatcher, Error> {
    let NewJob { key, plan, pool, timeout, .. } = &job.asked;
    folder.records().set_running(job.row)?;
    let (engine, own, row) = (Engine::of_queued_job(core, &keeper), Arc::clone(folder), job.row);
    let location = launch.location;
    // It runs in its pool's lane, where reading and writing hold up no other pool.
    let body = async move {
        let records = own.records();
        let argument = records.payload(row).and_then(|it| records.load(it)).map_err(Error::from)?;
        let result = match (launch.start)(engine, argument) {
            Ok(body) => body.await?,
            Err(reason) => return Ok(Stop::unfit(&reason)),
        };
        Ok::<_, BoxError>(Stop::Ended(Ok(records.stash(result).map_err(Error::from)?)))
    };
    // The rule for pools is the user's code.
    let handle = catch_panic(FailureKind::HandlerFailed, || {
        let action =
            Action::scope(core, body).at(location).name(format!("{plan}: {key}")).pool(pool);
        timeout.iter().copied().fold(action, Action::timeout).submit()
    })??;
    let (watcher, folder) = (handle.watch(), Arc::clone(folder));
    handle.then(move |outcome, cancellation| {
        let interruption = keeper.let_go();
        on_stopped(match (outcome, cancellation.map(|failure| failure.kind)) {
            // Its function may even have made a result of the shutdown.
            (outcome, Some(FailureKind::ShutDown)) => {
                if let Ok(Stop::Ended(Ok(result))) = outcome {
                    folder.records().discard(&result);
                }
                Stop::suspended()
            }
            (Ok(stop), _) => stop,
            (Err(error), _) => Stop::of_error(error, interruption),
        });
    });
    Ok(watcher)
}
