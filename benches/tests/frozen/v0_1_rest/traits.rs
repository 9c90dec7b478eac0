use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::iter::FusedIterator;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;

use serde::{Serialize, de::DeserializeOwned};

macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        check::<$type>();
    }};
}

#[test]
fn every_type_keeps_its_traits() {
    implements!(tindra::files::DecimalMark: Clone + Copy + Debug + PartialEq + Eq + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::files::CsvStyle: Clone + Debug + Default + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::files::Encoding: Clone + Copy + Debug + Display + PartialEq + Eq + Serialize + DeserializeOwned + FromStr + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::Files: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + Unpin);
    implements!(tindra::files::Output: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::files::Row: Clone + Debug + Default + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::DiagnosisKind: Clone + Copy + Debug + PartialEq + Eq + Hash + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::EventKind: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::status::Input: Clone + Copy + Debug + PartialEq + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::JobState: Clone + Copy + Debug + PartialEq + Eq + Hash + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::PartitionerInfo: Clone + Copy + Debug + PartialEq + Eq + Hash + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::StageState: Clone + Copy + Debug + PartialEq + Eq + Hash + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::TaskOutcome: Clone + Copy + Debug + PartialEq + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::CacheStatus: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::DatasetInfo: Clone + Debug + Display + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::Diagnosis: Clone + Debug + Display + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::Event: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::status::EventLog: Debug + Send + Sync + Unpin);
    implements!(tindra::status::Events: Debug + Send + Sync + Unpin);
    implements!(tindra::status::JobDetails: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::status::JobInfo: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::JobStatus: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::status::Lane: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::Listener: Debug + Send + Sync + Unpin);
    implements!(tindra::status::MemoryStatus: Clone + Copy + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::Metrics: Clone + Copy + Debug + Default + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::PoolStatus: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::SlowestTask: Clone + Copy + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::Span: Clone + Copy + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::StageInfo: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::StageStatus: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::status::Status: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::status::TaskCounts: Clone + Copy + Debug + Default + PartialEq + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::TaskInfo: Clone + Copy + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::Totals: Clone + Debug + Default + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::status::WorkerStatus: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::testing::Faults: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::testing::TaskInfo<'static>: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::ErrorKind: Clone + Copy + Debug + PartialEq + Eq + Hash + Serialize + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::Accumulator<u64>: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + Unpin);
    implements!(tindra::Action<u64>: Debug + Send + Unpin);
    implements!(tindra::Boxed<u64>: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::Broadcast<u64>: Clone + Debug + Serialize + DeserializeOwned + Deref + Send + Sync + Unpin);
    implements!(tindra::Dataset<u64>: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + Unpin);
    implements!(tindra::DatasetId: Clone + Copy + Debug + Display + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::Engine: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::EngineBuilder: Clone + Debug + Default + Send + Sync + Unpin);
    implements!(tindra::Error: Clone + Debug + Display + std::error::Error + Send + Sync + Unpin);
    implements!(tindra::Explanation: Clone + Debug + Display + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::JobHandle<u64>: Debug + Future + Send + Sync + Unpin);
    implements!(tindra::JobId: Clone + Copy + Debug + Display + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::JobOutcome<u64>: Debug + actix::Message + Send + Sync + Unpin);
    implements!(tindra::JobProgress: Clone + Copy + Debug + actix::Message + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::Json<u64>: Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Deref + DerefMut + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::Partitioner<u64>: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra::Plans: Clone + Debug + Default + Send + Sync + Unpin);
    implements!(tindra::PoolOptions: Clone + Debug + Default + PartialEq + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::Progress: Clone + Copy + Debug + Default + PartialEq + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::RecordStream<u64>: Debug + Send + Unpin);
    implements!(tindra::Records<u64>: Debug + FusedIterator + Unpin);
    implements!(tindra::ShuffleId: Clone + Copy + Debug + Display + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::Shutdown: Debug + Future + Send + Sync + Unpin);
    implements!(tindra::StageId: Clone + Copy + Debug + Display + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::TaskContext: Clone + Debug + Unpin);
    implements!(tindra::TaskId: Clone + Copy + Debug + Display + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra::WorkerId: Clone + Copy + Debug + Display + PartialEq + Eq + PartialOrd + Ord + Hash + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra_ui::Ui: Clone + Debug + Send + Sync + Unpin);
    implements!(tindra_eventloop::Fault<std::fmt::Error>: Debug + Display + std::error::Error + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra_eventloop::StartError: Debug + Display + std::error::Error + Send + Sync + Unpin);
    implements!(tindra_eventloop::Closed: Clone + Debug + Display + PartialEq + Eq + std::error::Error + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    implements!(tindra_eventloop::EventLoop<u64>: Debug + Send + Sync + Unpin);
    implements!(tindra_eventloop::Poster<u64>: Clone + Debug + Send + Sync + Unpin);
}
