//! Adds to each part's hash those of all the parts that it includes, however they lead to each other.

use super::content::Content;
use crate::hash::Hash;

/// What is known of a part together with all that it includes.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub fingerprint: u64,
    pub has_nearby: bool,
    pub looks_up_names: bool,
}

const UNSEEN: u32 = 0;
const DONE: u32 = u32::MAX;

/// This is Tarjan's algorithm, which finds each ring of parts after all that the ring includes.
pub fn totals(parts: &[Content]) -> Vec<Total> {
    let mut totals = vec![Total::default(); parts.len()];
    // For a part on `open`, this is one more than the lowest position there that it leads to.
    let mut lowest = vec![UNSEEN; parts.len()];
    let (mut open, mut path) = (Vec::new(), Vec::new());
    for first in 0..parts.len() {
        let mut next = (lowest[first] == UNSEEN).then_some(first);
        loop {
            if let Some(part) = next.take() {
                open.push(part);
                lowest[part] = open.len() as u32;
                path.push((part, open.len(), 0));
            }
            let Some((part, position, visited)) = path.last_mut() else {
                break;
            };
            let part = *part;
            match parts[part].included.get(*visited).map(|it| *it as usize) {
                Some(other) if lowest[other] == UNSEEN => next = Some(other),
                Some(other) => {
                    lowest[part] = lowest[part].min(lowest[other]);
                    *visited += 1;
                }
                None => {
                    if lowest[part] as usize == *position {
                        close_ring(&open[*position - 1..], parts, &mut lowest, &mut totals);
                        open.truncate(*position - 1);
                    }
                    path.pop();
                }
            }
        }
    }
    totals
}

fn close_ring(ring: &[usize], parts: &[Content], lowest: &mut [u32], totals: &mut [Total]) {
    let (mut sum, mut has_nearby, mut looks_up_names) = (0u64, false, false);
    for &part in ring {
        let mut hash = parts[part].hash;
        has_nearby |= !parts[part].nearby.is_empty();
        looks_up_names |= parts[part].looks_up_names;
        for other in parts[part].included.iter().map(|it| *it as usize) {
            let is_outside = lowest[other] == DONE;
            hash = hash.number(if is_outside {
                totals[other].fingerprint
            } else {
                parts[other].hash.0
            });
            has_nearby |= totals[other].has_nearby;
            looks_up_names |= totals[other].looks_up_names;
        }
        totals[part].fingerprint = hash.0;
        sum = sum.wrapping_add(hash.0);
    }
    for &part in ring {
        let fingerprint = Hash(totals[part].fingerprint).number(sum).0;
        totals[part] = Total {
            fingerprint,
            has_nearby,
            looks_up_names,
        };
        lowest[part] = DONE;
    }
}

/// Marks the parts that the first ones lead to, and those themselves.
pub fn reached(parts: &[Content], first: impl Iterator<Item = usize>) -> Vec<bool> {
    let (mut is_reached, mut waiting) = (vec![false; parts.len()], Vec::from_iter(first));
    while let Some(part) = waiting.pop() {
        if !std::mem::replace(&mut is_reached[part], true) {
            waiting.extend(parts[part].included.iter().map(|it| *it as usize));
        }
    }
    is_reached
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_alters_exactly_the_parts_that_lead_to_it() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..500 {
            let count = random.usize(1..12);
            let mut parts: Vec<_> = (0..count)
                .map(|_| Content {
                    hash: Hash(random.u64(..3)),
                    included: (0..random.usize(..3))
                        .map(|_| random.u32(..count as u32))
                        .collect(),
                    ..Content::default()
                })
                .collect();
            let (before, changed) = (totals(&parts), random.usize(..count));
            parts[changed].hash = Hash(9);
            for (part, after) in totals(&parts).iter().enumerate() {
                let leads_to_it = reached(&parts, [part].into_iter())[changed];
                assert_eq!(after.fingerprint != before[part].fingerprint, leads_to_it);
            }
        }
    }
}
