//! What the emulated Operator Lifecycle Manager (OLM) stores: the bundles of its catalog, and the labels and
//! annotations on the objects that it has installed.

pub mod catalog;
pub mod marks;
pub mod range;
