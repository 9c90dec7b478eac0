//! A job's stages as an SVG graph: cards that list operators, or small tiles when there are many.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};
use tindra::StageId;
use tindra::status::{DatasetInfo, Input, StageStatus};

use super::layout::{Grid, Node, Place};
use super::parts::{clip, duration, plural, short_source};

const MOST_CARDS: usize = 24;
const CARDS: Grid = Grid { columns: 4, box_width: 256, gap_x: 38, gap_y: 22 };
const TILES: Grid = Grid { columns: 8, box_width: 126, gap_x: 23, gap_y: 14 };
const TILE_HEIGHT: usize = 44;
const CARD_HEAD: usize = 34;
const CARD_FOOT: usize = 34;
const LINE: usize = 20;
const LINES_A_CARD: usize = 8;
/// How many characters fit on a line of a card, and of a tile.
const CARD_TEXT: usize = 34;
const TILE_TEXT: usize = 17;

pub(super) fn draw(stages: &[StageStatus], critical: &HashSet<StageId>) -> Markup {
    let as_cards = stages.len() <= MOST_CARDS;
    let positions: HashMap<_, _> = stages.iter().map(|stage| stage.info().id()).zip(0..).collect();
    let node = |stage: &StageStatus| Node {
        parents: stage
            .info()
            .parents()
            .iter()
            .filter_map(|id| positions.get(id).copied())
            .collect(),
        height: if as_cards {
            CARD_HEAD + lines(stage).len() * LINE + CARD_FOOT
        } else {
            TILE_HEIGHT
        },
    };
    let nodes: Vec<_> = stages.iter().map(node).collect();
    let grid = if as_cards { CARDS } else { TILES };
    let layout = grid.place(&nodes);
    let path: Vec<_> =
        (0..stages.len()).filter(|at| critical.contains(&stages[*at].info().id())).collect();
    let on_path: HashSet<_> = path.windows(2).map(|pair| (pair[0], pair[1])).collect();
    let middle =
        |at: usize| Place { y: layout.places[at].y + nodes[at].height / 2, ..layout.places[at] };
    html! {
        svg.graph width=(layout.width) viewBox={ "0 0 " (layout.width) " " (layout.height) } role="group" aria-label="Stage graph" {
            defs { @for name in ["arrow", "arrow-critical"] {
                marker id=(name) viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L8 4L0 8z" {} }
            } }
            @for (child, node) in nodes.iter().enumerate() {
                @for &parent in &node.parents {
                    path.edge.critical[on_path.contains(&(parent, child))] d=(edge(&grid, middle(parent), middle(child))) {}
                }
            }
            @for ((stage, node), place) in stages.iter().zip(&nodes).zip(&layout.places) {
                @let id = stage.info().id().get();
                a id={ "box-" (id) } href={ "#stage-" (id) } aria-label={ "Stage " (id) ", " (stage.state().as_str()) } {
                    g class={ "stage " (stage.state().as_str()) } data-stage=(id) transform={ "translate(" (place.x) " " (place.y) ")" } {
                        title { (tooltip(stage)) }
                        rect.box width=(grid.box_width) height=(node.height) rx="8" {}
                        @if as_cards { (card(stage, node.height)) } @else { (tile(stage)) }
                    }
                }
            }
        }
    }
}

pub(super) fn legend() -> Markup {
    html! {
        div.legend {
            @for state in ["succeeded", "running", "pending", "skipped", "failed"] { span class=(state) { (state) } }
            span.cached { "cached" }
            span.path { "critical path" }
        }
    }
}

pub(super) fn label(dataset: &DatasetInfo) -> String {
    let operator = dataset.operator();
    dataset.name().map_or_else(|| operator.to_owned(), |name| format!("{operator} “{name}”"))
}

/// A curve out of the far side of one box and into the near side of another.
fn edge(grid: &Grid, from: Place, to: Place) -> String {
    let (width, gap) = (grid.box_width as isize, grid.gap_x as isize);
    let heading = |place: Place| if place.reversed { -1 } else { 1 };
    let start = from.x as isize + if from.reversed { 0 } else { width };
    let end = to.x as isize + if to.reversed { width } else { 0 };
    let reach = if from.reversed == to.reversed { gap * 2 / 3 } else { gap };
    let (out, into) = (start + heading(from) * reach, end - heading(to) * reach);
    // An edge that passes other boxes of its row arches over them.
    let passes = from.y.abs_diff(to.y) < grid.gap_y && start.abs_diff(end) > grid.box_width;
    let lift = if passes { (from.y * 5 / 4).min(grid.box_width / 2) as isize } else { 0 };
    let (y1, y2) = (from.y as isize, to.y as isize);
    format!("M{start} {y1}C{out} {} {into} {} {end} {y2}", y1 - lift, y2 - lift)
}

