//! What a program does with the library besides handing off: tools, context, typed answers,
//! orchestration by hand, and middleware.

mod answers;
mod by_hand;
mod context;
mod middleware;
#[cfg(feature = "team-file")]
mod supplied;
mod teams;
mod tool_calls;
