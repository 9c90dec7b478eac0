use std::fmt::Debug;
use std::time::Duration;

use actix::Recipient;
use actix_web::{App, ResponseError, test as web_test};
use tindra::testing::{Faults, TaskInfo};
use tindra::*;
use tindra_eventloop::{Closed, EventLoop, Fault, Handler, Poster, StartError};
use tindra_ui::Ui;

#[test]
fn auto_traits() {
    fn shared<T: Send + Sync + Unpin + Clone + Debug + 'static>() {}
    fn moved<T: Send + Unpin + Debug + 'static>() {}
    fn copied<T: Send + Sync + Copy + Eq + Debug>() {}
    fn id<T: Data + Copy + Ord + std::hash::Hash + std::fmt::Display>(_: fn(u64) -> T, _: fn(T) -> u64) {}
    fn error<T: std::error::Error + ResponseError>() {}
    fn future<T: IntoFuture<Output = O, IntoFuture: Send + Unpin + 'static>, O>() {}
    fn stream<T: futures_util::Stream<Item = Result<u8, Error>>>() {}
    let _ = [shared::<Engine>, shared::<EngineBuilder>, shared::<PoolOptions>, shared::<Dataset<String>>, shared::<Error>];
    let _ = [shared::<Broadcast<u8>>, shared::<Accumulator<u8>>, shared::<Plans>, shared::<Partitioner<u8>>, shared::<Files>];
    let _ = [shared::<Explanation>, shared::<Faults>, shared::<Json<u8>>, shared::<JobProgress>, shared::<status::Status>, shared::<status::Event>];
    let _ = [moved::<Action<u8>>, moved::<JobHandle<u8>>, moved::<RecordStream<u8>>, moved::<Shutdown>, moved::<JobOutcome<u8>>, moved::<status::Events>];
    let _ = [copied::<ErrorKind>, copied::<Progress>, error::<Error>, stream::<RecordStream<u8>>];
    let _ = [future::<Action<u8>, Result<u8, Error>>, future::<JobHandle<u8>, Result<u8, Error>>, future::<Shutdown, Vec<JobId>>];
    id(JobId::new, JobId::get);
    id(StageId::new, StageId::get);
    id(TaskId::new, TaskId::get);
    id(DatasetId::new, DatasetId::get);
    id(ShuffleId::new, ShuffleId::get);
    id(WorkerId::new, WorkerId::get);
    assert_eq!(JobId::new(7).to_string(), "7");
}

#[test]
fn settings_handles_and_errors() -> Result<(), BoxError> {
    let pool = |_: &str| PoolOptions::new().weight(2).min_share(1).fifo().max_running_jobs(2).max_queued_jobs(9).memory_limit(8 << 20);
    let builder = Engine::builder().threads(2).memory_limit(64 << 20).scratch_dir(std::env::temp_dir()).max_attempts(1).max_stage_attempts(4);
    let builder = builder.max_running_jobs(4).max_queued_jobs(9).fifo().pools(pool).lending(true).history(9);
    let engine = builder.locality_wait(Duration::ZERO).worker_wait(Duration::MAX).speculation(false).exclusion(false).build()?;
    let action = engine.range(0..4, 2).count().name("n").pool("p").tag("t").timeout(Duration::MAX).max_attempts(2).memory_limit(4 << 20);
    assert!(engine.range(0..4, 2).min_by(u64::cmp).wait()? < engine.range(0..4, 2).max_by(u64::cmp).wait()?);
    let _: Explanation = action.explain();
    let handle: JobHandle<u64> = action.submit()?;
    let _: (JobId, bool, u64, u64) = (handle.id(), handle.is_finished(), handle.progress().tasks_done(), handle.progress().tasks_total());
    assert_eq!(handle.wait()?, 4);
    let _: [fn(JobHandle<u64>); 2] = [JobHandle::detach, |handle| handle.cancel()];
    let _: fn(JobHandle<u8>, Recipient<JobOutcome<u8>>) -> JobId = JobHandle::deliver_to;
    let _: fn(JobHandle<u8>, Recipient<JobOutcome<u8>>, Recipient<JobProgress>) -> JobId = JobHandle::deliver_with_progress;
    let _: fn(JobOutcome<u8>, JobProgress) -> (JobId, JobId, Progress, Result<u8, Error>) = |end, news| (end.job(), news.job(), news.progress(), end.into_result());
    assert_eq!((engine.cancel_job(JobId::new(99)), engine.cancel_tag("t"), engine.cancel_all()), (false, 0, 0));
    engine.cancel_stage(StageId::new(99));
    let (faults, spread) = (engine.faults(), engine.range(0..4, 2).repartition(2));
    faults.drop_shuffle(faults.shuffles_read_by(&spread)[0]);
    faults.lose_output(ShuffleId::new(99), 0);
    faults.lose_worker();
    faults.fail_tasks(|task: &TaskInfo<'_>| {
        let _: (JobId, StageId, u32, u32) = (task.job(), task.stage(), task.stage_attempt(), task.attempt());
        task.writes().is_none() && task.partition() == 1
    });
    let error = spread.count().wait().unwrap_err();
    let _: (&str, Option<JobId>, Option<StageId>, Option<&str>) = (error.message(), error.job(), error.stage(), error.operator());
    assert_eq!((error.kind(), error.partition(), error.status_code().as_u16()), (ErrorKind::TaskFailed, Some(1), 500));
    use ErrorKind::*;
    let _ = [Cancelled, TimedOut, Overloaded, ShutDown, HandlerFailed, BadInput, Io, OutputExists, OutOfMemory, Codec, RecoveryFailed, Invalid, Cluster, Internal];
    assert_eq!(engine.shutdown(Duration::MAX).wait(), []);
    Ok(())
}

#[actix_web::test]
async fn routes() {
    let engine = Engine::new().unwrap();
    engine.range(0..4, 2).count().await.unwrap();
    let app = web_test::init_service(App::new().service(Ui::new(&engine).allow_cancel(true).at("/t"))).await;
    let get = |path: &str| web_test::TestRequest::get().uri(path).to_request();
    for path in ["/t/", "/t/jobs/0", "/t/engine", "/t/api/jobs/0", "/t/api/engine", "/t/metrics"] {
        assert!(web_test::call_service(&app, get(path)).await.status().is_success(), "{path}");
    }
    let jobs: serde_json::Value = web_test::call_and_read_body_json(&app, get("/t/api/jobs")).await;
    assert!(jobs[0]["id"] == 0 && jobs[0]["state"] == "succeeded");
}

#[test]
fn event_loop() {
    struct Echo(std::sync::mpsc::Sender<String>);
    impl Handler for Echo {
        type Event = u8;
        type Error = u8;
        fn on_start(&mut self, _: &Poster<u8>) {}
        fn on_receive(&mut self, event: u8, _: &Poster<u8>) -> Result<(), u8> {
            Err(event)
        }
        fn on_error(&mut self, fault: Fault<u8>, this: &Poster<u8>) {
            assert!(matches!(fault, Fault::Error(7) | Fault::Panic(_)));
            self.0.send(this.name().into()).unwrap();
        }
        fn on_stop(&mut self) {}
    }
    let (sender, names) = std::sync::mpsc::channel();
    let echo = EventLoop::new("echo", Echo(sender));
    echo.start().unwrap();
    echo.post(7).unwrap();
    assert!(names.recv().unwrap() == "echo" && echo.is_active());
    echo.poster().stop();
    echo.stop();
    let _: Closed = echo.poster().post(7).unwrap_err();
    assert!(matches!(echo.start(), Err(StartError::Stopped | StartError::Running | StartError::Thread(_))));
}
