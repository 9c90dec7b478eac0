//! A job's tasks on a time axis, as SVG: a row for each lane of each worker, and a colour for each stage.

use std::time::Duration;

use maud::{Markup, html};
use tindra::StageId;
use tindra::status::{JobDetails, Span, TaskOutcome};

use super::parts::{count, duration, plural};

const WIDTH: f64 = 1214.0;
const LEFT: f64 = 96.0;
const RIGHT: f64 = 32.0;
const TOP: usize = 34;
const COLOURS: u64 = 6;

pub(super) fn draw(job: &JobDetails) -> Markup {
    let lanes = job.timeline();
    if lanes.is_empty() {
        return html! { p.empty { "No task has started." } };
    }
    let row = (480 / lanes.len()).clamp(4, 28);
    let height = TOP + lanes.len() * row + 14;
    let length = job.status().elapsed().max(Duration::from_micros(10));
    let x = |time: Duration| LEFT + (WIDTH - LEFT - RIGHT) * time.div_duration_f64(length).min(1.0);
    let step = tick_step(length);
    let ticks = (0..).map(|tick| step * tick).take_while(|time| *time <= length);
    html! {
        svg.timeline width=(WIDTH) viewBox={ "0 0 " (WIDTH) " " (height) } aria-label="Timeline of tasks" {
            @for time in ticks {
                @let x = format!("{:.1}", x(time));
                line x1=(x) x2=(x) y1=(TOP - 6) y2=(height - 12) {}
                text.tick x=(x) y=(TOP - 12) { (duration(time)) }
            }
            @for (index, lane) in lanes.iter().enumerate() {
                @let y = TOP + index * row;
                @if index == 0 || lanes[index - 1].worker() != lane.worker() {
                    text x="16" y=(y + row / 2 + 3) { "worker " (lane.worker().get()) }
                }
                @for span in lane.spans() {
                    @let width = x(span.end()) - x(span.start());
                    // Wide spans get a gap to tell them apart; narrow ones are kept visible.
                    @let width = if width > 8.0 { width - 1.0 } else { width.max(1.0) };
                    rect class={ (colour(span.stage())) " " (span_state(span)) } x=(format!("{:.1}", x(span.start()))) y=(y)
                        width=(format!("{width:.1}")) height=(row - row.div_ceil(7)) { title { (tooltip(span)) } }
                }
            }
        }
    }
}

pub(super) fn legend(job: &JobDetails) -> Markup {
    let ran: Vec<_> = job.stages().iter().filter(|stage| stage.start().is_some()).collect();
    html! {
        div.legend {
            @if ran.len() as u64 <= COLOURS {
                @for stage in ran { span class=(colour(stage.info().id())) { "stage " (stage.info().id().get()) } }
            } @else {
                i { "colours change with the stage" }
            }
            span.failed { "failed" }
            span.killed { "killed" }
        }
    }
}

pub(crate) fn span_state(span: &Span) -> &'static str {
    match span.outcome() {
        None => "running",
        Some(TaskOutcome::Succeeded) => "succeeded",
        Some(TaskOutcome::Failed) => "failed",
        Some(_) => "killed",
    }
}

fn colour(stage: StageId) -> String {
    format!("hue-{}", stage.get() % COLOURS)
}

fn tooltip(span: &Span) -> String {
    let partition = count(span.partition() as u64);
    let what = match span.tasks() {
        1 => format!("partition {partition}"),
        tasks => format!("{} from partition {partition}", plural(tasks, "task")),
    };
    let time = duration(span.end() - span.start());
    format!("Stage {}, {what}: {}, {time}", span.stage().get(), span_state(span))
}

/// The least round step that cuts `length` into no more than ten.
fn tick_step(length: Duration) -> Duration {
    let small = (0..7).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let large =
        [10, 30, 60, 120, 300, 600, 1800].into_iter().chain((0..32).map(|power| 3600 << power));
    let mut steps = small.map(Duration::from_micros).chain(large.map(Duration::from_secs));
    steps.find(|step| *step * 10 >= length).unwrap_or(length)
}
