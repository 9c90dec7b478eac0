use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error as _;
use std::path::Path;
use std::pin::Pin;
use std::sync::mpsc;
use std::time::Duration;

use actix_web::ResponseError;
use futures_util::StreamExt;
use tindra::files::{CsvStyle, Encoding, Output, Row};
use tindra::status::{DiagnosisKind, EventKind, JobState, StageState};
use tindra::{Action, BoxError, Dataset, Engine, EngineBuilder, Error, ErrorKind, JobId, Json, Pipe, PoolOptions};
use tindra_eventloop::{Closed, EventLoop, Fault, Handler, Poster, StartError};

#[test]
fn rows_are_built_and_written_to_a_stream() -> Result<(), BoxError> {
    let row: Row = [("shop", "south"), ("price", "1.5")].into_iter().collect();
    assert_eq!(row.iter().collect::<Vec<(&str, &str)>>(), [("shop", "south"), ("price", "1.5")]);
    let mut bytes = Vec::new();
    let written: std::io::Result<()> = CsvStyle::default().write(&mut bytes, [&row]);
    written?;
    assert_eq!(bytes, b"shop,price\nsouth,1.5\n");
    Ok(())
}

#[test]
fn paths_are_outputs_and_labels_are_encodings() -> Result<(), BoxError> {
    let _: [Output; 4] = ["a".into(), String::from("a").into(), Path::new("a").into(), Path::new("a").to_owned().into()];
    let _: fn(tindra::files::Files) -> tindra::Files = |files| files;
    let (engine, folder) = (Engine::new()?, tempfile::tempdir()?);
    assert_eq!(engine.range(0..3, 1).write_lines(folder.path().join("out")).wait()?, 3);
    let encoding: Encoding = "windows-1252".parse::<Encoding>().map_err(|error: Error| error)?;
    assert_eq!(encoding.to_string().parse::<Encoding>()?, encoding);
    Ok(())
}

#[test]
fn json_is_a_plain_wrapper() {
    let mut numbers = Json(vec![1]);
    numbers.push(2);
    let Json(inner) = numbers;
    assert_eq!(inner, [1, 2]);
}

#[test]
fn generic_code_names_the_record_type_of_a_pipe() -> Result<(), BoxError> {
    fn size<P: Pipe>(dataset: Dataset<P::Item, P>) -> Action<u64> {
        dataset.count()
    }
    fn implied<P: Pipe>(pipe: P, record: P::Item) -> (impl Clone + Send + Sync + 'static, impl Send + 'static) {
        (pipe, record)
    }
    fn data<T: tindra::Data>(record: T) -> impl Clone + serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static {
        record
    }
    fn key<K: tindra::Key>(key: K) -> impl tindra::Data + std::hash::Hash + Eq {
        key
    }
    fn output<O: tindra::PlanOutput>(output: O) -> impl Send + 'static {
        output
    }
    let _ = (implied::<tindra::Boxed<u8>>, data::<f64>, key::<String>, output::<Action<u8>>);
    let engine = EngineBuilder::default().pools(|_| PoolOptions::default()).build()?;
    assert_eq!(size(engine.range(0..4, 2)).wait()?, 4);
    Ok(())
}

#[actix_web::test]
async fn handles_and_streams_are_awaited() -> Result<(), BoxError> {
    let engine = Engine::new()?;
    let mut events = engine.events();
    let numbers = engine.range(0..3, 2);
    let count: Pin<Box<dyn Future<Output = Result<u64, Error>> + Send>> = numbers.count().into_future();
    assert_eq!((count.await?, numbers.sum().submit()?.await?), (3, 3));
    let streamed: Vec<Result<u64, Error>> = numbers.stream().await?.collect().await;
    assert_eq!(streamed.into_iter().collect::<Result<Vec<_>, _>>()?, [0, 1, 2]);
    let mut submitted = false;
    while !submitted {
        submitted = matches!(events.next().await.unwrap().kind(), EventKind::JobSubmitted { .. });
    }
    let _: Vec<JobId> = engine.shutdown(Duration::MAX).await;
    Ok(())
}

#[test]
fn an_error_has_its_source_and_a_response() -> Result<(), BoxError> {
    let engine = Engine::new()?;
    let error = engine.range(300..301, 1).try_map(u8::try_from).count().wait().unwrap_err();
    assert!(error.source().unwrap().is::<std::num::TryFromIntError>());
    assert_eq!(error.error_response().status().as_u16(), 500);
    let _: Box<dyn std::error::Error + Send + Sync> = BoxError::from(error);
    Ok(())
}

#[test]
fn ids_and_states_keep_their_written_forms() -> Result<(), BoxError> {
    assert_eq!(serde_json::to_string(&(JobId::new(7), ErrorKind::OutOfMemory))?, r#"[7,"out_of_memory"]"#);
    assert_eq!(serde_json::from_str::<HashMap<JobId, JobId>>(r#"{"1":2}"#)?[&JobId::new(1)], JobId::new(2));
    let jobs = { use JobState::*; [Queued, Running, Succeeded, Failed, Cancelled].map(JobState::as_str) };
    assert_eq!(jobs, ["queued", "running", "succeeded", "failed", "cancelled"]);
    let stages = { use StageState::*; [Pending, Running, Succeeded, Skipped, Failed, Cancelled].map(StageState::as_str) };
    assert_eq!(stages, ["pending", "running", "succeeded", "skipped", "failed", "cancelled"]);
    let kinds = { use DiagnosisKind::*; [FewPartitions, Skew, Spill, Queued, Recomputed].map(DiagnosisKind::as_str) };
    assert_eq!(kinds, ["few_partitions", "skew", "spill", "queued", "recomputed"]);
    Ok(())
}

#[test]
fn a_handler_needs_one_method() -> Result<(), BoxError> {
    struct Countdown(mpsc::Sender<u8>);
    impl Handler for Countdown {
        type Event = u8;
        type Error = Infallible;
        fn on_receive(&mut self, left: u8, this: &Poster<u8>) -> Result<(), Infallible> {
            self.0.send(left).unwrap();
            match left {
                0 => this.stop(),
                _ => this.post(left - 1).unwrap(),
            }
            Ok(())
        }
    }
    let (sender, seen) = mpsc::channel();
    let countdown: EventLoop<u8> = EventLoop::new(String::from("countdown"), Countdown(sender));
    countdown.start()?;
    countdown.poster().clone().post(2)?;
    assert_eq!(seen.iter().collect::<Vec<_>>(), [2, 1, 0]);
    let _: fn(String) -> Fault<u8> = Fault::Panic;
    let _: fn(std::io::Error) -> StartError = StartError::Thread;
    let _ = |Closed { .. }: Closed| ();
    Ok(())
}
