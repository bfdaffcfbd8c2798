//! How CRDs are built beyond what their types derive, and how ours are told from a user's. Each controller's descriptor
//! lists its own CRDs.

mod closed;
pub(crate) mod owner;
mod schema;
mod stored;

pub(crate) use self::{closed::with_closed_spec, stored::stored_kinds};
