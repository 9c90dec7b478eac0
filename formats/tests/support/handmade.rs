//! Parquet files with just the schema, levels and row groups that a test gives.

use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, Int96};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

/// One leaf of one row group.
#[derive(Clone, Default)]
pub struct Leaf {
    numbers: Vec<i128>,
    floats: Vec<f64>,
    strings: Vec<Vec<u8>>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

/// For INT96, they are nanoseconds since 1970.
pub fn numbers(values: impl IntoIterator<Item = i128>) -> Leaf {
    Leaf { numbers: values.into_iter().collect(), ..Leaf::default() }
}

pub fn floats(values: impl IntoIterator<Item = f64>) -> Leaf {
    Leaf { floats: values.into_iter().collect(), ..Leaf::default() }
}

pub fn strings(values: impl IntoIterator<Item: AsRef<[u8]>>) -> Leaf {
    Leaf { strings: values.into_iter().map(|it| it.as_ref().to_vec()).collect(), ..Leaf::default() }
}

impl Leaf {
    pub fn defined(self, levels: impl IntoIterator<Item = i16>) -> Self {
        Self { definitions: levels.into_iter().collect(), ..self }
    }

    pub fn repeated(self, levels: impl IntoIterator<Item = i16>) -> Self {
        Self { repetitions: levels.into_iter().collect(), ..self }
    }
}

pub fn file(fields: &str, groups: &[Vec<Leaf>]) -> Vec<u8> {
    file_with(WriterProperties::default(), fields, groups)
}

pub fn file_with(properties: WriterProperties, fields: &str, groups: &[Vec<Leaf>]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ {fields} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into()).unwrap();
    for leaves in groups {
        let mut group = file.next_row_group().unwrap();
        for leaf in leaves {
            let mut column = group.next_column().unwrap().unwrap();
            write(leaf, column.untyped());
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

fn write(leaf: &Leaf, column: &mut ColumnWriter<'_>) {
    let levels =
        [&leaf.definitions, &leaf.repetitions].map(|it| (!it.is_empty()).then_some(&it[..]));
    macro_rules! put {
        ($writer:ident, $values:ident, $convert:expr) => {
            $writer.write_batch(
                &Vec::from_iter(leaf.$values.iter().cloned().map($convert)),
                levels[0],
                levels[1],
            )
        };
    }
    match column {
        ColumnWriter::BoolColumnWriter(it) => put!(it, numbers, |n| n != 0),
        ColumnWriter::Int32ColumnWriter(it) => put!(it, numbers, |n| n as i32),
        ColumnWriter::Int64ColumnWriter(it) => put!(it, numbers, |n| n as i64),
        ColumnWriter::Int96ColumnWriter(it) => put!(it, numbers, int96),
        ColumnWriter::FloatColumnWriter(it) => put!(it, floats, |x| x as f32),
        ColumnWriter::DoubleColumnWriter(it) => put!(it, floats, |x| x),
        ColumnWriter::ByteArrayColumnWriter(it) => put!(it, strings, ByteArray::from),
        ColumnWriter::FixedLenByteArrayColumnWriter(it) => put!(it, strings, Into::into),
    }
    .unwrap();
}

fn int96(nanos: i128) -> Int96 {
    const DAY: i128 = 86_400_000_000_000;
    let (day, nanos) = (nanos.div_euclid(DAY) + 2_440_588, nanos.rem_euclid(DAY));
    Int96::from(vec![nanos as u32, (nanos >> 32) as u32, day as u32])
}
