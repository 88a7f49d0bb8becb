//! A layered layout of boxes and right-angled edges, in which nothing overlaps.
//!
//! Boxes stand in rows, each below its predecessors. Edges run sideways only in the gaps between rows, on tracks of their
//! own. An edge that skips rows goes down a channel to the right of them, and a back edge up a channel to their left.
//! Edges to the same box share their channel and their last track, so the picture grows with the number of boxes.

use std::collections::BTreeMap;

use petgraph::{graph::DiGraph, graph::NodeIndex, visit::DfsPostOrder};

/// The space between parallel edges. Edges leave boxes at its multiples, and bend into them halfway between.
const PITCH: i32 = 8;
const BETWEEN_BOXES: i32 = 24;
/// Under a box, for the labels of its edges.
const LABEL_HEIGHT: i32 = 20;
const ARROW_LENGTH: i32 = 14;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Rectangle {
    pub left: i32,
    pub top: i32,
    pub width: i32,
    pub height: i32,
}

impl Rectangle {
    pub fn right(&self) -> i32 {
        self.left + self.width
    }

    pub fn bottom(&self) -> i32 {
        self.top + self.height
    }

    fn centre(&self) -> i32 {
        self.left + self.width / 2
    }
}

/// An edge, by the indices of its boxes.
#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub to: usize,
}

/// The edges that enter a box by the same arrow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bundle {
    to: usize,
    climbs: bool,
}

/// Moves the boxes to their places, and gives each link's path from the bottom of one box to the top of another.
pub fn lay_out(boxes: &mut [Rectangle], links: &[Link]) -> Vec<Vec<Point>> {
    let rows = Rows::new(boxes.len(), links);
    place_across(boxes, links, &rows);
    let channels = channels(boxes, links, &rows);
    let exits = exits(boxes, links, &rows, &channels);
    let entries = entries(boxes, links, &rows, &exits);
    let tracks = place_down(boxes, links, &rows);
    let path = |(&link, &exit): (&Link, &i32)| {
        let bundle = rows.bundle(link);
        let mut corners = vec![Point { x: exit, y: boxes[link.from].bottom() }];
        let mut x = exit;
        if rows.takes_channel(link) {
            let y = tracks.leaving[&(rows.of[link.from], bundle)];
            x = channels[&bundle];
            corners.extend([Point { x: exit, y }, Point { x, y }]);
        }
        let y = tracks.entering[&bundle];
        let entry = entries[&bundle];
        corners.extend([Point { x, y }, Point { x: entry, y }, Point { x: entry, y: boxes[link.to].top }]);
        corners.dedup();
        corners
    };
    links.iter().zip(&exits).map(path).collect()
}

struct Rows {
    /// Each box's row.
    of: Vec<usize>,
    /// Each row's boxes.
    members: Vec<Vec<usize>>,
}

impl Rows {
    /// A box's row is its longest path from its function's entry. Functions follow one another down the picture.
    fn new(count: usize, links: &[Link]) -> Self {
        let mut graph = DiGraph::<(), ()>::new();
        for _ in 0..count {
            graph.add_node(());
        }
        graph.extend_with_edges(links.iter().map(|link| (link.from as u32, link.to as u32)));
        let mut rows = Self { of: vec![0; count], members: Vec::new() };
        let mut is_placed = vec![false; count];
        let mut search = DfsPostOrder::empty(&graph);
        for entry in 0..count {
            if is_placed[entry] {
                continue;
            }
            search.move_to(NodeIndex::new(entry));
            let postorder: Vec<_> = std::iter::from_fn(|| search.next(&graph)).collect();
            rows.of[entry] = rows.members.len();
            for &node in postorder.iter().rev() {
                let row = rows.of[node.index()];
                is_placed[node.index()] = true;
                rows.members.resize(rows.members.len().max(row + 1), Vec::new());
                rows.members[row].push(node.index());
                for next in graph.neighbors(node).map(NodeIndex::index).filter(|&next| !is_placed[next]) {
                    rows.of[next] = rows.of[next].max(row + 1);
                }
            }
        }
        rows
    }

    fn bundle(&self, link: Link) -> Bundle {
        Bundle { to: link.to, climbs: self.of[link.to] <= self.of[link.from] }
    }

