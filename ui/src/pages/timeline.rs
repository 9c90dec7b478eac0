//! A job's tasks on a time axis, as SVG: a row for each lane of each worker, and a colour for each stage.

use std::time::Duration;

use maud::{Markup, html};
use tindra::StageId;
use tindra::status::{JobDetails, Span};

use super::parts::{count, duration, fraction, plural, task_state};

const TOP: usize = 34;
const COLOURS: u64 = 6;
/// In percent of the width.
const LEAST_WIDTH: f64 = 0.12;

/// Places along the axis are percentages, so that it fits any window and its text keeps its size.
pub(super) fn draw(job: &JobDetails) -> Markup {
    let lanes = job.timeline();
    if lanes.is_empty() {
        return html! { p.card.empty { "No task has started." } };
    }
    let row = (480 / lanes.len()).clamp(4, 28);
    let (height, bar) = (TOP + lanes.len() * row + 14, row - row.div_ceil(7));
    let length = job.status().elapsed().max(Duration::from_micros(10));
    let x = |time: Duration| 100.0 * fraction(time, length);
    let percent = |place: f64| format!("{place:.2}%");
    let step = tick_step(length);
    let ticks = (0..).map(|tick| step * tick).take_while(|time| *time <= length);
    html! {
        div.card.axis { svg.timeline width="100%" height=(height) role="img" aria-label="Timeline of tasks" {
            g { @for time in ticks {
                @let x = percent(x(time));
                g.tick { line x1=(x) x2=(x) y1=(TOP - 6) y2=(height - 12) {} text x=(x) y=(TOP - 12) { (duration(time)) } }
            } }
            @for (index, lane) in lanes.iter().enumerate() {
                @let y = TOP + index * row;
                g {
                    @if index == 0 || lanes[index - 1].worker() != lane.worker() {
                        text.end x="-8" y=(y + row / 2 + 3) { "worker " (lane.worker()) }
                    }
                    @for span in lane.spans() {
                        @let (left, width) = (percent(x(span.start())), x(span.end()) - x(span.start()));
                        // Wide spans get a gap to tell them apart; narrow ones are kept visible.
                        @let width = percent((width - LEAST_WIDTH).max(width.min(6.0 * LEAST_WIDTH)).max(LEAST_WIDTH));
                        rect class={ (colour(span.stage())) " " (task_state(span.outcome())) } x=(left) y=(y)
                            width=(width) height=(bar) { title { (tooltip(span)) } }
                        @if let parked @ 1.. = (bar as f64 * parked_share(span)).round() as usize {
                            rect.parked x=(left) y=(y) width=(width) height=(parked) {}
                        }
                    }
                }
            }
        } }
        p.footnote { "A bar runs from a task’s start to its end, parked time included. Its faded part is the share for which it was parked." }
    }
}

fn parked_share(span: &Span) -> f64 {
    fraction(span.parked(), span.end() - span.start())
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

fn colour(stage: StageId) -> String {
    format!("hue-{}", stage.get() % COLOURS)
}

fn tooltip(span: &Span) -> String {
    let partition = count(span.partition() as u64);
    let what = match span.tasks() {
        1 => format!("partition {partition}"),
        tasks => format!("{} from partition {partition}", plural(tasks, "task")),
    };
    let (time, state) = (duration(span.end() - span.start()), task_state(span.outcome()));
    let parked = match span.parked() {
        Duration::ZERO => String::new(),
        parked => format!(", of which {} parked", duration(parked)),
    };
    format!("Stage {}, {what}: {state}, {time}{parked}", span.stage())
}

/// The least round step that cuts `length` into no more than ten.
fn tick_step(length: Duration) -> Duration {
    let small = (0..7).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let large =
        [10, 30, 60, 120, 300, 600, 1800].into_iter().chain((0..32).map(|power| 3600 << power));
    let mut steps = small.map(Duration::from_micros).chain(large.map(Duration::from_secs));
    steps.find(|step| *step * 10 >= length).unwrap_or(length)
}
