//! A worker that obeys one-line orders, and echoes anything else.

use std::{env, fs, io, process, thread};

use bytes::Bytes;
use tindra_executor::transport::{Address, Port, Slice, Wanted};
use tindra_lineage::{ShuffleId, TaskId};

use crate::nodes::{self, Node};

pub const SHUFFLE: ShuffleId = ShuffleId(7);
/// Every output has a slice for each of these, twice over.
pub const BUCKETS: u32 = 4;

pub fn contents(number: u64, size: usize) -> Bytes {
    let mut bytes = number.to_le_bytes().repeat(size.div_ceil(8));
    bytes.truncate(size);
    bytes.into()
}

pub fn serve(port: &dyn Port) {
    thread::scope(|scope| {
        while let Some(message) = port.receive() {
            match message.strip_prefix(b"!") {
                Some(order) => {
                    let order = String::from_utf8(order.to_vec()).unwrap();
                    scope.spawn(move || port.send(obey(port, &order).into()));
                }
                None => port.send(message).unwrap(),
            }
        }
    });
}

fn obey(port: &dyn Port, order: &str) -> String {
    let (verb, rest) = order.split_once(' ').unwrap_or((order, ""));
    let (numbers, store) = rest.split_once('@').unwrap_or((rest, ""));
    let numbers: Vec<u64> = numbers.split_whitespace().map(|word| word.parse().unwrap()).collect();
    match verb {
        "pid" => process::id().to_string(),
        "outputs" => env::var("TINDRA_WORKER_OUTPUTS").unwrap(),
        "node" => Node::here().0.to_string(),
        "put" => put(port, numbers[0], numbers[1] as usize),
        "get" => get(port, &Address(store.into()), &numbers),
        "chatter" => {
            println!("{}", "out\0".repeat(100_000));
            eprintln!("{}", "err\0".repeat(100_000));
            format!("read {:?}", io::read_to_string(io::stdin()).unwrap())
        }
        "litter" => {
            let path = env::temp_dir().join("litter");
            fs::write(&path, "litter").unwrap();
            path.display().to_string()
        }
        // Were the child taken for a worker, it would wait for orders and never end.
        "child" => nodes::own_test("worker").status().unwrap().success().to_string(),
        "abort" => {
            eprintln!("famous last words");
            process::abort()
        }
        _ => panic!("unknown order {order}"),
    }
}

fn slice_contents(task: u64, number: u32, size: usize) -> Bytes {
    contents(task << 8 | u64::from(number), size)
}

fn put(port: &dyn Port, task: u64, size: usize) -> String {
    let mut slices = (0..2 * BUCKETS).map(|number| Slice {
        buckets: number % BUCKETS..=number % BUCKETS,
        head: Vec::new(),
        body: slice_contents(task, number, size),
    });
    port.put(SHUFFLE, TaskId(task), &mut slices).unwrap();
    "stored".into()
}

/// Reads the two middle buckets, and gives the size of each task's slices.
fn get(port: &dyn Port, store: &Address, tasks: &[u64]) -> String {
    let ids: Vec<_> = tasks.iter().copied().map(TaskId).collect();
    let wanted =
        Wanted { store, shuffle: SHUFFLE, tasks: &ids, buckets: 1..3, gives_up: &|| false };
    let mut found = vec![Some(Vec::new()); tasks.len()];
    let mut take = |at: usize, page: Option<Bytes>| match page {
        Some(page) => found[at].as_mut().unwrap().extend_from_slice(&page),
        None => found[at] = None,
    };
    if port.get(&wanted, &mut take).is_err() {
        return "unreachable".into();
    }
    let sizes = found.iter().zip(tasks).map(|(found, task)| {
        let Some(bytes) = found else { return "lost".into() };
        let size = bytes.len() / 4;
        let expected = [1, 2, BUCKETS + 1, BUCKETS + 2].map(|it| slice_contents(*task, it, size));
        if *bytes == expected.concat() { size.to_string() } else { "corrupt".into() }
    });
    sizes.collect::<Vec<_>>().join(" ")
}
