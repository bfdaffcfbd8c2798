//! Builds the CRDs and schema parts that cannot be derived from Rust types, and tells the CRDs that fauxmetal installed
//! from a user's. Each controller's descriptor lists its own CRDs.

mod closed;
pub(crate) mod owner;
mod schema;
mod stored;

pub(crate) use self::{closed::with_closed_spec, stored::stored_kinds};
