//! A flow graph as SVG. layout-rs places the blocks and routes forward edges; the drawing is ours, to set code as code.

use layout::{
    core::{
        base::Orientation,
        format::{ClipHandle, RenderBackend},
        geometry::Point,
        style::StyleAttr,
    },
    std_shapes::shapes::{Arrow, Element, ShapeKind},
    topo::layout::VisualGraph,
};
use maud::{Markup, html};

use super::{DIVERGES, Edge, FlowGraph, Node, PLAIN};

/// The layout's time grows faster than the square of this, and a larger picture is too long to read.
const MOST_BLOCKS: usize = 600;

const FONT_SIZE: f64 = 12.0;
const CHARACTER_WIDTH: f64 = 7.3;
const LINE_HEIGHT: f64 = 16.0;
const PADDING: f64 = 10.0;

impl FlowGraph {
    /// The picture, or why it would be too large.
    pub fn svg(&self) -> Result<Markup, String> {
        if self.nodes.len() > MOST_BLOCKS {
            return Err(format!("the code has {} blocks, and an SVG has room for {MOST_BLOCKS}", self.nodes.len()));
        }
        let (corners, routes) = self.lay_out();
        let boxes = corners.iter().zip(&self.nodes).flat_map(|(&corner, node)| [corner, corner.add(node.size())]);
        let points = boxes.chain(routes.iter().flat_map(|route| route.points.iter().flat_map(|&(a, b)| [a, b])));
        let (low, high) = points.fold((Point::splat(f64::MAX), Point::zero()), |(low, high), point| {
            (Point::new(low.x.min(point.x), low.y.min(point.y)), Point::new(high.x.max(point.x), high.y.max(point.y)))
        });
        let [x, y] = [low.x, low.y].map(|start| (start - 3.0 * PADDING).round());
        let [width, height] = [high.x - x, high.y - y].map(|size| (size + 3.0 * PADDING).round());
        Ok(html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={ (x) " " (y) " " (width) " " (height) }
                font-family="ui-monospace, 'DejaVu Sans Mono', Menlo, monospace" font-size=(FONT_SIZE) {
                defs { @for colour in [PLAIN, DIVERGES] { (arrowhead(colour)) } }
                rect x=(x) y=(y) width=(width) height=(height) fill="#ffffff" {}
                @for route in &routes { (route.draw(&self.edges[route.edge])) }
                @for (node, &corner) in self.nodes.iter().zip(&corners) { (node.draw(corner)) }
                @for route in &routes { (route.label(&self.edges[route.edge])) }
            }
        })
    }

    /// Each node's top left corner, and each edge's way.
    fn lay_out(&self) -> (Vec<Point>, Vec<Route>) {
        let mut graph = VisualGraph::new(Orientation::TopToBottom);
        let element = |node: &Node| {
            Element::create(ShapeKind::new_box(""), StyleAttr::simple(), Orientation::TopToBottom, node.size())
        };
        let handles: Vec<_> = self.nodes.iter().map(|node| graph.add_node(element(node))).collect();
        for (index, edge) in self.edges.iter().enumerate().filter(|(_, edge)| !edge.is_back) {
            graph.add_edge(Arrow::simple_with_properties("", index.to_string()), handles[edge.from], handles[edge.to]);
        }
        let mut routes = Routes::default();
        if !handles.is_empty() {
            graph.do_it(false, false, false, &mut routes);
        }
        let corners: Vec<_> = handles.into_iter().map(|handle| graph.pos(handle).bbox(false).0).collect();
        self.route_back_edges(&corners, &mut routes.0);
        (corners, routes.0)
    }

    /// Each leaves its block at the bottom left, and climbs in a lane of its own to the left of its loop.
    fn route_back_edges(&self, corners: &[Point], routes: &mut Vec<Route>) {
        let bottom = |node: usize| corners[node].y + self.nodes[node].size().y;
        let mut edges: Vec<_> = self.edges.iter().enumerate().filter(|(_, edge)| edge.is_back).collect();
        edges.sort_by_key(|(_, edge)| (bottom(edge.from) - corners[edge.to].y) as u64);
        // What may stand in the way, by its top left and bottom right corners.
        let mut obstacles: Vec<_> =
            corners.iter().zip(&self.nodes).map(|(&at, node)| (at, at.add(node.size()))).collect();
        for (index, edge) in edges {
            let start = Point::new(corners[edge.from].x + 2.0 * PADDING, bottom(edge.from));
            let end = Point::new(corners[edge.to].x, corners[edge.to].y + 1.5 * PADDING);
            let below = start.y + 2.0 * PADDING;
            obstacles.sort_by(|(_, a), (_, b)| b.x.total_cmp(&a.x));
            let passed = obstacles.iter().filter(|(top, bottom)| top.y <= below && bottom.y >= end.y);
            let lane = passed.fold(f64::min(end.x, start.x) - 2.0 * PADDING, |lane, (left, right)| {
                if right.x + PADDING > lane { lane.min(left.x - 2.0 * PADDING) } else { lane }
            });
            obstacles.push((Point::new(lane, end.y), Point::new(lane, below)));
            let [down, aside, up] = [(start.x, below), (lane, below), (lane, end.y)].map(|(x, y)| Point::new(x, y));
            let points = vec![(start, down), (down, down), (aside, aside), (up, up), (up, end)];
            routes.push(Route { edge: index, points, is_reversed: false });
        }
    }
}

