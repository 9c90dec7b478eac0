use tindra::files::{CsvStyle, DecimalMark, Encoding, Output, Row};
use tindra::{BoxError, Engine, Files};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Sale {
    shop: String,
    price: f64,
}

#[actix_web::test]
async fn reading_and_writing() -> Result<(), BoxError> {
    let (engine, folder) = (Engine::new()?, tempfile::tempdir()?);
    let upload = Files::from_bytes("sales.csv", b"shop;price\nsouth;1,5\n").split_size(4).max_record_size(99).encoding("utf-8".parse::<Encoding>()?);
    let upload = upload.separator(';').decimal_mark(DecimalMark::Comma).skip_bad_records(&engine.accumulator());
    assert!(upload.has_column("shop")? && upload.names().eq(["sales.csv"]));
    let sales = engine.read_csv::<Sale>(upload.clone());
    let [csv, json, lines] = ["csv", "json", "lines"].map(|name| folder.path().join(name));
    let style = CsvStyle::new().separator(',').header(["shop", "price"]).spreadsheet_safe();
    assert_eq!(sales.clone().write_csv(Output::new(&csv).overwrite(), style).await?, 1);
    assert_eq!(sales.clone().write_json_lines(Output::new(&json)).await?, 1);
    let _: Option<(usize, String)> = engine.read_lines_by_file(upload.clone()).first().await?;
    assert_eq!(engine.read_lines(upload).write_lines(Output::new(&lines)).await?, 2);
    assert_eq!(engine.read_json_lines::<Sale>(Files::find_async(&json).await?).collect().await?, sales.collect().await?);
    let rows = engine.read_table::<Row>(Files::find_all([&csv])?.columns(["shop"]).decimal_mark(DecimalMark::Point)).collect().await?;
    assert!(rows[0].get("shop") == Some("south") && rows[0].iter().len() > 0);
    let raw = Files::find(&lines)?.separator(';').no_header().no_quotes().keep_spaces();
    assert_eq!(engine.read_csv::<(String, String)>(raw).count().await?, 2);
    Ok(())
}
