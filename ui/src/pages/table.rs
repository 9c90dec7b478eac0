//! Tables, and the links between their pages. In a narrow window each row becomes a card.

use maud::{Markup, html};

/// A heading, and how the cells under it are set.
#[derive(Clone, Copy)]
pub(super) enum Column {
    /// What the row is about. It takes the room that is left, and heads the card.
    Main(&'static str),
    Text(&'static str),
    Number(&'static str),
    /// Stays beside the main cell.
    Button,
}

pub(super) struct Row<const N: usize> {
    /// What an update knows it by, wherever it has moved.
    pub(super) id: String,
    pub(super) cells: [Markup; N],
}

impl Column {
    fn class(self) -> &'static str {
        match self {
            Self::Main(_) => "wide",
            Self::Text(_) => "text",
            Self::Number(_) => "number",
            Self::Button => "button",
        }
    }

    fn label(self) -> Option<&'static str> {
        match self {
            Self::Text(label) | Self::Number(label) => Some(label),
            Self::Main(_) | Self::Button => None,
        }
    }
}

pub(super) fn table<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = Row<N>>,
) -> Markup {
    html! {
        div.card { table {
            thead { tr { @for column in columns {
                th scope="col" class=(column.class()) { @match column {
                    Column::Main(label) | Column::Text(label) | Column::Number(label) => (label),
                    Column::Button => span.unseen { "Controls" },
                } }
            } } }
            tbody { @for row in rows {
                tr id=(row.id) { @for (column, cell) in columns.iter().zip(row.cells) {
                    td class=(column.class()) data-label=[column.label()] { (cell) }
                } }
            } }
        } }
    }
}

/// One page of a list.
#[derive(Clone, Copy)]
pub(super) struct Page {
    number: usize,
    size: usize,
    items: usize,
}

impl Page {
    /// Past the end, it is the last.
    pub(super) fn new(wanted: usize, size: usize, items: usize) -> Self {
        Self { number: wanted.min(items.saturating_sub(1) / size), size, items }
    }

    pub(super) fn of<T>(self, all: &[T]) -> &[T] {
        all.chunks(self.size).nth(self.number).unwrap_or_default()
    }

    /// Nothing, if there is only one page.
    pub(super) fn links(self, address: impl Fn(usize) -> String) -> Markup {
        let Self { number, size, items } = self;
        let last = items.saturating_sub(1) / size;
        let link = |page: usize, text: &str| html! { a href=(address(page)) { (text) } };
        html! { @if last > 0 {
            nav.chips.pager aria-label="More pages" {
                @if number > 0 { (link(0, "First")) (link(number - 1, "Previous")) }
                span { (number * size + 1) " to " (items.min((number + 1) * size)) " of " (items) }
                @if number < last { (link(number + 1, "Next")) (link(last, "Last")) }
            }
        } }
    }
}
