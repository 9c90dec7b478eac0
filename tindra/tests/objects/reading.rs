//! Listing and reading.

use std::io::Write;

use tindra::files::Condition;
use tindra::{ErrorKind, Files};

use crate::scene::{Fault, Scene};
use crate::support::{Gate, engine, kind};
use crate::{ENGINE, lines, numbered};

#[test]
fn a_url_is_listed_by_the_rules_of_a_path() {
    let (scene, folder) = (Scene::new(), tempfile::tempdir().unwrap());
    let names = [
        "a.csv",
        "a/x.csv",
        "a-b.csv",
        "ab/y.txt",
        "a/.hidden",
        "a/_SUCCESS",
        "a/_temporary/0/z.csv",
        "a/deep/er/z.csv",
        "sales [2024]/é +%41.csv",
        "year=1/p.csv",
    ];
    for name in names {
        scene.put(name, name);
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| std::fs::write(path, name))
            .unwrap();
    }
    let patterns = [
        "",
        "a",
        "a/",
        "a.csv",
        "a*",
        "*.csv",
        "*/",
        "**/*.csv",
        "a/**/z.csv",
        "a/.h*",
        "a/_SUCCESS",
        "?/[xy].csv",
        "sales [2024]",
        "sales [2024]/*.csv",
        "*/_temporary",
        "missing",
        "*.missing",
    ];
    for pattern in patterns {
        let on_disk =
            lines(folder.path().join(pattern).to_str().unwrap()).map_err(|error| error.kind());
        assert_eq!(lines(&scene.url(pattern)).map_err(|error| error.kind()), on_disk, "{pattern}");
    }
    let twice = Files::find_all([scene.url("a"), scene.url("**/x.csv")]).unwrap();
    assert_eq!(Vec::from_iter(twice.names()), [scene.url("a/deep/er/z.csv"), scene.url("a/x.csv")]);
}

#[test]
fn a_listing_of_several_pages_is_whole_and_opens_no_object() {
    let scene = Scene::new();
    let put_some = |first: usize| {
        (first..1100).step_by(10).for_each(|n| scene.put(&format!("many/{n:04}.txt"), "x"))
    };
    std::thread::scope(|scope| (0..10).for_each(|first| _ = scope.spawn(move || put_some(first))));
    assert_eq!(Files::find(scene.url("many")).unwrap().names().len(), 1100);
    let requests = scene.requests();
    assert!(requests.iter().any(|it| it.query("continuation-token").is_some()));
    assert!(requests.len() < 40, "{}", requests.len());
}

#[test]
fn text_is_read_in_pieces_and_its_compression_is_told_by_content() {
    let (scene, mut random) = (Scene::new(), fastrand::Rng::with_seed(1));
    let rows = Vec::from_iter((0..20_000).map(|n| (n, format!("{:x}\n\"", random.u128(..)))));
    let mut text = Vec::new();
    tindra::files::CsvStyle::new().header(["n", "note"]).write(&mut text, &rows).unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&text).unwrap();
    let packed = packed.finish().unwrap();
    for (name, bytes) in
        [("a.csv", &text), ("b.csv.gz", &packed), ("packed.csv", &packed), ("plain.csv.gz", &text)]
    {
        scene.put(name, bytes.clone());
        let files = Files::find(scene.url(name)).unwrap().split_size(150_000);
        assert!(
            ENGINE.read_csv::<(u32, String)>(files).collect().wait().unwrap() == rows,
            "{name}"
        );
    }
}

#[test]
fn of_parquet_only_the_columns_and_row_groups_that_are_needed_are_fetched() {
    let (scene, engine) = (Scene::new(), &*ENGINE);
    let rows = engine
        .range(0..100_000, 1)
        .map(|n| (n, format!("{:x}", fastrand::Rng::with_seed(n).u128(..))));
    // A small budget makes several row groups.
    rows.write_parquet(scene.url("rows")).memory_limit(2 << 20).wait().unwrap();
    let files = Files::find(scene.url("rows")).unwrap();
    let fetched = || {
        let requests = scene.requests();
        let ranges = requests
            .iter()
            .filter_map(|it| it.header("range")?.strip_prefix("bytes=")?.split_once('-'));
        ranges
            .map(|(first, last)| last.parse::<u64>().unwrap() - first.parse::<u64>().unwrap())
            .sum::<u64>()
    };
    let read = |files: Files| {
        engine.read_parquet::<(u64, String)>(files.split_size(1 << 30)).collect().wait().unwrap()
    };
    assert!(read(files.clone()) == rows.collect().wait().unwrap());
    let whole = fetched();
    let numbers = engine.read_parquet::<u64>(files.clone().columns(["_1"]).split_size(1 << 30));
    assert_eq!(numbers.max().wait().unwrap(), Some(99_999));
    assert!(fetched() < whole / 3);
    assert_eq!(read(files.filter(Condition::equals("_1", 5))).len(), 1);
    assert!(fetched() < whole / 3);
}

#[test]
fn an_object_that_is_replaced_after_its_listing_fails_the_job() {
    let scene = Scene::new();
    scene.put("a.txt", "one");
    let files = Files::find(scene.url("a.txt")).unwrap();
    scene.put("a.txt", "two");
    let error = ENGINE.read_lines(files).collect().wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadInput);
    assert!(error.message().contains("a.txt: the file changed"), "{error}");
}

#[test]
fn a_table_format_is_refused_from_any_depth() {
    for (log, format) in [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
    {
        let scene = Scene::new();
        scene.put(&format!("t/{log}"), "{}");
        scene.put("t/data/day=1/a.parquet", "PAR1");
        for pattern in ["t", "t/data/day=1/", "t/data/d*/*.parquet"] {
            let files = Files::find(scene.url(pattern)).unwrap();
            let error = ENGINE.read_parquet::<u64>(files).count().wait().unwrap_err();
            assert!(error.message().contains(format), "{error}");
        }
    }
}

#[test]
fn a_task_that_waits_for_the_store_holds_no_slot() {
    let (scene, engine) = (Scene::new(), engine(1));
    let names = ["1", "2", "3"];
    names.iter().for_each(|name| scene.put(&format!("in/{name}.txt"), *name));
    let files = Files::find(scene.url("in")).unwrap().split_size(1);
    // No request is answered until all three are under way, and one slot can only do that by turns.
    let asked = Gate::default();
    scene.on_request(move |_| {
        asked.pass();
        asked.wait_for(names.len());
        Fault::None
    });
    scene.requests();
    assert_eq!(engine.read_lines(files).collect().wait().unwrap(), numbered(1..4));
    assert_eq!(scene.requests().len(), names.len());
}

#[test]
fn a_job_that_waits_for_the_store_can_be_cancelled() {
    let (scene, engine, asked, ended) = (Scene::new(), engine(1), Gate::default(), Gate::default());
    scene.put("a.txt", "one");
    let files = Files::find(scene.url("a.txt")).unwrap();
    let gates = (asked.clone(), ended.clone());
    scene.on_request(move |_| {
        gates.0.pass();
        gates.1.wait_for(1);
        Fault::None
    });
    let job = engine.read_lines(files).count().submit().unwrap();
    asked.wait_for(1);
    job.cancel();
    assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
    drop(engine);
    ended.pass();
}
