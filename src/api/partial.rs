//! Declares a kind whose CRD is written by hand, and whose Rust type has only the fields that fauxmetal reads.

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};

use super::is_default;

/// An API object whose `Spec` and `Status` types have only the fields that fauxmetal uses.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Partial<Spec: Default, Status: Default> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

/// Serializes the object with its `apiVersion` and `kind`, since a create request needs them. An empty status is left
/// out.
impl<Spec, Status> Serialize for Partial<Spec, Status>
where
    Self: k8s_openapi::Resource,
    Spec: Default + Serialize,
    Status: Default + PartialEq + Serialize,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("apiVersion", <Self as k8s_openapi::Resource>::API_VERSION)?;
        fields.serialize_entry("kind", <Self as k8s_openapi::Resource>::KIND)?;
        fields.serialize_entry("metadata", &self.metadata)?;
        fields.serialize_entry("spec", &self.spec)?;
        if !is_default(&self.status) {
            fields.serialize_entry("status", &self.status)?;
        }
        fields.end()
    }
}

/// Implements the traits of a Kubernetes resource for a struct that has a `metadata` field.
macro_rules! resource {
    ($type:ty, $group:literal / $version:literal, $kind:literal, $plural:literal, $scope:ident) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &str = concat!($group, "/", $version);
            const GROUP: &str = $group;
            const KIND: &str = $kind;
            const VERSION: &str = $version;
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::$scope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}
pub(super) use resource;