    fn takes_channel(&self, link: Link) -> bool {
        self.of[link.to] != self.of[link.from] + 1
    }
}

/// Puts each box as nearly under its predecessors as its neighbours allow.
fn place_across(boxes: &mut [Rectangle], links: &[Link], rows: &Rows) {
    let mut predecessors = vec![Vec::new(); boxes.len()];
    for &link in links.iter().filter(|&&link| !rows.bundle(link).climbs) {
        predecessors[link.to].push(link.from);
    }
    for members in &rows.members {
        let wanted_centre = |node: usize| {
            let sum: i64 = predecessors[node].iter().map(|&from| i64::from(boxes[from].centre())).sum();
            (sum / predecessors[node].len().max(1) as i64) as i32
        };
        let mut wanted: Vec<_> = members.iter().map(|&node| (wanted_centre(node), node)).collect();
        wanted.sort_unstable();
        let mut free = i32::MIN;
        let mut pushed = 0;
        for &(centre, node) in &wanted {
            boxes[node].left = free.max(centre - boxes[node].width / 2);
            free = boxes[node].right() + BETWEEN_BOXES;
            pushed += i64::from(boxes[node].centre() - centre);
        }
        for &node in members {
            boxes[node].left -= (pushed / members.len() as i64) as i32;
        }
    }
}

/// The x of each channel, with the shorter ones nearer the boxes.
fn channels(boxes: &[Rectangle], links: &[Link], rows: &Rows) -> BTreeMap<Bundle, i32> {
    // Each row makes three bands: the tracks that enter it, its boxes, and the tracks that leave it.
    let mut spans = BTreeMap::<Bundle, (usize, usize)>::new();
    for &link in links.iter().filter(|&&link| rows.takes_channel(link)) {
        let entering = 3 * rows.of[link.to];
        let leaving = 3 * rows.of[link.from] + 2;
        let (first, last) = spans.entry(rows.bundle(link)).or_insert((entering, entering));
        *first = leaving.min(*first);
        *last = leaving.max(*last);
    }
    // How far each band reaches to the left and to the right of x = 0.
    let mut leftward = vec![i32::MIN; 3 * rows.members.len() + 1];
    let mut rightward = leftward.clone();
    for (rectangle, row) in boxes.iter().zip(&rows.of) {
        // A box's edges run on into the tracks that enter the next row.
        for band in 3 * row..=3 * row + 3 {
            leftward[band] = leftward[band].max(-rectangle.left);
            rightward[band] = rightward[band].max(rectangle.right());
        }
    }
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_by_key(|(_, (first, last))| last - first);
    let mut channels = BTreeMap::new();
    for (bundle, (first, last)) in spans {
        let bands = if bundle.climbs { &mut leftward[first..=last] } else { &mut rightward[first..=last] };
        let distance = bands.iter().max().expect("a span has a band") + 2 * PITCH;
        bands.fill(distance);
        channels.insert(bundle, if bundle.climbs { -distance } else { distance });
    }
    channels
}

/// The x at which each link leaves its box: spread evenly, in the order of where they are heading.
fn exits(boxes: &[Rectangle], links: &[Link], rows: &Rows, channels: &BTreeMap<Bundle, i32>) -> Vec<i32> {
    let mut leaving = vec![Vec::new(); boxes.len()];
    for (index, &link) in links.iter().enumerate() {
        let heading = if rows.takes_channel(link) { channels[&rows.bundle(link)] } else { boxes[link.to].centre() };
        leaving[link.from].push((heading, index));
    }
    let mut exits = vec![0; links.len()];
    for (rectangle, mut leaving) in boxes.iter().zip(leaving) {
        leaving.sort_unstable();
        let step = rectangle.width / (leaving.len() as i32 + 1);
        for (&(_, index), nth) in leaving.iter().zip(1..) {
            exits[index] = on_pitch(rectangle.left + nth * step);
        }
    }
    exits
}

/// The x at which each bundle enters its box: straight down from the row above where it can.
fn entries(boxes: &[Rectangle], links: &[Link], rows: &Rows, exits: &[i32]) -> BTreeMap<Bundle, i32> {
    let mut entries = BTreeMap::new();
    for (&link, &exit) in links.iter().zip(exits) {
        let target = &boxes[link.to];
        let bundle = rows.bundle(link);
        let usual = if bundle.climbs { target.left + 2 * PITCH } else { target.centre() };
        let entry = entries.entry(bundle).or_insert(on_pitch(usual) + PITCH / 2);
        if !rows.takes_channel(link) && (target.left + 4 * PITCH..target.right() - PITCH).contains(&exit) {
            *entry = exit;
        }
    }
    entries
}

