//! The ways in which a request to a server fails, each in plain words.

use handover_core::Error;
use hyper::StatusCode;
use rmcp::model::{ErrorCode, ErrorData, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::plumbing::http::{BodyError, SendError};
use crate::tool::url::proves_no_effect;

/// The most bytes in one message from a server. That leaves room for images in Base64.
pub(super) const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;

/// The errors with which a server turns a request away before it runs the tool.
const REFUSALS: [ErrorCode; 7] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
];

/// The reason why a request has no result. Its text may hold a key.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The request did not get to the server.
    #[error("{0}")]
    NotSent(String),
    /// The server does not know the session, as after a restart, and turned the request away.
    #[error("it has forgotten the session")]
    SessionGone,
    /// The server answered with an HTTP status that is no success.
    #[error("it answered {status}{detail}")]
    Status { status: StatusCode, detail: String },
    /// The server answered with an error of JSON-RPC.
    #[error("{message}")]
    Reported { code: ErrorCode, message: String },
    /// The server and we share no version of MCP.
    #[error("it speaks only these versions of MCP, which are not supported: {0}")]
    Versions(String),
    /// The reply did not come, or could not be read.
    #[error("{0}")]
    NoReply(String),
}

impl Failure {
    pub fn lost() -> Self {
        Self::NoReply("the connection to the server was lost".into())
    }

    pub fn too_large() -> Self {
        let error = Error::too_large("its reply", MAX_MESSAGE_BYTES);
        Self::NoReply(error.message().into())
    }

    pub fn not_mcp() -> Self {
        Self::NoReply("its reply is not valid MCP".into())
    }

    /// Returns whether the server cannot have run a tool for the request.
    pub fn proves_no_effect(&self) -> bool {
        match self {
            Self::NotSent(_) | Self::SessionGone | Self::Versions(_) => true,
            Self::Status { status, .. } => proves_no_effect(*status),
            Self::Reported { code, .. } => REFUSALS.contains(code),
            Self::NoReply(_) => false,
        }
    }

    /// Returns whether the server objects to the request itself, and not to its sender or its time.
    pub fn is_objection(&self) -> bool {
        match self {
            Self::SessionGone | Self::Reported { .. } | Self::Versions(_) => true,
            Self::Status { status, .. } => matches!(status.as_u16(), 400 | 404 | 405 | 422),
            Self::NotSent(_) | Self::NoReply(_) => false,
        }
    }

    pub fn from_send_error(error: SendError, origin: &str) -> Self {
        match error {
            SendError::Unreachable(cause) => {
                Self::NotSent(format!("{origin} could not be reached: {cause}"))
            }
            SendError::Lost(cause) => Self::NoReply(format!("the connection was lost: {cause}")),
        }
    }

    fn from_versions(versions: &[ProtocolVersion]) -> Self {
        let names: Vec<&str> = versions.iter().map(ProtocolVersion::as_str).collect();
        Self::Versions(names.join(", "))
    }
}

impl From<BodyError> for Failure {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge => Self::too_large(),
            BodyError::Broken(cause) => Self::NoReply(format!("the connection was lost: {cause}")),
        }
    }
}

impl From<Failure> for StreamableHttpError<Failure> {
    fn from(failure: Failure) -> Self {
        Self::Client(failure)
    }
}

// The messages of rmcp's own errors hold the names of its types, so none of them is shown.

impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        Self::Reported {
            code: error.code,
            message: error.message.into(),
        }
    }
}

impl From<DynamicTransportError> for Failure {
    fn from(error: DynamicTransportError) -> Self {
        match error.error.downcast_ref() {
            Some(StreamableHttpError::<Self>::Client(failure)) => failure.clone(),
            _ => Self::lost(),
        }
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::ResponseTooLarge { .. } => Self::too_large(),
            ServiceError::UnexpectedResponse => Self::not_mcp(),
            ServiceError::ResponseDecode { path, .. } => {
                Self::NoReply(format!("its reply is not valid MCP at `{path}`"))
            }
            ServiceError::ListPaginationExceeded { max_pages } => {
                Self::NoReply(format!("its list of tools has more than {max_pages} pages"))
            }
            ServiceError::InputRequiredRoundsExceeded { .. } => {
                Self::NoReply("it asks for further input, which an agent cannot give".into())
            }
            ServiceError::Cancelled { .. } => Self::NoReply("it cancelled the request".into()),
            _ => Self::lost(),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::NoCompatibleProtocolVersion {
                server_supported, ..
            } => Self::from_versions(&server_supported),
            ClientInitializeError::ResponseTooLarge { .. } => Self::too_large(),
            ClientInitializeError::ConnectionClosed(_) => Self::lost(),
            _ => Self::not_mcp(),
        }
    }
}
