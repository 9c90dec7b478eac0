//! Imports between the crate's top-level modules run one way.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

/// Each module may use only those before it.
const LAYERS: [&str; 23] = [
    "deep",
    "data",
    "ids",
    "error",
    "http",
    "task_context",
    "status",
    "context",
    "reuse",
    "job",
    "graph",
    "action",
    "engine",
    "shared",
    "shuffle",
    "dataset",
    "analytics",
    "files",
    "services",
    "plan",
    "inline_plan",
    "durable",
    "testing",
];

fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// What follows each `prefix` in `code`: one name, or the first of each path in a group.
fn names_after<'a>(prefix: &str, code: &'a str) -> Vec<&'a str> {
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(group) => {
            let paths = group.split(';').next().unwrap().split(',');
            paths.filter_map(|path| words(path).next()).collect()
        }
        None => Vec::from_iter(words(rest).next()),
    };
    code.split(prefix).skip(1).flat_map(names).collect()
}

#[test]
fn a_module_uses_only_those_below_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code_of(&source.join("lib.rs"));
    assert_eq!(BTreeSet::from_iter(names_after("mod ", &root)), BTreeSet::from(LAYERS));

    // A name that the root re-exports counts as its module.
    let mut layer_of: HashMap<_, _> = LAYERS.into_iter().zip(0..).collect();
    for export in root.split("pub use ").skip(1) {
        let mut names = words(export.split(';').next().unwrap());
        let layer = layer_of[names.next().unwrap()];
        layer_of.extend(names.map(|name| (name, layer)));
    }

    let (mut upward, mut imports) = (Vec::new(), 0);
    let pattern = format!("{}/**/*.rs", glob::Pattern::escape(source.to_str().unwrap()));
    for file in glob::glob(&pattern).unwrap().map(Result::unwrap) {
        let path = file.strip_prefix(&source).unwrap();
        let Some(own) = layer_of.get(words(path.to_str().unwrap()).next().unwrap()) else {
            continue;
        };
        let code = code_of(&file);
        // Enough `super`s reach the root too.
        let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
        let relative =
            names_after(&"super::".repeat(depth), code.split("mod tests").next().unwrap());
        for name in names_after("crate::", &code).into_iter().chain(relative) {
            imports += 1;
            if layer_of[name] > *own {
                upward.push(format!("{} uses {name}", path.display()));
            }
        }
    }
    assert!(imports > 200, "only {imports} imports were found");
    assert!(upward.is_empty(), "{upward:#?}");
}