fn on_pitch(x: i32) -> i32 {
    x - x.rem_euclid(PITCH)
}

/// The y of each track.
#[derive(Default)]
struct Tracks {
    /// Below a row, on the way to a channel.
    leaving: BTreeMap<(usize, Bundle), i32>,
    entering: BTreeMap<Bundle, i32>,
}

/// Stacks the rows and the tracks between them.
fn place_down(boxes: &mut [Rectangle], links: &[Link], rows: &Rows) -> Tracks {
    let mut entering = vec![Vec::new(); rows.members.len()];
    let mut leaving = entering.clone();
    for &link in links {
        entering[rows.of[link.to]].push(rows.bundle(link));
        if rows.takes_channel(link) {
            leaving[rows.of[link.from]].push(rows.bundle(link));
        }
    }
    let mut tracks = Tracks::default();
    let mut y = 0;
    let next_track = |y: &mut i32| {
        *y += PITCH;
        *y
    };
    for (row, members) in rows.members.iter().enumerate() {
        for &bundle in &entering[row] {
            tracks.entering.entry(bundle).or_insert_with(|| next_track(&mut y));
        }
        let top = y + ARROW_LENGTH;
        for &node in members {
            boxes[node].top = top;
            y = y.max(boxes[node].bottom() + LABEL_HEIGHT - PITCH);
        }
        for &bundle in &leaving[row] {
            tracks.leaving.entry((row, bundle)).or_insert_with(|| next_track(&mut y));
        }
    }
    tracks
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn segment(from: Point, to: Point) -> Rectangle {
        let left = from.x.min(to.x);
        let top = from.y.min(to.y);
        Rectangle { left, top, width: (from.x - to.x).abs(), height: (from.y - to.y).abs() }
    }

    /// The width and height of what two rectangles have in common, negative where they are apart.
    fn overlap(a: &Rectangle, b: &Rectangle) -> [i32; 2] {
        [a.right().min(b.right()) - a.left.max(b.left), a.bottom().min(b.bottom()) - a.top.max(b.top)]
    }

    fn enters(a: &Rectangle, b: &Rectangle) -> bool {
        a.left < b.right() && b.left < a.right() && a.top < b.bottom() && b.top < a.bottom()
    }

    proptest! {
        #[test]
        fn nothing_overlaps(nodes in prop::collection::vec((90..500, 30..300, prop::collection::btree_set(0..24usize, 0..3)), 24)) {
            let mut boxes = Vec::new();
            let mut links = Vec::new();
            for (from, (width, height, targets)) in nodes.into_iter().enumerate() {
                boxes.push(Rectangle { width, height, ..Rectangle::default() });
                // As in a function, every block but the first is reached from an earlier one.
                let next = (from + 1 < 24).then_some(from + 1).filter(|next| !targets.contains(next));
                links.extend(targets.into_iter().chain(next).map(|to| Link { from, to }));
            }
            let paths = lay_out(&mut boxes, &links);
            let mut segments = Vec::new();
            for (link, path) in links.iter().zip(&paths) {
                prop_assert_eq!(path[0].y, boxes[link.from].bottom());
                prop_assert_eq!(path[path.len() - 1].y, boxes[link.to].top);
                segments.extend(path.windows(2).map(|ends| (link.to, segment(ends[0], ends[1]))));
            }
            for (index, rectangle) in boxes.iter().enumerate() {
                prop_assert!(!boxes[..index].iter().any(|other| enters(other, rectangle)));
                prop_assert!(!segments.iter().any(|(_, segment)| enters(segment, rectangle)));
            }
            for (to, segment) in &segments {
                // Edges to different boxes may cross, but never run along each other.
                let mut others = segments.iter().filter(|(other_to, _)| other_to != to);
                let runs_along = |[across, down]: [i32; 2]| across.min(down) == 0 && across.max(down) > 0;
                prop_assert!(!others.any(|(_, other)| runs_along(overlap(segment, other))));
            }
        }
    }
}
