//! SVG shapes for diagrams. Colours come from the style sheet, since the security policy allows no inline
//! style.

use maud::{Markup, html};

use crate::{format::truncated, ui::widgets::Tone, url::Url};

pub(crate) const NODE_WIDTH: usize = 170;
pub(crate) const NODE_HEIGHT: usize = 46;
pub(crate) const ROW_HEIGHT: usize = 62;

#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub x: usize,
    pub y: usize,
}

/// A box, placed by the middle of its left side.
pub(crate) struct Node {
    pub at: Point,
    pub name: String,
    pub note: String,
    pub url: Option<Url>,
    pub is_main: bool,
}

impl Point {
    /// The position of box `index` of `count`, which are centred in a column that is `rows` high.
    pub fn in_column(x: usize, index: usize, count: usize, rows: usize) -> Self {
        Self { x, y: (rows.saturating_sub(count) + 2 * index + 1) * ROW_HEIGHT / 2 }
    }

    pub fn right_side(self) -> Self {
        Self { x: self.x + NODE_WIDTH, ..self }
    }
}

impl Node {
    pub fn draw(&self) -> Markup {
        let Point { x, y } = self.at;
        let shape = html! {
            title { (self.name) ": " (self.note) }
            rect x=(x) y=(y - NODE_HEIGHT / 2) width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="8" {}
            text.name x=(x + 12) y=(y - 3) { (truncated(&self.name, 19)) }
            text.note x=(x + 12) y=(y + 14) { (truncated(&self.note, 24)) }
        };
        html! {
            @match &self.url {
                Some(url) => a.node.main[self.is_main] href=(url) { (shape) },
                None => g.node.main[self.is_main] { (shape) },
            }
        }
    }
}

/// Arrowheads say which way things go: to the left, to the right, or both.
pub(crate) fn wire(
    left: Point,
    right: Point,
    (leftwards, rightwards): (bool, bool),
    tone: Tone,
    title: &str,
) -> Markup {
    let (start, end, middle) = (left.x + 3, right.x - 3, (left.x + right.x) / 2);
    html! {
        path.wire.(tone.class()) d=(format!("M{start} {0}C{middle} {0} {middle} {1} {end} {1}", left.y, right.y))
            marker-start=[leftwards.then_some("url(#head)")] marker-end=[rightwards.then_some("url(#head)")] { title { (title) } }
    }
}

pub(crate) fn canvas(label: &str, width: usize, rows: usize, content: Markup) -> Markup {
    let height = rows.max(1) * ROW_HEIGHT;
    html! {
        svg.diagram viewBox=(format!("-2 0 {} {height}", width + 4)) width=(width) role="group" aria-label=(label) {
            defs { marker #head viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto-start-reverse" { path d="M0 0L8 4L0 8z" {} } }
            (content)
        }
    }
}
