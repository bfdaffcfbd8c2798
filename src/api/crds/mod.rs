//! Builds the CRDs and schema parts that cannot be derived from Rust types. It also distinguishes the CRDs that
//! fauxmetal installed from those that a user installed. Each controller lists the CRDs that it needs in its
//! descriptor.

mod cert_manager;
mod closed;
mod define;
mod olm;
pub(crate) mod owner;
mod schema;
mod stored;

pub(crate) use self::{
    cert_manager::cert_manager_kinds, closed::with_closed_spec, olm::olm_kinds, stored::stored_kinds,
};
