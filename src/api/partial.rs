//! Declares a kind whose CRD is written by hand, and whose Rust type has only the fields that fauxmetal reads.

/// Implements the traits of a Kubernetes resource, at version `v1`, for a struct that has a `metadata` field.
macro_rules! resource {
    ($type:ty, $group:literal, $kind:literal, $plural:literal, $scope:ident) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &str = concat!($group, "/v1");
            const GROUP: &str = $group;
            const KIND: &str = $kind;
            const VERSION: &str = "v1";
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
