//! What every page has round its content.

use maud::{DOCTYPE, Markup, html};

use super::Site;
use crate::lookup::Missing;

pub(super) struct Frame<'a> {
    pub(super) title: &'a str,
    pub(super) subject: Subject,
    /// The address of the same data.
    pub(super) json: &'a str,
    /// Whether the page can still change.
    pub(super) live: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    List,
    Engine,
    /// One job or action, which no other engine has.
    One,
}

impl Frame<'_> {
    pub(super) fn around(&self, site: &Site<'_>, content: Markup) -> Markup {
        let (root, is_engine) = (site.root, self.subject == Subject::Engine);
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Tindra" }
                    link rel="icon" href={ (root) "/icon.svg" };
                    link rel="stylesheet" href={ (root) "/style.css" };
                    script defer src={ (root) "/idiomorph.js" } {}
                    script defer src={ (root) "/live.js" } {}
                }
                body {
                    header.bar {
                        a.brand href={ (root) "/" } { img src={ (root) "/icon.svg" } alt=""; "Tindra" }
                        nav aria-label="Pages" {
                            a href={ (root) "/" } aria-current=[(!is_engine).then_some("page")] { "Jobs" }
                            a href={ (root) "/engine" } aria-current=[is_engine.then_some("page")] { "Engine" }
                        }
                        span #pulse {}
                        a.aside href=(self.json) { "JSON" }
                        a.aside href={ (root) "/metrics" } { "Metrics" }
                    }
                    main data-engine=(site.engine) data-live[self.live] data-pinned[self.subject == Subject::One] {
                        (content)
                    }
                    p #notice role="status" {}
                    @if site.allow_cancel { (confirmation()) }
                }
            }
        }
    }
}

/// The script fills it in. It lies outside `main`, so no update changes what it asks.
fn confirmation() -> Markup {
    html! {
        dialog #confirm aria-labelledby="question" {
            h2 #question {}
            p #consequence {}
            div.choices {
                button #keep type="button" autofocus { "Keep it" }
                button #proceed.danger type="button" { "Cancel it" }
            }
        }
    }
}

pub(crate) fn missing(site: &Site<'_>, missing: Missing) -> Markup {
    let (title, reason) = match missing {
        Missing::Unknown => ("No such job", "This job has left the history, or never existed."),
        Missing::OtherEngine => (
            "A job of another run",
            "This job belongs to another run of the engine: the service has restarted, or another \
             instance of it has answered.",
        ),
    };
    let content = html! {
        h1 { (title) }
        p.empty { span #missing { (reason) } " " a href=(site.list([])) { "See the current jobs." } }
    };
    let json = format!("{}/api/actions", site.root);
    Frame { title, subject: Subject::List, json: &json, live: false }.around(site, content)
}
