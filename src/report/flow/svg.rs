//! A flow graph as SVG.

use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use super::{
    DIVERGES, Edge, FlowGraph, Node, PLAIN,
    layout::{Point, Rectangle, lay_out},
};

/// A larger picture is too long to read.
const MOST_BLOCKS: usize = 2000;

const FONT_SIZE: i32 = 12;
/// Of a character in the widest of the fonts that are named.
const COLUMN_WIDTH: f64 = 7.3;
const LINE_HEIGHT: i32 = 16;
const PADDING: i32 = 10;

impl FlowGraph {
    /// The picture, or why it would be too large.
    pub fn svg(&self) -> Result<Markup, String> {
        if self.nodes.len() > MOST_BLOCKS {
            return Err(format!("the code has {} blocks, and an SVG has room for {MOST_BLOCKS}", self.nodes.len()));
        }
        let mut boxes: Vec<_> = self.nodes.iter().map(Node::size).collect();
        let links: Vec<_> = self.edges.iter().map(|edge| edge.link).collect();
        let paths = lay_out(&mut boxes, &links);
        let Rectangle { left, top, width, height } = frame(&boxes, &paths);
        Ok(html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={ (left) " " (top) " " (width) " " (height) }
                font-family="ui-monospace, 'DejaVu Sans Mono', Menlo, monospace" font-size=(FONT_SIZE) {
                defs { @for colour in [PLAIN, DIVERGES] { (arrowhead(colour)) } }
                rect x=(left) y=(top) width=(width) height=(height) fill="#ffffff" {}
                @for (edge, path) in self.edges.iter().zip(&paths) { (edge.draw(path)) }
                @for (node, rectangle) in self.nodes.iter().zip(&boxes) { (node.draw(rectangle)) }
            }
        })
    }
}

/// What holds the whole picture, with a margin.
fn frame(boxes: &[Rectangle], paths: &[Vec<Point>]) -> Rectangle {
    let corners =
        boxes.iter().flat_map(|it| [Point { x: it.left, y: it.top }, Point { x: it.right(), y: it.bottom() }]);
    let mut low = Point::default();
    let mut high = Point::default();
    for Point { x, y } in corners.chain(paths.iter().flatten().copied()) {
        low = Point { x: low.x.min(x), y: low.y.min(y) };
        high = Point { x: high.x.max(x), y: high.y.max(y) };
    }
    let width = high.x - low.x + 2 * PADDING;
    let height = high.y - low.y + 2 * PADDING;
    Rectangle { left: low.x - PADDING, top: low.y - PADDING, width, height }
}

fn arrowhead(colour: &str) -> Markup {
    html! {
        marker id={ "arrow-" (&colour[1..]) } markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto" {
            path d="M 0 0 L 7 3 L 0 6 Z" fill=(colour) {}
        }
    }
}

fn text_width(text: &str) -> i32 {
    (text.width() as f64 * COLUMN_WIDTH).ceil() as i32
}

impl Node {
    /// Each line with its colour.
    fn lines(&self) -> impl Iterator<Item = (&String, &str)> {
        let code = self.code.iter().map(|line| (line, "#1f2328"));
        let arrival = self.arrival.iter().map(|(text, colour)| (text, *colour));
        let departure = self.departure.iter().map(|(text, colour)| (text, *colour));
        [(&self.title, "#000000")].into_iter().chain(arrival).chain(code).chain(departure)
    }

    fn size(&self) -> Rectangle {
        let width = self.lines().map(|(text, _)| text_width(text)).max().unwrap_or(0) + 2 * PADDING;
        let height = self.lines().count() as i32 * LINE_HEIGHT + 2 * PADDING;
        Rectangle { width, height, ..Rectangle::default() }
    }

    fn draw(&self, rectangle: &Rectangle) -> Markup {
        html! {
            g data-pc=(self.instructions.start) transform={ "translate(" (rectangle.left) " " (rectangle.top) ")" } {
                rect width=(rectangle.width) height=(rectangle.height) rx="6" fill=(self.shade) stroke=(self.border) stroke-width="1.5" {}
                @for ((text, colour), row) in self.lines().zip(0..) {
                    // Other letters come from other fonts, whose widths are unknown, so they are made to fit.
                    @let length = (!text.is_ascii()).then(|| text_width(text));
                    text x=(PADDING) y=(PADDING + FONT_SIZE + row * LINE_HEIGHT) fill=(colour) font-weight=[(row == 0).then_some("bold")]
                        textLength=[length] lengthAdjust=[length.map(|_| "spacingAndGlyphs")] { (text) }
                }
            }
        }
    }
}

impl Edge {
    /// The line, and the guard beside its start.
    fn draw(&self, path: &[Point]) -> Markup {
        html! {
            polyline points={ @for point in path { (point.x) "," (point.y) " " } } fill="none" stroke=(self.colour)
                stroke-width="1.5" stroke-linejoin="round" stroke-dasharray=[self.is_back.then_some("6 4")]
                marker-end={ "url(#arrow-" (&self.colour[1..]) ")" } {}
            @if !self.label.is_empty() {
                text x=(path[0].x + 4) y=(path[0].y + FONT_SIZE + 2) fill=(self.colour) { (self.label) }
            }
        }
    }
}
