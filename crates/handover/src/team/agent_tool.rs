//! [`Agent::tool`], whose bounds decide what the compiler says about a function that cannot be a tool.

use crate::team::Agent;
use crate::tool::IntoTool;

impl Agent {
    /// Adds a [`Tool`](crate::Tool), or an async function under its own name.
    pub fn tool<Shape>(self, tool: impl IntoTool<Shape>) -> Self {
        self.add_tool(tool.into_tool())
    }
}
