//! Small pieces that several pages use, and how numbers are written.

use std::panic::Location;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytesize::ByteSize;
use maud::{Markup, html};
use tindra::status::{JobStatus, TaskCounts};

use super::Site;

pub(super) fn badge(state: &str) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

pub(super) fn progress(tasks: TaskCounts, state: &str) -> Markup {
    html! {
        div class={ "progress " (state) } {
            progress max=(tasks.total().max(1)) value=(tasks.done()) {}
            span { (count(tasks.done())) " / " (count(tasks.total())) }
            @if tasks.failed() > 0 { span.bad { (count(tasks.failed())) " failed" } }
        }
    }
}

pub(super) fn tile(label: &str, value: &str, note: &str) -> Markup {
    html! { div.tile { span { (label) } strong { (value) } small { (note) } } }
}

/// A table under `columns`. A column whose name starts with `>` is aligned right.
pub(super) fn table(columns: &[&str], rows: Markup) -> Markup {
    html! {
        div.card.scroll { table {
            thead { tr { @for column in columns {
                th.number[column.starts_with('>')] { (column.trim_start_matches('>')) }
            } } }
            tbody { (rows) }
        } }
    }
}

pub(super) fn cancel_button(site: &Site<'_>, job: &JobStatus) -> Markup {
    html! {
        @if site.allow_cancel && !job.state().has_ended() {
            button data-cancel={ (site.root) "/api/jobs/" (job.info().id().get()) "/cancel" } { "Cancel" }
        }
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

pub(super) fn long_source(location: &Location<'_>) -> String {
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
