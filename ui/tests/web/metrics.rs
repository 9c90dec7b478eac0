//! The metrics, as Prometheus reads them.

use std::fs::{self, File};
use std::process::Command;

use tindra::Engine;
use tindra_ui::Ui;

use crate::scenes;
use crate::support::{Gate, Site, Tap, engine, eventually};

#[test]
fn metrics_count_jobs_and_escape_pool_names() {
    let (engine, gate) = (engine(), Gate::default());
    let site = Site::of(Ui::new(&engine));
    scenes::sums(&engine).count().wait().unwrap();
    let held = gate.clone();
    let job = engine
        .range(0..1, 1)
        .tap(move |_| held.pass())
        .count()
        .pool("a\"b\\c\nd")
        .submit()
        .unwrap();
    let line = r#"tindra_pool_running_tasks{pool="a\"b\\c\nd"} 1"#;
    let text = eventually("the pool", || {
        Some(site.get("/metrics").body).filter(|text| text.contains(line))
    });
    assert!(text.contains("\ntindra_jobs_ended_total{state=\"succeeded\"} 1\n"), "{text}");
    assert!(text.contains("\ntindra_tasks_ended_total{outcome=\"succeeded\"} 6\n"), "{text}");
    for sample in text.lines().filter(|line| !line.starts_with('#')) {
        let name = sample.split(['{', ' ']).next().unwrap();
        let histogram = format!("# TYPE {} histogram", name.rsplit_once('_').unwrap().0);
        assert!(text.contains(&format!("# TYPE {name} ")) || text.contains(&histogram), "{sample}");
        sample.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    }
    gate.open();
    job.wait().unwrap();
}

#[test]
fn metrics_give_limits_caches_calls_and_the_durable_queue() {
    let state = tempfile::tempdir().unwrap();
    let (engine, _work) = scenes::busy(state.path());
    let text = Site::of(Ui::new(&engine)).get("/metrics").body;
    for sample in [
        "max_running_jobs 256",
        r#"pool_max_running_jobs{pool="nightly"} 2"#,
        r#"pool_memory_limit_bytes{pool="nightly"} 33554432"#,
        r#"calls_in_flight{limit="geocoder"} 3"#,
        r#"durable_jobs{state="queued"} 1"#,
        r#"job_duration_seconds_bucket{le="+Inf"} 4"#,
        "job_wait_seconds_count 4",
        "caches 1",
    ] {
        assert!(text.contains(&format!("\ntindra_{sample}\n")), "no {sample} in {text}");
    }
    let cache =
        text.lines().find(|line| line.starts_with("tindra_cache_partitions{cache=\"<script>"));
    assert!(cache.unwrap().ends_with(" 2"));
}

#[test]
fn metrics_need_no_history() {
    let engine = Engine::builder().history(0).build().unwrap();
    scenes::sums(&engine).count().wait().unwrap();
    let text = Site::of(Ui::new(&engine)).get("/metrics").body;
    assert!(text.contains("\ntindra_records_read_total 120\n"), "{text}");
    assert!(text.contains("\ntindra_jobs_ended_total{state=\"succeeded\"} 1\n"), "{text}");
}

#[test]
#[ignore = "needs Prometheus's promtool"]
fn promtool_finds_no_fault() {
    let folder = tempfile::tempdir().unwrap();
    let (busy, _work) = scenes::busy(&folder.path().join("state"));
    let cluster = Engine::builder().in_process_cluster(2, tindra::Plans::new()).build().unwrap();
    eventually("a worker's report", || cluster.status().workers().first()?.memory());
    for engine in [busy, cluster, engine()] {
        let path = folder.path().join("metrics");
        fs::write(&path, Site::of(Ui::new(&engine)).get("/metrics").body).unwrap();
        let mut check = Command::new("promtool");
        let output =
            check.args(["check", "metrics"]).stdin(File::open(path).unwrap()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
