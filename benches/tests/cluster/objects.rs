//! Workers read and write an object store with their own node's settings. Run under `benches/with-s3.sh`.

use std::env;

use tindra::files::Output;
use tindra::{Engine, Files, plan};

use crate::nodes::{self, on_two_nodes};

#[test]
#[ignore = "needs a Ray cluster and an S3 server"]
fn a_job_reads_and_writes_objects_with_no_disk_in_common() {
    assert!(env::var("TINDRA_S3").is_ok(), "run this under benches/with-s3.sh");
    on_two_nodes(|| {
        let engine = Engine::builder().ray(nodes::address(), crate::plans()).build().unwrap();
        let url = |name| format!("s3://tindra/{}/{name}", std::process::id());
        let output = Output::new(url("numbers"));
        plan!(|engine, output: Output| engine.range(0..40_000, 4).write_lines(output))
            .wait()
            .unwrap();
        let (files, output) = (Files::find(url("numbers")).unwrap(), Output::new(url("sums")));
        let sums = plan!(|engine, files: Files, output: Output| {
            let numbers = engine.read_lines(files).try_map(|line| line.parse::<u64>());
            let sums = numbers.map(|n| (n % 2, n)).reduce_by_key(|a, b| a + b);
            sums.in_folders(["rest"]).write_parquet(output)
        });
        assert_eq!(sums.wait().unwrap(), 2);
        let files = Files::find(url("sums")).unwrap().columns(["rest", "value"]);
        let back = plan!(|engine, files: Files| engine.read_parquet::<(u8, u64)>(files).collect());
        assert_eq!(back.wait().unwrap(), [(0, 399_980_000), (1, 400_000_000)]);
    });
}
