//! Prometheus's text format.

use std::fmt::Display;

use tindra::status::Histogram;

#[derive(Default)]
pub(super) struct Exposition(pub(super) String);

impl Exposition {
    fn declare(&mut self, name: &str, help: &str, kind: &str) {
        self.0 += &format!("# HELP tindra_{name} {help}\n# TYPE tindra_{name} {kind}\n");
    }

    /// A name that ends in `_total` is a counter's.
    fn declare_plain(&mut self, name: &str, help: &str) {
        self.declare(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
    }

    pub(super) fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.declare_plain(name, help);
        self.0 += &format!("tindra_{name} {value}\n");
    }

    pub(super) fn labelled<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        series: impl IntoIterator<Item = (&'a str, impl Display)>,
    ) {
        self.declare_plain(name, help);
        for (text, value) in series {
            let text = text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            self.0 += &format!("tindra_{name}{{{label}=\"{text}\"}} {value}\n");
        }
    }

    pub(super) fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        self.declare(name, help, "histogram");
        for (bound, count) in histogram.buckets() {
            self.0 += &format!("tindra_{name}_bucket{{le=\"{}\"}} {count}\n", bound.as_secs_f64());
        }
        let (count, sum) = (histogram.count(), histogram.sum().as_secs_f64());
        self.0 += &format!("tindra_{name}_bucket{{le=\"+Inf\"}} {count}\n");
        self.0 += &format!("tindra_{name}_sum {sum}\n");
        self.0 += &format!("tindra_{name}_count {count}\n");
    }
}
