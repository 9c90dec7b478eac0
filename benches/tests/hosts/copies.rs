//! Input that has been copied to each host, as by `scp` or a Ray job's working folder.

use std::fs;

use tindra::files::Output;
use tindra::{Engine, Files, Plans, plan};

use crate::nodes::{self, Node, on_two_nodes};

#[test]
#[ignore = "needs ray/with-hosts.sh"]
fn copies_of_an_input_are_read_unless_one_differs_or_is_missing() {
    on_two_nodes(|| {
        let engine = Engine::builder().ray(nodes::address(), Plans::new()).max_attempts(1);
        let (engine, original) = (engine.build().unwrap(), nodes::local_folder().join("input"));
        let sum = || {
            let files = Files::find(&original).unwrap().split_size(4096);
            let rows = plan!(|engine, files: Files| engine
                .read_table::<(u64,)>(files)
                .map(|it| it.0)
                .sum());
            rows.wait().map_err(|error| error.to_string())
        };
        let copy_to_hosts = |bytes: &[u8]| {
            Node::all()
                .iter()
                .for_each(|node| fs::write(node.folder().join("input"), bytes).unwrap());
        };
        let text: String = (0..10_000).map(|n| format!("{n}\n")).collect();
        let text = format!("amount\n{text}");
        fs::write(&original, &text).unwrap();
        assert!(sum().unwrap_err().contains("copy it to every node"));

        for bytes in [text.clone().into_bytes(), as_parquet(10_000)] {
            fs::write(&original, &bytes).unwrap();
            copy_to_hosts(&bytes);
            assert_eq!(sum(), Ok((0..10_000).sum()));
        }

        fs::write(&original, &text).unwrap();
        copy_to_hosts(text.replace("5000", "5001").as_bytes());
        let error = sum().unwrap_err();
        assert!(error.contains("input") && error.contains("differs from the driver's"), "{error}");
    });
}

fn as_parquet(rows: u64) -> Vec<u8> {
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Sale {
        amount: u64,
    }

    let (engine, folder) = (Engine::new().unwrap(), tempfile::tempdir().unwrap());
    let sales = engine.range(0..rows, 1).map(|amount| Sale { amount });
    sales.write_parquet(Output::new(folder.path())).wait().unwrap();
    fs::read(Files::find(folder.path()).unwrap().names().next().unwrap()).unwrap()
}
