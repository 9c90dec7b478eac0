//! The readers that lend their records, and Parquet.

use serde::{Deserialize, Serialize};
use tindra::files::{Borrowing, Compression, Condition, Date, Fixed, Lent, Lines, Output, Rows, Scan};
use tindra::{Action, Dataset, Engine, Files, Tally};

use super::support::{Outcome, engine, in_order, sorted};

#[derive(Deserialize)]
struct LentSale<'a> {
    shop: &'a str,
    price: Fixed<2>,
}

impl Borrowing for LentSale<'static> {
    type Row<'a> = LentSale<'a>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    shop: String,
    day: Date,
    price: Fixed<2>,
}

fn sale(shop: &str, day: u32, cents: i64) -> Sale {
    Sale { shop: shop.into(), day: Date::new(2025, 1, day).unwrap(), price: Fixed::from_units(cents) }
}

fn sales(engine: &Engine) -> Dataset<Sale> {
    engine.parallelize([sale("mill", 1, 150), sale("quay", 2, 200), sale("mill", 3, 25)], 2).boxed()
}

fn cents_at_the_mill(sales: Scan<Rows<LentSale<'static>>>) -> Vec<u64> {
    in_order(sales.filter_map(|sale| (sale.shop == "mill").then_some(sale.price.units() as u64)))
}

#[test]
fn lines_are_lent_as_text() {
    let engine = engine();
    let lines: Scan<Lines> = engine.scan_lines(Files::from_bytes("poem", "to be\n\nor not to"));
    assert_eq!(in_order::<u64>(lines.clone().map(|line: &str| line.len() as u64)), [5, 0, 9]);
    let count_words = |line: &str, tally: &mut Tally<'_, '_, String, u64>| {
        line.split_whitespace().for_each(|word| tally.add(word, 1));
    };
    let counts = in_order::<(String, u64)>(lines.reduce_by_ref(count_words, |a, b| a + b));
    assert_eq!(sorted(counts), [("be".into(), 1), ("not".into(), 1), ("or".into(), 1), ("to".into(), 2)]);
}

#[test]
fn rows_of_text_are_lent_as_a_type_of_the_users() {
    let engine = engine();
    let csv = Files::from_bytes("sales.csv", "shop,price\nmill,1.5\nquay,2\n");
    let json = Files::from_bytes("sales.jsonl", "{\"shop\":\"mill\",\"price\":\"0.25\"}\n");
    assert_eq!(cents_at_the_mill(engine.scan_csv::<LentSale>(csv.clone())), [150]);
    assert_eq!(cents_at_the_mill(engine.scan_json_lines::<LentSale>(json.clone())), [25]);
    assert_eq!(cents_at_the_mill(engine.scan_table::<LentSale>(csv)), [150]);
    assert_eq!(cents_at_the_mill(engine.scan_table(json)), [25]);
}

#[test]
fn a_tuple_is_lent_with_nothing_to_implement() {
    let engine = engine();
    let stock = engine.scan_csv::<(&str, Option<u64>)>(Files::from_bytes("stock.csv", "item,left\nnail,7\nrope,\n"));
    assert_eq!(in_order::<u64>(stock.map(|(item, left)| left.unwrap_or(item.len() as u64))), [7, 4]);
}

#[test]
fn generic_code_names_what_is_lent() {
    fn measured<L: Lent>(scan: Scan<L>, measure: fn(L::Item<'_>) -> u64) -> Vec<u64> {
        in_order(scan.map(measure))
    }

    fn unwrapped<'a>(row: <Rows<(&'static str, Option<Date>)> as Lent>::Item<'a>) -> &'a str {
        row.0
    }

    let engine = engine();
    assert_eq!(measured::<Lines>(engine.scan_lines(Files::from_bytes("poem", "red")), |line| line.len() as u64), [3]);
    assert_eq!(unwrapped(("red", None)), "red");
}

#[test]
fn parquet_reads_back_as_it_was_written() -> Outcome {
    let (engine, folder) = (engine(), tempfile::tempdir()?);
    let (plain, packed) = (folder.path().join("plain"), folder.path().join("packed"));
    let written: Action<u64> = sales(&engine).write_parquet(&plain);
    assert_eq!(written.wait()?, 3);
    assert!(plain.join("part-00000.parquet").is_file());
    sales(&engine).write_parquet(Output::new(&packed).compression(Compression::Gzip)).wait()?;
    for files in [Files::find(plain)?, Files::find(packed)?] {
        assert_eq!(in_order(engine.read_parquet::<Sale>(files.clone())), in_order(sales(&engine)));
        assert_eq!(cents_at_the_mill(engine.scan_parquet::<LentSale>(files.clone())), [150, 25]);
        assert_eq!(cents_at_the_mill(engine.scan_table(files)), [150, 25]);
    }
    Ok(())
}

#[test]
fn parquet_is_filtered_by_its_columns_and_its_folders() -> Outcome {
    let (engine, folder) = (engine(), tempfile::tempdir()?);
    let output = folder.path().join("sales");
    let by_size = sales(&engine).key_by(|sale| u64::from(sale.price.units() > 100));
    let written: Action<u64> = by_size.in_folders(["large"]).write_parquet(&output);
    assert_eq!(written.wait()?, 3);
    let since = Date::new(2025, 1, 2).unwrap();
    let files = Files::find(output)?.filter(Condition::equals("large", 1)).filter(Condition::within("day", since..));
    assert_eq!(in_order(engine.read_parquet::<Sale>(files)), [sale("quay", 2, 200)]);
    Ok(())
}
