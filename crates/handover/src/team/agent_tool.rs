//! [`Agent::tool`], in a file of its own because the compiler quotes it in the snapshots of
//! `tests/ui`.

use crate::team::Agent;
use crate::tool::IntoTool;

impl Agent {
    /// Adds a [`Tool`](crate::Tool), or an async function under its own name.
    ///
    /// [`ToolFn`](crate::ToolFn) lists the forms that the function can have.
    pub fn tool<Shape>(self, tool: impl IntoTool<Shape>) -> Self {
        self.add_tool(tool.into_tool())
    }
}