/// A stage's datasets. Where they are too many, `None` stands for those in the middle.
fn lines(stage: &StageStatus) -> Vec<Option<&DatasetInfo>> {
    let datasets = stage.info().datasets();
    if datasets.len() <= LINES_A_CARD {
        return datasets.iter().map(Some).collect();
    }
    let (first, last) = (&datasets[..3], &datasets[datasets.len() - (LINES_A_CARD - 4)..]);
    first.iter().map(Some).chain([None]).chain(last.iter().map(Some)).collect()
}

fn card(stage: &StageStatus, height: usize) -> Markup {
    let (info, right) = (stage.info(), CARDS.box_width - 12);
    html! {
        text.title x="12" y="22" { "Stage " (info.id().get()) }
        text.state.end x=(right) y="22" { (stage.state().as_str()) }
        @for (line, dataset) in lines(stage).into_iter().enumerate() {
            @let top = CARD_HEAD + line * LINE;
            @if let Some(dataset) = dataset {
                @let source = source_within(dataset, CARD_TEXT / 2);
                @if dataset.cached() { rect.cached x="6" y=(top - 1) width=(CARDS.box_width - 12) height=(LINE - 1) rx="4" {} }
                text.operator x="12" y=(top + 13) { (clip(&label(dataset), CARD_TEXT - source.chars().count())) }
                text.source.end x=(right) y=(top + 13) { (source) }
            } @else {
                text.source x="12" y=(top + 13) { "… " (info.datasets().len() + 1 - LINES_A_CARD) " more" }
            }
        }
        (bar(stage, 12, height - 28, CARDS.box_width - 24))
        text.detail x="12" y=(height - 9) {
            @if stage.start().is_some() { (super::parts::count(stage.tasks().done())) " of " }
            (plural(stage.tasks().total(), "task"))
        }
        @if stage.start().is_some() { text.detail.end x=(right) y=(height - 9) { (duration(stage.elapsed())) } }
    }
}

fn tile(stage: &StageStatus) -> Markup {
    let datasets = stage.info().datasets();
    let id = stage.info().id().get().to_string();
    // A stage is best known by the operator that cut it off from the one before.
    let reads_shuffle = |dataset: &&DatasetInfo| {
        dataset.inputs().iter().any(|input| matches!(input, Input::Shuffle(_)))
    };
    let head = datasets.iter().rfind(reads_shuffle).unwrap_or(&datasets[0]);
    html! {
        text.operator x="8" y="16" { tspan.title { (id) } " " (clip(head.operator(), TILE_TEXT.saturating_sub(id.len() + 1))) }
        text.source x="8" y="31" { (source_within(head, TILE_TEXT)) }
        @if datasets.iter().any(DatasetInfo::cached) { circle.cached cx=(TILES.box_width - 2) cy="2" r="5" {} }
        (bar(stage, 8, TILE_HEIGHT - 8, TILES.box_width - 16))
    }
}

fn bar(stage: &StageStatus, x: usize, y: usize, width: usize) -> Markup {
    let done = width as u64 * stage.tasks().done() / stage.tasks().total().max(1);
    html! {
        rect.track x=(x) y=(y) width=(width) height="3" rx="1.5" {}
        rect.done x=(x) y=(y) width=(done) height="3" rx="1.5" {}
    }
}

/// Shortens the file's name, never the line number.
fn source_within(dataset: &DatasetInfo, length: usize) -> String {
    let source = short_source(dataset.location());
    let (file, line) = source.rsplit_once(':').unwrap_or_default();
    format!("{}:{line}", clip(file, length.saturating_sub(line.len() + 1)))
}

fn tooltip(stage: &StageStatus) -> String {
    let describe = |dataset: Option<&DatasetInfo>| match dataset {
        Some(dataset) => format!("\n{dataset}{}", if dataset.cached() { ", cached" } else { "" }),
        None => "\n…".to_owned(),
    };
    let datasets: String = lines(stage).into_iter().map(describe).collect();
    format!("Stage {}: {}{datasets}", stage.info().id().get(), stage.state().as_str())
}
