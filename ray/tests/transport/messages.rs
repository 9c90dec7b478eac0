//! Messages and blocks while nothing fails.

use bytes::Bytes;

use crate::driver::Driver;
use crate::echo::{block, contents};
use crate::nodes::{self, Node};

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn messages_arrive_whole_and_in_order_whatever_a_worker_prints() {
    nodes::on_two_nodes(|| {
        let driver = Driver::connect();
        assert_ne!(driver.hosts[0], driver.hosts[1]);
        let worker = driver.workers[0];
        assert_eq!(driver.ask(worker, "chatter"), r#"read """#);
        assert_eq!(driver.ask(worker, "child"), "true");

        let size = |n| if n % 5_000 == 1 { 9 << 20 } else { n as usize % 40 };
        let messages: Vec<Bytes> = (0..20_000).map(|n| contents(n << 8, size(n))).collect();
        messages.iter().for_each(|message| driver.cluster.send(worker, message.clone()));
        assert!(messages.iter().all(|message| driver.message(worker) == message));
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn blocks_are_readable_from_sharing_until_release_and_drivers_keep_apart() {
    nodes::on_two_nodes(|| {
        let (driver, other) = (Driver::connect(), Driver::connect());
        let [writer, reader] = driver.workers;
        for order in ["put 1 0", "put 2 100", "put 3 5000000"] {
            assert_eq!(driver.ask(writer, order), "stored");
        }
        assert_eq!(other.ask(other.workers[0], "put 2 55"), "stored");
        assert_eq!(driver.ask(reader, "get 2"), "lost");
        for worker in [writer, reader] {
            driver.share(worker, &[1, 2, 3, 4]);
            assert_eq!(driver.ask(worker, "get 3 1 4 2 3"), "5000000 0 lost 100 5000000");
        }
        driver.cluster.release(vec![block(2), block(9)]);
        assert_eq!(driver.ask(reader, "get 2 3"), "lost 5000000");

        let pids = driver.workers.map(|worker| driver.pid(worker));
        driver.cluster.shut_down();
        nodes::eventually("its workers are gone", || !pids.into_iter().any(nodes::is_running));
        assert!(driver.events.try_recv().is_err());
        other.share(other.workers[1], &[2]);
        assert_eq!(other.ask(other.workers[1], "get 2"), "55");
        drop(other);
        nodes::eventually("all is tidy", || Node::all().iter().all(|n| n.leftovers().is_empty()));
    });
}
