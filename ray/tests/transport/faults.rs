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
fn blocks_outlive_crashed_and_frozen_workers_but_not_their_node() {
    nodes::on_two_nodes(|| {
        let driver = Driver::connect();
        let [first, reader] = driver.workers;
        driver.ask(first, "put 1 300000");
        driver.ask(first, "put 2 300000");
        let litter = driver.ask(first, "litter");

        driver.order(first, "abort");
        let why = driver.lost(first, Crashed);
        assert!(why.contains("signal 6") && why.contains("famous last words"), "{why}");
        let (second, host) = driver.joined();
        assert!(!driver.workers.contains(&second) && host == driver.hosts[0]);
        assert!(!Path::new(&litter).exists());
        driver.cluster.send(first, "dropped".into());

        let pid = driver.pid(second);
        nodes::signal(pid, "STOP");
        assert!(driver.lost(second, Crashed).contains("silent"));
        let (third, _) = driver.joined();
        assert!(!nodes::is_running(pid));
        driver.share(reader, &[1, 2]);
        assert_eq!(driver.ask(reader, "get 1"), "300000");

        driver.node(third).kill();
        for worker in [first, second, third] {
            driver.lost(worker, Removed);
        }
        assert_eq!(driver.ask(reader, "get 2"), "lost");

        let added = Node::add();
        let (fourth, host) = driver.joined();
        assert!(!driver.hosts.contains(&host));
        assert_eq!(driver.node(fourth), added);
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_read_from_a_frozen_node_ends_and_the_node_returns_once_thawed() {
    nodes::on_two_nodes(|| {
        let driver = Driver::connect();
        let [writer, reader] = driver.workers;
        driver.ask(writer, "put 1 300000");
        let (node, pid) = (driver.node(writer), driver.pid(writer));
        node.freeze();
        nodes::eventually("the worker is stopped", || {
            fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
        });

        driver.share(reader, &[1]);
        driver.order(reader, "get 1");
        assert_ne!(driver.node(reader), node, "a waiting read delays no message");
        assert!(driver.lost(writer, Removed).contains("silent"));
        assert_eq!(driver.message(reader), "lost");

        node.thaw();
        let (successor, host) = driver.joined();
        assert_eq!((driver.node(successor), host), (node, driver.hosts[0].clone()));
        nodes::eventually("the old worker is gone", || !nodes::is_running(pid));
    });
}

#[test]
#[ignore = "run in a process of its own by other tests"]
fn doomed_driver() {
    if env::var_os("DOOMED").is_none() {
        return;
    }
    let driver = Driver::connect();
    for worker in driver.workers {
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
