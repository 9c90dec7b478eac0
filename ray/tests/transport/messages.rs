//! Messages and map outputs while no process fails.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use bytes::Bytes;
use tindra_lineage::TaskId;

use crate::driver::Driver;
use crate::echo::{SHUFFLE, contents};
use crate::nodes::{self, Node};

fn port_of(address: &str) -> u16 {
    address.split(' ').nth(2).unwrap().parse().unwrap()
}

fn messages_arrive_whole_and_in_order_whatever_a_worker_prints() {
    let (driver, [worker, other]) = Driver::on_both_nodes();
    assert_ne!(driver.host(worker), driver.host(other));
    assert_eq!(driver.ask(worker, "chatter"), r#"read """#);
    assert_eq!(driver.ask(worker, "child"), "true");

    let size = |n| if n % 5_000 == 1 { 9 << 20 } else { n as usize % 40 };
    let messages: Vec<Bytes> = (0..20_000).map(|n| contents(n << 8, size(n))).collect();
    messages.iter().for_each(|message| driver.cluster.send(worker, message.clone()));
    assert!(messages.iter().all(|message| driver.message(worker) == message));
}

fn outputs_are_readable_by_bucket_until_release_and_drivers_keep_apart() {
    let ((driver, [writer, reader]), (other, [theirs, _])) =
        (Driver::on_both_nodes(), Driver::on_both_nodes());
    let has_port = port_of(&driver.member(writer).store.0) != 0;
    assert_eq!(has_port, env::var_os("TINDRA_OWN_PORTS").is_none());
    for order in ["put 1 8", "put 2 100", "put 3 5000000", "put 5 700000", "put 6 100"] {
        assert_eq!(driver.ask(writer, order), "stored");
    }
    assert_eq!(other.ask(theirs, "put 2 55"), "stored");
    let file = Path::new(&driver.ask(writer, "outputs")).join(format!("{}/6", SHUFFLE.0));
    let mut damaged = fs::read(&file).unwrap();
    damaged[8 * 100 + 8] ^= 1;
    fs::write(&file, damaged).unwrap();
    for worker in [writer, reader] {
        let sizes = driver.get(worker, "3 1 4 2 5 6 5", writer);
        assert_eq!(sizes, "5000000 8 lost 100 700000 lost 700000");
    }
    driver.cluster.release(SHUFFLE, Some(&[TaskId(2), TaskId(9)]));
    nodes::eventually("one is gone", || driver.get(reader, "2 1", writer) == "lost 8");
    driver.cluster.release(SHUFFLE, None);
    nodes::eventually("all are gone", || !file.parent().unwrap().exists());

    let pids = [writer, reader].map(|worker| driver.pid(worker));
    driver.cluster.shut_down();
    nodes::eventually("its workers are gone", || !pids.into_iter().any(nodes::is_running));
    assert!(driver.events.try_recv().is_err());
    assert_eq!(other.get(theirs, "2", theirs), "55");
    drop(other);
    nodes::eventually("all is tidy", || Node::all().iter().all(|n| n.leftovers().is_empty()));
}

fn all_that_crosses() {
    messages_arrive_whole_and_in_order_whatever_a_worker_prints();
    outputs_are_readable_by_bucket_until_release_and_drivers_keep_apart();
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn messages_and_outputs_cross_the_nodes_own_ports() {
    nodes::on_two_nodes(all_that_crosses);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn messages_and_outputs_cross_rays_calls_where_nodes_may_have_no_ports() {
    nodes::on_two_nodes_with(&[("TINDRA_OWN_PORTS", "0")], all_that_crosses);
}

#[test]
#[ignore = "needs ray/with-cluster.sh and openssl"]
fn where_ray_encrypts_nothing_goes_round_it() {
    if env::var_os("RAY_USE_TLS").is_some() {
        return nodes::on_two_nodes(|| {
            let (driver, [writer, reader]) = Driver::on_both_nodes();
            assert!([writer, reader].iter().all(|it| port_of(&driver.member(*it).store.0) == 0));
            driver.ask(writer, "put 1 300000");
            assert_eq!(driver.get(reader, "1", writer), "300000");
        });
    }
    let _turn = nodes::take_turn();
    let keys = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=ray \
                   -addext subjectAltName=IP:127.0.0.1,DNS:localhost";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(&keys).output();
    assert!(made.unwrap().status.success());
    let again = nodes::own_test(thread::current().name().unwrap());
    let mut cluster = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/with-cluster.sh"));
    cluster.arg(again.get_program()).args(again.get_args()).env("RAY_USE_TLS", "1");
    for (name, file) in
        [("SERVER_KEY", "key"), ("SERVER_CERT", "certificate"), ("CA_CERT", "certificate")]
    {
        cluster.env(format!("RAY_TLS_{name}"), keys.path().join(file));
    }
    nodes::assert_passes(cluster);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_nodes_port_answers_only_those_who_have_its_secret() {
    nodes::on_two_nodes(|| {
        let (driver, [worker, _]) = Driver::on_both_nodes();
        let address = driver.member(worker).store.0;
        let is_answered = |secret: &str| {
            let host = address.split(' ').nth(1).unwrap();
            let mut stream = TcpStream::connect((host, port_of(&address))).unwrap();
            stream.write_all(&[secret.as_bytes(), b"b", &[0; 16]].concat()).unwrap();
            stream.read_exact(&mut [0]).is_ok()
        };
        assert!(is_answered(address.rsplit(' ').next().unwrap()) && !is_answered(&"0".repeat(32)));
    });
}
