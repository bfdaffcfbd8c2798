//! Names the images that were not bound to a real program with `image bind`, so that their containers ran no code. A
//! test may have failed because it relied on such an image, and nothing else would hint at that cause.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{cluster::local::Cluster, diagnose::journal, model::etcd::GUARD_IMAGE};

const MOST_NAMED: usize = 10;

/// Returns a note that names the images that ran no code, or `None` if there are none or the journal is unreadable. The
/// images are read from the journal, so that deleted pods count too.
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
