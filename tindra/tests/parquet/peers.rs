//! Files to and from other programs. `benches/with-peers.sh` installs those, and names its Python.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use bigdecimal::BigDecimal;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tindra::Files;
use tindra::files::{Condition, Date, Fixed};

use crate::writing::{Order, order};
use crate::{ENGINE, folder_with, read};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    id: i32,
    small: i64,
    name: Option<String>,
    share: f64,
    is_new: bool,
    price: Fixed<2>,
    wide: BigDecimal,
    day: Date,
    seen: DateTime<Utc>,
    blob: Vec<u8>,
    size: Size,
    place: Option<Place>,
    counts: BTreeMap<String, Option<i32>>,
    year: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    x: i32,
    tags: Vec<Option<String>>,
}

/// As `peers.py` has it.
fn sample(id: i32) -> Sample {
    let (n, few) = (i64::from(id), id as usize % 3);
    Sample {
        id,
        small: -n,
        name: (few != 0).then(|| format!("é{n}")),
        share: f64::from(id) / 8.0,
        is_new: n % 2 == 0,
        price: Fixed::from_units(n - 50),
        wide: format!("{n}000000000000000000.000001").parse().unwrap(),
        day: Date::from_unix_days(id - 1000).unwrap(),
        seen: DateTime::from_timestamp_micros((n - 9) * 1_000_000_000_001).unwrap(),
        blob: vec![0xff; few],
        size: if n % 2 == 0 { Size::Small } else { Size::Large },
        place: (n % 5 != 0)
            .then(|| Place { x: id, tags: [Some("t".into()), None][..few].to_vec() }),
        counts: [("a".into(), Some(id)), ("b".into(), None)].into_iter().take(few).collect(),
        year: 2024 + id as u16 / 2000,
    }
}

fn python(arguments: &[&str], folder: &Path) -> String {
    let python = env::var("TINDRA_PEERS_PYTHON").expect("run this under benches/with-peers.sh");
    let output = Command::new(python)
        .arg("tests/parquet/peers.py")
        .args(arguments)
        .arg(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs the peers"]
fn what_pyarrow_duckdb_polars_and_spark_write_is_read() {
    let folder = folder_with(&[]);
    python(&["write"], folder.path());
    let paths = fs::read_dir(folder.path()).unwrap().map(|child| child.unwrap().path());
    let paths = Vec::from_iter(
        paths.filter(|path| !path.file_name().unwrap().as_encoded_bytes().starts_with(b".")),
    );
    let leaps = read::<i64>(Files::find(folder.path().join(".leaps.parquet")).unwrap()).unwrap();
    assert_eq!(leaps, Vec::from_iter((0..1000).map(|n| n * 2_654_435_761 % (1 << 32))));
    assert_eq!(paths.len(), 17);
    for path in paths {
        let sorted = |files| {
            let mut rows = read::<Sample>(files).unwrap();
            rows.sort_by_key(|row| row.id);
            rows
        };
        let files = Files::find(&path).unwrap();
        assert!(sorted(files.clone()) == Vec::from_iter((0..3000).map(sample)), "{path:?}");
        let files = files
            .filter(Condition::within("price", -0.4..))
            .filter(Condition::within("seen", ..sample(2500).seen))
            .filter(Condition::within("name", String::from("é1")..))
            .filter(Condition::equals("year", 2024));
        assert!(
            sorted(files) == Vec::from_iter((10..2000).filter(|id| id % 3 != 0).map(sample)),
            "{path:?}"
        );
    }
}

#[test]
#[ignore = "needs the peers"]
fn pyarrow_and_duckdb_read_what_is_written() {
    let folder = folder_with(&[]);
    let orders = ENGINE.range(0..300, 2).map(order).union(ENGINE.range(0..0, 1).map(order));
    orders.write_parquet(folder.path().join("plain")).wait().unwrap();
    orders
        .map(|order| ("a/b é", order))
        .in_folders(["shop"])
        .write_parquet(folder.path().join("keyed"))
        .wait()
        .unwrap();
    for (engine, name) in
        ["pyarrow", "duckdb"].into_iter().flat_map(|it| [(it, "plain"), (it, "keyed")])
    {
        let parse = |line| {
            let mut row: Value = serde_json::from_str(line).unwrap();
            assert_eq!(row["shop"].as_str(), (name == "keyed").then_some("a/b é"));
            // JSON inside the file is text to them, and a list that was left out is a null.
            row["extra"] = serde_json::from_str(row["extra"].as_str().unwrap()).unwrap();
            row["items"] = row["items"].as_array().cloned().unwrap_or_default().into();
            let huge = format!("\"huge\":{}", row["huge"]);
            serde_json::from_str::<Order>(
                &row.to_string()
                    .replace(&huge, &format!("\"huge\":{}", row["huge"].as_str().unwrap())),
            )
            .unwrap()
        };
        let rows =
            Vec::from_iter(python(&["read", engine], &folder.path().join(name)).lines().map(parse));
        assert_eq!(rows, Vec::from_iter((0..300).map(order)), "{engine}, {name}");
    }
}
