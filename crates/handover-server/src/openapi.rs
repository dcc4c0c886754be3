//! Routes that carry their own description, and the OpenAPI document that is made from them.

use std::sync::Arc;

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::error::ApiError;
use crate::state::ServerState;

/// A function that returns the schema of one type.
type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// Who may use a route.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// Anyone may, with no authentication.
    Public,
    /// Customers may, for their own threads, and so may applications and operators.
    Customer,
    /// Applications and operators may.
    Application,
    /// Only operators may.
    Operator,
}

/// A request header that a route reads.
pub(crate) struct Header {
    pub name: &'static str,
    pub description: &'static str,
}

/// One form that a route's successful response can take.
struct Content {
    media_type: &'static str,
    schema: SchemaFn,
}

/// A `Route` is the handler for one method on one path, with all that OpenAPI says about it.
///
/// A route is for operators only, unless [`Route::access`] opens it to others.
pub(crate) struct Route {
    pub path: &'static str,
    pub access: Access,
    pub handler: MethodRouter<Arc<ServerState>>,
    /// The method in lower case, as OpenAPI writes it.
    method: &'static str,
    operation_id: &'static str,
    summary: &'static str,
    headers: Vec<Header>,
    query: Option<SchemaFn>,
    body: Option<SchemaFn>,
    is_body_optional: bool,
    responses: Vec<Content>,
}

impl Route {
    pub fn get<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<ServerState>>) -> Self {
        Self::new("get", path, routing::get(handler))
    }

    pub fn post<T: 'static>(
        path: &'static str,
        handler: impl Handler<T, Arc<ServerState>>,
    ) -> Self {
        Self::new("post", path, routing::post(handler))
    }

    pub fn delete<T: 'static>(
        path: &'static str,
        handler: impl Handler<T, Arc<ServerState>>,
    ) -> Self {
        Self::new("delete", path, routing::delete(handler))
    }

    fn new(
        method: &'static str,
        path: &'static str,
        handler: MethodRouter<Arc<ServerState>>,
    ) -> Self {
        Self {
            path,
            access: Access::Operator,
            handler,
            method,
            operation_id: "",
            summary: "",
            headers: Vec::new(),
            query: None,
            body: None,
            is_body_optional: false,
            responses: Vec::new(),
        }
    }

    /// Sets the name that generated clients give the operation, and its summary.
    pub fn about(mut self, operation_id: &'static str, summary: &'static str) -> Self {
        self.operation_id = operation_id;
        self.summary = summary;
        self
    }

    /// Sets who may use the route.
    pub fn access(mut self, access: Access) -> Self {
        self.access = access;
        self
    }

    /// Declares an optional request header.
    pub fn header(mut self, header: Header) -> Self {
        self.headers.push(header);
        self
    }

    /// Declares that the fields of `T` are the query's parameters.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.query = Some(T::json_schema);
        self
    }

    /// Declares that the request's body is a `T` as JSON.
    pub fn body<T: JsonSchema>(mut self) -> Self {
        self.body = Some(SchemaGenerator::subschema_for::<T>);
        self
    }

    /// Declares that the request's body is a `T` as JSON, or else empty.
    pub fn optional_body<T: JsonSchema>(mut self) -> Self {
        self.is_body_optional = true;
        self.body::<T>()
    }

    /// Declares that the response can be a `T` as JSON.
    pub fn returns<T: JsonSchema>(self) -> Self {
        self.responds_with::<T>("application/json")
    }

    /// Declares that the response can be a stream of server-sent events, each of which holds a `T`.
    pub fn streams<T: JsonSchema>(self) -> Self {
        self.responds_with::<T>("text/event-stream")
    }

    /// Declares that the response is plain text.
    pub fn returns_text(self) -> Self {
        self.responds_with::<String>("text/plain")
    }

    fn responds_with<T: JsonSchema>(mut self, media_type: &'static str) -> Self {
        self.responses.push(Content {
            media_type,
            schema: SchemaGenerator::subschema_for::<T>,
        });
        self
    }
}

