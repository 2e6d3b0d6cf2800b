//! What a page's function returns.

use std::io::{self, Write};

use maud::Markup;

use crate::{error::Result, navigation::Section, url::Url};

pub(crate) type PageResult = Result<Reply>;
pub(crate) type Writer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

pub(crate) enum Reply {
    Screen(Screen),
    /// A redirect, with a notice for the next page to show.
    Redirect(Url, Option<String>),
    /// A piece of HTML that the script puts into a page.
    Fragment(Markup),
    Csv {
        name: String,
        write: Writer,
    },
}

impl Reply {
    pub fn done(next: Url, notice: impl Into<String>) -> PageResult {
        Ok(Self::Redirect(next, Some(notice.into())))
    }
}

/// A page's own content. `layout` draws the side bar and the heading around it.
pub(crate) struct Screen {
    pub section: Option<Section>,
    pub title: String,
    /// The breadcrumbs: the pages that lead to this one.
    pub trail: Vec<(String, Url)>,
    pub lead: Markup,
    pub tools: Markup,
    pub body: Markup,
}

impl Screen {
    pub fn new(section: Section, title: impl Into<String>) -> Self {
        let (trail, lead, tools, body) = Default::default();
        Self { section: Some(section), title: title.into(), trail, lead, tools, body }
    }

    pub fn breadcrumb(mut self, name: impl ToString, page: Url) -> Self {
        self.trail.push((name.to_string(), page));
        self
    }

    /// A line below the title.
    pub fn lead(self, lead: Markup) -> Self {
        Self { lead, ..self }
    }

    /// The buttons beside the title.
    pub fn tools(self, tools: Markup) -> Self {
        Self { tools, ..self }
    }

    pub fn with_body(self, body: Markup) -> PageResult {
        Ok(Reply::Screen(Self { body, ..self }))
    }
}
