//! Translates between namespaces and projects. They differ only in `kind` and `apiVersion`, so they are handled as
//! JSON.

use axum::http::{HeaderMap, header::ACCEPT};
use serde_json::{Value, json};

pub const API_VERSION: &str = "project.openshift.io/v1";
pub const DISPLAY_NAME: &str = "openshift.io/display-name";

/// The format in which a client has asked for projects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Objects,
    Table,
}

impl Form {
    pub fn asked_in(headers: &HeaderMap) -> Self {
        let accepted = headers.get(ACCEPT).and_then(|types| types.to_str().ok());
        if accepted.is_some_and(|types| types.contains("as=Table")) { Self::Table } else { Self::Objects }
    }

    /// Translates one namespace. A Status, which answers some deletions, is passed on unchanged.
    pub fn one(self, namespace: Value) -> Value {
        match self {
            _ if namespace["kind"] == "Status" => namespace,
            Self::Objects => project(namespace),
            Self::Table => {
                self.list(json!({"resourceVersion": namespace["metadata"]["resourceVersion"]}), vec![namespace])
            }
        }
    }

    pub fn list(self, metadata: Value, namespaces: Vec<Value>) -> Value {
        let projects = namespaces.into_iter().map(project);
        if self == Self::Objects {
            return json!({"apiVersion": API_VERSION, "kind": "ProjectList", "metadata": metadata, "items": Vec::from_iter(projects)});
        }
        let columns = [("Name", "name"), ("Display Name", ""), ("Status", "")];
        let columns = columns.map(|(name, format)| json!({"name": name, "type": "string", "format": format}));
        let rows = Vec::from_iter(projects.map(|project| {
            let display_name = project["metadata"]["annotations"][DISPLAY_NAME].as_str().unwrap_or_default();
            json!({"cells": [name_of(&project), display_name, project["status"]["phase"]], "object": project})
        }));
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": metadata, "columnDefinitions": columns, "rows": rows})
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn project(mut namespace: Value) -> Value {
    (namespace["apiVersion"], namespace["kind"]) = (API_VERSION.into(), "Project".into());
    namespace
}

/// Translates the body of a request, which may be a project, a patch or options, for the API of namespaces.
pub fn for_namespaces(body: &[u8]) -> Vec<u8> {
    match serde_json::from_slice::<Value>(body) {
        Ok(mut object) if object["apiVersion"] == API_VERSION => {
            object["apiVersion"] = "v1".into();
            if object["kind"] == "Project" {
                object["kind"] = "Namespace".into();
            }
            object.to_string().into_bytes()
        }
        _ => body.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    fn shop(api_version: &str, kind: &str) -> Value {
        let annotations = json!({"openshift.io/display-name": "The Shop"});
        let metadata = json!({"name": "shop", "resourceVersion": "7", "annotations": annotations});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "status": {"phase": "Active"}})
    }

    fn translated(body: &Value) -> Value {
        serde_json::from_slice(&for_namespaces(body.to_string().as_bytes())).unwrap()
    }

    #[test]
    fn only_a_client_that_asks_for_a_table_gets_one() {
        let mut headers = HeaderMap::new();
        assert!(Form::asked_in(&headers) == Form::Objects);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        assert!(Form::asked_in(&headers) == Form::Objects);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json;as=Table;v=v1;g=meta.k8s.io"));
        assert!(Form::asked_in(&headers) == Form::Table);
    }

    #[test]
    fn a_namespace_and_its_project_differ_only_in_their_type() {
        let (namespace, project) = (shop("v1", "Namespace"), shop("project.openshift.io/v1", "Project"));
        assert_eq!(translated(&project), namespace);
        assert_eq!(Form::Objects.one(namespace), project);
    }

    #[test]
    fn a_list_keeps_its_metadata_and_gives_each_item_a_type() {
        let (metadata, item) = (json!({"resourceVersion": "9"}), json!({"metadata": {"name": "shop"}}));
        let items = json!([{"apiVersion": API_VERSION, "kind": "Project", "metadata": {"name": "shop"}}]);
        let expected = json!({"apiVersion": API_VERSION, "kind": "ProjectList", "metadata": metadata, "items": items});
        assert_eq!(Form::Objects.list(metadata, vec![item]), expected);
    }

    #[test]
    fn a_table_shows_the_name_the_display_name_and_the_phase() {
        let table = Form::Table.one(shop("v1", "Namespace"));
        assert_eq!(table["kind"], "Table");
        assert_eq!(table["metadata"], json!({"resourceVersion": "7"}));
        let columns = table["columnDefinitions"].as_array().unwrap();
        let names: Vec<_> = columns.iter().map(|column| column["name"].as_str().unwrap()).collect();
        assert_eq!(names, ["Name", "Display Name", "Status"]);
        let row = json!({"cells": ["shop", "The Shop", "Active"], "object": shop(API_VERSION, "Project")});
        assert_eq!(table["rows"], json!([row]));

        let plain = Form::Table.one(json!({"metadata": {"name": "old"}, "status": {"phase": "Terminating"}}));
        assert_eq!(plain["rows"][0]["cells"], json!(["old", "", "Terminating"]));
    }

    #[test]
    fn a_status_is_passed_on_in_either_form() {
        let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Success"});
        for form in [Form::Objects, Form::Table] {
            assert_eq!(form.one(status.clone()), status);
        }
    }

    #[test]
    fn options_keep_their_kind_and_other_bodies_stay_as_they_are() {
        let options = json!({"apiVersion": API_VERSION, "kind": "DeleteOptions"});
        assert_eq!(translated(&options), json!({"apiVersion": "v1", "kind": "DeleteOptions"}));
        for body in ["", "not JSON", r#"{"metadata": {"labels": null}}"#, r#"[{"op": "remove", "path": "/spec"}]"#] {
            assert_eq!(for_namespaces(body.as_bytes()), body.as_bytes());
        }
    }
}
