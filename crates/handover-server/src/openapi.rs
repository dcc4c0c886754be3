//! A route with its description, and the OpenAPI document of a list of them.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodRouter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::App;
use crate::auth::Role;
use crate::failure::Failure;

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub(crate) struct Route {
    pub path: &'static str,
    /// None if it needs no token.
    pub role: Option<Role>,
    pub handler: MethodRouter<Arc<App>>,
    method: Method,
    name: &'static str,
    summary: &'static str,
    headers: Vec<(&'static str, &'static str)>,
    query: Option<Describe>,
    body: Option<Describe>,
    /// By media type.
    responses: Vec<(&'static str, Describe)>,
}

impl Route {
    pub fn new<T: 'static>(
        method: &Method,
        path: &'static str,
        role: Option<Role>,
        handler: impl Handler<T, Arc<App>>,
    ) -> Self {
        let handler = on(
            method
                .clone()
                .try_into()
                .expect("routes use standard methods"),
            handler,
        );
        let (name, summary, headers, query, body, responses) = Default::default();
        Self {
            path,
            role,
            handler,
            method: method.clone(),
            name,
            summary,
            headers,
            query,
            body,
            responses,
        }
    }

    pub fn about(self, name: &'static str, summary: &'static str) -> Self {
        Self {
            name,
            summary,
            ..self
        }
    }

    pub fn header(mut self, name_and_meaning: (&'static str, &'static str)) -> Self {
        self.headers.push(name_and_meaning);
        self
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Self {
            query: Some(T::json_schema),
            ..self
        }
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self {
            body: Some(SchemaGenerator::subschema_for::<T>),
            ..self
        }
    }

    pub fn gives<T: JsonSchema>(self) -> Self {
        self.responds::<T>("application/json")
    }

    /// `T` is the data of one event.
    pub fn streams<T: JsonSchema>(self) -> Self {
        self.responds::<T>("text/event-stream")
    }

    pub fn gives_text(self) -> Self {
        self.responds::<String>("text/plain")
    }

    fn responds<T: JsonSchema>(mut self, media_type: &'static str) -> Self {
        self.responses
            .push((media_type, SchemaGenerator::subschema_for::<T>));
        self
    }

    fn operation(&self, inputs: &mut SchemaGenerator, outputs: &mut SchemaGenerator) -> Value {
        let content = self
            .responses
            .iter()
            .map(|(kind, describe)| (kind.to_string(), json!({"schema": describe(outputs)})));
        let success = json!({"description": "Done", "content": Map::from_iter(content)});
        let failure = json!({"description": "Refused", "content": as_json(outputs.subschema_for::<Failure>())});
        let mut operation = json!({
            "operationId": self.name,
            "summary": self.summary,
            "parameters": self.parameters(inputs),
            "responses": {"200": success, "default": failure},
            "security": match self.role {
                None => json!([]),
                Some(Role::Application) => json!([{"application": []}, {"operator": []}]),
                Some(Role::Operator) => json!([{"operator": []}]),
            },
        });
        if let Some(describe) = self.body {
            operation["requestBody"] =
                json!({"required": true, "content": as_json(describe(inputs))});
        }
        operation
    }

    fn parameters(&self, inputs: &mut SchemaGenerator) -> Vec<Value> {
        let in_path = self
            .path
            .split('/')
            .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
            .map(|name| {
                let kind = if name == "seq" { "integer" } else { "string" };
                json!({"name": name, "in": "path", "required": true, "schema": {"type": kind}})
            });
        let in_headers = self.headers.iter().map(
            |(name, meaning)| json!({"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}),
        );
        let query = self
            .query
            .map(|describe| describe(inputs).to_value())
            .unwrap_or_default();
        let in_query = query["properties"].as_object().into_iter().flatten();
        let in_query =
            in_query.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}));
        in_path.chain(in_headers).chain(in_query).collect()
    }
}

fn as_json(schema: Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}

pub(crate) fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let (mut inputs, mut outputs) = (
        settings.clone().into_generator(),
        settings.for_serialize().into_generator(),
    );
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] =
            route.operation(&mut inputs, &mut outputs);
    }
    let mut schemas = inputs.take_definitions(true);
    schemas.extend(outputs.take_definitions(true));
    let bearer = |variable| json!({"type": "http", "scheme": "bearer", "description": variable});
    let tokens = json!({"application": bearer("HANDOVER_TOKEN"), "operator": bearer("HANDOVER_OPERATOR_TOKEN")});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "handover", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": "."}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": tokens},
    })
}
