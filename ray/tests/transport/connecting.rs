//! Each way of failing to connect has its own message. Each runs in a process of its own, since the
//! settings are environment variables.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::{env, fs, thread};

use tindra_executor::transport::ClusterEvent;

use crate::driver::Driver;
use crate::nodes;

#[test]
#[ignore = "run in a process of its own by other tests"]
fn reporting_driver() {
    let Some(address) = env::var("CONNECT_TO").ok().or_else(|| {
        // As a worker, this stands for a program that never calls `worker_port`.
        env::var("TINDRA_WORKER_SOCKET").is_ok().then(nodes::address)
    }) else {
        return;
    };
    let (sender, events) = mpsc::channel();
    let cluster = tindra_ray::connect(&address, &tindra_ray::Options::default())
        .and_then(|connection| connection.listen(move |event| drop(sender.send(event)), || false));
    let why = match &cluster {
        Err(error) => error.to_string(),
        Ok(_) => loop {
            if let ClusterEvent::Broken(why) = events.recv_timeout(nodes::PATIENCE).unwrap() {
                break why;
            }
        },
    };
    eprintln!("{why}");
}

#[test]
#[ignore = "the entry of worker processes"]
fn short_lived_worker() {
    drop(tindra_ray::worker_port());
}

#[track_caller]
fn assert_refused(address: &str, settings: &[(&str, &str)], expected: &[&str]) -> String {
    let mut driver = nodes::own_test("connecting::reporting_driver");
    let output = driver.env("CONNECT_TO", address).envs(settings.iter().copied()).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && expected.iter().all(|part| said.contains(part)), "{said}");
    said + &String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_missing_or_false_python_is_named_with_the_remedy() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    for python in ["/no/such/python", "false", "echo"] {
        assert_refused(&address, &[("TINDRA_PYTHON", python)], &[python, "set TINDRA_PYTHON"]);
    }
}

#[test]
fn a_bad_setting_is_refused() {
    assert_refused("", &[("TINDRA_OWN_PORTS", "no")], &["`no`", "0 or 1"]);
    assert_refused("", &[("TINDRA_SILENCE_SECONDS", "8s")], &["`8s`", "a whole number"]);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_python_without_ray_is_named_with_the_remedy() {
    let venv = tempfile::tempdir().unwrap();
    let mut make = Command::new(env::var_os("TINDRA_PYTHON").unwrap());
    assert!(
        make.args(["-m", "venv", "--without-pip"]).arg(venv.path()).status().unwrap().success()
    );
    let python = venv.path().join("bin/python").display().to_string();
    let expected = [&*python, "no usable Ray", "pip install"];
    assert_refused(&nodes::address(), &[("TINDRA_PYTHON", &python)], &expected);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_wrong_address_is_named_with_the_remedy() {
    for address in ["", "local", "127.0.0.1", "127.0.0.1:99999", "ray://127.0.0.1:1"] {
        assert_refused(address, &[], &["is not a Ray address", "HOST:PORT"]);
    }
    let not_ray = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = not_ray.local_addr().unwrap().to_string();
    assert_refused(&address, &[], &["nothing answers", &address, "HOST:PORT"]);
    drop(not_ray.accept());
    thread::scope(|scope| {
        let answer = || {
            let (mut caller, _) = not_ray.accept().unwrap();
            caller.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
            caller
        };
        let server = scope.spawn(answer);
        assert_refused(&address, &[], &["is not a Ray head", &address, "HOST:PORT"]);
        server.join().unwrap();
    });

    // The near end of a connection is a port that is ours, and on which nothing listens.
    let held = TcpStream::connect(&address).unwrap();
    let address = held.local_addr().unwrap().to_string();
    assert_refused(&address, &[], &["nothing answers", &address, "HOST:PORT"]);
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_wrong_or_missing_token_is_reported_and_never_shown() {
    let right = fs::read_to_string(env::var_os("RAY_AUTH_TOKEN_PATH").unwrap()).unwrap();
    let wrong = "0123456789abcdef-not-the-token";
    for setting in [("RAY_AUTH_TOKEN", wrong), ("RAY_AUTH_MODE", "disabled")] {
        let said = assert_refused(&nodes::address(), &[setting], &["token", "RAY_AUTH_TOKEN_PATH"]);
        assert!(!said.contains(wrong) && !said.contains(&right));
    }
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_program_that_will_not_stay_a_worker_is_given_up_on() {
    nodes::on_two_nodes(|| {
        for (entry, expected) in [
            ("no_such_test", ["exited with status 0 without becoming a worker", "`main`"]),
            ("connecting::reporting_driver", ["without becoming a worker", "driver"]),
            ("connecting::short_lived_worker", ["5 workers in a row died", "status 0"]),
        ] {
            let args = nodes::own_test_args(entry);
            assert_refused(&nodes::address(), &[("TINDRA_WORKER_ARGS", &args)], &expected);
        }
    });
}

#[test]
#[ignore = "run in a process of its own by other tests"]
fn replaced_driver() {
    if env::var_os("REPLACE").is_some() {
        let path = env::current_exe().unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, "the next release").unwrap();
        let (driver, [worker, _]) = Driver::on_both_nodes();
        eprintln!(
            "{}",
            fs::read_link(format!("/proc/{}/exe", driver.pid(worker))).unwrap().display()
        );
    }
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_program_whose_file_has_been_replaced_sends_the_one_that_it_runs() {
    nodes::on_two_nodes(|| {
        let folder = tempfile::tempdir().unwrap();
        let copy = folder.path().join("service");
        fs::copy(env::current_exe().unwrap(), &copy).unwrap();
        let args = nodes::own_test_args("connecting::replaced_driver");
        let output = Command::new(copy).args(args.split(' ')).env("REPLACE", "1").output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && said.ends_with("/bin/service\n"), "{said}");
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn ray_takes_the_bridges_limit_on_waiting_for_the_head() {
    let script = "import tindra_bridge; tindra_bridge.configure(True); import ray; \
                  print(ray._private.ray_constants.GCS_SERVER_REQUEST_TIMEOUT_SECONDS)";
    let mut python = Command::new(env::var_os("TINDRA_PYTHON").unwrap());
    python.args(["-B", "-c", script]).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/bridge"));
    assert_eq!(String::from_utf8(python.output().unwrap().stdout).unwrap(), "10\n");
}
