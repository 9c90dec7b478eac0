//! An engine on a system that will not start as many threads as it asks for.

use std::env;
use std::process::Command;

use rustix::process::{Resource, Rlimit, Uid, getrlimit, getuid, setrlimit};
use tindra::{Engine, ErrorKind};

const IN_CHILD: &str = "TINDRA_TEST_THREAD_LIMITS";

fn limit_threads(most: Option<u64>) {
    setrlimit(Resource::Nproc, Rlimit { current: most, ..getrlimit(Resource::Nproc) }).unwrap();
}

fn assert_jobs_run(engine: &Engine) {
    let sorted = engine.range(0..200_000, 8).sort_by(|n| u64::MAX - n);
    let submit = |pool: u64| sorted.sum().pool(pool.to_string()).submit().unwrap();
    let jobs: Vec<_> = (0..4).map(submit).collect();
    assert_eq!(sorted.collect().wait().unwrap()[0], 199_999);
    jobs.into_iter().for_each(|job| assert_eq!(job.wait().unwrap(), 199_999 * 100_000));
}

#[test]
fn an_engine_fails_to_build_or_goes_on_with_the_threads_that_it_has() {
    // The limit is for a whole process.
    if env::var_os(IN_CHILD).is_none() {
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child.arg("thread_limits::").env(IN_CHILD, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        return assert!(said.contains("1 passed") && output.stderr.is_empty(), "{output:?}");
    }
    // It does not bind root. The threads that this one starts inherit its user.
    if getuid().is_root() {
        rustix::thread::set_thread_uid(Uid::from_raw(54_321)).unwrap();
    }
    let (usual, build) =
        (getrlimit(Resource::Nproc).current, || Engine::builder().threads(4).build());
    for most in 0..8 {
        limit_threads(Some(most));
        match build() {
            Ok(engine) => {
                assert!(most > 0, "the limit does not bind");
                assert_jobs_run(&engine);
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Io);
                assert!(error.message().contains("cannot start a thread"), "{error}");
            }
        }
    }
    limit_threads(usual);
    let engine = build().unwrap();
    limit_threads(Some(0));
    assert_jobs_run(&engine);
}
