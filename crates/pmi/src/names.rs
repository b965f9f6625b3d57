//! PMI-1's requests to the name service.

use serde::{Deserialize, Serialize};

use crate::message::{Message, ProtocolError};

/// Services and ports are words without `=`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameRequest {
    Publish {
        service: String,
        port: String,
    },
    LookUp {
        service: String,
    },
    /// The port is our own addition. With one, the name must stand for it.
    Unpublish {
        service: String,
        port: Option<String>,
    },
}

impl NameRequest {
    /// `None` if it is another request.
    pub(crate) fn parse(message: &Message) -> Result<Option<NameRequest>, ProtocolError> {
        let service = || message.require("service");
        Ok(Some(match message.command() {
            "publish_name" => NameRequest::Publish { service: service()?, port: message.require("port")? },
            "lookup_name" => NameRequest::LookUp { service: service()? },
            "unpublish_name" => {
                NameRequest::Unpublish { service: service()?, port: message.get("port").map(Into::into) }
            }
            _ => return Ok(None),
        }))
    }

    pub(crate) fn message(&self) -> Message {
        let (command, service, port) = match self {
            NameRequest::Publish { service, port } => ("publish_name", service, Some(port)),
            NameRequest::LookUp { service } => ("lookup_name", service, None),
            NameRequest::Unpublish { service, port } => ("unpublish_name", service, port.as_ref()),
        };
        port.into_iter()
            .fold(Message::new(command).with("service", service), |it, port| it.with("port", port))
    }

    pub(crate) fn reply_command(&self) -> &'static str {
        match self {
            NameRequest::Publish { .. } => "publish_result",
            NameRequest::LookUp { .. } => "lookup_result",
            NameRequest::Unpublish { .. } => "unpublish_result",
        }
    }
}
