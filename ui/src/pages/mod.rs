//! The pages, and the frame that they share. `maud` escapes every value, and nothing here opts out.

mod engine;
mod graph;
mod job;
mod jobs;
mod layout;
mod parts;
mod timeline;

use maud::{DOCTYPE, Markup, html};

pub(crate) use self::engine::engine;
pub(crate) use self::job::{JobView, job};
pub(crate) use self::jobs::{JobsView, jobs};
pub(crate) use self::timeline::span_state;

/// Where the UI is mounted, and what it allows.
pub(crate) struct Site<'a> {
    /// The prefix, with no slash at its end.
    pub(crate) root: &'a str,
    pub(crate) allow_cancel: bool,
}

struct Frame<'a> {
    title: &'a str,
    /// The entry of the navigation bar that the page belongs to.
    tab: &'a str,
    /// The route that has the same data.
    json: &'a str,
    /// Whether the page can still change.
    live: bool,
}

impl Frame<'_> {
    fn around(&self, site: &Site<'_>, content: Markup) -> Markup {
        let root = site.root;
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Tindra" }
                    link rel="icon" href={ (root) "/icon.svg" };
                    link rel="stylesheet" href={ (root) "/style.css" };
                    script defer src={ (root) "/live.js" } {}
                }
                body {
                    header.bar {
                        a.brand href={ (root) "/" } { img src={ (root) "/icon.svg" } alt=""; "Tindra" }
                        nav {
                            @for (tab, path) in [("Jobs", "/"), ("Engine", "/engine")] {
                                a href={ (root) (path) } aria-current=[(tab == self.tab).then_some("page")] { (tab) }
                            }
                        }
                        span #pulse role="status" {}
                        a.aside href={ (root) (self.json) } { "JSON" }
                        a.aside href={ (root) "/metrics" } { "Metrics" }
                    }
                    main data-live[self.live] { (content) }
                }
            }
        }
    }
}

pub(crate) fn no_such_job(site: &Site<'_>) -> Markup {
    let frame = Frame { title: "No such job", tab: "Jobs", json: "/api/jobs", live: false };
    let content = html! {
        h1 { "No such job" }
        p.empty { "It may have left the history, which keeps only the latest jobs. " a href={ (site.root) "/" } { "See those." } }
    };
    frame.around(site, content)
}
