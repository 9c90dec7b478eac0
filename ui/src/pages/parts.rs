//! Small pieces that several pages use, and how numbers are written.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::Location;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytesize::ByteSize;
use maud::{Markup, html};
use tindra::status::{JobStatus, Metrics, TaskCounts, TaskOutcome};

pub(super) fn badge(state: &str) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

pub(super) fn progress(tasks: TaskCounts, state: &str) -> Markup {
    html! {
        div class={ "progress " (state) } {
            progress max=(tasks.total().max(1)) value=(tasks.done()) aria-label="Tasks done" {}
            span { (count(tasks.done())) " / " (count(tasks.total())) }
            @if tasks.failed() > 0 { span.bad { (count(tasks.failed())) " failed" } }
        }
    }
}

pub(super) fn tile(label: &str, value: &str, note: &str) -> Markup {
    html! { div.tile { span { (label) } strong { (value) } small { (note) } } }
}

/// Shows what stands between backticks as code.
pub(super) fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() {
        @if index % 2 == 1 { code { (part) } } @else { (part) }
    } }
}

pub(crate) fn task_state(outcome: Option<TaskOutcome>) -> &'static str {
    match outcome {
        None => "running",
        Some(TaskOutcome::Succeeded) => "succeeded",
        Some(TaskOutcome::Failed) => "failed",
        Some(_) => "killed",
    }
}

/// The time for which tasks were parked, unless it is too little to tell.
pub(super) fn parked(metrics: &Metrics) -> Option<String> {
    let why = if metrics.calling() > metrics.parked().mul_f64(0.9) { " for calls" } else { "" };
    let is_noticeable = metrics.parked() > metrics.running() / 100;
    is_noticeable.then(|| format!("{} parked{why}", duration(metrics.parked())))
}

/// Time in a slot, and under it time without one.
pub(super) fn task_time(metrics: &Metrics) -> Markup {
    html! { (duration(metrics.running())) @if let Some(parked) = parked(metrics) { small { "+ " (parked) } } }
}

/// A figure, and under it the most that it may be.
pub(super) fn against(used: usize, limit: Option<usize>) -> Markup {
    html! {
        span.bad[limit.is_some_and(|limit| used >= limit && used > 0)] { (count(used as u64)) }
        @if let Some(limit) = limit { small { "of " (count(limit as u64)) } }
    }
}

/// The script rewrites this in the visitor's time zone.
pub(super) fn moment(time: SystemTime) -> Markup {
    let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    html! { time data-millis=(millis) { (duration(time.elapsed().unwrap_or_default())) " ago" } }
}

pub(super) fn source(location: &Location<'_>) -> Markup {
    html! { code.source title=(long_source(location)) { (short_source(location)) } }
}

pub(crate) fn long_source(location: &Location<'_>) -> String {
    format!("{}:{}", location.file(), location.line())
}

pub(super) fn short_source(location: &Location<'_>) -> String {
    let file = location.file().rsplit(['/', '\\']).next().unwrap_or_default();
    format!("{file}:{}", location.line())
}

pub(super) fn job_title(job: &JobStatus) -> String {
    let info = job.info();
    let title = info.name().unwrap_or(info.action());
    match (info.prepares(), info.name()) {
        (Some(dataset), None) => format!("{title} for {}", dataset.operator()),
        (Some(dataset), Some(_)) => {
            format!("{title}: {} for {}", info.action(), dataset.operator())
        }
        (None, _) => title.to_owned(),
    }
}

pub(super) fn clip(text: &str, length: usize) -> String {
    match text.chars().nth(length) {
        Some(_) => text.chars().take(length.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

pub(super) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub(super) fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub(super) fn bytes(bytes: u64) -> String {
    match bytes {
        0 => "–".to_owned(),
        _ => ByteSize(bytes).to_string(),
    }
}

pub(super) fn duration(time: Duration) -> String {
    let (micros, seconds) = (time.as_micros(), time.as_secs());
    match micros {
        0 => "0".to_owned(),
        1..1000 => format!("{micros} µs"),
        1000..10_000 => format!("{:.1} ms", time.as_secs_f64() * 1e3),
        10_000..1_000_000 => format!("{} ms", time.as_millis()),
        _ if seconds < 60 => format!("{:.1} s", time.as_secs_f64()),
        _ if seconds < 3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// From 0 to 1.
pub(super) fn fraction(part: Duration, whole: Duration) -> f64 {
    part.div_duration_f64(whole.max(part).max(Duration::from_nanos(1)))
}

pub(super) fn percent(part: Duration, whole: Duration) -> String {
    format!("{:.0}%", 100.0 * fraction(part, whole))
}

/// An element's id for something that only the user's text names.
pub(super) fn id_from_text(kind: &str, text: &str) -> String {
    format!("{kind}-{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(text))
}

/// The same for texts that may repeat.
pub(super) fn ids_from_texts(
    kind: &str,
    texts: impl Iterator<Item: AsRef<str>>,
) -> impl Iterator<Item = String> {
    let mut seen = HashMap::<_, usize>::new();
    texts.map(move |text| {
        let id = id_from_text(kind, text.as_ref());
        format!("{id}-{}", seen.entry(id.clone()).and_modify(|repeats| *repeats += 1).or_default())
    })
}

pub(super) fn size_note(size: u64, what: &str) -> String {
    match size {
        0 => format!("nothing {what}"),
        _ => format!("{} {what}", bytes(size)),
    }
}
