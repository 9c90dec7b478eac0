//! The examples on Parquet. `benches/tpch/measure.py` checks `tpch` against DuckDB on generated data.

use serde::{Deserialize, Serialize};
use tindra::files::{Date, Fixed};
use tindra::{Engine, Files};

use crate::Folder;

#[derive(Serialize, Deserialize)]
struct Item {
    l_shipdate: Date,
    l_quantity: u8,
    l_extendedprice: Fixed<2>,
    l_discount: Option<f64>,
}

const ITEMS: &str = "l_shipdate,l_quantity,l_extendedprice,l_discount
1994-01-01,23,100.10,0.05
1994-01-01,24,7.00,0.07
1994-12-31,1,0.01,0.07
1995-01-01,1,7.00,
";

/// The same table as `csv/lineitem.csv`, and in parts as `parquet/lineitem`.
fn both_forms() -> Folder {
    let folder = Folder::with(&[]);
    let (csv, parquet) = (folder.0.path().join("csv"), folder.0.path().join("parquet/lineitem"));
    std::fs::create_dir(&csv)
        .and_then(|()| std::fs::write(csv.join("lineitem.csv"), ITEMS))
        .unwrap();
    let engine = Engine::new().unwrap();
    engine.read_csv::<Item>(Files::find(csv).unwrap()).write_parquet(parquet).wait().unwrap();
    folder
}

#[test]
fn report_gives_the_same_from_parquet_as_from_csv() {
    let folder = both_forms();
    let by_day = "key,count,sum\n1994-01-01,2,0.12\n1994-12-31,1,0.07\n1995-01-01,1,0\n";
    assert_eq!(folder.output("report --by l_shipdate --sum l_discount parquet"), by_day);
    for flags in ["--by l_quantity --sum l_extendedprice", "--by l_discount --sum l_quantity"] {
        let [from_parquet, from_csv] =
            ["parquet", "csv"].map(|it| folder.output(&format!("report {flags} {it}")));
        assert_eq!(from_parquet, from_csv);
    }
    folder.assert_refuses("report --by shop parquet", &["part-00000.parquet", "\"shop\""]);
}

#[test]
fn tpch_finds_a_table_in_either_form_and_says_which_it_lacks() {
    let folder = both_forms();
    for form in ["parquet", "csv"] {
        assert_eq!(folder.output(&format!("tpch --query 6 {form}")), "revenue\n5.0057\n");
    }
    folder.assert_refuses("tpch --query 13 csv", &["customer.parquet", "customer.csv"]);
}
