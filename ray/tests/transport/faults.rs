//! Workers, nodes and drivers that die, freeze or come late.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::{env, fs, thread};

use tindra_executor::transport::ClusterEvent;
use tindra_scheduler_actor::backend::WorkerLoss::{Crashed, Removed};

use crate::driver::Driver;
use crate::nodes::{self, Node};

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn outputs_outlive_crashed_and_frozen_workers_but_not_their_node() {
    nodes::on_two_nodes(|| {
        let (driver, [first, reader]) = Driver::on_both_nodes();
        driver.ask(first, "put 1 300000");
        let litter = driver.ask(first, "litter");

        driver.order(first, "abort");
        let why = driver.lost(first, Crashed);
        assert!(why.contains("signal 6") && why.contains("famous last words"), "{why}");
        let second = driver.joined();
        assert_eq!(driver.host(second), driver.host(first));
        assert!(!Path::new(&litter).exists());
        driver.cluster.send(first, "dropped".into());

        let pid = driver.pid(second);
        nodes::signal(pid, "STOP");
        assert!(driver.lost(second, Crashed).contains("silent"));
        let third = driver.joined();
        assert!(!nodes::is_running(pid));
        assert_eq!(driver.get(reader, "1", first), "300000");

        driver.node(third).kill();
        for worker in [first, second, third] {
            driver.lost(worker, Removed);
        }
        assert_eq!(driver.get(reader, "1", first), "unreachable");

        let added = Node::add();
        let fourth = driver.joined();
        assert!([first, reader].iter().all(|old| driver.host(*old) != driver.host(fourth)));
        assert_eq!(driver.node(fourth), added);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_read_from_a_frozen_node_ends_and_the_node_returns_once_thawed() {
    nodes::on_two_nodes_with(&[("TINDRA_SILENCE_SECONDS", "4")], || {
        let (driver, [writer, reader]) = Driver::on_both_nodes();
        driver.ask(writer, "put 1 300000");
        let (node, pid) = (driver.node(writer), driver.pid(writer));
        node.freeze();
        nodes::eventually("the worker is stopped", || {
            fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
        });

        driver.order(reader, &driver.getting("1", writer));
        assert_ne!(driver.node(reader), node, "a waiting read delays no message");
        assert!(driver.lost(writer, Removed).contains("silent"));
        assert_eq!(driver.message(reader), "unreachable");

        node.thaw();
        let successor = driver.joined();
        assert_eq!((driver.node(successor), driver.host(successor)), (node, driver.host(writer)));
        nodes::eventually("the old worker is gone", || !nodes::is_running(pid));
    });
}

#[test]
#[ignore = "run in a process of its own by other tests"]
fn doomed_driver() {
    if env::var_os("DOOMED").is_none() {
        return;
    }
    let (driver, workers) = Driver::on_both_nodes();
    for worker in workers {
        driver.ask(worker, "put 1 300000");
        driver.ask(worker, "litter");
        eprintln!("{}", driver.pid(worker));
    }
    if let ClusterEvent::Broken(why) = driver.event() {
        eprintln!("{why}");
    }
    thread::sleep(nodes::PATIENCE);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn even_frozen_workers_and_their_files_go_with_their_driver_or_its_bridge() {
    nodes::on_two_nodes(|| {
        for kill_bridge in [false, true] {
            let mut command = nodes::own_test("faults::doomed_driver");
            command.env("DOOMED", "1").stdout(Stdio::null()).stderr(Stdio::piped());
            let mut driver = command.spawn().unwrap();
            let mut lines =
                BufReader::new(driver.stderr.take().unwrap()).lines().map(Result::unwrap);
            let pids: [u32; 2] = [(); 2].map(|()| lines.next().unwrap().parse().unwrap());
            assert!(Node::all().iter().all(|node| !node.leftovers().is_empty()));
            nodes::signal(pids[0], "STOP");

            if kill_bridge {
                nodes::signal(nodes::children(driver.id())[0], "KILL");
                assert!(lines.next().unwrap().contains("the bridge to Ray stopped"));
            }
            driver.kill().unwrap();
            driver.wait().unwrap();
            nodes::eventually("the workers are gone", || !pids.into_iter().any(nodes::is_running));
            nodes::eventually("all is tidy", || {
                Node::all().iter().all(|n| n.leftovers().is_empty())
            });
        }
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn the_folder_that_a_node_had_before_it_was_switched_off_goes_when_a_worker_starts_there() {
    nodes::on_two_nodes(|| {
        let (driver, [worker, _]) = Driver::on_both_nodes();
        driver.ask(worker, "put 1 8");
        let outputs = driver.ask(worker, "outputs");
        let old = format!("{}-old", Path::new(&outputs).parent().unwrap().display());
        fs::create_dir(&old).unwrap();
        fs::write(format!("{old}/lock"), "").unwrap();
        let _next = Driver::on_both_nodes();
        nodes::eventually("it is gone", || !Path::new(&old).exists());
        assert_eq!(driver.get(worker, "1", worker), "8");
    });
}
