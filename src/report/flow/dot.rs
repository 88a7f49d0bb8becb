//! A flow graph in Graphviz's language.

use maud::html;

use super::{Edge, FlowGraph, Node, layout::Link};

impl FlowGraph {
    pub fn dot(&self) -> String {
        let nodes = self.nodes.iter().enumerate().map(|(id, node)| {
            format!("    n{id} [color=\"{}\", fillcolor=\"{}\", label=<{}>];\n", node.border, node.shade, label(node))
        });
        let edges = self.edges.iter().map(|Edge { link: Link { from, to }, label, colour, is_back }| {
            let style = if *is_back { "dashed" } else { "solid" };
            format!("    n{from} -> n{to} [color=\"{colour}\", style={style}, label=\"{label}\"];\n")
        });
        let body: String = nodes.chain(edges).collect();
        format!(
            "digraph {{\n    node [shape=box, style=\"rounded,filled\", fontname=monospace, fontsize=10];\n{body}}}\n"
        )
    }
}

/// An HTML-like label, in which the user's names are escaped as they are anywhere else.
fn label(node: &Node) -> String {
    // Graphviz also expands `\N` and its like, even here.
    let escaped = |text: &str| text.replace('\\', "\\\\");
    let note = |(text, colour): &(String, &str)| html! { font color=(colour) { (escaped(text)) } };
    let lines = (node.arrival.iter().map(note))
        .chain(node.code.iter().map(|line| html! { (escaped(line)) }))
        .chain(node.departure.iter().map(note));
    let title = html! { b { (escaped(&node.title)) } };
    [title].into_iter().chain(lines).map(|line| line.into_string() + "<br align=\"left\"/>").collect()
}