fn arrowhead(colour: &str) -> Markup {
    html! {
        marker id={ "arrow-" (&colour[1..]) } markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto-start-reverse" {
            path d="M 0 0 L 7 3 L 0 6 Z" fill=(colour) {}
        }
    }
}

impl Node {
    /// Each line with its colour.
    fn lines(&self) -> impl Iterator<Item = (&String, &str)> {
        let code = self.code.iter().map(|line| (line, "#1f2328"));
        let arrival = self.arrival.iter().map(|(text, colour)| (text, *colour));
        let departure = self.departure.iter().map(|(text, colour)| (text, *colour));
        [(&self.title, "#000000")].into_iter().chain(arrival).chain(code).chain(departure)
    }

    fn size(&self) -> Point {
        let columns = self.lines().map(|(text, _)| text.chars().count()).max().unwrap_or(0);
        let text = Point::new(columns as f64 * CHARACTER_WIDTH, self.lines().count() as f64 * LINE_HEIGHT);
        Point::new(text.x.round(), text.y).add(Point::splat(2.0 * PADDING))
    }

    fn draw(&self, corner: Point) -> Markup {
        html! {
            g transform=(format!("translate({:.0} {:.0})", corner.x, corner.y)) {
                rect width=(self.size().x) height=(self.size().y) rx="6" fill=(self.shade) stroke=(self.border) stroke-width="1.5" {}
                @for (row, (text, colour)) in self.lines().enumerate() {
                    @let baseline = PADDING + FONT_SIZE + row as f64 * LINE_HEIGHT;
                    text x=(PADDING) y=(baseline) fill=(colour) font-weight=[(row == 0).then_some("bold")] { (text) }
                }
            }
        }
    }
}

/// An edge's curve: its start with the control point after it, then each later point after its own control point.
struct Route {
    edge: usize,
    points: Vec<(Point, Point)>,
    is_reversed: bool,
}

impl Route {
    fn draw(&self, edge: &Edge) -> Markup {
        let text = |point: Point| format!("{:.0} {:.0}", point.x, point.y);
        let pieces = self.points.iter().enumerate().map(|(index, &(first, second))| match index {
            0 => format!("M {} C {}", text(first), text(second)),
            1 => format!(" {} {}", text(first), text(second)),
            _ => format!(" S {} {}", text(first), text(second)),
        });
        let head = format!("url(#arrow-{})", &edge.colour[1..]);
        html! {
            path d=(pieces.collect::<String>()) fill="none" stroke=(edge.colour) stroke-width="1.5"
                stroke-dasharray=[edge.is_back.then_some("6 4")]
                marker-start=[self.is_reversed.then_some(&head)] marker-end=[(!self.is_reversed).then_some(&head)] {}
        }
    }

    /// The guard, a little way along from where the edge leaves its block.
    fn label(&self, edge: &Edge) -> Markup {
        let (start, toward) = match (self.points[0], self.points[self.points.len() - 1]) {
            (_, (control, end)) if self.is_reversed => (end, control),
            (first, _) => first,
        };
        let at = start.add(toward.sub(start).scale(0.55));
        html! {
            @if !edge.label.is_empty() {
                text x=(at.x.round()) y=((at.y + FONT_SIZE / 3.0).round()) text-anchor="middle" fill=(edge.colour)
                    stroke="#ffffff" stroke-width="5" paint-order="stroke" { (edge.label) }
            }
        }
    }
}

/// A canvas that keeps the arrows and ignores the rest.
#[derive(Default)]
struct Routes(Vec<Route>);

impl RenderBackend for Routes {
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        heads: (bool, bool),
        _: &StyleAttr,
        tag: Option<String>,
        _: &str,
    ) {
        let edge = tag.and_then(|tag| tag.parse().ok()).expect("each arrow is tagged with its edge");
        self.0.push(Route { edge, points: path.to_vec(), is_reversed: heads.0 });
    }

    fn draw_rect(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>, _: Option<ClipHandle>) {}

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
