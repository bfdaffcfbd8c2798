//! Between namespaces and projects. All but their type is the same, so they stay JSON.

use axum::http::{HeaderMap, header::ACCEPT};
use serde_json::{Value, json};

pub const API_VERSION: &str = "project.openshift.io/v1";
pub const DISPLAY_NAME: &str = "openshift.io/display-name";

/// How a client wants its projects.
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

    /// A Status, which answers some deletions, stays what it is.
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

/// The body of a request, which may be a project, a patch or options.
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
