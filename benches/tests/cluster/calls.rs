//! A limit holds across worker processes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io, process};

use tindra::services::Limit;
use tindra::{Action, Engine, Plans};

use crate::nodes::{self, on_two_nodes};

pub fn add_plans(plans: Plans) -> Plans {
    plans.with(calls_in_flight).provide("process", || async { Ok(process::id()) })
}

/// Each call keeps a file in `folder`, and gives its process and how many files it saw.
fn calls_in_flight(
    engine: &Engine,
    (limit, folder): (Limit, PathBuf),
) -> Action<Vec<(u32, usize)>> {
    let process = engine.resource::<u32>("process");
    let call = |n: u64| async move {
        let own = folder.join(n.to_string());
        fs::write(&own, "")?;
        tokio::time::sleep(Duration::from_millis(10)).await;
        let listed: Vec<_> = fs::read_dir(&folder)?.collect::<io::Result<_>>()?;
        // A listing is no snapshot, but those that outlast it were all there at its end.
        let seen = listed.iter().filter(|file| file.path().exists()).count();
        fs::remove_file(own)?;
        Ok::<_, tindra::BoxError>((*process.get().await?, seen))
    };
    engine.range(0..400, 8).try_map_async(limit, call).collect()
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn two_workers_share_a_limit_and_each_makes_its_own_resource() {
    on_two_nodes(|| {
        let plans = crate::plans();
        let engine = Engine::builder().ray(nodes::address(), plans).build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let argument = (engine.limit().concurrency(3), folder.path().into());
        let answers = engine.plan(calls_in_flight, argument).wait().unwrap();
        let (processes, seen): (BTreeSet<_>, BTreeSet<_>) = answers.into_iter().unzip();
        assert_eq!((processes.len(), seen.last()), (2, Some(&3)));
    });
}
