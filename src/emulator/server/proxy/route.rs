//! Reads the verb and the target of a request from its method and URL, as the API server does.

use http::{Method, Uri};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use url::form_urlencoded;

use crate::model::api_request::{Resource, Target, Verb};

/// The longest name that Kubernetes allows. A longer segment of a path is cut to this many bytes before it is recorded.
const LONGEST_NAME: usize = 253;
const CONNECTING_SUBRESOURCES: [&str; 4] = ["attach", "exec", "portforward", "proxy"];

pub struct Route {
    pub verb: Verb,
    pub target: Target,
    /// The path of the target's collection, or `None` if the URL names no kind.
    pub collection: Option<String>,
    pub is_dry_run: bool,
}

impl Route {
    pub fn of(method: &Method, url: &Uri) -> Self {
        let option = |name: &str| {
            let mut options = form_urlencoded::parse(url.query().unwrap_or_default().as_bytes());
            options.find(|(key, _)| key == name).map(|(_, value)| value)
        };
        let verb = match *method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ => Verb::Get,
        };
        let parts = url.path().trim_matches('/').split('/').collect_vec();
        let (root, group, rest) = match &parts[..] {
            ["api", _, rest @ ..] if !rest.is_empty() => (&parts[..2], "", rest),
            ["apis", group, _, rest @ ..] if !rest.is_empty() => (&parts[..3], *group, rest),
            _ => {
                let target = Target { resource: Resource::new("", &decode(url.path())), ..Target::default() };
                return Self { verb, target, collection: None, is_dry_run: false };
            }
        };
        let (has_watch_in_path, rest) = match rest {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, rest),
        };
        let (scope, rest) = match rest {
            ["namespaces", _, next, ..] if !["status", "finalize"].contains(next) => rest.split_at(2),
            _ => rest.split_at(0),
        };
        let target = Target {
            resource: Resource::new(&decode(group), &decode(rest[0])),
            namespace: scope.last().copied().map(decode).unwrap_or_default(),
            name: rest.get(1).copied().map(decode),
            subresource: rest.get(2).copied().map(decode),
            ..Target::default()
        };
        let asks_to_watch =
            || option("watch").is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
        let verb = match (verb, &target.name) {
            _ if rest.get(2).is_some_and(|it| CONNECTING_SUBRESOURCES.contains(it)) => Verb::Connect,
            _ if has_watch_in_path => Verb::Watch,
            (Verb::Get, None) if asks_to_watch() => Verb::Watch,
            (Verb::Get, None) => Verb::List,
            (Verb::Delete, None) => Verb::DeleteCollection,
            _ => verb,
        };
        let collection = [&[""], root, scope, &rest[..1]].concat().join("/");
        Self { verb, target, collection: Some(collection), is_dry_run: option("dryRun").is_some() }
    }
}

fn decode(part: &str) -> String {
    let decoded = percent_decode_str(part).decode_utf8_lossy();
    decoded[..decoded.floor_char_boundary(LONGEST_NAME)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(request: &str) -> Route {
        let (method, url) = request.split_once(' ').unwrap();
        Route::of(&method.parse().unwrap(), &url.parse().unwrap())
    }

    #[test]
    fn a_url_is_read_as_the_api_server_reads_it() {
        for (request, expected) in [
            ("GET /api/v1/pods", "list pods"),
            ("GET /api/v1/namespaces/a/pods?watch=false", "list pods in a"),
            ("GET /api/v1/namespaces/a/pods?limit=1&watch=True", "watch pods in a"),
            ("GET /api/v1/watch/namespaces/a/pods/b", "watch pods a/b"),
            ("GET /api/v1/namespaces/a/pods/b?watch=1", "get pods a/b"),
            ("PUT /api/v1/namespaces/a/finalize", "update namespaces/finalize a"),
            ("DELETE /api/v1/namespaces/a", "delete namespaces a"),
            ("DELETE /api/v1/namespaces/a/secrets/", "deletecollection secrets in a"),
            ("POST /api/v1/namespaces/a/pods/b/eviction", "create pods/eviction a/b"),
            ("POST /api/v1/namespaces/a/pods/b/exec?command=secret", "connect pods/exec a/b"),
            ("PUT /api/v1/namespaces/a/services/b:80/proxy/secret", "connect services/proxy a/b:80"),
            ("PATCH /apis/example.com/v1/roles/system%3Aa/status", "patch roles/status system:a"),
            ("GET /apis/example.com/v1", "get /apis/example.com/v1"),
            ("GET /api/v1/watch", "list watch"),
            ("GET /", "get /"),
        ] {
            let Route { verb, target, .. } = route(request);
            assert_eq!(format!("{verb} {target}"), expected, "{request}");
        }
    }

    #[test]
    fn the_collection_keeps_the_version_and_the_namespace() {
        let route = route("PATCH /apis/apps/v1/namespaces/a/deployments/b/scale?dryRun=All");
        assert_eq!(route.collection.as_deref(), Some("/apis/apps/v1/namespaces/a/deployments"));
        assert_eq!((route.target.resource, route.is_dry_run), (Resource::new("apps", "deployments"), true));
    }
}
