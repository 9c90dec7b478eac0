//! The builder's settings reach Ray and its workers.

use std::hint::black_box;
use std::time::Duration;
use std::{fs, thread};

use tindra::{Dataset, Engine, EngineBuilder, plan};

use crate::nodes::{self, Node, eventually, on_two_nodes};

fn on_ray() -> EngineBuilder {
    Engine::builder().ray(nodes::address(), crate::plans())
}

fn depth(n: u64) -> u64 {
    let frame = black_box([0_u8; 1000]);
    if n == 0 { 0 } else { depth(n - 1) + 1 + u64::from(frame[0]) }
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn the_budget_the_stack_size_and_the_scratch_folder_hold_on_ray() {
    on_two_nodes(|| {
        let scratch = tempfile::tempdir().unwrap();
        let engine = on_ray().stack_size(256 << 20).scratch_dir(scratch.path()).build().unwrap();
        let budget = |engine: &Engine| engine.status().memory().limit();
        assert!(
            budget(&engine) <= budget(&Engine::new().unwrap()) - (1 << 29),
            "Ray's store has 1 GiB"
        );
        let shuffles = || {
            let stores = fs::read_dir(scratch.path()).unwrap().map(|it| it.unwrap().path());
            let children = stores.flat_map(|store| fs::read_dir(store).unwrap());
            children.flatten().filter(|child| child.path().is_dir()).count()
        };
        let depths =
            plan!(|engine| engine.range(0..4, 4).map(|_| depth(20_000)).repartition(2).boxed());
        assert_eq!(depths.collect().wait().unwrap(), [20_000; 4]);
        assert!(shuffles() > 0);
        drop(depths);
        eventually("the shuffle is deleted", || shuffles() == 0);
    });
}

#[test]
fn numbers_of_cpus_and_workers_that_make_no_sense_are_refused() {
    for number in [0, usize::MAX] {
        for builder in
            [Engine::builder().reserve_cpus(number), Engine::builder().max_workers(number)]
        {
            assert_eq!(builder.build().unwrap_err().kind(), tindra::ErrorKind::Invalid);
        }
    }
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn the_parallelism_counts_reserved_workers_that_have_yet_to_come() {
    on_two_nodes(|| {
        assert_eq!(on_ray().reserve_cpus(8).build().unwrap().parallelism(), 8);
        assert_eq!(on_ray().reserve_cpus(8).max_workers(3).build().unwrap().parallelism(), 24);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn released_workers_return_for_the_next_job_and_stay_while_a_silent_one_runs() {
    on_two_nodes(|| {
        let builder = on_ray().reserve_cpus(1).max_workers(1).release_idle_workers(Duration::ZERO);
        let engine = builder.build().unwrap();
        let has_worker = || Node::all().iter().any(|node| !node.leftovers().is_empty());
        let sums = plan!(|engine| {
            engine.range(0..100, 4).map(|n| (n % 2, n)).reduce_by_key(|a, b| a + b).values().cache()
        });
        assert_eq!(sums.sum().wait().unwrap(), 4950);
        eventually("the worker is given back", || !has_worker());

        // For longer than the bridge would keep a worker that it hears nothing of.
        let slow = plan!(|engine, sums: Dataset<u64>| {
            let slowly = |sum| {
                thread::sleep(Duration::from_secs(2));
                sum
            };
            sums.coalesce(1).map(slowly).sum()
        });
        assert_eq!(slow.timeout(nodes::PATIENCE).wait().unwrap(), 4950);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_record_and_a_broadcast_far_larger_than_a_frame_arrive_whole() {
    on_two_nodes(|| {
        let engine = on_ray().build().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let text: String = (0..9_000_000).map(|_| random.alphanumeric()).collect();
        let shared = engine.broadcast(text.clone());
        let copies = plan!(|engine, shared: tindra::Broadcast<String>| {
            engine.range(0..2, 2).map(move |_| String::clone(&shared)).repartition(2).collect()
        });
        assert!(copies.wait().unwrap() == [text.clone(), text]);
    });
}
