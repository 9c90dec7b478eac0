//! A worker that obeys one-line orders, and echoes anything else.

use std::{env, fs, io, process, thread};

use bytes::Bytes;
use tindra_executor::transport::{BlockId, Port};

use crate::nodes::{self, Node};

pub fn block(number: u64) -> BlockId {
    BlockId(number, 7)
}

pub fn contents(number: u64, size: usize) -> Bytes {
    let mut bytes = number.to_le_bytes().repeat(size.div_ceil(8));
    bytes.truncate(size);
    bytes.into()
}

pub fn serve(port: &impl Port) {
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

fn obey(port: &impl Port, order: &str) -> String {
    let (verb, rest) = order.split_once(' ').unwrap_or((order, ""));
    let numbers: Vec<u64> = rest.split_whitespace().map(|word| word.parse().unwrap()).collect();
    match verb {
        "pid" => process::id().to_string(),
        "node" => Node::here().0.to_string(),
        "put" => {
            port.put(block(numbers[0]), contents(numbers[0], numbers[1] as usize)).unwrap();
            "stored".into()
        }
        "get" => {
            let blocks: Vec<_> = numbers.iter().copied().map(block).collect();
            let found = port.get(&blocks).unwrap();
            let sizes = found.iter().zip(numbers).map(|(found, number)| match found {
                Some(bytes) if *bytes == contents(number, bytes.len()) => bytes.len().to_string(),
                Some(_) => "corrupt".into(),
                None => "lost".into(),
            });
            sizes.collect::<Vec<_>>().join(" ")
        }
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
