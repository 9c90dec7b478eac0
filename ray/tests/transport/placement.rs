//! Which workers a driver has, what it asks of Ray for them, and their memory.

use std::env;
use std::process::Command;
use std::time::Duration;

use tindra_executor::transport::ClusterEvent;
use tindra_ray::Options;
use tindra_scheduler_actor::backend::WorkerLoss;

use crate::driver::Driver;
use crate::nodes::{self, Node};

/// Waits until Ray's head would tell its autoscaler of these figures, which `await_load.py` names.
#[track_caller]
fn await_load(figures: &[&str]) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/await_load.py");
    let mut python = Command::new(env::var_os("TINDRA_PYTHON").unwrap());
    assert!(python.arg(script).args(figures).status().unwrap().success());
}

/// What a script prints, which has the bridge's `Placement` and no cluster.
fn ask_placement(script: &str) -> String {
    let script = format!("from tindra_placement import Placement\n{script}");
    let mut python = Command::new(env::var_os("TINDRA_PYTHON").unwrap());
    python.args(["-B", "-c", &script]).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/bridge"));
    String::from_utf8(python.output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn reserved_workers_ask_for_nodes_and_leave_them_idle_while_there_is_no_job() {
    nodes::on_two_nodes(|| {
        let (reserved_cpus, max_workers, idle_time) =
            (Some(1), Some(3), Some(Duration::from_secs(1)));
        let (driver, first) = Driver::connect::<2>(&Options {
            reserved_cpus,
            max_workers,
            idle_time,
            scratch_root: None,
        });
        *driver.is_busy.lock() = true;
        assert_ne!(driver.host(first[0]), driver.host(first[1]));
        await_load(&["waiting_cpus=1", "idle_nodes=0"]);
        let added = Node::add();
        assert_eq!(driver.node(driver.joined()), added);

        *driver.is_busy.lock() = false;
        for event in [(); 3].map(|()| driver.event()) {
            let ClusterEvent::Lost(_, WorkerLoss::Removed, why) = event else {
                panic!("{event:?}")
            };
            assert!(why.contains("no job"), "{why}");
        }
        // A driver tells its workers of each other's loss, which is no sign of a job.
        first.iter().for_each(|worker| driver.cluster.send(*worker, "too late".into()));
        await_load(&["waiting_cpus=0", "idle_nodes=3"]);
        assert!(driver.events.try_recv().is_err());

        *driver.is_busy.lock() = true;
        assert_eq!([(); 3].map(|()| driver.member(driver.joined()).slots), [1; 3]);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_driver_that_is_silent_for_longer_than_its_idle_time_keeps_its_workers() {
    nodes::on_two_nodes(|| {
        let idle_for = |seconds| Options {
            max_workers: Some(1),
            idle_time: Some(Duration::from_secs(seconds)),
            ..Options::default()
        };
        let (silent, [worker]) = Driver::connect(&idle_for(1));
        let mut is_busy = silent.is_busy.lock();
        let (idle, [released]) = Driver::connect(&idle_for(2));
        idle.lost(released, WorkerLoss::Removed);
        *is_busy = true;
        drop(is_busy);
        assert!(nodes::is_running(silent.pid(worker)));
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_node_that_is_added_for_a_waiting_worker_does_not_make_the_driver_ask_for_another() {
    let script = "node = {'NodeID': 'here', 'Resources': {'CPU': 8}}
placement = Placement({'reserved_cpus': 4, 'max_workers': None}, 'here')
print(placement.wanted([node] * 2), placement.wanted([node] * 3), end='')";
    assert_eq!(ask_placement(script), "4 4");
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_limited_number_of_workers_is_kept_up_on_other_nodes() {
    nodes::on_two_nodes_with(&[("TINDRA_SILENCE_SECONDS", "4")], || {
        let (driver, [first]) =
            Driver::connect(&Options { max_workers: Some(1), ..Options::default() });
        await_load(&["waiting_cpus=0", "idle_nodes=1"]);
        let frozen = driver.node(first);
        frozen.freeze();
        driver.lost(first, WorkerLoss::Removed);
        assert_ne!(driver.node(driver.joined()), frozen);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn no_copy_of_the_program_stays_for_a_later_worker_to_fetch_from_a_frozen_node() {
    nodes::on_two_nodes(|| {
        let _running = Driver::on_both_nodes();
        await_load(&["stored_bytes=0"]);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_driver_whose_workers_fit_no_node_starts_without_any_and_asks_for_one() {
    nodes::on_two_nodes(|| {
        let (_driver, []) =
            Driver::connect(&Options { reserved_cpus: Some(4), ..Options::default() });
        await_load(&["waiting_cpus=4", "idle_nodes=2"]);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn memory_shares_leave_out_rays_store_and_add_up_to_one_on_each_node() {
    nodes::on_two_nodes(|| {
        let (driver, [worker, _]) = Driver::on_both_nodes();
        for share in [driver.memory, driver.member(worker).memory] {
            assert!(share.set_aside == 1 << 30 && share.offered.is_some() && share.fraction == 1.0);
        }
    });
    // The test cluster's driver has a node without CPUs, so the other cases are put to the rule itself.
    let script = "node = {'NodeID': 'here', 'Resources': {'CPU': 8}}
for cpus, driver in [(None, 'here'), (2, 'here'), (2, 'there'), (9, 'here')]:
    placement = Placement({'reserved_cpus': cpus, 'max_workers': None}, driver)
    total = placement.room_on([node]) * placement.worker_memory(node)['fraction']
    print(total + (placement.driver_memory(node)['fraction'] if driver == 'here' else 0), end=' ')";
    assert_eq!(ask_placement(script), "1.0 1.0 1.0 1.0 ");
}
