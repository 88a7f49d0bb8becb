//! Which launch of one side is which of the other.

use std::collections::VecDeque;

use indexmap::IndexMap;

use super::launch::ComparedLaunch;
use crate::isa::names::best_matches;

/// Each kernel's launches that have no partner yet, in order.
type Unpaired<'a> = IndexMap<&'a str, VecDeque<usize>>;

/// For each launch of `a`, the index of its partner in `b`. A kernel's launches are paired in order.
pub fn by_name(a: &[ComparedLaunch], b: &[ComparedLaunch]) -> Vec<Option<usize>> {
    let mut partners = vec![None; a.len()];
    let mut unpaired_b = by_symbol(b);
    let unpaired_a = by_symbol(a);
    let in_b = matches(&unpaired_a, &unpaired_b);
    let in_a = matches(&unpaired_b, &unpaired_a);
    let plain_names = |launches: &[ComparedLaunch], kernels: &Unpaired| -> Vec<String> {
        kernels.values().map(|indices| launches[indices[0]].kernel.clone()).collect()
    };
    let names_a = plain_names(a, &unpaired_a);
    let names_b = plain_names(b, &unpaired_b);
    // The closest first: the same name, a name that leaves parts out, and a kernel whose parameters have changed.
    let relations: [&dyn Fn(usize, usize) -> bool; 3] = [
        &|kernel_a, kernel_b| in_b[kernel_a].contains(&kernel_b) && in_a[kernel_b].contains(&kernel_a),
        &|kernel_a, kernel_b| in_b[kernel_a].contains(&kernel_b) || in_a[kernel_b].contains(&kernel_a),
        &|kernel_a, kernel_b| names_a[kernel_a] == names_b[kernel_b],
    ];
    for is_related in relations {
        for (launch, partner) in a.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            let kernel_a = unpaired_a.get_index_of(launch.symbol.as_str()).expect("every launch is listed");
            let related = unpaired_b.values_mut().enumerate().filter(|&(kernel_b, _)| is_related(kernel_a, kernel_b));
            let queues = related.map(|(_, queue)| queue).filter(|queue| !queue.is_empty());
            *partner = queues.min_by_key(|queue| queue[0]).and_then(VecDeque::pop_front);
        }
    }
    partners
}

fn by_symbol(launches: &[ComparedLaunch]) -> Unpaired<'_> {
    let mut kernels = Unpaired::new();
    for (index, launch) in launches.iter().enumerate() {
        kernels.entry(&launch.symbol).or_default().push_back(index);
    }
    kernels
}

/// For each kernel of `own`, the kernels of `other` that its name refers to.
fn matches(own: &Unpaired, other: &Unpaired) -> Vec<Vec<usize>> {
    let referred_to = |symbol: &&str| match other.get_index_of(symbol) {
        Some(same) => vec![same],
        None => {
            let found = best_matches(symbol, other.keys().enumerate(), |(_, symbol)| symbol);
            found.into_iter().map(|(index, _)| index).collect()
        }
    };
    own.keys().map(referred_to).collect()
}