/// Returns the OpenAPI document that describes these routes.
pub(crate) fn document(routes: &[Route]) -> Value {
    let mut describer = Describer::new();

    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method] = describer.operation(route);
    }

    json!({
        "openapi": "3.1.0",
        "info": {"title": "handover", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": "."}],
        "paths": paths,
        "components": {
            "schemas": describer.into_schemas(),
            "securitySchemes": {
                "customer": bearer_scheme("A token for one `user`, from POST /tokens"),
                "application": bearer_scheme("HANDOVER_TOKEN"),
                "operator": bearer_scheme("HANDOVER_OPERATOR_TOKEN, or a token from POST /tokens"),
            },
        },
    })
}

/// A `Describer` describes routes, and collects the schemas that the descriptions refer to.
///
/// It has two generators, because a type's optional fields differ between reading and writing.
struct Describer {
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

impl Describer {
    fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self {
            requests: settings.clone().into_generator(),
            responses: settings.for_serialize().into_generator(),
        }
    }

    /// Returns OpenAPI's operation object for a route.
    fn operation(&mut self, route: &Route) -> Value {
        let mut operation = json!({
            "operationId": route.operation_id,
            "summary": route.summary,
            "parameters": self.parameters(route),
            "responses": self.responses(route),
            "security": security(route.access),
        });
        if let Some(body_schema) = route.body {
            let content = json_content(body_schema(&mut self.requests));
            let is_required = !route.is_body_optional;
            operation["requestBody"] = json!({"required": is_required, "content": content});
        }
        operation
    }

    /// Returns the parameters in a route's path, headers and query.
    fn parameters(&mut self, route: &Route) -> Vec<Value> {
        let segments = route.path.split('/');
        let mut parameters: Vec<Value> = segments.filter_map(path_parameter).collect();

        for header in &route.headers {
            parameters.push(json!({
                "name": header.name,
                "in": "header",
                "description": header.description,
                "schema": {"type": "string"},
            }));
        }

        if let Some(query_schema) = route.query {
            let query = query_schema(&mut self.requests);
            if let Some(Value::Object(fields)) = query.get("properties") {
                for (name, schema) in fields {
                    parameters.push(json!({"name": name, "in": "query", "schema": schema}));
                }
            }
        }
        parameters
    }

    fn responses(&mut self, route: &Route) -> Value {
        let mut success = json!({});
        for content in &route.responses {
            let schema = (content.schema)(&mut self.responses);
            success[content.media_type] = json!({"schema": schema});
        }
        let refusal = json_content(self.responses.subschema_for::<ApiError>());

        json!({
            "200": {"description": "Done", "content": success},
            "default": {"description": "Refused", "content": refusal},
        })
    }

    fn into_schemas(mut self) -> Map<String, Value> {
        let apply_transforms = true;
        let mut schemas = self.requests.take_definitions(apply_transforms);
        schemas.extend(self.responses.take_definitions(apply_transforms));
        schemas
    }
}

/// Returns the parameter that a segment of a path stands for, if it has the form `{name}`.
fn path_parameter(segment: &str) -> Option<Value> {
    let name = segment.strip_prefix('{')?.strip_suffix('}')?;
    let value_type = if name == "seq" { "integer" } else { "string" };
    Some(json!({"name": name, "in": "path", "required": true, "schema": {"type": value_type}}))
}

/// Returns the security schemes, any one of which opens a route.
fn security(access: Access) -> Value {
    match access {
        Access::Public => json!([]),
        Access::Customer => json!([{"customer": []}, {"application": []}, {"operator": []}]),
        Access::Application => json!([{"application": []}, {"operator": []}]),
        Access::Operator => json!([{"operator": []}]),
    }
}

/// Returns the security scheme for a token that comes from this source.
fn bearer_scheme(source: &str) -> Value {
    json!({"type": "http", "scheme": "bearer", "description": source})
}

fn json_content(schema: Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}
