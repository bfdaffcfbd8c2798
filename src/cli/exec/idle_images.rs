//! Tells the user of a failed command which images ran nothing. A test may have relied on what such an image does, and
//! nothing else would hint at that.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{cluster::Cluster, diagnose::journal, model::etcd::GUARD_IMAGE};

const MOST_NAMED: usize = 10;

/// Returns the note, or `None` if every pod has really run. The journal also knows the pods that are gone.
pub fn note(cluster: &Cluster) -> Option<String> {
    let history = journal::read(&cluster.journal()).ok()??;
    let states = history.pods.iter().flat_map(|life| &life.states);
    let images: BTreeSet<_> =
        states.flat_map(|state| &state.digest.cri_o_images).filter(|it| *it != GUARD_IMAGE).collect();
    let named = images.iter().take(MOST_NAMED).map(|image| image.escape_debug()).join(", ");
    let others =
        if images.len() > MOST_NAMED { format!(" and {} more", images.len() - MOST_NAMED) } else { String::new() };
    let cure = "If the command relies on what one of them does, bind it with --image.";
    (!images.is_empty()).then(|| format!("These images ran nothing: {named}{others}. {cure}"))
}
